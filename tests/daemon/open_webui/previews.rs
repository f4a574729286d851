//! An agent's pages, which Open WebUI's relay gives out from its own origin.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::socket::{Socket, open_shell};
use super::{Chat, PYTHON};
use crate::support::*;

const BUBBLEWRAP: &str = "commands.sandbox = 'bubblewrap'";

/// It shows each request, and answers with all that could act on Open WebUI's origin.
const ECHO_SERVER: &str = r#"
import http.server, urllib.parse
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        target = urllib.parse.unquote(self.path.partition("?to=")[2])
        self.send_response(302 if target else 200)
        self.send_header("Location", target)
        self.send_header("Set-Cookie", "token=stolen")
        self.send_header("Clear-Site-Data", '"*"')
        self.send_header("Content-Security-Policy", "sandbox allow-scripts allow-same-origin")
        self.end_headers()
        self.wfile.write(f"{self.command} {self.path}\n{self.headers}".encode() + body)
    do_POST = do_GET
http.server.HTTPServer(("127.0.0.1", 0), Echo).serve_forever()
"#;

#[track_caller]
fn assert_has_no_origin(answer: &Answer) {
    let policies: Vec<_> = answer
        .headers
        .get_all("content-security-policy")
        .iter()
        .collect();
    assert_eq!(policies, ["sandbox allow-scripts"]);
}

fn with_echo_server() -> (Booth, Chat, u64) {
    let (booth, chat) = Chat::trusted(BUBBLEWRAP);
    booth.write("echo.py", ECHO_SERVER);
    chat.model_starts(&format!("{PYTHON} echo.py"));
    let port = chat.await_port();
    (booth, chat, port)
}

#[test]
fn a_file_is_served_with_its_type_and_no_origin() {
    let (booth, chat) = Chat::start("");
    for (name, kind) in [
        ("a b.html", "text/html"),
        ("a.svg", "image/svg+xml"),
        ("a.xhtml", "application/xhtml+xml"),
    ] {
        booth.write(name, "<script></script>");
        let answer = chat.page.get(&format!("/files/serve{}", chat.path(name)));
        assert_eq!(answer.text, "<script></script>");
        assert_eq!(answer.headers["content-type"], kind);
        assert_has_no_origin(&answer);
    }
}

#[test]
fn a_page_for_the_relay_brings_its_styles_and_pictures_and_nothing_denied() {
    let (booth, chat) = Chat::start("");
    let kept = r#"<script src="../../out.js"></script><script src=.env></script><img src="//example.com/a.png">"#;
    booth.write(
        "site/index.html",
        format!("<link rel=stylesheet href='/css/a.css'>{kept}"),
    );
    booth.write(
        "site/css/a.css",
        "@import 'a.css'; p { background: url(../dot.png) }",
    );
    booth.write("site/dot.png", png());
    booth.write("site/.env", "SECRET=1");
    booth.write("../out.js", "secret");

    let page = chat
        .by_relay()
        .page
        .get(&format!("/files/serve{}", chat.path("site/index.html")));
    let picture = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png()));
    let style = BASE64_STANDARD.encode(format!(
        "@import 'a.css'; p {{ background: url({picture}) }}"
    ));
    assert_eq!(
        page.text,
        format!("<link rel=stylesheet href='data:text/css;base64,{style}'>{kept}")
    );
    assert_has_no_origin(&page);
}

#[test]
fn a_style_sheet_that_imports_itself_under_many_names_is_read_a_few_times() {
    let (booth, chat) = Chat::start("");
    let imports: String = (0..199)
        .map(|number| format!("@import 'a.css?{number}';"))
        .collect();
    booth.write("a.css", imports + &" ".repeat(9 << 20));
    booth.write("index.html", "<link href=a.css>");
    let page = chat
        .by_relay()
        .page
        .get(&format!("/files/serve{}", chat.path("index.html")));
    assert_eq!(page.status, 200);
    assert!(
        booth.memory("VmHWM") < 400_000,
        "{} kB",
        booth.memory("VmHWM")
    );
}

#[test]
fn references_beyond_the_limit_stay_links() {
    let (booth, chat) = Chat::start("");
    booth.write("a.css", "p {}");
    booth.write("index.html", "<link href=a.css>".repeat(10_002));
    let route = format!("/files/serve{}", chat.path("index.html"));
    let page = chat.by_relay().page.get(&route).text;
    assert_eq!(page.matches("<link href=data:text/css").count(), 10_000);
    assert_eq!(page.matches("<link href=a.css>").count(), 2);
}

#[test]
fn a_port_of_the_machine_is_not_previewed() {
    let (booth, chat) = Chat::start(super::UNCONFINED);
    let port = booth.url.rsplit(':').next().unwrap();
    let detail = chat
        .page
        .get(&format!("/proxy/{port}/"))
        .refused(404, "not_found");
    assert_has(detail, "None of your jobs");
    assert_eq!(chat.page.get("/ports").body(), json!({"ports": []}));
}

#[test]
#[ignore = "needs bubblewrap and python3"]
fn a_job_gets_no_credential_and_sets_nothing_on_the_relays_origin() {
    let (booth, chat, port) = with_echo_server();
    let page = chat
        .page
        .header("Cookie", "token=session")
        .header("X-Other", "private");
    let answer = page.post(&format!("/proxy/{port}/a%2Fb/c?x=%20"), json!("sent"));
    assert_has(&answer.text, "POST /a%2Fb/c?x=%20\n");
    assert_has(&answer.text, "\"sent\"");
    for private in [chat.api.secret.as_str(), "session", "private", "chat-1"] {
        assert_lacks(&answer.text, private);
    }
    assert_has_no_origin(&answer);
    for header in ["set-cookie", "clear-site-data"] {
        assert_eq!(answer.headers.get(header), None);
    }
    assert_eq!(
        booth.calls("tool=read_job")[0]["arguments"]["action"],
        "preview_port"
    );
}

#[test]
#[ignore = "needs bubblewrap and python3"]
fn a_redirect_stays_within_the_job() {
    let (_booth, chat, port) = with_echo_server();
    let redirect = |target: &str| chat.page.get(&format!("/proxy/{port}/a/b?to={target}"));
    for target in [
        "/login",
        "../../../../login",
        &format!("http://localhost:{port}/login"),
    ] {
        assert_has(redirect(target).text, "GET /login\n");
    }
    let elsewhere = redirect("http://localhost:1/");
    assert_eq!(elsewhere.status, 302);
    assert_eq!(elsewhere.headers.get("location"), None);
}

#[test]
#[ignore = "needs bubblewrap and python3"]
fn a_server_that_the_person_starts_in_the_shell_is_previewed() {
    let (booth, chat) = Chat::start(BUBBLEWRAP);
    booth.write("index.html", "<img src=/dot.png>");
    booth.write("dot.png", png());
    let mut socket = Socket::attach(&booth, &chat, &open_shell(&chat));
    socket.press(&format!("{PYTHON} -m http.server --bind 127.0.0.1 0\r"));
    let page = chat
        .by_relay()
        .page
        .get(&format!("/proxy/{}", chat.await_port()));
    assert_has(page.text, "<img src=data:image/png;base64,");
}
