//! How the proxy passes requests on, and its limits.

use std::io::Read;
use std::net::Shutdown;

use super::peers::*;
use crate::support::*;

fn with_allowed_site() -> (Booth, Command, Site) {
    let site = Site::new();
    let (booth, agent) = unconfined(&listing(&[&site.host]));
    grant_host(&booth, &site.host);
    let command = Command::start(&agent);
    (booth, command, site)
}

#[test]
fn a_plain_request_arrives_without_the_credential_and_under_its_own_host() {
    let (_booth, command, site) = with_allowed_site();
    let host = &site.host;
    let rest = "Host: other.test\r\nProxy-Connection: keep-alive\r\nContent-Length: 2\r\n\r\nhi";
    let mut client = command.send(&format!("PUT http://{host}/a?b"), rest);
    let mut server = site.accept();
    let expected = format!(
        "PUT /a?b HTTP/1.1\r\nHost: {host}\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi"
    );
    assert_eq!(server.read_to("hi"), expected);

    server.send("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 Made\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nok");
    drop(server);
    let expected = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 Made\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok";
    assert_eq!(client.rest(), expected);
}

#[test]
fn nothing_after_a_requests_body_is_passed_on() {
    let (_booth, command, site) = with_allowed_site();
    let second = "GET http://other.test/ HTTP/1.1\r\n\r\n";
    for (sent, passed_on) in [
        ("\r\n", ""),
        ("Content-Length: 2\r\n\r\nhi", "hi"),
        (
            "Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nhi\r\nA\r\n0123456789\r\n0\r\nSum: 1\r\n\r\n",
            "2\r\nhi\r\na\r\n0123456789\r\n0\r\n\r\n",
        ),
    ] {
        let client = command.send(
            &format!("POST http://{}/", site.host),
            &format!("{sent}{second}"),
        );
        client.0.shutdown(Shutdown::Write).unwrap();
        let mut server = site.accept();
        server.head();
        assert_eq!(server.rest(), passed_on);
    }
}

#[test]
fn a_websocket_opens_by_a_plain_request() {
    let (_booth, command, site) = with_allowed_site();
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    let mut client = command.send(&format!("GET http://{}/", site.host), upgrade);
    let mut server = site.accept();
    assert_has(server.head(), upgrade);
    server.send(format!(
        "HTTP/1.1 101 Switching Protocols\r\n{upgrade}hello"
    ));
    assert_has(client.head(), upgrade);
    assert_eq!(client.read_to("hello"), "hello");
    client.send("ping");
    assert_eq!(server.read_to("ping"), "ping");
}

#[test]
fn a_server_that_sends_no_http_gives_a_bad_gateway() {
    let (_booth, command, site) = with_allowed_site();
    let mut client = command.send(&format!("GET http://{}/", site.host), "\r\n");
    site.accept().send("SSH-2.0\r\n\r\n");
    assert_has(client.rest(), "502 Bad Gateway");
}

#[test]
fn a_download_that_the_server_breaks_off_does_not_look_whole() {
    let (_booth, command, site) = with_allowed_site();
    let mut client = command.send(&format!("GET http://{}/", site.host), "\r\n");
    let mut server = site.accept();
    server.head();
    server.send("HTTP/1.0 200 OK\r\n\r\nhalf");
    client.read_to("half");
    rustix::net::connect_unspec(&server.0).unwrap();
    client.assert_reset();
}

#[test]
fn a_long_stream_arrives_whole_both_ways_in_flat_memory() {
    const BYTES: usize = 96 << 20;
    let (booth, command, site) = with_allowed_site();
    let (mut client, mut server) = command.tunnel(&site);
    let before = booth.memory("VmHWM");
    let mut data = vec![0; BYTES];
    blake3::Hasher::new().finalize_xof().fill(&mut data);
    let mut echoed = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut received = Vec::new();
            server.0.read_to_end(&mut received).unwrap();
            server.send(received);
            server.0.shutdown(Shutdown::Write).unwrap();
        });
        client.send(&data);
        client.0.shutdown(Shutdown::Write).unwrap();
        client.0.read_to_end(&mut echoed).unwrap();
    });
    assert!(echoed == data, "the bytes differ");
    assert!(booth.memory("VmHWM") - before < 16 * 1024);
    command.end();
    assert_eq!(command.recorded_hosts(&booth)[0]["bytes_sent"], BYTES);
    assert_eq!(command.recorded_hosts(&booth)[0]["bytes_received"], BYTES);
}

#[test]
fn a_missing_credential_or_another_commands_is_refused() {
    let (booth, mut command, site) = with_allowed_site();
    let other = Command::start(&booth.token(json!({"name": "other", "interactive": true})));
    for login in [String::new(), other.login] {
        command.login = login;
        let refusal = command.connect(&site.host).rest();
        assert_has(&refusal, "HTTP/1.1 407 ");
        assert_has(&refusal, "Proxy-Authenticate: Basic");
    }
    site.assert_untouched();
    assert_has(&command.reply()["note"], "user and password");
}

#[test]
fn the_proxy_and_its_connections_end_with_the_command() {
    let (_booth, command, site) = with_allowed_site();
    let (_client, mut server) = command.tunnel(&site);
    command.end();
    server.assert_reset();
    super::await_closed(&command.proxy);
}

#[test]
fn a_head_may_have_64_kb() {
    let (_booth, command, site) = with_allowed_site();
    let with_cookie = |bytes: usize| {
        let rest = format!("Cookie: {}\r\n\r\n", "x".repeat(bytes));
        command
            .send(&format!("CONNECT {}", site.host), &rest)
            .head()
    };
    assert_has(with_cookie(63 * 1024), "HTTP/1.1 200 ");
    assert_has(with_cookie(64 * 1024), "HTTP/1.1 431 ");
    assert_has(&command.reply()["note"], "64 KB");
}

#[test]
fn a_token_has_at_most_512_connections_and_other_tokens_go_on() {
    let (booth, command, site) = with_allowed_site();
    let mut idle: Vec<_> = (0..511).map(|_| Peer::connect(&command.proxy)).collect();
    let _last = command.tunnel(&site);
    assert_eq!(Peer::connect(&command.proxy).rest(), "");
    assert_has(&command.reply()["note"], "512 connections");
    Command::start(&booth.token(json!({"name": "other", "interactive": true}))).tunnel(&site);

    idle[0].send("nonsense\r\n\r\n");
    assert_has(idle[0].rest(), "400 Bad Request");
}
