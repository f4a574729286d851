//! The person keeps working while a command runs. Their edits are never the agent's, and never lost.

use std::fs;
use std::io::Write;

use super::super::conversation;
use super::*;

/// Runs `first`, lets the person work, runs `second`, and stops the job. Gives its last reply.
fn around_person(agent: &Client, first: &str, person: impl FnOnce(), second: &str) -> Value {
    let job = start_job(
        agent,
        &format!("{first}; echo one; read go; {second}; echo two; sleep 300"),
    );
    await_output(agent, &job, "one");
    person();
    let_go_on(agent, &job);
    await_output(agent, &job, "two");
    stop_job(agent, &job)
}

#[track_caller]
fn assert_conflict(booth: &Booth, call: &Value, path: &str) {
    let before = snapshot(&booth.path(""));
    let undone = report(booth, json!({"call_id": call["call_id"]}));
    assert_eq!(texts(&undone["conflicts"], "path"), [path], "{undone}");
    assert_eq!(snapshot(&booth.path("")), before);
}

#[test]
fn the_persons_other_files_are_not_the_commands() {
    let (booth, agent) = conversation("");
    booth.write("theirs", "old");
    let person = || drop(booth.person("echo new > theirs; echo new > out/also_theirs"));
    let output = around_person(&agent, "mkdir out; echo x > out/a", person, "echo y > b");
    assert_eq!(listed(&output), ["created b", "created out/a"]);
    undo_wholly(&booth, &output);
    assert_eq!(
        names_below(&booth.path("")),
        ["out", "out/also_theirs", "theirs"]
    );
    assert_eq!(booth.text("theirs"), "new\n");
}

#[test]
fn an_edit_after_the_commands_write_is_a_conflict_however_it_is_saved() {
    for edit in [
        "echo human > a",
        "echo human >> a",
        "echo human > t; mv t a",
        "rm a; echo human > a",
    ] {
        for second in [":", "echo more >> a", "echo again > a", "rm a"] {
            let (booth, agent) = conversation("");
            booth.write("a", "start\n");
            let output = around_person(
                &agent,
                "echo agent > a",
                || drop(booth.person(edit)),
                second,
            );
            assert_conflict(&booth, &output, "a");
        }
    }
}

#[test]
fn what_the_person_wrote_before_the_commands_write_comes_back() {
    let (booth, agent) = conversation("");
    booth.write("a", "start");
    let output = around_person(
        &agent,
        ": >> a",
        || booth.write("a", "human"),
        "echo agent > a",
    );
    undo_wholly(&booth, &output);
    assert_eq!(booth.text("a"), "human");
}

#[test]
fn an_edit_while_the_command_has_the_file_open_is_a_conflict_until_the_file_is_moved_away() {
    for second in [":", "exec 3>&-", "echo more >&3"] {
        let (booth, agent) = conversation("");
        booth.write("log", "start\n");
        let person = || drop(booth.person("echo human >> log"));
        let output = around_person(&agent, "exec 3>> log; echo agent >&3", person, second);
        assert_conflict(&booth, &output, "log");
        booth.person("mv log log.mine");
        undo_wholly(&booth, &output);
        assert_eq!(booth.text("log"), "start\n");
    }
}

#[test]
fn a_file_that_the_person_replaces_or_shares_while_it_is_open_is_a_conflict() {
    for (first, edit) in [
        ("exec 3<> d/a", "mv d/a d/a~; echo human > d/a; rm d/a~"),
        ("exec 3<> d/a", "rm d/a; echo human > d/a"),
        ("exec 3<> d/a", "mv d e; mkdir d; echo human > d/a"),
        ("rm d/a; exec 3> d/a", "rm d/a; echo human > d/a"),
        (
            "ln d/a b; exec 3>> d/a; echo agent >&3",
            "echo human >> d/a",
        ),
        (
            "mkdir node_modules; exec 3> node_modules/t; mv node_modules/t d/a",
            "echo human >> d/a",
        ),
    ] {
        let (booth, agent) = conversation("");
        booth.write("d/a", "start\n");
        let output = around_person(&agent, first, || drop(booth.person(edit)), ":");
        assert_has(&output["changes"]["reason"], "Someone else");
        assert_conflict(&booth, &output, "d/a");
    }
}

#[test]
fn the_persons_version_comes_back_when_the_command_deleted_it_after_its_own_write() {
    let (booth, agent) = conversation("");
    let person = || drop(booth.person("echo human >> a"));
    let output = around_person(&agent, "echo agent > a; echo agent > b", person, "rm a");
    report(
        &booth,
        json!({"call_id": output["call_id"], "skip_conflicts": true}),
    );
    assert_eq!(names_below(&booth.path("")), ["a"]);
    assert_eq!(booth.text("a"), "agent\nhuman\n");
}

#[test]
fn two_jobs_are_undone_in_the_order_of_their_writes_and_not_of_their_ends() {
    let (booth, agent) = conversation("");
    let jobs = ["first", "second"].map(|text| {
        start_job(
            &agent,
            &format!("read go; echo {text} > a; echo done; sleep 300"),
        )
    });
    for job in &jobs {
        let_go_on(&agent, job);
        await_output(&agent, job, "done");
    }
    jobs.iter()
        .rev()
        .for_each(|job| drop(stop_job(&agent, job)));
    assert_eq!(
        report(&booth, json!({"session": "s"}))["conflicts"],
        json!([])
    );
    assert!(!booth.has("a"));
}

#[test]
fn a_file_that_the_persons_program_has_open_is_a_conflict_only_if_it_changes() {
    let (booth, agent) = conversation("");
    let mut open = fs::File::create(booth.path("database")).unwrap();
    assert_eq!(listed(&run(&agent, ": >> database")), [""; 0]);
    let person = || open.write_all(b"human\n").unwrap();
    let output = around_person(&agent, "exec 3>> database", person, "echo agent >&3");
    assert_conflict(&booth, &output, "database");
}

#[test]
fn an_edit_between_a_crash_and_the_next_start_is_a_conflict() {
    let (booth, agent) = conversation("");
    let job = start_job(
        &agent,
        "echo agent > closed; exec 3> open; echo agent >&3; echo done; sleep 300",
    );
    await_output(&agent, &job, "done");
    let setup = booth.crash();
    // What is written within 25 ms of the command's last write counts as the command's.
    std::thread::sleep(std::time::Duration::from_millis(100));
    setup.write("closed", "human\n");
    setup.write("open", "human\n");
    let booth = setup.start();
    for path in ["closed", "open"] {
        let undone = report(&booth, json!({"call_id": job["call_id"], "paths": [path]}));
        assert_eq!(texts(&undone["conflicts"], "path"), [path]);
    }
}

#[test]
fn a_running_job_is_undone_but_for_what_it_still_writes() {
    let (booth, agent) = conversation("");
    booth.write("a", "old");
    let job = start_job(
        &agent,
        "echo new > a; exec 3> log; echo x >&3; echo done; sleep 300",
    );
    await_output(&agent, &job, "done");
    let undone = report(&booth, json!({"session": "s", "skip_conflicts": true}));
    assert_has(&undone["conflicts"][0]["reason"], "Stop its job");
    assert_eq!(booth.text("a"), "old");
    stop_job(&agent, &job);
    undo_wholly(&booth, &job);
    assert_eq!(names_below(&booth.path("")), ["a"]);
}

#[test]
fn a_job_and_other_calls_that_take_turns_on_a_file_are_undone_in_order() {
    let (booth, agent) = conversation("");
    booth.write("a", "start\n");
    let others = || {
        super::super::append(&agent, "a", "tool\n");
        run(&agent, "echo command >> a");
    };
    around_person(&agent, "echo job >> a", others, "echo job >> a");
    let undone = report(&booth, json!({"session": "s"}));
    assert_eq!(undone["conflicts"], json!([]));
    assert_eq!(booth.text("a"), "start\n");
}
