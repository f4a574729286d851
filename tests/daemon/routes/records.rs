//! What the record tells of commands and refusals, and how the log is searched and counted.

use crate::support::*;

fn record(booth: &Booth, reply: &Value) -> Value {
    let path = format!("/v1/calls/{}", reply["call_id"].as_str().unwrap());
    booth.operator.get(&path).body()
}

/// The first text argument of each call that the query finds, newest first.
fn found(booth: &Booth, query: &str) -> Vec<String> {
    let calls = booth.calls(query);
    let first_text = |call: &Value| {
        let mut arguments = call["arguments"].as_object().unwrap().values();
        arguments.find_map(Value::as_str).unwrap().to_owned()
    };
    calls.as_array().unwrap().iter().map(first_text).collect()
}

#[test]
fn a_failed_command_has_its_exit_code_and_its_output_as_text() {
    let (booth, agent) = Booth::trusting("");
    let reply = fails(&agent, "seq 250; echo 'it \"broke\"' >&2; exit 1");
    let call = record(&booth, &reply);
    assert_eq!(call["outcome"], "ok");
    assert_eq!(call["exit_code"], 1);
    assert_eq!(call["stdout"], reply["stdout"]);
    assert_eq!(call["stderr"], "it \"broke\"\n");
    assert_eq!(booth.calls("")[0]["exit_code"], 1);
    assert_eq!(booth.calls("")[0]["stdout"], Value::Null);
    assert_has(booth.cli(&["calls", "--failed"]), "exit 1");
    assert_has(
        booth.cli(&["calls", reply["call_id"].as_str().unwrap()]),
        "--- stderr\nit \"broke\"\n",
    );
}

#[test]
fn long_output_keeps_its_start_and_end_and_no_piece_of_a_secret() {
    let (booth, agent) = Booth::trusting("");
    let key = format!("ghp_{}", "a1B2".repeat(9));
    // The cut before the last 2 KB falls inside the key.
    booth.write(
        "log",
        format!(
            "start\n{}{key}\n{}\nend\n",
            "x\n".repeat(500_000),
            "é".repeat(1010)
        ),
    );
    let stdout = record(&booth, &sh(&agent, "cat log"))["stdout"].take();
    let stdout = stdout.as_str().unwrap();
    assert!(stdout.starts_with("start\nx\n"), "{stdout}");
    assert!(stdout.ends_with("é\nend\n"), "{stdout}");
    assert_has(stdout, "[the middle is not kept]");
    assert_lacks(stdout, "a1B2");
    assert!(stdout.len() < 4200, "{}", stdout.len());
}

#[test]
fn failed_finds_errors_exits_and_time_outs_also_of_jobs() {
    let (booth, agent) = Booth::trusting("");
    let mut events = booth.operator.events();
    succeeds(&agent, "true");
    agent
        .call("read_file", json!({"path": "missing"}))
        .refused(404, "not_found");
    assert_eq!(sh(&agent, "exit 3")["exit_code"], 3);
    agent.run(
        "run_shell_command",
        json!({"command": "sleep 60", "timeout_secs": 1}),
    );
    start_job(&agent, "exit 4");
    events.until("job_ended");
    let late = start_job(&agent, "read -r line; echo late; exit 5");
    let_go_on(&agent, &late);
    events.until("job_ended");
    stop_job(&agent, &start_job(&agent, "read -r line"));
    events.until("job_ended");

    let failed = [
        "read -r line; echo late; exit 5",
        "exit 4",
        "sleep 60",
        "exit 3",
        "missing",
    ];
    assert_eq!(found(&booth, "failed=true"), failed);
    assert_eq!(
        found(&booth, "failed=true&token=trusted&tool=read_file"),
        ["missing"]
    );
    assert_eq!(
        found(&booth, "failed=false&tool=run_shell_command"),
        ["read -r line", "true"]
    );
    assert_eq!(booth.calls("failed=true")[0]["exit_code"], 5);
    assert_eq!(booth.calls("failed=true")[2]["timed_out"], true);
    assert_eq!(found(&booth, "search=timed+out"), ["sleep 60"]);
    assert_eq!(record(&booth, &late)["stdout"], "late\n");
}

#[test]
fn path_finds_refused_calls_however_they_spelled_it() {
    let (booth, agent) = Booth::trusting("tools.disabled = ['delete_file']");
    booth.write("app/.env", "KEY=1");
    let rooted = booth.token(json!({"name": "rooted", "root": "app"}));
    let absolute = booth.path("app/.env").canonicalize().unwrap();
    let in_app = agent.header("Toolbooth-Working-Directory", "app");
    for (client, path) in [
        (&agent, "./app//x/../.env"),
        (&in_app, ".env"),
        (&rooted, ".env"),
        (&agent, absolute.to_str().unwrap()),
    ] {
        assert_ne!(client.call("read_file", json!({"path": path})).status, 200);
    }
    agent
        .call("delete_file", json!({"path": "app/.env"}))
        .refused(403, "tool_not_allowed");
    agent
        .call(
            "move_file",
            json!({"source": "app/.env", "destination": "b"}),
        )
        .refused(403, "access_denied");
    agent
        .call(
            "run_shell_command",
            json!({"command": "true", "reveal": ["app/.env"]}),
        )
        .approval_id();
    agent
        .call("read_file", json!({"path": "/etc/passwd"}))
        .refused(403, "access_denied");
    assert_eq!(found(&booth, "path=app/.env").len(), 7);
    assert_eq!(found(&booth, "path=app").len(), 7);
    assert_eq!(found(&booth, "path=/etc/passwd"), ["/etc/passwd"]);
}

#[test]
fn search_finds_parts_of_names_outcomes_arguments_and_changed_paths() {
    let (booth, agent) = Booth::trusting("");
    booth.write("src/Parser.rs", "");
    agent
        .call("read_file", json!({"path": ".env"}))
        .refused(403, "access_denied");
    booth
        .agent
        .run("read_file", json!({"path": "src/Parser.rs"}));
    sh(&agent, "rm src/* # \"100%\"");
    let command = "rm src/* # \"100%\"";
    assert_eq!(found(&booth, "search=.env"), [".env"]);
    assert_eq!(found(&booth, "search=access+denied"), [".env"]);
    assert_eq!(found(&booth, "search=parser"), [command, "src/Parser.rs"]);
    assert_eq!(found(&booth, "search=READ+trust"), [".env"]);
    assert_eq!(found(&booth, "search=%22100%25"), [command]);
    assert_eq!(found(&booth, "search=path"), [""; 0]);
    assert_eq!(
        booth.agent.get("/v1/calls?search=.env").body()["calls"],
        json!([])
    );
}

#[test]
fn a_search_goes_through_a_long_log_in_pages_and_counts_are_of_all_of_it() {
    let (booth, agent) = Booth::trusting("");
    agent
        .call("read_file", json!({"path": "needle"}))
        .refused(404, "not_found");
    agent.run("list_files", json!({}));
    let setup = booth.stop().0;
    let copies = "WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < 25000)
                  INSERT INTO audit (record, hash) SELECT record, hash FROM copy, audit WHERE tool = 'list_files'";
    Booth::sql(&setup, "toolbooth.db", copies);
    let booth = setup.start();

    let first = booth.operator.get("/v1/calls?search=needle").body();
    assert_eq!(first["calls"], json!([]));
    let next = first["next"].as_str().unwrap();
    let second = booth
        .operator
        .get(&format!("/v1/calls?search=needle&cursor={next}"))
        .body();
    assert_eq!(texts(&second["calls"], "outcome"), ["not_found"]);
    assert_eq!(second["next"], Value::Null);

    let intervals = booth.operator.get("/v1/activity?hours=24").body()["intervals"].take();
    assert_eq!(intervals[59]["calls"], 25_002);
    assert_eq!(intervals[59]["failed"], 1);
    assert_eq!(intervals[58]["calls"], 0);
    assert_has(
        booth
            .operator
            .get("/v1/activity?hours=0")
            .refused(400, "invalid_request"),
        "hours",
    );
}
