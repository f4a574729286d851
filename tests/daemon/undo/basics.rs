//! Undoing and redoing, as the agent and as the operator.

use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;

use super::{undo, write};
use crate::support::*;

#[test]
fn any_run_of_changes_can_be_undone_and_redone_byte_for_byte() {
    let (booth, agent) = Booth::trusting(NO_RATE_LIMITS);
    let path = || {
        prop::collection::vec(prop::sample::select(vec!["a", "b", "d", "e"]), 1..3)
            .prop_map(|names| names.join("/"))
    };
    let change = prop_oneof![
        (path(), "[xy\n]{0,6}", prop::sample::select(vec!["overwrite", "append"]))
            .prop_map(|(path, content, mode)| ("write_file", json!({"path": path, "content": content, "mode": mode}))),
        path().prop_map(|path| (
            "edit_file",
            json!({"path": path, "edits": [{"old_text": "x", "new_text": "y\nx", "replace_all": true}]})
        )),
        (path(), path())
            .prop_map(|(source, destination)| ("move_file", json!({"source": source, "destination": destination}))),
        path().prop_map(|path| ("delete_file", json!({"path": path, "recursive": true}))),
    ];
    let (round, made) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    let check = |(changes, one_by_one): (Vec<(&str, Value)>, bool)| {
        let name = format!("round{}", round.replace(round.get() + 1));
        let at = |path: &str| booth.path(&format!("{name}/{path}"));
        for (path, content, mode) in [
            ("a", &b"x\r\nx\r\n"[..], 0o755),
            ("d/a", b"\xff\0x", 0o600),
            ("d/d/b", b"\xef\xbb\xbfx", 0o640),
        ] {
            booth.write(&format!("{name}/{path}"), content);
            fs::set_permissions(at(path), Permissions::from_mode(mode)).unwrap();
        }
        fs::write(
            at("d").join(std::ffi::OsStr::from_bytes(b"odd\xff%41")),
            "x",
        )
        .unwrap();
        fs::create_dir(at("d/e")).unwrap();
        fs::set_permissions(at("d"), Permissions::from_mode(0o2750)).unwrap();
        std::os::unix::fs::symlink("../a", at("d/b")).unwrap();

        let (first, agent) = (
            snapshot(&at("")),
            agent
                .header("Toolbooth-Working-Directory", &name)
                .header("X-Session-Id", &name),
        );
        let answers = changes
            .into_iter()
            .map(|(tool, arguments)| agent.call(tool, arguments));
        let ids: Vec<_> = answers
            .filter_map(|answer| answer.json["output"]["call_id"].as_str().map(str::to_owned))
            .collect();
        made.set(made.get() + ids.len());
        let last = snapshot(&at(""));
        let undos: Vec<_> = match one_by_one {
            true => ids.iter().rev().map(|id| undo(&agent, id).body()).collect(),
            false => vec![
                booth
                    .operator
                    .post("/v1/undo", json!({"session": name}))
                    .body(),
            ],
        };
        prop_assert_eq!(snapshot(&at("")), first, "{:?}", undos);
        for undone in undos.iter().rev() {
            booth
                .operator
                .post("/v1/undo", json!({"call_id": undone["call_id"]}))
                .body();
        }
        prop_assert_eq!(snapshot(&at("")), last);
        Ok(())
    };
    seeded(40)
        .run(
            &(prop::collection::vec(change, 1..30), any::<bool>()),
            check,
        )
        .unwrap();
    assert!(made.get() > 100);
}

#[test]
fn undo_works_after_a_restart_once_and_can_be_undone() {
    let (booth, agent) = Booth::trusting("");
    booth.write("a", "old\n");
    let id = write(&agent, "a", "new\n");
    let booth = booth.restart();
    let agent = agent.at(&booth.url);
    let undone = undo(&agent, &id);
    assert_eq!(
        (&undone.json["output"]["restored"], booth.text("a")),
        (&json!(["a"]), "old\n".to_owned())
    );
    assert_has(
        &agent.get(&format!("/v1/calls/{}", undone.call_id())).body()["diff"],
        r"-new\n+old",
    );
    assert_eq!(
        agent.get(&format!("/v1/calls/{id}")).body()["undoable"],
        false
    );
    assert_has(
        undo(&agent, &id).refused(409, "conflict"),
        &undone.call_id(),
    );
    undo(&agent, &undone.call_id()).body();
    assert_eq!(booth.text("a"), "new\n");
    undo(&agent, &id).body();
    assert_eq!(booth.text("a"), "old\n");
}

#[test]
fn a_later_change_is_never_overwritten() {
    let (booth, agent) = Booth::trusting("");
    let agent = agent.header("X-Session-Id", "s");
    let id = write(&agent, "a", "mine");
    write(&agent, "new/b", "mine");
    booth.write("a", "by hand");
    booth.write("new/c", "by hand");
    assert_has(
        undo(&agent, &id).refused(409, "conflict"),
        "\"a\" was changed",
    );

    let blocked = booth
        .operator
        .post("/v1/undo", json!({"session": "s"}))
        .body();
    assert_eq!(
        (
            &blocked["restored"],
            texts(&blocked["conflicts"], "call_id")
        ),
        (&json!([]), vec![id.as_str()])
    );
    let dry = booth
        .operator
        .post(
            "/v1/undo",
            json!({"session": "s", "skip_conflicts": true, "dry_run": true}),
        )
        .body();
    assert_eq!(dry["restored"], json!(["new/b"]));
    assert!(booth.has("new/b"));
    booth
        .operator
        .post("/v1/undo", json!({"session": "s", "skip_conflicts": true}))
        .body();
    assert!(!booth.has("new/b"));
    assert!(booth.has("new/c"));
    assert_eq!(booth.text("a"), "by hand");
}

#[test]
fn the_operator_can_undo_since_a_time_and_an_agent_only_its_own() {
    let (booth, agent) = Booth::trusting("");
    let early = write(&agent, "early", "x");
    write(&agent, "late", "x");
    undo(
        &booth.token(json!({"name": "other", "interactive": true})),
        &early,
    )
    .refused(404, "not_found");
    undo(&agent, &agent.call("list_files", json!({})).call_id()).refused(404, "not_found");
    booth
        .operator
        .post("/v1/undo", json!({}))
        .refused(400, "invalid_request");
    let since = &booth.calls("path=late")[0]["time"];
    assert_eq!(
        booth
            .operator
            .post("/v1/undo", json!({"since": since}))
            .body()["restored"],
        json!(["late"])
    );
    assert!(booth.has("early"));
    assert!(!booth.has("late"));
}

#[test]
fn a_change_too_large_to_journal_says_so_before_it_is_approved() {
    let booth = Booth::with("undo.max_change_mb = 1");
    ["big/a", "big/b"]
        .iter()
        .for_each(|path| booth.write(path, vec![b'x'; 600_000]));
    let delete = json!({"path": "big", "recursive": true});
    let id = booth
        .agent
        .call("delete_file", delete.clone())
        .approval_id();
    assert_has(&booth.pending()["preview"]["warnings"], "cannot be undone");
    booth.approve(&id);
    let deleted = booth.agent.run("delete_file", delete);
    assert_eq!(deleted["undoable"], false);
    assert_has(
        &booth
            .operator
            .post("/v1/undo", json!({"call_id": deleted["call_id"]}))
            .body()["not_undoable"],
        "too large",
    );
}

#[test]
fn the_journal_is_bounded_for_each_token_and_by_age() {
    let (booth, agent) = Booth::trusting("undo.max_size_mb = 1");
    let other = booth.token(json!({"name": "other", "interactive": true}));
    let others = write(&other, "other", "x");
    let ids: Vec<_> = ["a", "b", "c", "d", "e"]
        .iter()
        .map(|letter| write(&agent, "f", &letter.repeat(400_000)))
        .collect();
    let undoable = |booth: &Booth, id: &str| {
        booth.operator.get(&format!("/v1/calls/{id}")).body()["undoable"] == true
    };
    assert_eq!(
        ids.iter()
            .map(|id| undoable(&booth, id))
            .collect::<Vec<_>>(),
        [false, false, false, true, true]
    );
    assert!(undoable(&booth, &others));
    Booth::sql(
        &booth,
        "journal.db",
        "UPDATE changes SET time = '2000' WHERE token = 'other'",
    );
    let booth = booth.restart();
    eventually("the old change is dropped", || {
        (!undoable(&booth, &others)).then_some(())
    });
    assert!(undoable(&booth, &ids[4]));
}
