use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::{HeaderMap, StatusCode};

use crate::support::*;

#[test]
fn a_waiting_call_is_announced_once_and_held() {
    let (sender, notices) = std::sync::mpsc::channel();
    let hook = FakeServer::start(axum::Router::new().route(
        "/hook/",
        axum::routing::post(async move |body: axum::Json<Value>| sender.send(body.0).unwrap()),
    ));
    let command = r#"'echo "$TOOLBOOTH_APPROVAL_URL $TOOLBOOTH_APPROVAL_SUMMARY" >> "$HOME/told"'"#;
    let booth = Booth::with(&format!(
        "[approvals]\nnotify_url = '{}/hook/'\nnotify_command = {command}",
        hook.url
    ));
    let write = json!({"path": "$(id)\u{1b}<!all>", "content": ""});
    std::thread::scope(|threads| {
        let held = threads.spawn(|| booth.agent.run("write_file", write.clone()));
        let notice = notices.recv_timeout(PATIENCE).unwrap();
        let id = booth
            .agent
            .header("Prefer", "wait=0")
            .call("write_file", write.clone())
            .approval_id();
        let link = format!("{}/#approval={id}", booth.url);
        assert_eq!(
            notice["text"],
            format!("agent asks to run write_file: {link}")
        );
        let told = eventually("the command runs", || {
            std::fs::read_to_string(booth.home().join("told"))
                .ok()
                .filter(|told| !told.is_empty())
        });
        assert_eq!(
            told,
            format!("{link} Create $(id)\\u001b<!all> (0 bytes)\n")
        );
        booth.approve(&id);
        held.join().unwrap();
    });
    assert!(notices.try_recv().is_err());
}

/// Markup, mentions and a disguised link for each service, and more than any of them takes.
const HOSTILE: &str = "``` @everyone <!channel> <@U1> <https://a.example|ok> [ok](b) & é";

struct Posted {
    headers: HeaderMap,
    body: String,
    link: String,
}

impl Posted {
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

/// The service is too busy for the first try.
fn posted_to(service: &str) -> Posted {
    let (sender, notices) = std::sync::mpsc::channel();
    let was_busy = Arc::new(AtomicBool::new(false));
    let receive = async move |headers: HeaderMap, body: String| {
        if !was_busy.swap(true, Ordering::Relaxed) {
            return Err((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]));
        }
        sender.send((headers, body)).unwrap();
        Ok(())
    };
    let hook = FakeServer::start(axum::Router::new().fallback(receive));
    let booth = Booth::with(&format!(
        "commands.sandbox = 'none'\n[approvals]\nnotify_url = '{}'\nnotify_service = '{service}'",
        hook.url
    ));
    let command = format!("touch '{HOSTILE}' # {}", "<&>".repeat(2000));
    let agent = booth.agent.header("Prefer", "wait=0");
    let answer = agent.call("run_shell_command", json!({"command": command}));
    let (headers, body) = notices.recv_timeout(PATIENCE).unwrap();
    let link = format!("{}/#approval={}", booth.url, answer.approval_id());
    Posted {
        headers,
        body,
        link,
    }
}

/// What the agent wrote, which must all be in the one code block.
fn code_block(markdown: &str, link: &str) -> String {
    let parts: Vec<_> = markdown.split("```").collect();
    assert_eq!(parts.len(), 3, "{markdown}");
    assert_eq!(parts[0], "`agent` asks to run `run_shell_command`\n");
    assert_eq!(parts[2], format!("\nApprove or deny: {link}"));
    assert!(markdown.chars().count() <= 2000);
    parts[1].to_owned()
}

#[test]
fn slack_gets_the_agents_text_as_plain_text() {
    let posted = posted_to("slack");
    let message = posted.json();
    let link = &posted.link;
    assert_eq!(
        message["text"],
        format!("agent asks to run run_shell_command: <{link}>")
    );
    let details = &message["blocks"][1]["text"];
    assert_eq!(details["type"], "plain_text");
    assert_has(details, "&lt;!channel&gt; &lt;@U1&gt;");
    assert_lacks(details, "<");
    assert!(details["text"].as_str().unwrap().len() <= 3000);
    assert_has(&message["blocks"][2], &format!("<{link}|"));
}

#[test]
fn discord_gets_a_code_block_and_may_mention_nobody() {
    let posted = posted_to("discord");
    let message = posted.json();
    let block = code_block(message["content"].as_str().unwrap(), &posted.link);
    assert_has(block, "@everyone <!channel>");
    assert_eq!(message["allowed_mentions"], json!({"parse": []}));
}

#[test]
fn mattermost_gets_a_code_block_with_nothing_that_it_would_rewrite() {
    let posted = posted_to("mattermost");
    let message = posted.json();
    assert_eq!(message.get("type"), None);
    let block = code_block(message["text"].as_str().unwrap(), &posted.link);
    assert_has(&block, "\\u003c!channel>");
    assert_lacks(block, "<");
}

#[test]
fn gotify_gets_plain_text_that_opens_the_card() {
    let posted = posted_to("gotify");
    let message = posted.json();
    assert_has(&message["message"], HOSTILE);
    assert_has(&message["message"], &posted.link);
    let extras = &message["extras"];
    assert_eq!(extras["client::display"]["contentType"], "text/plain");
    assert_eq!(extras["client::notification"]["click"]["url"], posted.link);
}

#[test]
fn ntfy_gets_a_plain_body_and_none_of_it_in_a_header() {
    let posted = posted_to("ntfy");
    assert_has(&posted.body, HOSTILE);
    assert!(posted.body.len() < 4096);
    assert_eq!(
        posted.headers["title"],
        "agent asks to run run_shell_command"
    );
    assert_eq!(posted.headers["click"], posted.link);
}
