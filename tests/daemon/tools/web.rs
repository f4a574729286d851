use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::{Query, Request};
use axum::http::StatusCode;
use axum::response::Html;
use axum::routing::{any, get, post};
use futures_util::{StreamExt, stream};

use crate::support::*;

fn allowing(servers: &[&FakeServer], settings: &str) -> (Booth, Client) {
    Booth::trusting(&format!(
        "web.allow_private_hosts = {}\n{settings}",
        json!(
            servers
                .iter()
                .map(|server| server.address)
                .collect::<Vec<_>>()
        )
    ))
}

fn site() -> FakeServer {
    let redirect = async |Query(to): Query<Vec<(u16, String)>>| {
        (
            StatusCode::from_u16(to[0].0).unwrap(),
            [("location", to[0].1.clone())],
        )
    };
    let echo = async |request: Request| {
        format!(
            "{} {:?} {:?}",
            request.method().clone(),
            request.headers().clone(),
            axum::body::to_bytes(request.into_body(), 999)
                .await
                .unwrap()
        )
    };
    let endless = async || {
        axum::body::Body::from_stream(stream::repeat_with(|| {
            std::io::Result::Ok(vec![b'x'; 65536])
        }))
    };
    let trickle = async || {
        axum::body::Body::from_stream(
            stream::once(async { std::io::Result::Ok("x") }).chain(stream::pending()),
        )
    };
    let page =
        b"<html><head><style>p{}</style></head><body><h1>Caf\xe9</h1><script>evil()</script><a href='/b'>link</a>";
    FakeServer::start(
        axum::Router::new()
            .route("/redirect", any(redirect))
            .route("/echo", any(echo))
            .route("/endless", get(endless))
            .route("/trickle", get(trickle))
            .route(
                "/page",
                get((
                    [("content-type", "text/html; charset=ISO-8859-1")],
                    &page[..],
                )),
            )
            .route(
                "/deep",
                get(async |Query(query): Query<Vec<(String, usize)>>| {
                    Html("<div>".repeat(query[0].1) + "*x*")
                }),
            )
            .route("/picture", get(png())),
    )
}

#[test]
fn pages_come_as_markdown_and_requests_go_as_given() {
    let site = site();
    let (_booth, agent) = allowing(&[&site], "");
    let fetch = |path: &str, mut arguments: Value| {
        arguments["url"] = format!("http://localhost:{}{path}", site.address.port()).into();
        agent.call("http_fetch", arguments)
    };
    assert_eq!(
        fetch("/page", json!({})).body()["output"]["content"],
        "# Café\n\n[link](/b)"
    );
    assert_has(fetch("/page", json!({"raw": true})).body(), "evil()");
    assert_eq!(fetch("/missing", json!({})).body()["output"]["status"], 404);
    let echoed = fetch(
        "/echo",
        json!({"method": "put", "body": "[1]", "headers": [{"name": "X-A", "value": "b"}]}),
    )
    .body()["output"]["content"]
        .take();
    ["PUT", "application/json", "x-a", "[1]"]
        .iter()
        .for_each(|part| assert_has(&echoed, part));
    assert_has(
        fetch("/picture", json!({})).refused(422, "not_text"),
        "save_to",
    );
    for (name, value) in [("X-A", "b\r\nX-B: c"), ("Host", "other"), ("a b", "c")] {
        fetch(
            "/echo",
            json!({"headers": [{"name": name, "value": value}]}),
        )
        .refused(422, "invalid_arguments");
    }
    agent
        .call("http_fetch", json!({"url": "file:///etc/passwd"}))
        .refused(422, "invalid_arguments");
    for (depth, is_converted) in [(500, true), (5000, false), (1_000_000, false)] {
        assert_eq!(
            fetch(&format!("/deep?n={depth}"), json!({})).body()["output"]
                .get("note")
                .is_none(),
            is_converted
        );
    }
}

#[test]
fn a_local_server_that_is_not_listed_sees_no_connection() {
    let (site, hidden) = (site(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (port, proxy) = (
        hidden.local_addr().unwrap().port(),
        format!("http://{}", hidden.local_addr().unwrap()),
    );
    let booth = Setup::new(&format!("web.allow_private_hosts = ['{}']", site.address))
        .env("http_proxy", &proxy)
        .start();
    let agent = booth.trusted();
    for host in [
        "localhost",
        "127.0.0.1",
        "2130706433",
        "0x7f.1",
        "[::ffff:127.0.0.1]",
        "0.0.0.0",
        "example.com@127.0.0.1",
    ] {
        let url = format!("http://{host}:{port}/");
        for url in [format!("{}/redirect?302={url}", site.url), url] {
            agent
                .call("http_fetch", json!({"url": url}))
                .refused(403, "access_denied");
        }
    }
    hidden.set_nonblocking(true).unwrap();
    assert!(hidden.accept().is_err());
}

#[test]
fn credentials_and_bodies_stay_with_their_origin_and_a_grant_with_its_hosts() {
    let (first, second) = (site(), site());
    let (booth, agent) = allowing(&[&first, &second], "");
    let redirected = |status: u16, to: &str| json!({"url": format!("{}/redirect?{status}={to}/echo", first.url), "method": "POST", "body": "private", "headers": [{"name": "X-Key", "value": "private"}]});
    assert_eq!(
        agent
            .run("http_fetch", redirected(307, ""))
            .to_string()
            .matches("private")
            .count(),
        2
    );
    let elsewhere = agent.run("http_fetch", redirected(302, &second.url));
    assert!(elsewhere["content"].as_str().unwrap().starts_with("GET"));
    assert!(!elsewhere.to_string().contains("private"));
    assert_eq!(
        agent.run("http_fetch", redirected(307, &second.url))["status"],
        307
    );

    booth
        .operator
        .post(
            "/v1/agent/tools/http_fetch/approve",
            json!({"hosts": [first.address]}),
        )
        .body();
    booth.agent.run("http_fetch", redirected(302, ""));
    assert_has(
        booth
            .agent
            .call("http_fetch", redirected(302, &second.url))
            .refused(403, "access_denied"),
        "grant does not cover",
    );
}

#[test]
fn a_cursor_pages_through_an_answer_and_sends_nothing() {
    let (hits, long) = (Arc::<AtomicUsize>::default(), "é\n".repeat(50_000));
    let (counted, text) = (Arc::clone(&hits), long.clone());
    let server = FakeServer::start(axum::Router::new().route(
        "/",
        post(async move || (counted.fetch_add(1, Ordering::SeqCst), text).1),
    ));
    let (booth, agent) = allowing(&[&server], "");
    let (mut arguments, mut whole) = (json!({"url": server.url, "method": "POST"}), String::new());
    loop {
        let output = agent.run("http_fetch", arguments.clone());
        whole += output["content"].as_str().unwrap();
        let Some(cursor) = output.get("next_cursor") else {
            break;
        };
        arguments["cursor"] = cursor.clone();
    }
    booth
        .agent
        .call("http_fetch", arguments)
        .refused(404, "not_found");
    assert_eq!(whole, long);
    assert_eq!(hits.load(Ordering::SeqCst), 1);
}

#[test]
fn endless_slow_and_swelling_bodies_are_stopped() {
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    (0..100).for_each(|_| member.write_all(&[b'x'; 1 << 20]).unwrap());
    let bomb = FakeServer::start(axum::Router::new().fallback(get((
        [("content-encoding", "gzip")],
        member.finish().unwrap(),
    ))));
    let site = site();
    let (booth, agent) = allowing(&[&site, &bomb], "web.max_body_mb = 1\nweb.timeout_secs = 3");
    let before = booth.memory("VmHWM");
    for url in [format!("{}/endless", site.url), bomb.url.clone()] {
        assert_has(
            &agent.run("http_fetch", json!({"url": url}))["note"],
            "web.max_body_mb",
        );
        agent
            .call("http_fetch", json!({"url": url, "save_to": "a"}))
            .refused(413, "too_large");
    }
    agent
        .call(
            "http_fetch",
            json!({"url": format!("{}/trickle", site.url)}),
        )
        .refused(504, "timeout");
    assert!(!booth.has("a"));
    assert!(booth.memory("VmHWM") - before < 40_000);
}

#[test]
fn a_download_is_a_write_that_can_be_undone() {
    let site = site();
    let (booth, agent) = allowing(&[&site], "");
    booth.write("a.png", "old");
    let download =
        |path: &str, to: &str| json!({"url": format!("{}{path}", site.url), "save_to": to});
    assert_has(
        &agent.run("http_fetch", download("/missing", "a.png"))["note"],
        "Nothing was saved",
    );
    agent
        .call("http_fetch", download("/picture", ".env"))
        .refused(403, "access_denied");
    booth
        .token(json!({"name": "reader", "permissions": ["read", "network"]}))
        .call("http_fetch", download("/picture", "b"))
        .refused(403, "tool_not_allowed");
    let stalled = std::thread::scope(|threads| {
        let stalled = threads.spawn(|| agent.call("http_fetch", download("/trickle", "a.png")));
        eventually("it runs", || {
            booth.calls("outcome=running").get(0).map(drop)
        });
        ["pause", "resume"]
            .iter()
            .for_each(|command| drop(booth.cli(&[command])));
        stalled.join().unwrap()
    });
    assert!(stalled.status != 504);
    assert_eq!(booth.text("a.png"), "old");
    let saved = agent.run("http_fetch", download("/picture", "a.png"));
    assert_eq!(booth.bytes("a.png"), png());
    agent.run("undo_change", json!({"call_id": saved["call_id"]}));
    assert_eq!(booth.text("a.png"), "old");
}
