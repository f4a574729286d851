//! `web.proxy`

use super::peers::*;
use crate::support::*;

const LOGIN: &str = "Basic bWU6cEBzcy13b3JkLTEyMw==";
const WRONG_LOGIN: &str = "its login is missing or wrong. Tell the operator.";

fn behind_proxy(settings: &str) -> (Booth, Client, Site) {
    let company = Site::new();
    let proxy = format!("web.proxy = 'http://me:p%40ss-word-123@{}'", company.host);
    let (booth, agent) = unconfined(&format!("{proxy}\n{settings}"));
    grant_host(&booth, "*.test");
    (booth, agent, company)
}

fn refuse(company: &Site, status: u16) -> Peer {
    let mut proxy = company.accept();
    proxy.head();
    proxy.send(format!("HTTP/1.1 {status} No\r\nContent-Length: 0\r\n\r\n"));
    proxy
}

#[test]
fn a_tunnel_goes_through_it_by_name_with_its_login() {
    let (_booth, agent, company) = behind_proxy("");
    let host = format!("{UNKNOWN_NAME}:443");
    let mut client = Command::start(&agent).connect(&host);
    let mut proxy = company.accept();
    let expected =
        format!("CONNECT {host} HTTP/1.1\r\nHost: {host}\r\nProxy-Authorization: {LOGIN}\r\n\r\n");
    assert_eq!(proxy.head(), expected);
    proxy.send("HTTP/1.1 200 OK\r\n\r\ngreeting");
    assert_has(client.head(), "HTTP/1.1 200 ");
    assert_eq!(client.read_to("greeting"), "greeting");
}

#[test]
fn a_plain_request_goes_through_it_with_its_whole_url() {
    let (_booth, agent, company) = behind_proxy("");
    let _client = Command::start(&agent).send(&format!("GET http://{UNKNOWN_NAME}/a"), "\r\n");
    let head = company.accept().head();
    assert_has(&head, &format!("GET http://{UNKNOWN_NAME}/a HTTP/1.1\r\n"));
    assert_has(&head, LOGIN);
}

#[test]
fn its_refusal_is_named_in_the_note() {
    let (_booth, agent, company) = behind_proxy("");
    let command = Command::start(&agent);
    let mut client = command.connect(&format!("{UNKNOWN_NAME}:443"));
    let _proxy = refuse(&company, 403);
    assert_has(client.rest(), "HTTP/1.1 502 ");
    assert_has(
        &command.reply()["note"],
        "web.proxy answered with status 403. Tell the operator.",
    );
}

#[test]
fn a_command_is_told_of_a_refused_login_for_a_tunnel_and_a_plain_request() {
    let (_booth, agent, company) = behind_proxy("");
    for request in [
        format!("CONNECT {UNKNOWN_NAME}:443"),
        format!("GET http://{UNKNOWN_NAME}/"),
    ] {
        let command = Command::start(&agent);
        let mut client = command.send(&request, "\r\n");
        let _proxy = refuse(&company, 407);
        assert_has(client.rest(), "HTTP/1.1 502 ");
        assert_has(&command.reply()["note"], WRONG_LOGIN);
    }
}

#[test]
fn http_fetch_is_told_of_a_refused_login_for_both_schemes() {
    let (_booth, agent, company) = behind_proxy("");
    for scheme in ["http", "https"] {
        let arguments = json!({"url": format!("{scheme}://{UNKNOWN_NAME}/")});
        std::thread::scope(|scope| {
            let fetch = scope.spawn(|| agent.call("http_fetch", arguments));
            let _proxy = refuse(&company, 407);
            assert_has(
                fetch.join().unwrap().refused(502, "upstream_error"),
                WRONG_LOGIN,
            );
        });
    }
}

#[test]
fn doctor_finds_it_up() {
    let (booth, _agent, _company) = behind_proxy("");
    assert_has(booth.cli(&["doctor"]), "It takes connections");
}

#[test]
fn when_it_is_down_a_command_a_fetch_and_doctor_name_it() {
    let company = ClosedPort::new();
    let (booth, agent) = unconfined(&format!("web.proxy = 'http://{}'", company.address));
    grant_host(&booth, "*.test");

    let command = Command::start(&agent);
    assert_has(
        command.connect(&format!("{UNKNOWN_NAME}:443")).rest(),
        "web.proxy could not be reached",
    );
    let fetch = agent.call(
        "http_fetch",
        json!({"url": format!("http://{UNKNOWN_NAME}/")}),
    );
    assert_has(
        fetch.refused(502, "upstream_error"),
        "through web.proxy: Connection refused",
    );
    assert_has(booth.cli_failure(&["doctor"]), "It could not be reached");
}

#[test]
fn it_hears_nothing_of_a_private_address_or_a_host_that_is_not_allowed() {
    let (booth, agent, company) = behind_proxy("");
    let private = Site::new();
    grant_host(&booth, &private.host);
    let command = Command::start(&agent);
    assert_has(
        command.connect(&private.host).rest(),
        "web.allow_private_hosts",
    );
    command.is_kept_from(&format!("{UNKNOWN_NAME}.invalid:443"));
    let fetch = agent.call(
        "http_fetch",
        json!({"url": format!("http://{}/", private.host)}),
    );
    assert_has(
        fetch.refused(403, "access_denied"),
        "web.allow_private_hosts",
    );
    company.assert_untouched();
}

#[test]
fn http_fetch_goes_through_it() {
    let (_booth, agent, company) = behind_proxy("");
    let url = format!("http://{UNKNOWN_NAME}/page");
    std::thread::scope(|scope| {
        let fetch = scope.spawn(|| agent.run("http_fetch", json!({"url": url})));
        let mut proxy = company.accept();
        let head = proxy.head();
        assert_has(&head, &format!("GET {url} HTTP/1.1\r\n"));
        assert_has(&head, LOGIN);
        proxy.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi");
        assert_eq!(fetch.join().unwrap()["content"], "hi");
    });
}

#[test]
fn a_proxy_of_another_kind_stops_the_start() {
    for url in [
        "proxy.test:3128",
        "socks5://proxy.test",
        "http://proxy.test/proxy.pac",
    ] {
        let refusal = Setup::new(&format!("web.proxy = '{url}'")).failed_start();
        assert_has(refusal, "a proxy is written as");
    }
}

#[test]
fn an_error_in_its_line_does_not_print_the_password() {
    for line in [
        "web.proxy = 'https://me:hunter2@proxy.test'",
        "web.proxy = 'me:hunter2@proxy.test:3128'",
        "web.proxy = 'http://me:a@/#hunter2@proxy.test'",
        "web.proxy = http://me:hunter2@proxy.test",
        "web.proxi = 'http://me:hunter2@proxy.test'",
    ] {
        let refusal = Setup::new(line).failed_start();
        assert_has(&refusal, "*******@proxy.test");
        assert!(!refusal.contains("hunter2"), "{refusal}");
    }
}
