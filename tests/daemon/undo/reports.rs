//! An undo says what it did, and names all that it left.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn each_path_has_its_true_verb() {
    let (booth, agent) = conversation("");
    for path in ["edited", "deleted", "moved", "folder/a"] {
        booth.write(path, path);
    }
    write(&agent, "edited", "new");
    write(&agent, "new/created", "new");
    write(&agent, "came and went", "new");
    delete(&agent, "came and went");
    delete(&agent, "deleted");
    rename(&agent, "moved", "halfway");
    rename(&agent, "halfway", "there");
    rename(&agent, "folder", "renamed");
    let preview = report(&booth, json!({"session": "s", "dry_run": true}));
    assert_eq!(
        preview["steps"],
        json!([
            {"path": "deleted", "action": "restored"},
            {"path": "edited", "action": "restored"},
            {"path": "folder", "action": "moved_back", "from": "renamed"},
            {"path": "moved", "action": "moved_back", "from": "there"},
            {"path": "new/created", "action": "removed"},
        ])
    );
    assert_has(
        booth.cli(&["undo", "--session", "s"]),
        "Restored deleted\nRestored edited\nMoved renamed back to folder\n\
         Moved there back to moved\nRemoved new/created\n",
    );
}

#[test]
fn a_path_that_a_returning_folder_fills_is_not_called_removed() {
    let (booth, agent) = conversation("");
    booth.write("d/both", "mine");
    rename(&agent, "d", "aside");
    write(&agent, "d/both", "theirs");
    write(&agent, "d/new", "theirs");
    assert_eq!(
        report(&booth, json!({"session": "s"}))["steps"],
        json!([
            {"path": "d", "action": "moved_back", "from": "aside"},
            {"path": "d/both", "action": "moved_back", "from": "aside/both"},
            {"path": "d/new", "action": "removed"},
        ])
    );
}

#[test]
fn the_agent_gets_the_verbs_too() {
    let (_booth, agent) = conversation("");
    let undone = undo(&agent, &write(&agent, "a", "new")).body();
    assert_eq!(
        undone["output"]["steps"],
        json!([{"path": "a", "action": "removed"}])
    );
}

#[test]
fn a_change_that_depends_on_a_skipped_one_is_skipped_too() {
    let (booth, agent) = conversation("");
    booth.write("m", "first");
    let moved = rename(&agent, "m", "old");
    let written = write(&agent, "m", "second");
    write(&agent, "apart", "x");
    booth.write("old", "edited by hand");
    let undone = report(&booth, json!({"session": "s", "skip_conflicts": true}));
    assert_eq!(booth.text("m"), "second");
    assert_eq!(booth.text("old"), "edited by hand");
    assert_eq!(undone["restored"], json!(["apart"]));
    assert_eq!(texts(&undone["conflicts"], "call_id"), [&written, &moved]);
    assert_has(
        &undone["conflicts"][0]["reason"],
        &format!("depends on call {moved}"),
    );
    assert_eq!(undone["conflicts"][0]["paths"], json!(["m"]));
}

#[test]
fn what_took_the_place_of_a_lost_file_is_not_removed() {
    let (booth, agent) = conversation("undo.max_change_mb = 1");
    booth.write("data", vec![b'x'; 1_100_000]);
    delete(&agent, "data");
    write(&agent, "data", "all that is left");
    assert_has(
        booth.cli_failure(&["undo", "--session", "s"]),
        "depends on call",
    );
    assert_eq!(booth.text("data"), "all that is left");
}

#[test]
fn conflicts_fail_the_command_unless_it_was_asked_to_skip_them() {
    let (booth, agent) = conversation("");
    write(&agent, "a", "x");
    write(&agent, "b", "x");
    booth.write("a", "by hand");
    let blocked = booth.cli_failure(&["undo", "--session", "s", "--force"]);
    assert_has(blocked, "not restored: a\nNothing was changed.");
    let skipping = booth.cli(&["undo", "--session", "s", "--skip-conflicts"]);
    assert_has(&skipping, "Removed b");
    assert_has(&skipping, "not restored: a");
    assert_eq!(booth.text("a"), "by hand");
}

#[test]
fn each_path_of_an_evicted_delete_is_named() {
    let (booth, agent) = conversation("undo.max_size_mb = 1");
    booth.write("d/a", vec![b'a'; 400_000]);
    booth.write("d/sub/b", vec![b'b'; 400_000]);
    booth.write("later", vec![b'c'; 400_000]);
    let evicted = delete(&agent, "d");
    delete(&agent, "later");
    let preview = report(&booth, json!({"session": "s", "dry_run": true}));
    assert_eq!(texts(&preview["not_undoable"], "call_id"), [&evicted]);
    assert_eq!(
        preview["not_undoable"][0]["paths"],
        json!(["d/a", "d/sub/b"])
    );
    assert_has(
        undo(&agent, &evicted).refused(409, "conflict"),
        "undo.max_size_mb",
    );

    let said = booth.cli_failure(&["undo", "--session", "s", "--skip-conflicts"]);
    assert_has(&said, "Restored later");
    assert_has(&said, "not restored: d/a\n  not restored: d/sub/b");
}

#[test]
fn a_loss_is_named_however_many_calls_followed_it() {
    let (booth, agent) = conversation("undo.max_change_mb = 1");
    booth.write("large", vec![b'x'; 1_100_000]);
    delete(&agent, "large");
    agent.run(
        "write_memory",
        json!({"key": "note", "content": "not a file"}),
    );
    std::thread::scope(|threads| {
        for thread in 0..4 {
            let agent = &agent;
            threads.spawn(move || {
                for number in 0..255 {
                    write(agent, &format!("f{thread}"), &format!("version {number}."));
                }
            });
        }
    });
    let said = booth.cli_failure(&["undo", "--session", "s"]);
    assert_has(&said, "not restored: large");
    assert_has(&said, "Not undone: write_memory");
    assert_eq!(snapshot(&booth.path("")).len(), 0);
}

#[test]
fn an_undo_with_an_expected_plan_does_that_or_nothing() {
    let (booth, agent) = conversation("");
    write(&agent, "a", "x");
    let preview = || report(&booth, json!({"session": "s", "dry_run": true}))["plan"].take();
    let stale = preview();
    write(&agent, "b", "written after the preview");
    let refusal = booth
        .operator
        .post("/v1/undo", json!({"session": "s", "expected_plan": stale}));
    assert_has(refusal.refused(409, "conflict"), "its preview");
    assert_eq!(snapshot(&booth.path("")).len(), 2);

    let plan = preview();
    booth.cli(&[
        "undo",
        "--session",
        "s",
        "--expected-plan",
        plan.as_str().unwrap(),
    ]);
    assert_eq!(snapshot(&booth.path("")).len(), 0);
}

#[test]
fn the_plan_of_a_blocked_preview_lets_nothing_be_undone() {
    let (booth, agent) = conversation("");
    write(&agent, "a", "x");
    write(&agent, "b", "x");
    booth.write("a", "by hand");
    let plan = report(&booth, json!({"session": "s", "dry_run": true}))["plan"].take();
    let request = json!({"session": "s", "skip_conflicts": true, "expected_plan": plan});
    let refusal = booth.operator.post("/v1/undo", request);
    assert_has(refusal.refused(409, "conflict"), "its preview");
    assert!(booth.has("b"));
}

#[test]
fn an_agent_can_preview_and_hold_its_undo_to_the_preview() {
    let (booth, agent) = conversation("");
    booth.write("d/a", "a");
    booth.write("d/b", "b");
    let id = delete(&agent, "d");
    let plan = agent.run("undo_change", json!({"call_id": id, "dry_run": true}))["plan"].take();
    assert!(!booth.has("d"));
    agent.run("undo_change", json!({"call_id": id, "paths": ["d/a"]}));
    let stale = agent.call("undo_change", json!({"call_id": id, "expected_plan": plan}));
    assert_has(stale.refused(409, "conflict"), "its preview");
    assert!(!booth.has("d/b"));
}

#[test]
fn single_files_of_a_call_are_taken_back_and_the_rest_later() {
    let (booth, agent) = conversation("");
    for path in ["d/a", "d/sub/b", "d/sub/c"] {
        booth.write(path, path);
    }
    let before = snapshot(&booth.path(""));
    let id = delete(&agent, "d");
    assert_has(
        booth.cli(&["undo", "--path", "d/sub/b"]),
        "Restored d/sub/b\nTo redo",
    );
    assert_eq!(names_below(&booth.path("d")), ["sub", "sub/b"]);
    assert_eq!(
        booth.cli(&["undo", "--path", "d/sub/b"]),
        "Nothing was changed.\n"
    );

    let rest = undo(&agent, &id).body();
    assert_eq!(rest["output"]["restored"], json!(["d/a", "d/sub/c"]));
    assert_eq!(snapshot(&booth.path("")), before);
}

#[test]
fn a_path_is_followed_through_its_moves() {
    let (booth, agent) = conversation("");
    booth.write("draft", "mine");
    booth.write("d/a", "mine");
    write(&agent, "draft", "theirs");
    rename(&agent, "draft", "final");
    write(&agent, "d/a", "theirs");
    rename(&agent, "d", "e");
    let undone = report(&booth, json!({"session": "s", "paths": ["final", "e/a"]}));
    assert_eq!(
        undone["steps"],
        json!([
            {"path": "draft", "action": "moved_back", "from": "final"},
            {"path": "e/a", "action": "restored"},
        ])
    );
    assert_eq!(booth.text("draft"), "mine");
    assert_eq!(booth.text("e/a"), "mine");
}

#[test]
fn a_slip_in_paths_undoes_nothing() {
    let (booth, agent) = conversation("");
    write(&agent, "a", "x");
    let undo = |paths| {
        booth
            .operator
            .post("/v1/undo", json!({"session": "s", "paths": paths}))
    };
    assert_has(
        undo(json!(["a", "typo"])).refused(404, "not_found"),
        "\"typo\"",
    );
    assert_has(
        undo(json!([])).refused(422, "invalid_arguments"),
        "paths is empty",
    );
    assert_has(
        undo(json!(["../a"])).refused(403, "access_denied"),
        "outside",
    );
    assert!(booth.has("a"));
}

#[test]
fn a_folder_that_holds_the_persons_file_stays_and_is_named() {
    let (booth, agent) = conversation("");
    write(&agent, "new/theirs", "x");
    booth.write("new/mine", "by hand");
    let said = booth.cli(&["undo", "--session", "s"]);
    assert_has(
        said,
        "Removed new/theirs\nThese folders stay, since they hold other files: \"new\".",
    );
    assert_eq!(booth.text("new/mine"), "by hand");
}

#[test]
fn a_file_that_gives_way_to_a_folder_is_named() {
    let (booth, agent) = conversation("");
    booth.write("d/a", "mine");
    delete(&agent, "d");
    write(&agent, "d", "a file");
    let undone = report(&booth, json!({"session": "s"}));
    assert_eq!(texts(&undone["steps"], "path"), ["d", "d/a"]);
}

#[test]
fn a_read_only_folder_is_a_conflict_and_does_not_stop_the_rest_halfway() {
    let booth = Setup::new("").unprivileged().start();
    let agent = booth.trusted().header("X-Session-Id", "s");
    for path in ["first", "closed/a", "last"] {
        write(&agent, path, "x");
    }
    let set_mode = |mode| fs::set_permissions(booth.path("closed"), Permissions::from_mode(mode));
    set_mode(0o555).unwrap();
    let undone = report(&booth, json!({"session": "s", "skip_conflicts": true}));
    set_mode(0o755).unwrap();
    assert_eq!(undone["restored"], json!(["first", "last"]));
    assert_eq!(undone["conflicts"][0]["paths"], json!(["closed/a"]));
    assert_has(&undone["conflicts"][0]["reason"], "permission");
}

#[test]
fn changes_inside_a_folder_whose_move_stays_are_undone() {
    let (booth, agent) = conversation("");
    booth.write("d/a", "mine");
    rename(&agent, "d", "e");
    write(&agent, "e/a", "theirs");
    booth.write("d", "in the way");
    let undone = report(&booth, json!({"session": "s", "skip_conflicts": true}));
    assert_eq!(undone["restored"], json!(["e/a"]));
    assert_eq!(booth.text("e/a"), "mine");
}
