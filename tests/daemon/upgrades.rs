//! What earlier releases stored. `tests/fixtures/README.md` says what each fixture holds.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Stdio;

use crate::support::*;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

/// The fixture grows older with each day, and must not be pruned for that.
const KEEP_ALL: &str = "audit.retention_days = 100000\nundo.retention_days = 100000";

/// Git keeps no modes, so each file gets the one that it had.
fn copy_tree(from: &Path, to: &Path, mode: u32) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap() {
        let entry = entry.unwrap();
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_tree(&entry.path(), &target, mode);
        } else {
            fs::copy(entry.path(), &target).unwrap();
            fs::set_permissions(target, Permissions::from_mode(mode)).unwrap();
        }
    }
}

fn format_1() -> Setup {
    let setup = Setup::new(KEEP_ALL);
    let fixture = Path::new(FORMAT_1);
    copy_tree(&fixture.join("data"), &setup.data, 0o600);
    copy_tree(&fixture.join("workspace"), &setup.path(""), 0o644);
    setup
}

fn facts() -> Value {
    let text = fs::read(Path::new(FORMAT_1).join("facts.json")).unwrap();
    serde_json::from_slice(&text).unwrap()
}

fn client(booth: &Booth, name: &str) -> Client {
    Client::new(&booth.url, facts()["tokens"][name].as_str().unwrap())
}

#[track_caller]
fn assert_tidy_is_undone(booth: &Booth) {
    assert_eq!(booth.text("readme.md"), "# Garden\n\nWater teh plants.\n");
    assert_eq!(booth.text("plan.txt"), "the first plan\n");
    assert_eq!(booth.text("diary.log"), "Monday\n");
    assert_eq!(booth.text("draft.md"), "a draft\n");
    assert_eq!(booth.text("old/link"), "#!/bin/sh\necho hello\n");
    assert_eq!(booth.bytes("old/deep/bytes.bin"), Vec::from_iter(0..=255));
    let script = booth.path("old/run.sh").metadata().unwrap();
    assert_eq!(script.mode() & 0o777, 0o755);
    assert!(!booth.has("seeds"));
    assert!(!booth.has("docs"));
}

#[test]
fn the_log_of_format_1_is_whole_and_verifies() {
    let booth = format_1().start();
    let facts = facts();
    let verification = booth.operator.get("/v1/audit/verify").body();
    assert_eq!(verification["valid"], true);
    assert_eq!(verification["records"], facts["records"]);
    assert_eq!(verification["head"], facts["head"]);
    assert_eq!(texts(&booth.calls("session=tidy"), "outcome"), ["ok"; 8]);
}

#[test]
fn the_tokens_and_notes_of_format_1_still_work() {
    let booth = format_1().start();
    let found = client(&booth, "gardener").run("search_memory", json!({"query": "tomatoes"}));
    assert_has(found, "The tomatoes like compost.");
    let refusal = client(&booth, "retired").get("/v1/tools");
    assert_has(refusal.refused(401, "unauthenticated"), "revoked");
}

#[test]
fn the_changes_of_format_1_can_be_undone() {
    let booth = format_1().start();
    booth.cli(&["undo", "--session", "tidy"]);
    assert_tidy_is_undone(&booth);
}

#[test]
fn an_undo_of_format_1_stands_and_can_be_redone() {
    let booth = format_1().start();
    let write = booth.calls("session=prices")[0]["call_id"].take();
    let undo = booth.calls("tool=undo")[0]["call_id"].take();
    let undo = undo.as_str().unwrap();
    let gardener = client(&booth, "gardener");
    let again = gardener.call("undo_change", json!({"call_id": write}));
    assert_has(again.refused(409, "conflict"), undo);

    booth.cli(&["undo", undo]);
    assert_eq!(booth.text("prices.csv"), "pears,3\n");
    gardener.run("undo_change", json!({"call_id": write}));
    assert_eq!(booth.text("prices.csv"), "pears,2\n");
}

#[test]
fn a_change_that_format_1_did_not_keep_is_named() {
    let booth = format_1().start();
    let report = booth.operator.post("/v1/undo", json!({"session": "large"}));
    assert_has(&report.body()["not_undoable"], "too large");
    assert!(!booth.has("large.bin"));
}

#[test]
fn the_changes_of_format_1_do_not_go_to_a_folder_that_they_do_not_match() {
    let setup = format_1();
    fs::create_dir(setup.home().join("other")).unwrap();
    let booth = setup.env("TOOLBOOTH_WORKSPACE", "other").start();
    assert_has(booth.cli_failure(&["undo", "--session", "tidy"]), "force");
    assert_eq!(names_below(&booth.home().join("other")), [""; 0]);

    let mut setup = booth.stop().0;
    setup.environment.clear();
    let booth = setup.start();
    booth.cli(&["undo", "--session", "tidy"]);
    assert_tidy_is_undone(&booth);
}

#[test]
fn an_edit_since_format_1_costs_only_the_undo_of_that_file() {
    let setup = format_1();
    setup.write("prices.csv", "edited by hand\n");
    let booth = setup.start();
    booth.cli(&["undo", "--session", "tidy"]);
    assert_tidy_is_undone(&booth);
    assert_eq!(booth.text("prices.csv"), "edited by hand\n");
}

/// Adds changes as format 1 stored them, each of which deleted one file.
fn add_deletions(setup: &Setup, count: usize) {
    let mut statements = "BEGIN;".to_owned();
    for number in 0..count {
        let content = format!("file {number}");
        let hash = blake3::hash(content.as_bytes());
        let attributes = json!({"mode": 0o644, "uid": 0, "gid": 0});
        let file =
            json!({"hash": hash.to_string(), "size": content.len(), "attributes": attributes});
        let step =
            json!({"path": format!("f{number}"), "before": {"file": file}, "after": "absent"});
        let steps = json!([{"replace": step}]);
        statements += &format!(
            "INSERT INTO changes (call_id, token, session, time, bytes, undoable, steps)
             SELECT '0194f1a2-7c3e-7b10-8a55-{number:012}', token, 'many', time, 1, 1, '{steps}'
             FROM changes LIMIT 1;
             INSERT INTO blob_uses VALUES (last_insert_rowid(), x'{hash}');
             INSERT INTO blobs VALUES (x'{hash}', CAST('{content}' AS BLOB));"
        );
    }
    Booth::sql(setup, "journal.db", &(statements + "COMMIT;"));
}

#[test]
fn a_crash_during_the_migration_from_format_1_loses_nothing() {
    const DELETIONS: usize = 1500;
    let setup = format_1();
    add_deletions(&setup, DELETIONS);
    let exported = || fs::read_dir(setup.data.join("undo")).map_or(0, Iterator::count);
    let crash_when = |is_due: &dyn Fn() -> bool| {
        let mut serve = setup.command(&["serve"]);
        let _daemon = Process(
            serve
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        wait_until("the crash is due", is_due);
    };
    let write_ahead_log = setup.data.join("journal.db-wal");
    crash_when(&|| write_ahead_log.exists());
    crash_when(&|| write_ahead_log.metadata().is_ok_and(|log| log.len() > 0));
    crash_when(&|| exported() > 100);
    crash_when(&|| exported() > 600);
    assert!(
        exported() < DELETIONS,
        "the migration ended before the last crash"
    );

    let booth = setup.start();
    assert_eq!(
        booth.operator.get("/v1/audit/verify").body()["head"],
        facts()["head"]
    );
    booth.cli(&["undo", "--session", "many"]);
    for number in 0..DELETIONS {
        assert_eq!(booth.text(&format!("f{number}")), format!("file {number}"));
    }
    booth.cli(&["undo", "--session", "tidy"]);
    assert_tidy_is_undone(&booth);
}

#[test]
fn the_changes_of_format_1_can_be_reviewed() {
    let booth = format_1().start();
    let review = Review::of(&booth, "session=tidy");
    assert_has(&review.file("readme.md")["diff"], "-Water teh plants.");
    let after = snapshot(&booth.path(""));
    booth.cli(&["undo", "--session", "tidy"]);
    review.assert_leads(&snapshot(&booth.path("")), &after);
}

#[test]
fn the_failures_of_format_1_are_found_with_their_exit_codes() {
    let setup = format_1();
    let command = json!([{"kind": "command", "argv": ["make"], "cwd": ".", "shell": false, "network": "none", "read_only": false}]);
    let id = |number: u8| format!("0194f1a2-7c3e-7b10-8a55-3f2d9c6e1b0{number}");
    let call = |number, outcome: &str, output: Value| {
        json!({
            "kind": "call", "call_id": id(number), "time": "2026-01-01T00:00:00.000000Z", "token": "gardener",
            "session": "builds", "tool": "run_shell_command", "via": "rest", "arguments": {}, "outcome": outcome,
            "decided_by": "token:interactive", "duration_ms": 1, "changed": true, "effects": command, "output": output,
        })
    };
    // The fixture has no command, so these are added in the form that its release wrote.
    for record in [
        call(1, "ok", json!({"exit_code": 0, "timed_out": false})),
        call(2, "ok", json!({"exit_code": 2, "timed_out": false})),
        call(3, "approval_denied", Value::Null),
        call(4, "ok", json!({"exit_code": null, "timed_out": false})),
        json!({"kind": "job_end", "call_id": id(4), "job": {"exit_code": 4, "timed_out": false, "stdout_end": "late"}}),
    ] {
        let insert = format!("INSERT INTO audit (record, hash) VALUES ('{record}', x'00')");
        Booth::sql(&setup, "toolbooth.db", &insert);
    }
    let booth = setup.start();
    let failed = booth.calls("session=builds&failed=true");
    assert_eq!(texts(&failed, "call_id"), [id(4), id(3), id(2)]);
    assert_eq!(failed[0]["exit_code"], 4);
    assert_eq!(failed[2]["exit_code"], 2);
    assert_eq!(
        booth.operator.get(&format!("/v1/calls/{}", id(4))).body()["stdout"],
        "late"
    );
}
