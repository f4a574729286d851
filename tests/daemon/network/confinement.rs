//! In each tier, the proxy is a command's only way out.

use std::net::UdpSocket;

use axum::Router;
use axum::routing::get;

use super::peers::*;
use super::{on_hosts, serve_workspace};
use crate::support::*;

fn with_allowed(variant: Variant, host: &str) -> (Booth, Client) {
    let (booth, agent) = variant.start(variant.for_work(&listing(&[host])));
    grant_host(&booth, host);
    (booth, agent)
}

fn curl_reaches_an_allowed_host_with_or_without_the_right_to_write(variant: Variant) {
    let server = FakeServer::start(Router::new().route("/", get(async || "hello")));
    let (booth, agent) = with_allowed(variant, &server.address.to_string());
    let permissions = ["read", "execute", "network"];
    let reader =
        booth.token(json!({"name": "reader", "interactive": true, "permissions": permissions}));
    for agent in [agent, reader] {
        let output = on_hosts(
            &agent,
            &format!("curl -sS {0} && curl -sS --proxytunnel {0}", server.url),
        );
        assert_eq!(output["stdout"], "hellohello", "{output}");
        assert_eq!(output["note"], Value::Null);
    }
}

fn a_program_that_turns_off_core_dumps_can_use_its_proxy(variant: Variant) {
    let server = FakeServer::start(Router::new().route("/", get(async || "hello")));
    let (_booth, agent) = with_allowed(variant, &server.address.to_string());
    let code = format!(
        "import ctypes, urllib.request as web; PR_SET_DUMPABLE = 4; \
         assert ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0) == 0; print(web.urlopen('{}').read())",
        server.url
    );
    let output = on_hosts(&agent, &format!("python3 -c \"{code}\""));
    assert_eq!(output["stdout"], "b'hello'\n", "{output}");
}

fn a_program_that_ignores_the_proxy_reaches_nothing_and_is_told_so(variant: Variant) {
    let site = Site::new();
    let (_booth, agent) = with_allowed(variant, &site.host);
    let local = on_hosts(&agent, &format!("curl -sS --noproxy '*' {}", site.host));
    assert_has(&local["note"], "did not use it");
    let by_name = on_hosts(&agent, &format!("curl -sS --noproxy '*' {UNKNOWN_NAME}"));
    assert_has(&by_name["note"], "did not use it");
    site.assert_untouched();
}

fn no_other_kind_of_socket_leads_out(variant: Variant) {
    let site = Site::new();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    let (_booth, agent) = with_allowed(variant, &site.host);
    let python = |code: &str| {
        on_hosts(
            &agent,
            &format!("python3 -c \"from socket import *; {code}\""),
        )
    };
    let address = format!("('127.0.0.1', {})", site.host.rsplit(':').next().unwrap());
    for code in [
        format!("socket().sendto(b'x', MSG_FASTOPEN, {address})"),
        format!("socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP).connect({address})"),
    ] {
        assert_has(&python(&code)["stderr"], "Error: [Errno");
    }
    let port = udp.local_addr().unwrap().port();
    python(&format!(
        "socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {port}))"
    ));
    site.assert_untouched();
    assert_eq!(
        udp.recv(&mut [0]).unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );
}

fn an_offline_command_cannot_use_a_proxy_even_with_its_credential(variant: Variant) {
    let site = Site::new();
    let (_booth, agent) = with_allowed(variant, &site.host);
    let command = Command::start_as(&agent, "echo $HTTP_PROXY | tee proxy; read -r line");
    let output = fails(&agent, &format!("curl -fsS -x $(cat proxy) {}", site.host));
    let expected = if variant.tier == "bubblewrap" {
        "407"
    } else {
        "connect"
    };
    assert_has(&output["stderr"], expected);
    site.assert_untouched();
    assert_eq!(command.reply()["running"], true);
}

fn a_credential_that_has_ended_opens_no_proxy(variant: Variant) {
    let site = Site::new();
    let (_booth, agent) = with_allowed(variant, &site.host);
    on_hosts(&agent, "echo $HTTP_PROXY > old");
    let at_old_port = on_hosts(&agent, &format!("curl -fsS -x $(cat old) {}", site.host));
    assert_eq!(at_old_port["exit_code"], 7, "{at_old_port}");
    let line = format!(
        "curl -fsS -x $(cut -d@ -f1 old)@${{HTTP_PROXY#*@}} {}",
        site.host
    );
    assert_has(&on_hosts(&agent, &line)["stderr"], "407");
    site.assert_untouched();
}

fn http_fetch_reaches_a_job_on_the_full_network_without_listing_its_port(variant: Variant) {
    let setup = variant.for_work("");
    setup.write("page.txt", "hello");
    let (_booth, agent) = variant.start(setup);
    let (_job, port) = serve_workspace(&agent, "full");
    let page = agent.run(
        "http_fetch",
        json!({"url": format!("http://localhost:{port}/page.txt")}),
    );
    assert_eq!(page["content"], "hello");
}

in_every_variant! {
    curl_reaches_an_allowed_host_with_or_without_the_right_to_write
    a_program_that_turns_off_core_dumps_can_use_its_proxy
    a_program_that_ignores_the_proxy_reaches_nothing_and_is_told_so
    no_other_kind_of_socket_leads_out
    an_offline_command_cannot_use_a_proxy_even_with_its_credential
    a_credential_that_has_ended_opens_no_proxy
    http_fetch_reaches_a_job_on_the_full_network_without_listing_its_port
}

fn under_landlock(abi: u8) -> (Booth, Client) {
    let variant = Variant {
        tier: "landlock",
        abi,
        as_root: false,
    };
    variant.start(variant.for_work(""))
}

#[test]
#[ignore = "needs Landlock and Python"]
fn under_landlock_each_socket_is_tied_to_the_loopback_device_for_good() {
    let (_booth, agent) = under_landlock(4);
    let code = "from socket import *; s = socket(); print(s.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16)); \
                s.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b'')";
    let output = on_hosts(&agent, &format!("python3 -c \"{code}\""));
    assert_eq!(output["stdout"], "b'lo\\x00'\n");
    assert_has(&output["stderr"], "Operation not permitted");
}

#[test]
#[ignore = "needs Landlock and Python"]
fn under_landlock_a_server_is_told_that_it_needs_the_full_network() {
    let (_booth, agent) = under_landlock(255);
    for line in [
        "python3 -m http.server --bind 127.0.0.1 0",
        "python3 -c 'import socket; socket.socket().listen()'",
    ] {
        assert_has(&on_hosts(&agent, line)["note"], "no loopback of their own");
        assert_has(&fails(&agent, line)["note"], "no loopback of their own");
    }
}

#[test]
#[ignore = "needs Landlock, Python and curl"]
fn under_landlock_with_no_gate_the_proxy_works_and_the_approval_names_the_gap() {
    let variant = Variant {
        tier: "landlock",
        abi: 255,
        as_root: false,
    };
    let mut setup = variant.for_work("");
    setup.write("../listen.py", include_str!("../undo/commands/listen.py"));
    setup.wrapper = vec!["/usr/bin/python3".to_owned(), "listen.py".to_owned()];
    let (booth, agent) = variant.start(setup);
    booth
        .agent
        .call(
            "run_shell_command",
            json!({"command": "true", "network": "hosts"}),
        )
        .approval_id();
    assert_has(
        &booth.pending()["preview"]["warnings"],
        "any host on its proxy's port",
    );
    let output = on_hosts(&agent, &format!("curl -sS {UNKNOWN_NAME}"));
    assert_has(&output["stdout"], "needs the operator's approval");
}

#[test]
#[ignore = "needs Landlock"]
fn a_landlock_without_rules_for_tcp_refuses_hosts() {
    let (_booth, agent) = under_landlock(3);
    let answer = agent.call(
        "run_shell_command",
        json!({"command": "true", "network": "hosts"}),
    );
    assert_has(answer.refused(503, "unavailable"), "Linux 6.7");
}
