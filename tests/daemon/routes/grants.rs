use crate::support::*;

fn write(agent: &Client, path: &str) -> u16 {
    agent
        .call("write_file", json!({"path": path, "content": "x"}))
        .status
}

#[test]
fn a_path_grant_covers_a_call_only_when_it_covers_every_effect() {
    let booth = Booth::start();
    booth.write("src/main.rs", "");
    booth.write("docs/sub/x.md", "");
    booth.link("docs/out", "../src");
    booth
        .operator
        .post(
            "/v1/grants",
            json!({"tools": ["write_file", "move_file", "delete_file"], "paths": ["docs/**", "notes/*.md"]}),
        )
        .body();
    for (path, status) in [
        ("docs/a/b.md", 200),
        ("notes/a.md", 200),
        ("notes/a/b.md", 403),
        ("docs/../a", 403),
        ("docs/out/main.rs", 403),
        ("docs2", 403),
    ] {
        assert_eq!(write(&booth.agent, path), status, "{path}");
    }
    booth
        .agent
        .call(
            "move_file",
            json!({"source": "docs/a/b.md", "destination": "src/b.md"}),
        )
        .approval_id();
    booth
        .agent
        .call("delete_file", json!({"path": "notes", "recursive": true}))
        .approval_id();
    booth.agent.run(
        "delete_file",
        json!({"path": "docs/sub", "recursive": true}),
    );
}

#[test]
fn a_grant_can_be_bound_to_a_token_a_conversation_and_a_time() {
    let booth = Booth::start();
    let other = booth
        .token(json!({"name": "other"}))
        .header("X-Session-Id", "chat");
    booth
        .operator
        .post(
            "/v1/agent/tools/write_file/approve",
            json!({"token": "agent", "session": "chat", "ttl_secs": 3}),
        )
        .body();
    let in_chat = booth.agent.header("X-Session-Id", "chat");
    assert_eq!(
        [
            write(&in_chat, "a"),
            write(&booth.agent, "a"),
            write(&other, "a")
        ],
        [200, 403, 403]
    );
    eventually("it expires", || {
        (booth.operator.get("/v1/grants").body()["grants"] == json!([])).then_some(())
    });
    assert_eq!(write(&in_chat, "b"), 403);
}

#[test]
fn a_new_grant_releases_the_calls_that_wait() {
    let booth = Booth::start();
    std::thread::scope(|threads| {
        let held = threads.spawn(|| write(&booth.agent.header("Prefer", "wait=50"), "a"));
        booth.pending();
        let id = booth
            .operator
            .post("/v1/grants", json!({"tools": ["write_file"]}))
            .body()["id"]
            .take();
        assert_eq!(held.join().unwrap(), 200);
        booth
            .operator
            .delete(&format!("/v1/grants/{}", id.as_str().unwrap()))
            .body();
    });
    assert_eq!(write(&booth.agent, "b"), 403);
}

#[test]
fn grants_in_the_settings_last() {
    let booth = Booth::with("[[grants]]\ntools = ['write_file']\npaths = ['out']").restart();
    assert_eq!(
        [write(&booth.agent, "out/a"), write(&booth.agent, "a")],
        [200, 403]
    );
    assert_eq!(
        booth.operator.get("/v1/grants").body()["grants"][0]["lasting"],
        true
    );
}

#[test]
fn a_slip_in_a_grant_is_refused_instead_of_widening_it() {
    let booth = Booth::start();
    let grant = |body| {
        booth
            .operator
            .post("/v1/agent/tools/write_file/approve", body)
    };
    assert_has(
        grant(json!({"path": ["docs"]})).refused(400, "invalid_request"),
        "paths",
    );
    grant(json!({"paths": ["[a"]})).refused(400, "invalid_request");
    grant(json!({"token": "nobody"})).refused(404, "not_found");
    booth
        .operator
        .post("/v1/agent/tools/write_fil/approve", json!({}))
        .refused(404, "unknown_tool");
    assert_eq!(write(&booth.agent, "a"), 403);
}
