//! What a command's reply and the log say of its changes, and that an undo takes them back.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::*;

fn with_project(settings: &str) -> (Booth, Client) {
    let (booth, agent) = super::super::conversation(settings);
    booth.write("src/main.rs", "main\n");
    booth.write("src/util/text.rs", "text\n");
    booth.write("notes.txt", "notes\n");
    (booth, agent)
}

#[test]
fn the_reply_has_the_net_change_and_the_agent_can_undo_and_redo_it() {
    let (booth, agent) = with_project("");
    let before = snapshot(&booth.path(""));
    let output = run(
        &agent,
        "echo x > temporary; rm temporary; rm -r src/util; sed -i s/main/other/ src/main.rs; \
         mv notes.txt todo.txt; mkdir -p new/deep; echo new > new/deep/file",
    );
    assert_eq!(
        output["changes"],
        json!({
            "created": 1, "modified": 1, "deleted": 1, "moved": 1,
            "paths": [
                {"path": "new/deep/file", "change": "created"},
                {"path": "src/main.rs", "change": "modified"},
                {"path": "src/util/text.rs", "change": "deleted"},
                {"path": "todo.txt", "change": "moved", "from": "notes.txt"},
            ],
            "undoable": true, "not_kept": [],
        })
    );
    let after = snapshot(&booth.path(""));
    let undone = undo(&agent, output["call_id"].as_str().unwrap()).body();
    assert_eq!(snapshot(&booth.path("")), before);
    undo(&agent, undone["call_id"].as_str().unwrap()).body();
    assert_eq!(snapshot(&booth.path("")), after);
}

#[test]
fn commands_and_file_tools_are_undone_together_by_conversation_token_or_path() {
    for request in [
        json!({"session": "s"}),
        json!({"token": "trusted"}),
        json!({"paths": ["src"]}),
    ] {
        let (booth, agent) = with_project("");
        let before = snapshot(&booth.path(""));
        run(&agent, "echo one >> src/main.rs");
        super::super::append(&agent, "src/main.rs", "two\n");
        run(&agent, "mv src/util src/lib && rm src/main.rs");
        let undone = report(&booth, request);
        assert_eq!(undone["not_undoable"], json!([]));
        assert_eq!(snapshot(&booth.path("")), before);
    }
}

#[test]
fn one_file_of_a_command_is_undone_alone() {
    let (booth, agent) = with_project("");
    let output = run(&agent, "rm -r src notes.txt");
    report(
        &booth,
        json!({"call_id": output["call_id"], "paths": ["src/util/text.rs"]}),
    );
    assert_eq!(
        names_below(&booth.path("")),
        ["src", "src/util", "src/util/text.rs"]
    );
}

#[test]
fn a_deleted_file_gets_its_time_back_and_changed_contents_a_new_one() {
    let (booth, agent) = with_project("");
    booth.person("touch -d 2020-01-01 notes.txt src/main.rs src/util/text.rs");
    let year_2020 = fs::metadata(booth.path("notes.txt")).unwrap().mtime();
    let as_an_editor = "cd src/util; mv text.rs text.rs~; echo new > text.rs; rm text.rs~";
    let output = run(
        &agent,
        &format!("rm notes.txt; sed -i s/main/x/ src/main.rs; {as_an_editor}"),
    );
    assert_eq!(
        listed(&output),
        [
            "deleted notes.txt",
            "modified src/main.rs",
            "modified src/util/text.rs"
        ]
    );
    undo_wholly(&booth, &output);
    let is_old = |path| fs::metadata(booth.path(path)).unwrap().mtime() == year_2020;
    assert_eq!(
        ["notes.txt", "src/main.rs", "src/util/text.rs"].map(is_old),
        [true, false, false]
    );
}

#[test]
fn the_log_finds_a_command_and_a_job_by_the_paths_that_they_changed() {
    let (booth, agent) = with_project("");
    booth.write_many("many", 300);
    let removal = run(&agent, "rm -r many");
    assert_eq!(removal["changes"]["deleted"], 300);
    assert!((50..=100).contains(&listed(&removal).len()));
    let job = start_job(&agent, "read go; echo x > notes.txt; echo done; sleep 300");
    let_go_on(&agent, &job);
    let running = await_output(&agent, &job, "done");
    assert_eq!(listed(&running), ["modified notes.txt"]);
    assert_eq!(stop_job(&agent, &job)["call_id"], job["call_id"]);
    for (path, call) in [
        ("many/00299", &removal),
        ("many", &removal),
        ("notes.txt", &job),
    ] {
        let found = booth.calls(&format!("path={path}"));
        assert_eq!(
            texts(&found, "call_id"),
            [call["call_id"].as_str().unwrap()]
        );
    }
    assert_has(booth.cli(&["audit", "verify"]), "is valid");
}

#[test]
fn a_command_that_changes_no_file_is_not_changed() {
    let (booth, agent) = with_project("");
    let output = run(
        &agent,
        "cat notes.txt > $TMPDIR/copy; : >> notes.txt; touch x; rm x",
    );
    assert_eq!(listed(&output), [""; 0]);
    assert_eq!(booth.calls("tool=run_shell_command")[0]["changed"], false);
    assert_eq!(
        report(&booth, json!({"session": "s"}))["not_undoable"],
        json!([])
    );
}

#[test]
fn a_folders_mode_comes_back_however_it_was_set() {
    let (booth, agent) = with_project("");
    booth.person("mkdir -m 700 private");
    let before = snapshot(&booth.path(""));
    undo_wholly(
        &booth,
        &run(
            &agent,
            "cp -a src/. private/; chmod 555 src/util; chmod 750 .",
        ),
    );
    assert_eq!(snapshot(&booth.path("")), before);
}

#[test]
fn a_custom_tool_is_undone_like_a_command() {
    let tool = "[[custom_tools]]\nname = 'wipe'\ndescription = 'Wipe.'\nargv = ['rm', '-r', 'src']\npermissions = ['read', 'write']";
    let (booth, agent) = with_project(tool);
    let output = agent.run("wipe", json!({}));
    assert_eq!(output["changes"]["deleted"], 2);
    undo_wholly(&booth, &output);
    assert_eq!(booth.text("src/util/text.rs"), "text\n");
}

#[test]
fn a_command_is_undone_after_its_time_limit() {
    let (booth, agent) = with_project("");
    let before = snapshot(&booth.path(""));
    let command = "rm -r src; exec > notes.txt; echo half; sleep 300";
    let output = agent.run(
        "run_shell_command",
        json!({"command": command, "timeout_secs": 1}),
    );
    assert_eq!(output["timed_out"], true);
    undo_wholly(&booth, &output);
    assert_eq!(snapshot(&booth.path("")), before);
}

#[test]
fn a_job_is_undone_and_found_in_the_log_after_a_crash() {
    let (booth, agent) = with_project("");
    let before = snapshot(&booth.path(""));
    let job = start_job(
        &agent,
        "mv src lib; rm lib/main.rs; exec 3> notes.txt; echo half >&3; echo done; sleep 300",
    );
    await_output(&agent, &job, "done");
    // A second crash must not record it twice.
    let booth = booth.crash().start().crash().start();
    assert_eq!(booth.calls("path=notes.txt")[0]["call_id"], job["call_id"]);
    undo_wholly(&booth, &job);
    assert_eq!(snapshot(&booth.path("")), before);
}

#[test]
fn a_crash_in_the_middle_of_a_command_loses_no_file() {
    for (command, sign) in [
        ("rm -r many", "many/00100"),
        (
            "for f in many/*; do mv $f $f.old; echo x > $f.old; done",
            "many/00020",
        ),
    ] {
        let (booth, agent) = with_project("");
        booth.write_many("many", 1500);
        let before = snapshot(&booth.path(""));
        let job = start_job(&agent, &format!("{command}; sleep 300"));
        wait_until("it is under way", || !booth.has(sign));
        let booth = booth.crash().start();
        undo_wholly(&booth, &job);
        assert_eq!(snapshot(&booth.path("")), before);
    }
}

#[test]
fn the_approval_warns_only_where_a_command_cannot_be_undone() {
    for (undo, is_warned) in [(true, false), (false, true)] {
        let booth = Booth::start();
        let arguments = json!({"command": "touch x", "undo": undo});
        booth
            .agent
            .call("run_shell_command", arguments)
            .approval_id();
        let warnings = booth.pending()["preview"]["warnings"].to_string();
        assert_eq!(
            warnings.contains("cannot be undone"),
            is_warned,
            "{warnings}"
        );
    }
}

#[test]
fn an_undo_of_a_conversation_names_a_command_that_had_the_network() {
    let (booth, agent) = with_project("");
    agent.run(
        "run_shell_command",
        json!({"command": "rm notes.txt", "network": "full"}),
    );
    let undone = report(&booth, json!({"session": "s"}));
    assert_has(&undone["not_undoable"][0]["reason"], "had the network");
    assert!(booth.has("notes.txt"));
}
