use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::reading::utf16;
use crate::support::*;

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "edits": [{"old_text": old, "new_text": new}]})
}

#[test]
fn an_edit_changes_only_its_own_bytes() {
    let (booth, agent) = Booth::trusting("");
    for (before, old, new, after) in [
        ("a\r\nb\r\n", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\n"),
        ("a\r\nb\r\n", "a\r\nb", "b\r\na", "b\r\na\r\n"),
        ("a\nb\n", "a\r\nb", "a\r\nx\r\nb", "a\nx\nb\n"),
        (
            "a\nb\r\nc\nd\r\n",
            "a\nb\nc\nd",
            "a\nb\nC\nd",
            "a\nb\r\nC\nd\r\n",
        ),
        ("a\r\nlast", "last", "last\nmore", "a\r\nlast\r\nmore"),
        ("a\r\nb\r\n", "\nb", "", "a\r\n"),
        ("price", "price", r"$$ $1 ${x} \1", r"$$ $1 ${x} \1"),
        ("é€è", "é€è", "è€é", "è€é"),
        ("", "", "first\n", "first\n"),
    ] {
        booth.write("f", before);
        agent.run("edit_file", edit("f", old, new));
        assert_eq!(booth.text("f"), after);
    }
}

#[test]
fn marks_encodings_and_line_ends_survive_every_kind_of_change() {
    let (booth, agent) = Booth::trusting("");
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| format!("\u{feff}{text}").into(),
        |text| utf16(text, u16::to_le_bytes),
        |text| utf16(text, u16::to_be_bytes),
    ];
    for encode in encodings {
        booth.write("f", encode("café\r\nn=1\r\n"));
        assert_eq!(
            texts(
                &agent.run("search", json!({"query": "^café$", "regex": true}))["matches"],
                "text"
            ),
            ["café"]
        );
        agent.run("edit_file", edit("f", "café", "thé"));
        agent.run(
            "write_file",
            json!({"path": "f", "content": "end\n", "mode": "append"}),
        );
        assert_eq!(booth.bytes("f"), encode("thé\r\nn=1\r\nend\r\n"));
        agent.run("write_file", json!({"path": "f", "content": "new\n"}));
        assert_eq!(booth.bytes("f"), encode("new\r\n"));
    }
    agent.run(
        "write_file",
        json!({"path": "f", "content": "plain\n", "encoding": "utf-8", "exact_line_ends": true}),
    );
    assert_eq!(booth.text("f"), "plain\n");
}

#[test]
fn nothing_lossy_is_written_back() {
    let (booth, agent) = Booth::trusting("");
    booth.write("f", b"caf\xE9 n=1");
    let in_encoding = |encoding: &str, new: &str| json!({"path": "f", "encoding": encoding, "edits": [{"old_text": "n=1", "new_text": new}]});
    agent
        .call("edit_file", edit("f", "n=1", "n=2"))
        .refused(422, "not_text");
    agent
        .call(
            "write_file",
            json!({"path": "f", "content": "é", "mode": "append"}),
        )
        .refused(422, "not_text");
    assert_has(
        agent
            .call("edit_file", in_encoding("windows-1252", "日本"))
            .refused(422, "invalid_arguments"),
        "日",
    );
    agent.run("edit_file", in_encoding("windows-1252", "n=2"));
    assert_eq!(booth.bytes("f"), b"caf\xE9 n=2");
    // Shift_JIS has a second spelling of this character, which is the one that it writes.
    booth.write("f", b"\x87\x90 n=1");
    agent
        .call("edit_file", in_encoding("shift_jis", "n=2"))
        .refused(422, "not_text");
}

#[test]
fn edits_are_all_or_nothing_and_a_miss_says_where_to_look() {
    let (booth, agent) = Booth::trusting("");
    let original = "one\nsame\n\tif ready {\n\t\tgo();\nsame\naaa\n";
    booth.write("f", original);
    let edits =
        json!([{"old_text": "one", "new_text": "1"}, {"old_text": "same", "new_text": "x"}]);
    assert_has(
        agent
            .call("edit_file", json!({"path": "f", "edits": edits}))
            .refused(409, "conflict"),
        "edits[1]: old_text is found more than once, at lines 2, 5",
    );
    assert_has(
        agent
            .call("edit_file", edit("f", "  if ready {\n    go();", ""))
            .refused(409, "conflict"),
        r#"line 3, is "\tif ready {\n\t\tgo();""#,
    );
    agent
        .call("edit_file", edit("f", "aa", "b"))
        .refused(409, "conflict");
    agent
        .call("edit_file", edit("f", "", "b"))
        .refused(422, "invalid_arguments");
    assert_eq!(booth.text("f"), original);

    let edits = json!([{"old_text": "one", "new_text": "same"}, {"old_text": "same", "new_text": "x", "replace_all": true}]);
    let dry = booth.agent.run(
        "edit_file",
        json!({"path": "f", "edits": edits, "dry_run": true}),
    );
    assert_eq!(booth.text("f"), original);
    let real = agent.run("edit_file", json!({"path": "f", "edits": edits}));
    assert_eq!(
        (&real["diff"], &real["replacements"]),
        (&dry["diff"], &json!(4))
    );
    assert!(
        real["diff"]
            .as_str()
            .unwrap()
            .starts_with("--- a/f\n+++ b/f\n@@ -1,6 +1,6 @@\n-one\n-same\n+x\n+x\n")
    );
}

#[test]
fn modes_links_and_other_names_are_respected() {
    let (booth, agent) = Booth::trusting("");
    booth.write("run.sh", "one");
    fs::set_permissions(booth.path("run.sh"), Permissions::from_mode(0o755)).unwrap();
    fs::hard_link(booth.path("run.sh"), booth.path("twin")).unwrap();
    booth.link("link", "run.sh");
    assert_has(
        &agent.run("edit_file", edit("link", "one", "two"))["note"],
        "hard links",
    );
    assert_eq!(
        (booth.text("run.sh"), booth.text("twin")),
        ("two".to_owned(), "one".to_owned())
    );
    assert_eq!(
        booth.path("run.sh").metadata().unwrap().mode() & 0o7777,
        0o755
    );
    assert!(booth.path("link").is_symlink());
    agent.run("delete_file", json!({"path": "link"}));
    assert!(booth.has("run.sh"));
    assert!(!booth.has("link"));
}

#[test]
fn what_its_owner_made_read_only_stays_whole() {
    let setup = Setup::new("").unprivileged();
    ["locked", "d/a", "d/closed/b", "d/z"]
        .iter()
        .for_each(|path| setup.write(path, "keep"));
    let set_mode = |path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    set_mode(setup.path("locked"), 0o444);
    set_mode(setup.path("d/closed"), 0o555);
    let booth = setup.start();
    let agent = booth.trusted();
    assert_has(
        agent
            .call("write_file", json!({"path": "locked", "content": "x"}))
            .refused(403, "access_denied"),
        "read-only",
    );
    agent
        .call("delete_file", json!({"path": "d", "recursive": true}))
        .refused(403, "access_denied");
    assert!(booth.has("d/a"));
    assert!(booth.has("d/z"));
    set_mode(booth.path("d/closed"), 0o755);
}

#[test]
fn twenty_edits_at_once_are_all_kept() {
    let (booth, agent) = Booth::trusting("");
    let lines = |word: &str| {
        (0..20)
            .map(|number| format!("{word} {number};\n"))
            .collect::<Vec<_>>()
    };
    booth.write("f", lines("old").concat());
    booth.link("alias", "f");
    std::thread::scope(|threads| {
        for (index, (old, new)) in lines("old").into_iter().zip(lines("new")).enumerate() {
            let agent = &agent;
            threads
                .spawn(move || agent.run("edit_file", edit(["f", "alias"][index % 2], &old, &new)));
            threads.spawn(move || {
                agent.run(
                    "write_file",
                    json!({"path": format!("new/deep/{index}"), "content": "x"}),
                )
            });
        }
    });
    assert_eq!(booth.text("f"), lines("new").concat());
    assert_eq!(fs::read_dir(booth.path("new/deep")).unwrap().count(), 20);
}

#[test]
fn a_stale_version_or_a_taken_name_is_a_conflict() {
    let (booth, agent) = Booth::trusting("");
    let first = agent.run(
        "write_file",
        json!({"path": "a", "content": "1", "mode": "create"}),
    )["version"]
        .take();
    assert_eq!(
        agent.run("read_file", json!({"path": "a"}))["version"],
        first
    );
    agent.run(
        "write_file",
        json!({"path": "a", "content": "2", "expected_version": first}),
    );
    agent
        .call(
            "write_file",
            json!({"path": "a", "content": "3", "expected_version": first}),
        )
        .refused(409, "conflict");
    agent
        .call(
            "write_file",
            json!({"path": "a", "content": "3", "mode": "create"}),
        )
        .refused(409, "conflict");
    booth.write("b", "other");
    agent
        .call("move_file", json!({"source": "a", "destination": "b"}))
        .refused(409, "conflict");
    assert_eq!(
        (booth.text("a"), booth.text("b")),
        ("2".to_owned(), "other".to_owned())
    );
}

#[test]
fn a_file_may_not_outgrow_the_limit() {
    let (booth, agent) = Booth::trusting("workspace.max_file_size_mb = 1");
    agent.run(
        "write_file",
        json!({"path": "f", "content": "a".repeat(1 << 20)}),
    );
    agent
        .call(
            "write_file",
            json!({"path": "f", "content": "a", "mode": "append"}),
        )
        .refused(413, "too_large");
    let blow_up = json!([{"old_text": "a", "new_text": "b".repeat(100_000), "replace_all": true}]);
    agent
        .call("edit_file", json!({"path": "f", "edits": blow_up}))
        .refused(413, "too_large");
    assert_eq!(booth.bytes("f").len(), 1 << 20);
}

#[test]
fn a_write_that_runs_out_of_room_leaves_the_old_file_and_nothing_else() {
    // With the signal ignored, a write past the size limit fails as it does on a full disk.
    let mut setup = Setup::new("");
    setup.after_shell("trap '' XFSZ; ulimit -f 4096");
    setup.write("f", "old");
    let booth = setup.start();
    let agent = booth.trusted();
    for path in ["f", "new/folder/f"] {
        assert_has(
            agent
                .call(
                    "write_file",
                    json!({"path": path, "content": "x".repeat(5 << 20)}),
                )
                .refused(422, "tool_failed"),
            "disk is full",
        );
    }
    assert_eq!(
        (
            booth.text("f"),
            fs::read_dir(booth.path("")).unwrap().count()
        ),
        ("old".to_owned(), 1)
    );
}

#[test]
fn a_daemon_killed_in_a_write_leaves_the_old_file_and_cleans_up_at_its_next_start() {
    // Here the signal is not ignored, so the daemon dies in the middle of the temporary file.
    let mut setup = Setup::new("");
    setup.after_shell("ulimit -c 0; ulimit -f 4096");
    setup.write("f", "old");
    let booth = setup.start();
    let keyed = booth.trusted().header("Idempotency-Key", "k");
    let write = json!({"path": "f", "content": "x".repeat(5 << 20)});
    assert!(keyed.calling("write_file").json(&write).send().is_err());
    let mut setup = booth.crash();
    assert_eq!(fs::read_dir(setup.path("")).unwrap().count(), 2);

    setup.wrapper.clear();
    let booth = setup.start();
    assert_eq!(
        (
            booth.text("f"),
            fs::read_dir(booth.path("")).unwrap().count()
        ),
        ("old".to_owned(), 1)
    );
    assert_eq!(texts(&booth.calls(""), "outcome"), ["interrupted"]);
    assert_eq!(booth.operator.get("/v1/audit/verify").body()["valid"], true);
    assert_has(
        keyed
            .at(&booth.url)
            .call("write_file", write)
            .refused(409, "conflict"),
        "interrupted",
    );
}
