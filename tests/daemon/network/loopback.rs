//! The private loopback that a token's commands share.

use std::net::{TcpListener, TcpStream};

use super::{held_namespaces, serve_workspace};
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

fn revoking_a_token_frees_its_namespace(variant: Variant) {
    let (booth, agent) = with_page(variant);
    serve_workspace(&agent, "none");
    assert_eq!(held_namespaces(&booth), 1);
    booth.operator.delete("/v1/tokens/trusted").body();
    wait_until("the namespace is closed", || held_namespaces(&booth) == 0);
}

in_every_variant! {
    under_bubblewrap:
    a_second_command_reaches_the_server_of_the_first
    neither_another_token_nor_the_machine_reaches_that_server
    the_daemons_port_is_out_of_reach
    a_job_lists_only_its_own_ports_and_none_once_it_has_ended
    revoking_a_token_frees_its_namespace
}
