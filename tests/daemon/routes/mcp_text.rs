//! `/mcp?replies=text`, and the other choices of a connection.

use super::mcp::request;
use crate::support::*;

fn ask(client: &Client, query: &str, method: &str, params: Value) -> Answer {
    let request = request(client, method, params);
    let query: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).collect();
    Answer::to(request.query(&query))
}

fn result(client: &Client, query: &str, name: &str, arguments: Value) -> Value {
    let params = json!({"name": name, "arguments": arguments});
    ask(client, query, "tools/call", params).body()["result"].take()
}

pub fn text(client: &Client, name: &str, arguments: Value) -> String {
    let result = result(client, "replies=text", name, arguments);
    assert_eq!(result.get("structuredContent"), None);
    result["content"][0]["text"].as_str().unwrap().to_owned()
}

/// The word that follows `label` in a reply's remarks.
fn word_after(label: &str, reply: &str) -> String {
    let (_, rest) = reply.rsplit_once(&format!("{label} ")).expect(reply);
    rest.split([';', ']']).next().unwrap().to_owned()
}

#[test]
fn only_a_json_connection_has_output_schemas() {
    let booth = Booth::start();
    for (query, has_schemas) in [("", true), ("replies=json", true), ("replies=text", false)] {
        let list = ask(&booth.agent, query, "tools/list", json!({})).body();
        assert_eq!(
            list.to_string().contains("outputSchema"),
            has_schemas,
            "{query}"
        );
    }
    let refusal = ask(&booth.agent, "replies=txt", "tools/list", json!({}));
    assert_has(refusal.refused(400, "invalid_request"), "`json` or `text`");
}

#[test]
fn a_file_comes_as_it_is() {
    let booth = Booth::start();
    let content = "{\"a\": \"\\n\"}\r\n\tcafé\nno end";
    booth.write("a.txt", content);
    booth.write("empty.txt", "");
    let read = |arguments| text(&booth.agent, "read_file", arguments);
    assert_eq!(read(json!({"path": "a.txt"})), content);
    assert_eq!(
        read(json!({"path": "a.txt", "offset": 2, "limit": 1})),
        "\tcafé\n[next_offset 3]"
    );
    assert_eq!(read(json!({"path": "empty.txt"})), "[empty]");
}

#[test]
fn a_connection_can_ask_for_smaller_pages_that_add_up_to_the_file() {
    let booth = Booth::start();
    let content: String = (0..2000).map(|line| format!("line {line}\n")).collect();
    booth.write("a.txt", &content);
    let mut read = String::new();
    let mut arguments = json!({"path": "a.txt"});
    loop {
        let query = "replies=text&max_output_kb=8";
        let page = result(&booth.agent, query, "read_file", arguments.clone());
        let page = page["content"][0]["text"].as_str().unwrap();
        assert!(page.len() <= 8192, "{}", page.len());
        let Some((lines, _)) = page.split_once("[more with") else {
            read += page;
            break;
        };
        read += lines;
        arguments["cursor"] = word_after("cursor", page).into();
    }
    assert_eq!(read, content);
}

#[test]
fn a_connection_cannot_ask_for_larger_pages() {
    let booth = Booth::with("limits.max_output_kb = 8");
    booth.write("a.txt", "line\n".repeat(4000));
    let query = "max_output_kb=1000";
    let page = result(&booth.agent, query, "read_file", json!({"path": "a.txt"}));
    assert_eq!(page["structuredContent"]["truncated"], true);
}

#[test]
fn folders_and_searches_come_as_lines() {
    let booth = Booth::start();
    booth.write("src/deep/a.rs", "one\ntwo\nthree\n");
    booth.write("src/two\nlines", "");
    booth.write("target/b.rs", "two\n");
    booth.write(".gitignore", "target\n");
    for (tool, arguments, expected) in [
        (
            "list_files",
            json!({}),
            ".gitignore\nsrc/\ntarget/\n[ignored files need include_ignored]",
        ),
        (
            "list_files",
            json!({"path": "src", "depth": 2}),
            "deep/\ndeep/a.rs\ntwo\\nlines",
        ),
        (
            "search_files",
            json!({"pattern": "*.rs"}),
            "src/deep/a.rs\n[ignored files need include_ignored]",
        ),
        (
            "search",
            json!({"query": "two", "path": "src", "context": 1}),
            " one\nsrc/deep/a.rs:2:two\n three",
        ),
        (
            "search",
            json!({"query": "four", "path": "src"}),
            "[nothing found]",
        ),
    ] {
        assert_eq!(text(&booth.agent, tool, arguments), expected);
    }
}

#[test]
#[ignore = "needs bubblewrap or Landlock"]
fn a_command_comes_as_its_output_with_what_is_out_of_the_ordinary() {
    let (_booth, agent) = Booth::trusting("");
    let run = |command: &str| text(&agent, "run_shell_command", json!({"command": command}));
    assert_eq!(run("echo '\"hi\"'"), "\"hi\"\n");
    assert_eq!(run("echo"), "\n");
    assert_eq!(run("date -d 0 >/dev/null"), "[exit 0]");
    assert_eq!(run("printf a; echo b >&2; exit 3"), "a\nb\n[exit 3]");
}

#[test]
#[ignore = "needs bubblewrap or Landlock"]
fn a_job_can_be_followed_from_its_text_alone() {
    let (_booth, agent) = Booth::trusting("");
    let arguments = json!({"command": "echo first; read line; echo $line", "background": true});
    let started = text(&agent, "run_shell_command", arguments);
    let job_id = word_after("running;", &started);
    text(
        &agent,
        "write_job",
        json!({"job_id": job_id, "input": "second\n"}),
    );
    wait_until("the job has ended", || {
        text(&agent, "read_job", json!({"job_id": job_id})) == "first\nsecond\n[exit 0]"
    });
}

#[test]
#[ignore = "needs bubblewrap or Landlock"]
fn each_change_gives_a_short_id_that_undoes_it_for_its_own_token_alone() {
    let (booth, agent) = Booth::trusting("");
    let other = booth.token(json!({"name": "other", "interactive": true}));
    booth.write("a.txt", "old\n");
    let edit = json!({"path": "a.txt", "edits": [{"old_text": "old", "new_text": "new"}]});
    for (tool, arguments, start) in [
        (
            "write_file",
            json!({"path": "a.txt", "content": "new"}),
            "Replaced the file.\n[",
        ),
        ("edit_file", edit, "Edited.\n["),
        (
            "move_file",
            json!({"source": "a.txt", "destination": "b.txt"}),
            "Moved.\n[",
        ),
        ("delete_file", json!({"path": "a.txt"}), "Deleted.\n["),
        (
            "run_shell_command",
            json!({"command": "rm a.txt"}),
            "[deleted a.txt; ",
        ),
    ] {
        let reply = text(&agent, tool, arguments);
        assert!(reply.starts_with(start), "{reply}");
        let id = json!({"call_id": word_after("call_id", &reply)});
        assert_has(text(&other, "undo_change", id.clone()), "not_found: ");
        let dry_run = json!({"call_id": id["call_id"], "dry_run": true});
        assert_has(text(&agent, "undo_change", dry_run), "would be ");
        assert_has(text(&agent, "undo_change", id), "a.txt");
        assert_eq!(booth.bytes("a.txt"), b"old\n");
    }
}

#[test]
#[ignore = "needs bubblewrap or Landlock"]
fn a_terminals_screen_is_given_only_where_the_transcript_lacks_it() {
    let (_booth, agent) = Booth::trusting("");
    let run = |command| {
        let reply = text(
            &agent,
            "run_shell_command",
            json!({"command": command, "terminal": true}),
        );
        let Some((_, job)) = reply.split_once("running; ") else {
            return reply;
        };
        let job_id = job.split(';').next().unwrap();
        eventually("the job has ended", || {
            let reply = text(&agent, "read_job", json!({"job_id": job_id}));
            reply.contains("[exit 0").then_some(reply)
        })
    };
    assert_eq!(run("echo one; echo two"), "one\ntwo\n[exit 0]");
    assert_has(run(r"printf '\033[?1049hdrawn'"), "[screen]\ndrawn");
}

#[test]
fn a_search_with_hits_says_what_it_did_not_look_into() {
    let booth = Booth::start();
    booth.write("a.txt", "fox\n");
    booth.write("b.png", png());
    assert_eq!(
        text(&booth.agent, "search", json!({"query": "fox"})),
        "a.txt:1:fox\n[binaries and documents not searched: 1]"
    );
}

#[test]
fn a_page_says_where_it_came_from_only_after_a_redirect() {
    let moved = axum::response::Redirect::to("/new/");
    let router = axum::Router::new()
        .route("/old", axum::routing::get(moved))
        .route("/new/", axum::routing::get("Here."));
    let site = FakeServer::start(router);
    let settings = format!("web.allow_private_hosts = ['{}']", site.address);
    let (_booth, agent) = Booth::trusting(&settings);
    let fetch = |path| {
        text(
            &agent,
            "http_fetch",
            json!({"url": format!("{}{path}", site.url)}),
        )
    };
    assert_eq!(fetch("/new/#top"), "Here.");
    assert_eq!(
        fetch("/old"),
        format!("Here.\n[Redirected to {}/new/ .]", site.url)
    );
}

#[test]
fn a_call_that_waited_for_approval_is_resumed_in_its_own_tools_words() {
    let booth = Booth::start();
    let arguments = json!({"path": "a.txt", "content": "one"});
    let refusal = result(&booth.agent, "replies=text", "write_file", arguments);
    assert_eq!(refusal["isError"], true);
    let pending = booth.pending();
    let words = refusal["content"][0]["text"].as_str().unwrap();
    assert!(words.starts_with("approval_required: "), "{words}");
    let id = pending["id"].as_str().unwrap();
    assert_has(words, &format!("{}/#approval={id}", booth.url));
    booth.approve(id);
    let resumed = text(&booth.agent, "resume_call", json!({"approval_id": id}));
    assert!(resumed.starts_with("Created the file.\n["), "{resumed}");
}

#[test]
fn an_image_is_a_block_of_its_own_and_other_tools_give_their_fields() {
    let booth = Booth::start();
    booth.write("a.png", png());
    let arguments = json!({"path": "a.png"});
    let content = result(&booth.agent, "replies=text", "read_file", arguments)["content"].take();
    assert_eq!(texts(&content, "type"), ["text", "image"]);
    assert_eq!(content[0]["text"], "[image]");
    let links = text(
        &booth.agent,
        "publish_media_to_chat",
        json!({"paths": ["a.png"]}),
    );
    assert!(links.starts_with("a.png: ![a.png](http://"), "{links}");
    assert_lacks(links, "base64");
    let system = text(&booth.agent, "get_system_info", json!({}));
    assert!(system.starts_with("platform: linux\n"), "{system}");
}
