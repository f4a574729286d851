//! Each row of a review has an undo of its own.

use std::os::unix::ffi::OsStrExt;

use super::*;

/// Gives the tree once the only path that is named has been undone.
fn after_undoing(command: &str, path: &str) -> (Booth, Tree) {
    let (booth, agent) = conversation("");
    for name in ["a", "b", "d/a", "d/b"] {
        booth.write(name, format!("{name} = 3\n"));
    }
    let before = snapshot(&booth.path(""));
    for part in command.split("; ") {
        succeeds(&agent, part);
    }
    let review = review(&booth);
    review.assert_leads(&before, &snapshot(&booth.path("")));
    review.file(path);
    booth.cli(&["undo", "--session", "s", "--path", path]);
    (booth, before)
}

#[test]
fn a_file_comes_back_by_its_row_although_it_was_moved_before_it_was_removed() {
    for (command, path) in [
        ("mv a c; rm c", "a"),
        ("sed -i.bak s/3/0/ a && rm a.bak", "a"),
        ("sed -i.bak s/3/10/ a; rm a.bak", "a"),
        ("mv a c; echo a = 0 > c; mv c a", "a"),
        ("mkdir t && mv a b t && rm -r t", "a"),
        ("mv d e; rm -r e", "d/b"),
        ("mv d old; cp -r old d; echo x >> d/a; rm -r old", "d/a"),
    ] {
        let (booth, before) = after_undoing(command, path);
        assert_eq!(booth.text(path), format!("{path} = 3\n"), "{command}");
        assert_lacks(review(&booth).listed().join(","), &format!(" {path}"));
        booth.cli(&["undo", "--session", "s"]);
        assert_eq!(snapshot(&booth.path("")), before, "{command}");
    }
}

#[test]
fn a_file_that_was_removed_from_a_moved_folder_comes_back_into_that() {
    let (booth, _) = after_undoing("mv d e; rm e/b", "d/b");
    assert_eq!(booth.text("e/b"), "d/b = 3\n");
    assert_eq!(review(&booth).listed(), ["moved e"]);
}

#[test]
fn a_name_that_is_not_utf8_is_undone_as_it_is_shown() {
    let (booth, agent) = conversation("");
    let name = booth.path("").join(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    std::fs::write(&name, "mine").unwrap();
    succeeds(&agent, "rm caf*");
    report(
        &booth,
        json!({"session": "s", "paths": [review(&booth).files[0]["path"]]}),
    );
    assert_eq!(std::fs::read(name).unwrap(), b"mine");
}

#[test]
fn thousands_of_paths_are_undone_at_once() {
    let (booth, agent) = conversation("");
    let folder = "a-folder-with-a-rather-long-name/and-another-one-inside";
    booth.write_many(folder, 1500);
    delete(&agent, folder);
    let files = Review::of(&booth, "limit=1000").files;
    let paths: Vec<_> = files.iter().skip(1).map(|file| &file["path"]).collect();
    report(&booth, json!({"session": "s", "paths": paths}));
    assert_eq!(review(&booth).listed(), [format!("deleted {folder}/00000")]);
}

#[test]
fn a_file_that_cannot_go_back_alone_names_the_paths_that_it_is_tied_to() {
    let (booth, agent) = conversation("");
    booth.write("a", "old");
    rename(&agent, "a", "b");
    write(&agent, "a", "new");
    write(&agent, "unrelated", "new");
    let refusal = booth.cli_failure(&["undo", "--session", "s", "--path", "b"]);
    assert_has(refusal, "To take those back too, add: --path a\n");
    booth.cli(&["undo", "--session", "s", "--path", "b", "--path", "a"]);
    assert_eq!(booth.text("a"), "old");
    assert_eq!(review(&booth).listed(), ["created unrelated"]);
}
