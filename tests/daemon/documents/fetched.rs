//! Pages and documents as servers send them.

use axum::routing::any;

use super::make::*;
use super::*;

struct Site {
    server: FakeServer,
    booth: Booth,
    agent: Client,
}

impl Site {
    /// It gives this one answer to every request.
    fn new(
        headers: &[(&'static str, &'static str)],
        body: impl Into<Vec<u8>>,
        settings: &str,
    ) -> Self {
        let answer = (
            axum::response::AppendHeaders(headers.to_vec()),
            axum::body::Bytes::from(body.into()),
        );
        let respond = async move || {
            let (headers, body) = answer;
            (headers, axum::body::Body::from(body))
        };
        let server = FakeServer::start(axum::Router::new().fallback(any(respond)));
        let settings = format!(
            "web.allow_private_hosts = ['{}']\n{settings}",
            server.address
        );
        let (booth, agent) = Booth::trusting(&settings);
        Self {
            server,
            booth,
            agent,
        }
    }

    fn html(body: impl Into<Vec<u8>>) -> Self {
        Self::new(&[("content-type", "text/html")], body, "")
    }

    fn call(&self, mut arguments: Value) -> Answer {
        arguments["url"] = format!("{}/docs/a", self.server.url).into();
        self.agent.call("http_fetch", arguments)
    }

    #[track_caller]
    fn fetch(&self) -> Value {
        self.call(json!({})).body()["output"].take()
    }
}

#[test]
fn a_charset_that_only_the_page_names_is_used() {
    for page in [
        &b"<meta charset=shift_jis><p>\x93\xfa\x96\x7b"[..],
        b"<!-- <meta charset=koi8-r> --><META HTTP-EQUIV='Content-Type' CONTENT='text/html; charset=EUC-JP'><p>\xc6\xfc\xcb\xdc",
        b"<?xml version='1.0' encoding='gbk'?><p>\xc8\xd5\xb1\xbe",
        "<meta charset=utf-16><p>日本".as_bytes(),
    ] {
        let site = Site::html(page);
        assert_eq!(site.fetch()["content"], "日本");
        assert_has(site.call(json!({"raw": true})).body(), "<p>日本");
    }
    let served = Site::new(
        &[("content-type", "text/html; charset=utf-8")],
        "<meta charset=gbk>日本",
        "",
    );
    assert_eq!(served.fetch()["content"], "日本");
}

#[test]
fn tables_keep_their_rows_and_columns() {
    let page = "<table><tr><td>Tea<td>2 | 3<tr><td rowspan=2>Cake<td><b>4</b><br>5<tr><td>6</table>\
        <table><tr><td><h2>Layout</h2><table><tr><th>A<th>B<tr><td colspan=2>C</table><td>Aside</table>";
    assert_eq!(
        Site::html(page).fetch()["content"],
        "| Tea | 2 \\| 3 |\n| --- | --- |\n| Cake | **4**<br>5 |\n|  | 6 |\n\n\
         ## Layout\n\n| A | B |\n| --- | --- |\n| C |\n\nAside"
    );
}

#[test]
fn exponents_old_prices_and_code_keep_their_meaning() {
    let page = "10<sup>-6</sup> m<sup>[2]</sup> 1<sup>st</sup> <del>€50 </del>€40 <code>f(data:text)</code>";
    assert_eq!(
        Site::html(page).fetch()["content"],
        "10⁻⁶ m\\[2\\] 1st ~~€50~~ €40 `f(data:text)`"
    );
}

#[test]
fn a_page_with_no_text_of_its_own_gets_a_note() {
    for (page, note) in [
        (
            "<title>App</title><div id=root></div><script src=a.js></script>",
            "JavaScript",
        ),
        (
            "<meta http-equiv=Refresh content=\"0; URL='../new?a=b'\">",
            "/new?a=b\\\".",
        ),
        (
            "<frameset><frame src=menu.html></frameset>",
            "/docs/menu.html",
        ),
        ("<div></div>", "no text"),
    ] {
        assert_has(&Site::html(page).fetch()["note"], note);
    }
    let by_header = Site::new(
        &[("content-type", "text/html"), ("refresh", "3;/next")],
        "Moved",
        "",
    );
    assert_has(&by_header.fetch()["note"], "/next");
    let article = format!(
        "<meta http-equiv=refresh content=60><script></script>{}",
        "Words. ".repeat(40)
    );
    assert_eq!(Site::html(article).fetch().get("note"), None);
}

#[test]
fn one_long_cell_does_not_lengthen_every_row() {
    let rows = "<tr><td>a<td>b".repeat(10_000);
    let page = format!("<table><tr><th>{}<th>y{rows}</table>", "x".repeat(200_000));
    let settings = "limits.max_output_kb = 1024\ndocuments.max_memory_mb = 128";
    let output = Site::new(&[("content-type", "text/html")], page, settings).fetch();
    let content = output["content"].as_str().unwrap();
    assert_eq!(content.matches("| a | b |").count(), 10_000);
    assert_eq!(output["truncated"], false);
}

#[test]
fn a_page_that_is_nested_without_end_comes_as_its_html() {
    let site = Site::html("<li><dd>".repeat(20_000));
    let output = site.fetch();
    assert_has(&output["note"], "so this is its HTML");
    assert_has(&output["content"], "<li><dd>");
    assert!(site.booth.memory("VmHWM") < 150_000);
}

#[test]
fn the_web_timeout_covers_the_conversion() {
    let page = Site::new(
        &[("content-type", "text/html")],
        "<div>".repeat(500_000),
        "web.timeout_secs = 1",
    );
    let sheet = Site::new(&[], super::caps::endless_sheet(), "web.timeout_secs = 1");
    for site in [page, sheet] {
        assert_has(
            site.call(json!({})).refused(504, "timeout"),
            "web.timeout_secs",
        );
        let posted = site.call(json!({"method": "POST"})).body();
        assert_eq!(posted["output"]["status"], 200);
        assert_has(&posted["output"]["note"], "web.timeout_secs");
    }
}

#[test]
fn a_fetched_document_is_read_like_a_file() {
    let pages = [
        text_at(72, 400, "The first page."),
        SCAN.to_owned(),
        text_at(72, 400, "The last page."),
    ];
    let site = Site::new(&[("content-type", "application/pdf")], pdf(&pages), "");
    site.booth.write("a.pdf", pdf(&pages));
    let whole = site.fetch();
    assert_eq!(whole["content"], markdown(&site.booth, "a.pdf"));
    assert_eq!(whole["pages"], 3);
    assert_eq!(whole["scanned_pages"], json!([2]));
    assert_has(&whole["note"], "save_to");
    let last = site.call(json!({"pages": "3"})).body();
    assert_lacks(&last["output"]["content"], "first page");
    assert_has(&last["output"]["content"], "last page");

    let untyped = [("content-type", "application/octet-stream")];
    assert_eq!(
        Site::new(&untyped, docx(&paragraph("Minutes")), "").fetch()["content"],
        "Minutes\n"
    );
    let archive = Site::new(&untyped, zip(&[("a", "a")]), "");
    assert_has(archive.call(json!({})).refused(422, "not_text"), "save_to");
}

#[test]
fn a_document_over_the_body_limit_is_not_called_damaged() {
    let long = pdf(&[" ".repeat(2 << 20)]);
    let site = Site::new(
        &[("content-type", "application/pdf")],
        long,
        "web.max_body_mb = 1",
    );
    assert_has(
        site.call(json!({})).refused(413, "too_large"),
        "web.max_body_mb",
    );
}
