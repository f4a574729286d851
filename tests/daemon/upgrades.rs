//! What earlier releases stored. `tests/fixtures/README.md` says what each fixture holds.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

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
