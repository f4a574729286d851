use crate::support::*;

#[test]
fn a_token_lasts_across_restarts_and_only_its_hash_is_stored() {
    let booth = Booth::start();
    let reader = booth
        .token(json!({"name": "reader", "permissions": ["read"], "disallowed_tools": ["search"], "username": "kim"}));
    let booth = booth.restart();
    let reader = reader.at(&booth.url);
    let names = reader.tool_names();
    assert!(names.contains(&"read_file".to_owned()));
    assert!(!names.contains(&"write_file".to_owned()));
    assert!(!names.contains(&"search".to_owned()));
    assert_has(
        reader
            .call("write_file", json!({"path": "a", "content": ""}))
            .refused(403, "tool_not_allowed"),
        "write permission",
    );
    assert_eq!(booth.calls("")[0]["username"], "kim");

    let list = booth.operator.get("/v1/tokens").body();
    assert_eq!(
        texts(&list["tokens"], "name"),
        ["operator", "agent", "reader"]
    );
    assert_lacks(list, &reader.secret);
    for file in std::fs::read_dir(&booth.data)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
    {
        assert_lacks(
            String::from_utf8_lossy(&std::fs::read(file).unwrap()),
            &reader.secret,
        );
    }
}

#[test]
fn a_token_expires() {
    let booth = Booth::start();
    let brief = booth.token(json!({"name": "brief", "ttl_secs": 2}));
    assert_eq!(brief.events().next(), None);
    assert_has(
        brief.get("/v1/tools").refused(401, "unauthenticated"),
        "expired",
    );
}

#[test]
fn revoking_ends_held_calls_and_outlasts_a_restart() {
    let booth = Booth::start();
    std::thread::scope(|threads| {
        let held = threads.spawn(|| {
            booth
                .agent
                .header("Prefer", "wait=50")
                .call("write_file", json!({"path": "a", "content": ""}))
        });
        booth.pending();
        booth.operator.delete("/v1/tokens/agent").body();
        held.join().unwrap().refused(401, "unauthenticated");
    });
    assert_eq!(
        booth.operator.get("/v1/approvals").body()["approvals"],
        json!([])
    );
    let booth = booth.restart();
    booth.agent.get("/v1/tools").refused(401, "unauthenticated");
    std::fs::remove_file(booth.data.join("agent.token")).unwrap();
    booth.restart().agent.get("/v1/tools").body();
}

#[test]
fn a_bad_token_request_is_refused() {
    let booth = Booth::start();
    let create = |body| booth.operator.post("/v1/tokens", body);
    create(json!({"name": "operator"})).refused(409, "conflict");
    for body in [
        json!({"name": "../x"}),
        json!({"name": "a", "permission": []}),
        json!({"name": "a", "disallowed_tools": ["write_fil"]}),
        json!({"name": "a", "root": ".."}),
    ] {
        create(body).refused(400, "invalid_request");
    }
    booth
        .operator
        .delete("/v1/tokens/operator")
        .refused(409, "conflict");
}

#[test]
fn a_token_with_a_root_has_no_world_beyond_it() {
    let booth = Booth::start();
    booth.write("mine/a.txt", "word mine");
    booth.write("theirs/b.txt", "word theirs");
    booth.link("mine/peek", "../theirs");
    let agent = booth.token(json!({"name": "bound", "root": "mine", "interactive": true}));
    assert_eq!(
        texts(&agent.run("list_files", json!({}))["entries"], "path"),
        ["a.txt"]
    );
    assert_eq!(
        texts(
            &agent.run("search", json!({"query": "word"}))["matches"],
            "text"
        ),
        ["word mine"]
    );
    for path in [
        "../theirs/b.txt",
        "peek/b.txt",
        booth.path("theirs/b.txt").to_str().unwrap(),
    ] {
        agent
            .call("read_file", json!({"path": path}))
            .refused(403, "access_denied");
    }
    agent
        .call("delete_file", json!({"path": ".", "recursive": true}))
        .refused(403, "access_denied");
}

#[test]
fn a_new_token_of_the_same_name_gets_nothing_of_the_old_ones() {
    let (booth, old) = Booth::trusting("commands.sandbox = 'none'");
    let write = json!({"path": "a", "content": "kept"});
    let id = old.call("write_file", write).call_id();
    old.run("write_memory", json!({"key": "k", "content": "private"}));
    let leave_mark = json!({"command": "touch \"$HOME/mark\" && ls \"$HOME\""});
    assert_has(old.run("run_shell_command", leave_mark), "mark");
    booth.operator.delete("/v1/tokens/trusted").body();

    let new = booth.trusted();
    assert_eq!(new.get("/v1/calls").body()["calls"], json!([]));
    new.call("undo_change", json!({"call_id": id}))
        .refused(404, "not_found");
    let found = new.run("search_memory", json!({"query": "private"}));
    assert_eq!(found["notes"], json!([]));
    let home = new.run("run_shell_command", json!({"command": "ls \"$HOME\""}));
    assert_eq!(home["stdout"], "");
}
