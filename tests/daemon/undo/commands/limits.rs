//! What is not kept, and that a command never claims more than an undo can do.

use super::super::conversation;
use super::*;

#[test]
fn skipped_folders_are_named_and_not_kept() {
    let (booth, agent) = conversation("");
    booth.write("web/node_modules/left-pad/index.js", "old");
    booth.write("target/CACHEDIR.TAG", "");
    booth.write("target/debug/app", "old");
    let output = run(&agent, "rm -r web/node_modules target; echo x > kept");
    assert_eq!(listed(&output), ["created kept"]);
    assert_eq!(
        output["changes"]["not_kept"],
        json!(["target", "web/node_modules"])
    );
    assert_eq!(output["changes"]["undoable"], true);
    assert_has(&undo_wholly(&booth, &output)["notes"], "web/node_modules");
    assert_eq!(names_below(&booth.path("")), ["web"]);
}

#[test]
fn the_operator_chooses_what_is_skipped() {
    let (booth, agent) = conversation("undo.skip = ['/build', '!target']");
    for path in [
        "build/a",
        "src/build/a",
        "node_modules/a",
        "target/CACHEDIR.TAG",
    ] {
        booth.write(path, "old");
    }
    let output = run(&agent, "rm -r build src node_modules target");
    assert_eq!(output["changes"]["not_kept"], json!(["build"]));
    assert_eq!(output["changes"]["deleted"], 3);
}

#[test]
fn moving_into_a_skipped_folder_is_a_delete() {
    let (booth, agent) = conversation("");
    booth.write("src/a", "mine");
    booth.write("b", "mine too");
    let output = run(
        &agent,
        "mv src node_modules; mv b node_modules; rm -r node_modules",
    );
    assert_eq!(listed(&output), ["deleted b", "deleted src/a"]);
    undo_wholly(&booth, &output);
    assert_eq!([booth.text("src/a"), booth.text("b")], ["mine", "mine too"]);
}

#[test]
fn a_new_skipped_folder_makes_way_for_what_comes_back() {
    let (booth, agent) = conversation("");
    booth.write("package/old.py", "old");
    booth.link("node_modules", "package");
    let before = snapshot(&booth.path(""));
    let command = "mv package aside; rm node_modules; mkdir -p node_modules package/__pycache__; touch package/__pycache__/new.pyc";
    undo_wholly(&booth, &run(&agent, command));
    assert_eq!(snapshot(&booth.path("")), before);
}

#[test]
fn a_marker_counts_in_a_new_folder() {
    let (booth, agent) = conversation("");
    let output = run(
        &agent,
        "mkdir -p env/lib; touch env/pyvenv.cfg env/lib/a; mkdir t; touch t/CACHEDIR.TAG; mv t cache",
    );
    assert_eq!(listed(&output), [""; 0]);
    assert_eq!(output["changes"]["not_kept"], json!(["cache", "env"]));
    assert_eq!(
        run(&agent, "rm env/lib/a")["changes"]["not_kept"],
        json!(["env"])
    );
    assert!(booth.has("cache/CACHEDIR.TAG"));
}

#[test]
fn a_marker_beside_other_files_never_switches_undo_off() {
    let (booth, agent) = conversation("");
    let folders = [".", "by_command", "by_tool", "moved_in/old", "repository"];
    for folder in [".", "by_command", "by_tool", "old", "repository"] {
        booth.write(&format!("{folder}/work"), "mine");
    }
    booth.write("repository/.git/HEAD", "");
    booth.write("repository/pyvenv.cfg", "");
    run(
        &agent,
        "touch pyvenv.cfg by_command/pyvenv.cfg; mkdir moved_in; mv old moved_in; touch moved_in/CACHEDIR.TAG",
    );
    super::super::write(&agent, "by_tool/CACHEDIR.TAG", "");
    let booth = booth.restart();
    let output = run(
        &agent.at(&booth.url),
        &format!("for f in {}; do rm $f/work; done", folders.join(" ")),
    );
    assert_eq!(output["changes"]["deleted"], folders.len(), "{output}");
}

#[test]
fn what_is_too_large_is_named_and_the_rest_is_undone() {
    let (booth, agent) = conversation("undo.max_change_mb = 1");
    booth.write("data/large", vec![7; 2 << 20]);
    booth.write("data/small", "small");
    let output = run(&agent, "rm -r data");
    assert_eq!(output["changes"]["undoable"], false);
    assert_eq!(output["changes"]["not_kept"], json!(["data/large"]));
    assert_has(&output["changes"]["reason"], "undo.max_change_mb");
    let id = output["call_id"].as_str().unwrap();
    assert_eq!(
        booth.operator.get(&format!("/v1/calls/{id}")).body()["undoable"],
        false
    );
    let undone = report(&booth, json!({"call_id": id}));
    assert_eq!(undone["not_undoable"][0]["paths"], json!(["data/large"]));
    assert_eq!(names_below(&booth.path("")), ["data", "data/small"]);
}

#[test]
fn an_append_a_move_and_a_new_mode_keep_no_contents() {
    let (booth, agent) = conversation("undo.max_change_mb = 1");
    for name in ["log", "video", "program"] {
        booth.write(name, vec![7; 2 << 20]);
    }
    let before = snapshot(&booth.path(""));
    let output = run(&agent, "echo more >> log; mv video film; chmod 700 program");
    assert_eq!(output["changes"]["undoable"], true, "{output}");
    undo_wholly(&booth, &output);
    assert_eq!(snapshot(&booth.path("")), before);
}

#[test]
fn a_file_that_is_appended_to_and_then_overwritten_comes_back() {
    let (booth, agent) = conversation("");
    booth.write("log", vec![7; 100_000]);
    let output = run(&agent, "echo more >> log; echo short > log");
    undo_wholly(&booth, &output);
    assert_eq!(booth.bytes("log"), vec![7; 100_000]);
}

#[test]
fn with_undo_off_nothing_is_kept_and_the_reply_says_so() {
    for (settings, undo) in [("", false), ("undo.commands = false", true)] {
        let (booth, agent) = conversation(settings);
        booth.write("a", "old");
        booth.write(".git/HEAD", "");
        let command = "echo new > a; mkdir .git/hooks";
        let output = agent.run(
            "run_shell_command",
            json!({"command": command, "undo": undo}),
        );
        assert_eq!(listed(&output), ["modified a"]);
        assert_eq!(output["changes"]["undoable"], false);
        assert_has(&output["note"], "was refused");
        let undone = report(&booth, json!({"session": "s"}));
        assert_has(&undone["not_undoable"][0]["reason"], "not journalled");
        assert_eq!(size_of_folder(&booth.data.join("undo")), 0);
    }
}

#[test]
fn an_evicted_commands_contents_leave_the_disk_and_its_paths_are_named() {
    let (booth, agent) = conversation("undo.max_size_mb = 1");
    booth.write("first", vec![1; 700_000]);
    booth.write("second", vec![2; 700_000]);
    let first = run(&agent, "rm first");
    run(&agent, "rm second");
    wait_until("one pack is left", || {
        size_of_folder(&booth.data.join("undo")) < 1_000_000
    });
    let undone = report(&booth, json!({"call_id": first["call_id"]}));
    assert_eq!(undone["not_undoable"][0]["paths"], json!(["first"]));
}

#[test]
fn damaged_old_contents_are_named_and_never_restored() {
    let (booth, agent) = conversation("");
    booth.write("a", "old contents");
    let output = run(&agent, "rm a");
    let pack = booth
        .data
        .join(format!("undo/{}.pack", output["call_id"].as_str().unwrap()));
    std::fs::write(pack, "bad contents").unwrap();
    let undone = report(&booth, json!({"session": "s"}));
    assert_has(&undone["not_undoable"][0]["reason"], "damaged");
    assert!(!booth.has("a"));
}

#[test]
fn with_no_sandbox_a_command_says_that_it_cannot_be_undone() {
    let (_booth, agent) = conversation("commands.sandbox = 'none'");
    let output = run(&agent, "touch a");
    assert_eq!(output["changes"]["undoable"], false);
    assert_has(&output["changes"]["reason"], "commands.sandbox");
}

#[test]
#[ignore = "needs Landlock and python3"]
fn a_program_that_cannot_be_looked_into_makes_its_command_not_undoable() {
    let booth = Setup::new("commands.sandbox = 'landlock'")
        .env("PATH", "/usr/bin:/bin")
        .unprivileged()
        .start();
    let hidden = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); open('a', 'w')";
    let output = run(&booth.trusted(), &format!("python3 -c \"{hidden}\""));
    assert_eq!(output["changes"]["undoable"], false);
    let undone = report(&booth, json!({"token": "trusted"}));
    assert_has(
        &undone["not_undoable"][0]["reason"],
        "could not be looked into",
    );
}

fn where_the_gate_cannot_work_commands_run_and_say_so(variant: Variant) {
    let mut setup = variant.for_work("");
    setup.write("../listen.py", include_str!("listen.py"));
    setup.person("git init -q");
    setup.wrapper = ["/usr/bin/python3", "listen.py"]
        .map(str::to_owned)
        .to_vec();
    let (booth, agent) = variant.start(setup);
    let doctor = booth.command(&["doctor"]).output().unwrap();
    assert_has(
        String::from_utf8(doctor.stdout).unwrap(),
        "seccomp listener",
    );
    let output = run(
        &agent,
        "git init -q new && echo x > new/.git/hooks/pre-commit",
    );
    assert_eq!(output["changes"]["undoable"], false);
    assert_has(&output["changes"]["reason"], "seccomp listener");
    assert_has(&output["note"], "new/.git/hooks");
    assert!(booth.has("new/.git/hooks/pre-commit"));
    if variant.tier == "bubblewrap" {
        assert_has(
            &fails(&agent, "touch new/.git/hooks/post-commit")["stderr"],
            "Read-only",
        );
    }
}

in_every_variant! { where_the_gate_cannot_work_commands_run_and_say_so }
