//! All about commands that does not depend on the tier, so these run with none.

use std::os::unix::fs::PermissionsExt;

use super::commands::{is_running, unique_duration};
use crate::support::*;

pub fn unconfined(settings: &str) -> (Booth, Client) {
    Booth::trusting(&format!("commands.sandbox = 'none'\n{settings}"))
}

pub fn background(agent: &Client, command: &str) -> Value {
    agent.run(
        "run_shell_command",
        json!({"command": command, "background": true}),
    )["job_id"]
        .take()
}

/// All that a job prints from `cursor` on, and its last reply.
fn follow(agent: &Client, job: &Value, mut cursor: Value) -> (String, Value) {
    let mut text = String::new();
    loop {
        let mut reply = agent.run(
            "read_job",
            json!({"job_id": job, "cursor": cursor, "wait_secs": 30}),
        );
        text += reply["stdout"].as_str().unwrap();
        if reply["running"] == false && reply.get("next_cursor").is_none() {
            return (text, reply);
        }
        cursor = reply["cursor"].take();
    }
}

#[test]
fn the_approval_shows_the_exact_command_folder_input_and_network() {
    let (booth, _) = unconfined("");
    booth.write("sub/a", "");
    let call = json!({"command": "tr", "args": ["a b", "c"], "cwd": "sub", "stdin": "abc", "network": "full"});
    let id = booth
        .agent
        .call("run_shell_command", call.clone())
        .approval_id();
    let pending = booth.pending();
    assert_eq!(
        pending["effects"],
        json!([{"kind": "command", "argv": ["tr", "a b", "c"], "cwd": "sub", "shell": false, "input": true, "network": "full", "read_only": false}])
    );
    assert_eq!(
        pending["preview"]["summary"],
        "Run tr 'a b' c in sub for up to 600 s, with 3 bytes of input: \"abc\""
    );
    assert_has(&pending["preview"]["warnings"], "network");
    booth.approve(&id);
    assert_eq!(booth.agent.run("run_shell_command", call)["stdout"], "ccc");
    assert_has(
        &booth
            .operator
            .post("/v1/undo", json!({"token": "agent"}))
            .body()["not_undoable"],
        "run_shell_command",
    );
}

#[test]
fn a_grant_covers_its_prefix_but_no_other_command_and_no_network() {
    let (booth, _) = unconfined("");
    booth
        .operator
        .post(
            "/v1/agent/tools/run_shell_command/approve",
            json!({"command_prefix": "touch a"}),
        )
        .body();
    succeeds(&booth.agent, "touch a 'b c'");
    for call in [
        json!({"command": "touch ab"}),
        json!({"command": "touch a; touch b"}),
        json!({"command": "touch a", "network": "full"}),
    ] {
        booth.agent.call("run_shell_command", call).approval_id();
    }
    booth
        .operator
        .post(
            "/v1/agent/tools/run_shell_command/approve",
            json!({"network": "full"}),
        )
        .body();
    booth.agent.run(
        "run_shell_command",
        json!({"command": "true", "network": "full"}),
    );
    let offline = booth.token(json!({"name": "offline", "permissions": ["read", "execute"]}));
    offline
        .call(
            "run_shell_command",
            json!({"command": "true", "network": "full"}),
        )
        .refused(403, "tool_not_allowed");
}

#[test]
fn the_lists_refuse_commands() {
    let (_booth, agent) = unconfined("commands.deny = ['rm', 'echo no']");
    for command in ["rm a", "/bin/rm a", "true && X=1 rm a", "echo no thanks"] {
        agent
            .call("run_shell_command", json!({"command": command}))
            .refused(403, "command_not_allowed");
    }
    succeeds(&agent, "echo rm");
    let (_booth, agent) = unconfined("commands.unlisted = 'deny'");
    assert_has(
        agent
            .call("run_shell_command", json!({"command": "true"}))
            .refused(403, "command_not_allowed"),
        "ls, pwd",
    );
    agent
        .call("run_shell_command", json!({"command": "ls", "cwd": ".."}))
        .refused(403, "access_denied");
    agent
        .call("run_shell_command", json!({"command": " "}))
        .refused(422, "invalid_arguments");
}

#[test]
fn a_command_gets_its_exact_arguments_and_no_stray_handle_or_is_told_why_not() {
    let (_booth, agent) = unconfined("");
    let print = |args: Value| {
        agent.call(
            "run_shell_command",
            json!({"command": "printf", "args": args}),
        )
    };
    assert_eq!(
        print(json!(["<%s>", "", "é =", "\n"])).body()["output"]["stdout"],
        "<><é =><\n>"
    );
    assert_has(
        print(json!(["x".repeat(200_000)])).refused(413, "too_large"),
        "stdin",
    );
    assert_eq!(succeeds(&agent, "ls /proc/self/fd"), "0\n1\n2\n3\n");
    assert_eq!(sh(&agent, "kill -TERM $$; true")["exit_code"], 143);
    for _ in 0..20 {
        let output = sh(&agent, "echo ran; kill -KILL $PPID; exec sleep 1");
        assert_eq!(
            (&output["stdout"], &output["exit_code"]),
            (&json!("ran\n"), &Value::Null)
        );
    }
}

#[test]
fn endless_output_takes_constant_memory_and_keeps_both_ends() {
    let (booth, agent) = unconfined("");
    sh(&agent, "true");
    let before = booth.memory("VmHWM");
    let answer = agent.call(
        "run_shell_command",
        json!({"command": "echo first; yes €", "timeout_secs": 2}),
    );
    let output = &answer.json["output"];
    assert!(answer.text.len() <= 65_536, "{}", output["dropped_bytes"]);
    assert_eq!(output["timed_out"], true, "{}", output["dropped_bytes"]);
    assert!(
        output["dropped_bytes"].as_u64() > Some(2_000_000),
        "{}",
        output["dropped_bytes"]
    );
    assert!(
        output["stdout"]
            .as_str()
            .unwrap()
            .starts_with("first\n€\n€")
    );
    assert!(booth.memory("VmHWM") - before < 20_000);

    let output = sh(&agent, "seq 100000; echo failed >&2");
    assert!(
        output["stdout"]
            .as_str()
            .unwrap()
            .ends_with("99999\n100000\n")
    );
    assert_eq!(output["stderr"], "failed\n");
    let job = json!(output["note"].as_str().unwrap().split('"').nth(1).unwrap());
    assert_eq!(
        follow(&agent, &job, Value::Null).0,
        (1..=100_000)
            .map(|number| format!("{number}\n"))
            .collect::<String>()
    );
}

#[test]
fn a_command_that_outlasts_the_hold_becomes_a_job_whose_end_is_recorded() {
    let (booth, agent) = unconfined("server.hold_secs = 2");
    let mut events = agent.events();
    let answer = agent.call(
        "run_shell_command",
        json!({"command": "echo early; until [ -e go ]; do sleep 0.05; done; echo late; exit 3"}),
    );
    let output = &answer.json["output"];
    assert_eq!(
        (&output["stdout"], &output["running"]),
        (&json!("early\n"), &json!(true))
    );
    assert_eq!(events.until("tool_call_progress")["message"], "early\n");
    booth.write("go", "");
    let (rest, last) = follow(&agent, &output["job_id"], output["cursor"].clone());
    assert_eq!((rest.as_str(), &last["exit_code"]), ("late\n", &json!(3)));
    let recorded = eventually("its end is recorded", || {
        agent
            .get(&format!("/v1/calls/{}", answer.call_id()))
            .body()
            .get("job")
            .cloned()
    });
    assert_eq!(recorded["exit_code"], 3);
}

#[test]
fn a_job_takes_input_and_belongs_to_its_token() {
    let (booth, agent) = unconfined("");
    let job = background(&agent, "cat");
    assert_eq!(
        agent.run(
            "write_job",
            json!({"job_id": job, "input": "ping\n", "wait_secs": 30})
        )["stdout"],
        "ping\n"
    );
    for tool in ["read_job", "write_job", "stop_job"] {
        booth
            .agent
            .call(tool, json!({"job_id": job}))
            .refused(404, "not_found");
    }
    assert_eq!(booth.agent.run("read_job", json!({}))["jobs"], json!([]));
    assert_eq!(agent.run("read_job", json!({}))["jobs"][0]["job_id"], job);
    agent
        .header("Toolbooth-Autonomous", "true")
        .call("write_job", json!({"job_id": job, "input": "x"}))
        .approval_id();
    agent.run(
        "write_job",
        json!({"job_id": job, "input": "bye", "close": true}),
    );
    assert_eq!(follow(&agent, &job, Value::Null).0, "ping\nbye");
    agent
        .call("write_job", json!({"job_id": job, "input": "x"}))
        .refused(409, "conflict");
}

#[test]
fn jobs_are_limited_and_end_when_stopped_revoked_or_shut_down() {
    let (booth, agent) = unconfined("commands.max_jobs = 1");
    let long = unique_duration(&booth);
    let start = |agent: &Client| {
        let job = background(
            agent,
            &format!("trap 'echo tidied; exit' TERM; sleep {long} & wait"),
        );
        eventually("it runs", || is_running(&long).then_some(job.clone()))
    };
    let job = start(&agent);
    agent
        .call(
            "run_shell_command",
            json!({"command": "true", "background": true}),
        )
        .refused(429, "rate_limited");
    let stopped = agent.run("stop_job", json!({"job_id": job}));
    assert_eq!(stopped["running"], false, "{stopped}");
    assert_eq!(stopped["stdout"], "tidied\n", "{stopped}");
    assert!(!is_running(&long), "{stopped}");

    start(&agent);
    booth.operator.delete("/v1/tokens/trusted").body();
    eventually("it ends with its token", || {
        (!is_running(&long)).then_some(())
    });

    start(&booth.trusted());
    let (setup, _) = booth.stop();
    assert!(!is_running(&long));
    assert_eq!(
        setup
            .start()
            .operator
            .get("/v1/audit")
            .text
            .matches("job_end")
            .count(),
        3
    );
}

#[test]
fn a_caller_that_disconnects_leaves_a_finished_command_and_a_record() {
    let (booth, agent) = unconfined("");
    let call = agent
        .calling("run_shell_command")
        .json(&json!({"command": "until [ -e go ]; do sleep 0.05; done; touch done"}));
    assert!(
        call.timeout(std::time::Duration::from_secs(2))
            .send()
            .is_err()
    );
    assert_eq!(texts(&booth.calls(""), "outcome"), ["running"]);
    booth.write("go", "");
    eventually("it is recorded", || {
        booth.calls("outcome=ok").get(0).cloned()
    });
    assert!(booth.has("done"));
}

#[test]
fn mcp_streams_progress_and_a_closed_stream_stops_the_command() {
    let (booth, agent) = unconfined("");
    let long = unique_duration(&booth);
    let params = json!({"name": "run_shell_command", "arguments": {"command": format!("echo begun; sleep {long}")}, "_meta": {"progressToken": 7}});
    let mut events = Events::of(crate::routes::mcp::request(&agent, "tools/call", params));
    let (_, progress) = events.next().unwrap();
    assert_eq!(
        (
            &progress["params"]["progressToken"],
            &progress["params"]["message"]
        ),
        (&json!(7), &json!("begun\n"))
    );
    drop(events);
    eventually("it is cancelled", || {
        booth.calls("outcome=cancelled").get(0).cloned()
    });
    assert!(!is_running(&long));
}

const SHOW: &str = r#"
[[custom_tools]]
name = "show"
description = "Shows its arguments."
argv = ["printf", "<%s>", "{text}", "--count={count}", "{mode}", "{{text}}", "--", "{files}"]
approval = "never"
parameters.text = { type = "string", description = "Any text." }
parameters.count = { type = "integer", default = 3 }
parameters.mode = { type = "string", enum = ["-a", "-b"], required = false }
parameters.files = { type = "array", required = false }
"#;

#[test]
fn a_custom_tools_values_stay_one_argument_and_never_become_options() {
    let (booth, _) = unconfined(SHOW);
    let show = |arguments| booth.agent.call("show", arguments);
    assert_eq!(
        show(json!({"text": "a b; $(id) {count}"})).body()["output"]["stdout"],
        "<a b; $(id) {count}><--count=3><{text}><-->"
    );
    assert_eq!(
        show(json!({"text": "", "count": "-1", "mode": "-b", "files": ["-x", "y z"]})).body()["output"]
            ["stdout"],
        "<><--count=-1><-b><{text}><--><-x><y z>"
    );
    for arguments in [
        json!({"text": "--help"}),
        json!({}),
        json!({"text": "a", "mode": "-c"}),
        json!({"text": "a\0"}),
    ] {
        show(arguments).refused(422, "invalid_arguments");
    }
    crate::routes::tools::assert_fits_profile(
        &booth.agent.get("/v1/tools/show").body()["input_schema"],
    );
}

#[test]
fn a_faulty_custom_tool_stops_the_start() {
    for (from, to, cause) in [
        ("\"show\"", "\"read_file\"", "name of another tool"),
        ("\"{text}\"", "\"{txet}\"", "{txet}"),
        ("\"printf\"", "\"{text}\"", "fixed program"),
        ("\"printf\", \"<%s>\"", "\"sh\", \"-c\"", "run as code"),
        ("default = 3", "default = 'x'", "default"),
    ] {
        assert_has(Setup::new(&SHOW.replace(from, to)).failed_start(), cause);
    }
}

#[test]
fn only_pages_and_documents_are_opened_on_the_desktop() {
    let setup = Setup::new("desktop.open = true");
    let executable = |path: &str, text: &str| {
        setup.write(path, text);
        std::fs::set_permissions(setup.path(path), std::fs::Permissions::from_mode(0o755)).unwrap();
    };
    executable(
        "../bin/xdg-open",
        "#!/bin/sh\necho \"$1\" >> \"$HOME/opened\"",
    );
    executable("marked.txt", "text");
    [
        ("-a.md", "# Hello"),
        ("app.desktop", ""),
        ("page.html", ""),
        ("script.txt", "#!/bin/sh"),
    ]
    .iter()
    .for_each(|(path, text)| setup.write(path, text));
    setup.link("safe.pdf", "app.desktop");
    let path = setup.home().join("bin");
    let booth = setup.env("PATH", path.to_str().unwrap()).start();
    let open = |target: &str| {
        booth
            .agent
            .call("open_in_default_app", json!({"target": target}))
    };
    for target in [
        "app.desktop",
        "page.html",
        "script.txt",
        "marked.txt",
        "safe.pdf",
        "file:///etc/passwd",
        "javascript:alert(1)",
        "../config.toml",
    ] {
        open(target).refused(403, "access_denied");
    }
    for target in ["https://example.com/a b", "-a.md"] {
        booth.approve(&open(target).approval_id());
        open(target).body();
    }
    let expected = format!(
        "https://example.com/a%20b\n{}\n",
        booth.path("-a.md").canonicalize().unwrap().display()
    );
    eventually("both are opened", || {
        (booth.text("../opened") == expected).then_some(())
    });
}
