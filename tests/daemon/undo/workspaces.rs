//! Changes belong to their workspace, wherever it goes.

use std::fs;
use std::path::Path;

use super::*;

/// In `ws`, the conversation deletes `deleted` and creates `created`. The daemon is then stopped.
fn worked_in() -> Setup {
    let (booth, agent) = conversation("");
    booth.write("deleted", "of the first project");
    delete(&agent, "deleted");
    write(&agent, "created", "the same in both");
    booth.stop().0
}

fn start_in(mut setup: Setup, folder: &str) -> Booth {
    setup.environment.clear();
    setup.env("TOOLBOOTH_WORKSPACE", folder).start()
}

/// A new folder, with the file that the conversation left.
fn make_lookalike(folder: &Path) {
    fs::create_dir(folder).unwrap();
    fs::write(folder.join("created"), "the same in both").unwrap();
}

#[track_caller]
fn assert_undoes_in(booth: &Booth, folder: &str, flags: &[&str]) {
    booth.cli(&[&["undo", "--session", "s"], flags].concat());
    assert_eq!(names_below(&booth.home().join(folder)), ["deleted"]);
}

#[test]
fn another_workspace_is_untouched_and_the_changes_wait_for_their_own() {
    let setup = worked_in();
    let other = setup.home().join("other");
    make_lookalike(&other);
    let before = snapshot(&other);
    let booth = start_in(setup, "other");
    let said = booth.cli_failure(&["undo", "--session", "s", "--force"]);
    assert_eq!(snapshot(&other), before);
    assert_has(&said, "another workspace");
    assert_has(&said, booth.home().join("ws").to_str().unwrap());

    assert_undoes_in(&start_in(booth.stop().0, "ws"), "ws", &[]);
}

#[test]
fn a_new_folder_at_the_same_path_is_another_workspace() {
    let setup = worked_in();
    fs::rename(setup.path(""), setup.home().join("backup")).unwrap();
    make_lookalike(&setup.path(""));
    let booth = setup.start();
    assert_has(booth.cli_failure(&["undo", "--session", "s"]), "backup");
    assert!(!booth.has("deleted"));
    assert!(booth.has("created"));
}

#[test]
fn a_renamed_workspace_keeps_its_changes() {
    let setup = worked_in();
    fs::rename(setup.path(""), setup.home().join("renamed")).unwrap();
    assert_undoes_in(&start_in(setup, "renamed"), "renamed", &[]);
}

#[test]
fn a_restored_copy_adopts_the_changes_once_the_original_is_gone() {
    let setup = worked_in();
    make_lookalike(&setup.home().join("restored"));
    fs::remove_dir_all(setup.path("")).unwrap();
    assert_undoes_in(&start_in(setup, "restored"), "restored", &[]);
}

#[test]
fn a_folder_that_does_not_match_gets_the_changes_only_by_force() {
    let setup = worked_in();
    fs::create_dir(setup.home().join("unrelated")).unwrap();
    fs::remove_dir_all(setup.path("")).unwrap();
    let booth = start_in(setup, "unrelated");
    assert_has(booth.cli_failure(&["undo", "--session", "s"]), "force");
    assert_eq!(snapshot(&booth.home().join("unrelated")).len(), 0);
    assert_undoes_in(&booth, "unrelated", &["--force"]);
}
