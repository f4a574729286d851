use crate::support::*;
use crate::tools::commands::{is_running, unique_duration};

#[test]
fn a_change_is_in_force_at_once_and_recorded() {
    let (booth, agent) = Booth::trusting("");
    booth
        .operator
        .patch(
            "/v1/policy",
            json!({"permissions": ["read"], "disabled": ["search"]}),
        )
        .body();
    agent
        .call("write_file", json!({"path": "a", "content": ""}))
        .refused(403, "tool_not_allowed");
    agent
        .call("search", json!({"query": "a"}))
        .refused(403, "tool_not_allowed");
    assert!(!agent.tool_names().contains(&"search".to_owned()));
    assert!(
        texts(
            &booth.operator.get("/v1/tools?all=true").body()["tools"],
            "name"
        )
        .contains(&"search")
    );
    let policy = booth
        .operator
        .patch("/v1/policy", json!({"disabled": []}))
        .body();
    assert_eq!(policy["permissions"], json!(["read"]));
    assert_eq!(policy["disabled"], json!([]));
    assert_eq!(policy["paused"], false);
    agent.run("search", json!({"query": "a"}));
    assert_has(
        booth
            .operator
            .patch("/v1/policy", json!({"disabled": ["serch"]}))
            .refused(400, "invalid_request"),
        "search",
    );
    assert_has(
        booth.operator.get("/v1/audit").text,
        r#""by":"operator","action":"change_policy""#,
    );
}

#[test]
fn a_pause_stops_jobs_and_held_calls_and_leaves_undo_working() {
    let (booth, agent) = Booth::trusting("commands.sandbox = 'none'");
    let (long, written) = (
        unique_duration(&booth),
        agent
            .call("write_file", json!({"path": "a", "content": ""}))
            .call_id(),
    );
    agent.run(
        "run_shell_command",
        json!({"command": format!("sleep {long}"), "background": true}),
    );
    eventually("the job runs", || is_running(&long).then_some(()));
    std::thread::scope(|threads| {
        let held = threads.spawn(|| {
            booth
                .agent
                .header("Prefer", "wait=50")
                .call("delete_file", json!({"path": "a"}))
        });
        booth.pending();
        booth.cli(&["pause"]);
        assert_has(
            held.join().unwrap().refused(403, "tool_not_allowed"),
            "paused",
        );
    });
    eventually("the job ends", || (!is_running(&long)).then_some(()));
    agent
        .call("list_files", json!({}))
        .refused(403, "tool_not_allowed");
    booth.cli(&["undo", &written]);
    assert!(!booth.has("a"));
    let booth = booth.restart();
    let agent = agent.at(&booth.url);
    agent
        .call("list_files", json!({}))
        .refused(403, "tool_not_allowed");
    booth.cli(&["resume"]);
    assert_eq!(
        agent.run("run_shell_command", json!({"command": "echo on"}))["stdout"],
        "on\n"
    );
}

#[test]
fn a_suggested_grant_keeps_to_its_folder_conversation_and_program() {
    let booth = Booth::with("commands.sandbox = 'none'\ntools.approval = { move_file = 'always' }");
    let chat = booth.agent.header("X-Session-Id", "chat");
    let suggestion = |tool: &str, arguments: Value| {
        let id = chat.call(tool, arguments).approval_id();
        let list = booth.operator.get("/v1/approvals").body();
        list["approvals"]
            .as_array()
            .unwrap()
            .iter()
            .find(|approval| approval["id"] == id)
            .unwrap()["suggested_grant"]
            .clone()
    };
    booth
        .operator
        .post(
            "/v1/grants",
            suggestion("write_file", json!({"path": "[d]ocs/a", "content": ""})),
        )
        .body();
    chat.run(
        "write_file",
        json!({"path": "[d]ocs/deep/b", "content": ""}),
    );
    chat.call("write_file", json!({"path": "docs/b", "content": ""}))
        .approval_id();
    booth
        .agent
        .call("write_file", json!({"path": "[d]ocs/c", "content": ""}))
        .approval_id();
    for (command, prefix) in [
        ("cargo test --lib", json!("cargo test --lib")),
        ("npm run build -s", json!("npm run build -s")),
        ("python3", Value::Null),
        ("rm -rf build", Value::Null),
        ("a | b", Value::Null),
    ] {
        assert_eq!(
            suggestion("run_shell_command", json!({"command": command}))["command_prefix"],
            prefix
        );
    }
    assert_eq!(
        suggestion(
            "move_file",
            json!({"source": "[d]ocs/deep", "destination": "x"})
        ),
        Value::Null
    );
}

#[test]
fn metrics_count_calls_and_take_no_label_from_an_agent() {
    let booth = Booth::start();
    booth.agent.run("list_files", json!({}));
    booth.agent.call("made_up", json!({}));
    booth
        .agent
        .call("write_file", json!({"path": "a", "content": ""}));
    let page = booth.agent.get("/metrics").text;
    for line in [
        r#"toolbooth_calls_total{tool="list_files",outcome="ok"} 1"#,
        r#"toolbooth_refusals_total{tool="unknown",outcome="unknown_tool"} 1"#,
        r#"toolbooth_call_duration_seconds_count{tool="list_files"} 1"#,
        "toolbooth_pending_approvals 1",
    ] {
        assert_has(&page, line);
    }
    assert_lacks(page, "made_up");
}

#[test]
fn of_the_switches_only_a_pause_outlasts_a_restart() {
    let booth = Booth::start();
    let mut expected = booth.operator.get("/v1/policy").body();
    let switches = json!({"permissions": ["read"], "disabled": ["search"], "paused": true});
    booth.operator.patch("/v1/policy", switches).body();
    expected["paused"] = true.into();
    assert_eq!(booth.restart().operator.get("/v1/policy").body(), expected);
}
