//! The person saves a file within a moment of the command's write to it. Each order is forced.
//!
//! The two signal each other in `node_modules`, where the daemon neither keeps nor watches anything.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use super::super::conversation;
use super::*;

/// The daemon looks at open files now and then, and a single round could be saved by that.
const ROUNDS: usize = 20;

/// For each file, the command runs `first`, lets the person edit, and runs `second`. Both lines
/// have the file's name in `$f`. The job then prints `done`, and stays.
fn take_turns(
    booth: &Booth,
    agent: &Client,
    first: &str,
    mut edit: impl FnMut(&str),
    second: &str,
) -> Value {
    booth.write("node_modules/turns", "");
    let names = file_names().join(" ");
    let command = format!(
        "exec 4> node_modules/turns
        for f in {names}; do
            {first}
            echo >&4
            until [ -e node_modules/$f ]; do :; done
            {second}
        done
        echo done
        sleep 300"
    );
    let job = start_job(agent, &command);
    for (round, name) in file_names().iter().enumerate() {
        spin_until(|| booth.bytes("node_modules/turns").len() > round);
        edit(name);
        booth.write(&format!("node_modules/{name}"), "");
    }
    await_output(agent, &job, "done");
    job
}

/// `wait_until` sleeps, and would miss the moment.
fn spin_until(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "the person's turn never came");
        std::thread::yield_now();
    }
}

fn file_names() -> Vec<String> {
    (0..ROUNDS).map(|round| format!("f{round:02}")).collect()
}

fn save_and_keep_open(booth: &Booth, name: &str) -> File {
    let mut file = File::create(booth.path(name)).unwrap();
    file.write_all(b"human\n").unwrap();
    file
}

/// One conflict would hold back the whole call, so each file is undone by itself.
#[track_caller]
fn assert_every_edit_survives_an_undo(booth: &Booth, call: &Value) {
    for name in file_names() {
        let request = json!({"call_id": call["call_id"], "paths": [name]});
        let undone = report(booth, request);
        assert_eq!(texts(&undone["conflicts"], "path"), [&name], "{undone}");
        assert_eq!(booth.text(&name), "human\n");
    }
}

#[test]
fn an_edit_right_after_the_commands_close_is_a_conflict() {
    let (booth, agent) = conversation("");
    let save = |name: &str| booth.write(name, "human\n");
    let job = take_turns(&booth, &agent, "echo agent > $f", save, ":");
    stop_job(&agent, &job);
    assert_every_edit_survives_an_undo(&booth, &job);
}

#[test]
fn an_edit_right_before_the_commands_close_is_a_conflict() {
    let (booth, agent) = conversation("");
    for name in file_names() {
        booth.write(&name, "start\n");
    }
    let write = "exec 3> $f; echo agent >&3";
    let save = |name: &str| booth.write(name, "human\n");
    let job = take_turns(&booth, &agent, write, save, "exec 3>&-");
    stop_job(&agent, &job);
    assert_every_edit_survives_an_undo(&booth, &job);
}

#[test]
fn an_edit_by_a_program_that_keeps_the_file_open_is_a_conflict() {
    let (booth, agent) = conversation("");
    let mut kept_open = Vec::new();
    let save = |name: &str| kept_open.push(save_and_keep_open(&booth, name));
    let job = take_turns(&booth, &agent, "echo agent > $f", save, ":");
    stop_job(&agent, &job);
    drop(kept_open);
    assert_every_edit_survives_an_undo(&booth, &job);
}

#[test]
fn an_edit_to_a_new_file_that_the_command_keeps_open_is_a_conflict() {
    let (booth, agent) = conversation("");
    let write = "exec 3> $f; echo agent >&3; sleep 300 &";
    let save = |name: &str| booth.write(name, "human\n");
    // A held call has the daemon read the person's close, so the command's cannot merge with it.
    let held_call = ": > other";
    let job = take_turns(&booth, &agent, write, save, held_call);
    stop_job(&agent, &job);
    assert_every_edit_survives_an_undo(&booth, &job);
}

#[test]
fn an_edit_by_a_program_that_keeps_the_file_open_comes_back_after_the_commands_delete() {
    let (booth, agent) = conversation("");
    let mut kept_open = Vec::new();
    let save = |name: &str| {
        let mut file = save_and_keep_open(&booth, name);
        // The daemon hashes a file 10 ms after its close, and nothing shows when it has.
        std::thread::sleep(Duration::from_millis(30));
        file.write_all(b"more\n").unwrap();
        kept_open.push(file);
    };
    // The held call has the daemon read the command's close before the person's turn.
    let write = "echo agent > $f; : > other";
    let job = take_turns(&booth, &agent, write, save, "rm $f");
    stop_job(&agent, &job);
    report(
        &booth,
        json!({"call_id": job["call_id"], "skip_conflicts": true}),
    );
    for name in file_names() {
        assert_eq!(booth.text(&name), "human\nmore\n");
    }
}

#[test]
fn an_edit_by_a_program_that_keeps_the_file_open_is_a_conflict_after_a_crash() {
    let (booth, agent) = conversation("");
    let mut kept_open = Vec::new();
    let save = |name: &str| kept_open.push(save_and_keep_open(&booth, name));
    let job = take_turns(&booth, &agent, "echo agent > $f", save, ":");
    // This undo has the daemon hash the files first, and changes nothing.
    report(&booth, json!({"call_id": job["call_id"], "dry_run": true}));
    let booth = booth.crash().start();
    assert_every_edit_survives_an_undo(&booth, &job);
}
