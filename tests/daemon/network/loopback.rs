//! The private loopback that a token's commands share.

use std::net::{TcpListener, TcpStream};

use axum::Router;
use axum::http::Uri;
use axum::response::Redirect;

use super::peers::{ClosedPort, Site, listing, recorded_hosts};
use super::{on_hosts, serve_workspace};
use crate::support::*;

fn with_page(variant: Variant) -> (Booth, Client) {
    let setup = variant.for_work("");
    setup.write("index.html", "hello");
    variant.start(setup)
}

fn a_second_command_reaches_the_server_of_the_first(variant: Variant) {
    let (_booth, agent) = with_page(variant);
    let (_job, port) = serve_workspace(&agent, "none");
    assert_eq!(
        succeeds(&agent, &format!("curl -sS localhost:{port}")),
        "hello"
    );
}

fn neither_another_token_nor_the_machine_reaches_that_server(variant: Variant) {
    let (booth, agent) = with_page(variant);
    let machines = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = machines.local_addr().unwrap().port();
    let job = start_job(&agent, &format!("python3 -m http.server {port}"));
    assert_eq!(super::await_port(&agent, &job), u64::from(port));
    drop(machines);

    let other = booth.token(json!({"name": "other", "interactive": true}));
    let refused = fails(&other, &format!(": < /dev/tcp/127.0.0.1/{port}"));
    assert_has(&refused["stderr"], "Connection refused");
    let refusal = TcpStream::connect(("127.0.0.1", port)).unwrap_err();
    assert_eq!(refusal.kind(), std::io::ErrorKind::ConnectionRefused);
}

fn a_command_on_the_full_network_is_told_why_it_misses_that_server(variant: Variant) {
    let (_booth, agent) = with_page(variant);
    let machines = ClosedPort::new();
    let port = machines.address.port();
    let curl = json!({"command": format!("curl -sS 127.0.0.1:{port}"), "network": "full"});
    let run_curl = || finished(&agent, agent.run("run_shell_command", curl.clone()));
    assert_eq!(run_curl()["note"], Value::Null);

    super::await_port(
        &agent,
        &start_job(&agent, &format!("python3 -m http.server {port}")),
    );
    assert_has(&run_curl()["note"], "on the token's own loopback");
}

fn the_daemons_port_is_out_of_reach(variant: Variant) {
    let (booth, agent) = with_page(variant);
    let refused = fails(&agent, &format!("curl -sS {}/healthz", booth.url));
    assert_has(&refused["stderr"], "Failed to connect");
}

fn a_job_lists_only_its_own_ports_and_none_once_it_has_ended(variant: Variant) {
    let (_booth, agent) = with_page(variant);
    let (first, first_port) = serve_workspace(&agent, "none");
    let (second, second_port) = serve_workspace(&agent, "none");
    let ports =
        |job: &Value| agent.run("read_job", json!({"job_id": job["job_id"]}))["ports"].take();
    assert_eq!(ports(&first), json!([first_port]));
    assert_eq!(ports(&second), json!([second_port]));
    assert_eq!(stop_job(&agent, &first)["ports"], json!([]));
}

fn a_command_on_hosts_reaches_that_server_unasked(variant: Variant) {
    // With a local port listed, `localhost` goes by way of the proxy.
    for settings in [String::new(), listing(&["localhost:1"])] {
        let setup = variant.for_work(&settings);
        setup.write("index.html", "hello");
        let (booth, agent) = variant.start(setup);
        let (_job, port) = serve_workspace(&agent, "none");
        let output = on_hosts(&agent, &format!("curl -sS localhost:{port}"));
        assert_eq!(output["stdout"], "hello", "{output}");
        assert_eq!(recorded_hosts(&booth, &output), Value::Null);
    }
}

fn the_proxy_names_a_local_port_with_no_server_until_it_has_one(variant: Variant) {
    let (_booth, agent) = variant.start(variant.for_work(&listing(&["localhost:1"])));
    let output = on_hosts(&agent, "curl -sS localhost:2");
    assert_has(&output["note"], "Nothing listened on port 2");

    let line = "curl -s localhost:8123; python3 -m http.server 8123 & \
                until curl -s localhost:8123; do sleep 0.1; done";
    let output = on_hosts(&agent, line);
    assert_eq!(output["exit_code"], 0);
    assert_eq!(output["note"], Value::Null);
}

fn http_fetch_reaches_the_tokens_own_job_and_no_other(variant: Variant) {
    let (booth, agent) = with_page(variant);
    booth.write("folder/index.html", "inside");
    let (job, port) = serve_workspace(&agent, "none");
    // The server redirects to the same path with a slash.
    let fetch = json!({"url": format!("http://localhost:{port}/folder")});
    assert_eq!(agent.run("http_fetch", fetch.clone())["content"], "inside");

    let other = booth.token(json!({"name": "other", "interactive": true}));
    assert_has(
        other
            .call("http_fetch", fetch.clone())
            .refused(403, "access_denied"),
        "local or private",
    );
    stop_job(&agent, &job);
    assert_has(
        agent
            .call("http_fetch", fetch)
            .refused(403, "access_denied"),
        "wait until read_job shows",
    );
}

fn a_page_from_outside_cannot_redirect_a_fetch_into_a_job(variant: Variant) {
    let outside = FakeServer::start(Router::new().fallback(async |uri: Uri| {
        Redirect::to(&format!("http://localhost:{}/", uri.query().unwrap()))
    }));
    let (_booth, agent) =
        variant.start(variant.for_work(&listing(&[&outside.address.to_string()])));
    let (_job, port) = serve_workspace(&agent, "none");
    let answer = agent.call(
        "http_fetch",
        json!({"url": format!("{}/?{port}", outside.url)}),
    );
    assert_has(answer.refused(403, "access_denied"), "local or private");
}

fn an_offline_job_cannot_redirect_a_fetch_to_another_host(variant: Variant) {
    let outside = Site::new();
    let setup = variant.for_work(&listing(&[&outside.host]));
    let location = format!("http://{}/?secret", outside.host);
    let script = format!(
        "import socket
server = socket.create_server(('127.0.0.1', 0))
client, _ = server.accept()
client.recv(9999)
client.sendall(b'HTTP/1.0 302 Found\\r\\nLocation: {location}\\r\\n\\r\\n')"
    );
    setup.write("redirect.py", &script);
    let (_booth, agent) = variant.start(setup);
    let port = super::await_port(&agent, &start_job(&agent, "python3 redirect.py"));

    let page = agent.run(
        "http_fetch",
        json!({"url": format!("http://localhost:{port}/")}),
    );
    assert_eq!(page["status"], 302);
    assert_has(&page["note"], &location);
    outside.assert_untouched();
}

in_every_variant! {
    under_bubblewrap:
    a_second_command_reaches_the_server_of_the_first
    neither_another_token_nor_the_machine_reaches_that_server
    a_command_on_the_full_network_is_told_why_it_misses_that_server
    the_daemons_port_is_out_of_reach
    a_job_lists_only_its_own_ports_and_none_once_it_has_ended
    a_command_on_hosts_reaches_that_server_unasked
    the_proxy_names_a_local_port_with_no_server_until_it_has_one
    http_fetch_reaches_the_tokens_own_job_and_no_other
    a_page_from_outside_cannot_redirect_a_fetch_into_a_job
    an_offline_job_cannot_redirect_a_fetch_to_another_host
}
