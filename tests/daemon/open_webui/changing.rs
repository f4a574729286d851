//! What the person changes in the sidebar.

use super::{Chat, form_head, undo_chat};
use crate::support::*;

#[test]
fn all_that_the_sidebar_changes_is_on_record_and_can_be_undone() {
    let (booth, chat) = Chat::start("");
    booth.write("notes.txt", "mine\n");
    booth.write("old/deep/a.txt", "a\n");
    booth.write("b.txt", "b\n");
    let before = snapshot(&booth.path(""));

    let saved = chat.upload(&chat.home, "notes.txt", "edited\n").body();
    assert_eq!(saved, json!({"path": chat.path("notes.txt"), "size": 7}));
    chat.page
        .post("/files/mkdir", json!({"path": chat.path("new/inner")}))
        .body();
    chat.rename(&chat.path("b.txt"), &chat.path("new/c.txt"))
        .body();
    let deleted = chat.delete(&chat.path("old/")).body();
    assert_eq!(
        deleted,
        json!({"path": chat.path("old"), "type": "directory"})
    );
    assert_eq!(
        booth.person("find . -mindepth 1 | sort"),
        "./new\n./new/c.txt\n./new/inner\n./notes.txt\n"
    );

    let calls = booth.calls("token=webui");
    assert_eq!(
        texts(&calls, "tool"),
        ["delete_file", "move_file", "write_file", "write_file"]
    );
    assert_eq!(texts(&calls, "via"), ["open-webui-page"; 4]);
    assert_eq!(texts(&calls, "decided_by"), ["token:pane"; 4]);
    undo_chat(&booth, "webui");
    assert_eq!(snapshot(&booth.path("")), before);
}

#[test]
fn a_rename_that_is_sent_twice_acts_once_and_fails_neither_time() {
    let (booth, chat) = Chat::start("");
    booth.write("a.txt", "a\n");
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| chat.rename("a.txt", "b.txt").body());
        }
    });
    assert_eq!(booth.text("b.txt"), "a\n");
    assert_eq!(texts(&booth.calls("tool=move_file"), "outcome"), ["ok"]);
    assert_has(
        chat.rename("a.txt", "b.txt").refused(404, "not_found"),
        "a.txt",
    );
}

#[test]
fn a_rename_or_a_new_folder_replaces_nothing() {
    let (booth, chat) = Chat::start("");
    booth.write("a.txt", "a\n");
    booth.write("b.txt", "b\n");
    assert_has(
        chat.rename("a.txt", "b.txt").refused(409, "conflict"),
        "exists",
    );
    let folder = chat.page.post("/files/mkdir", json!({"path": "b.txt"}));
    assert_has(folder.refused(409, "conflict"), "no folder");
    assert_eq!(booth.text("b.txt"), "b\n");
}

#[test]
fn an_upload_keeps_its_name_and_stays_in_its_folder() {
    let (booth, chat) = Chat::start("");
    for (sent, stored) in [
        ("Übersicht 2026 (1).csv", "Übersicht 2026 (1).csv"),
        ("the %22best%22.txt", "the \"best\".txt"),
        ("100%.txt", "100%.txt"),
        ("../../up.txt", "up.txt"),
    ] {
        chat.upload(&chat.path("inbox/"), sent, "text").body();
        assert_eq!(booth.text(&format!("inbox/{stored}")), "text");
    }
}

#[test]
fn a_form_that_is_cut_short_or_has_no_file_writes_nothing() {
    let (booth, chat) = Chat::start("");
    booth.write("a.txt", "mine\n");
    let cut = chat.send_form(&chat.home, format!("{}half of the", form_head("a.txt")));
    assert_has(cut.refused(400, "invalid_request"), "nothing was written");
    let empty = chat.send_form(&chat.home, "--edge--\r\n".to_owned());
    assert_has(empty.refused(400, "invalid_request"), "no field named file");
    assert_eq!(booth.text("a.txt"), "mine\n");
}

#[test]
fn pane_opens_nothing_that_is_denied() {
    let (booth, chat) = Chat::start("");
    booth.write(".env", "SECRET=1");
    booth.write("a.txt", "a\n");
    let before = snapshot(booth.path("").as_ref());
    for answer in [
        chat.upload(&chat.home, ".env", "new"),
        chat.upload(&chat.path(".git/hooks"), "pre-commit", "new"),
        chat.upload(&chat.path(".."), "out.txt", "new"),
        chat.delete(".env"),
        chat.rename(".env", "plain.txt"),
        chat.rename("a.txt", "../a.txt"),
        chat.page.post("/files/mkdir", json!({"path": "../folder"})),
    ] {
        answer.refused(403, "access_denied");
    }
    assert_eq!(snapshot(booth.path("").as_ref()), before);
}

#[test]
fn the_model_cannot_undo_what_the_person_did() {
    let (booth, chat) = Chat::trusted("");
    chat.upload(&chat.home, "mine.txt", "text").body();
    let id = &booth.calls("tool=write_file")[0]["call_id"];
    let undo = chat.model_calls("undo_change", json!({"call_id": id}));
    assert_has(
        undo.refused(403, "access_denied"),
        "made that change themselves",
    );
    assert!(booth.has("mine.txt"));
}

#[test]
fn undoing_a_chat_names_the_persons_own_work() {
    let (booth, chat) = Chat::trusted("");
    let write = || {
        chat.model_calls("write_file", json!({"path": "model.txt", "content": "x"}))
            .body()
    };
    write();
    chat.upload(&chat.home, "thesis.txt", "mine").body();
    let notes = undo_chat(&booth, "webui")["notes"].take();
    assert_has(&notes, "the user's own work");
    assert_has(&notes, "thesis.txt");
    assert_lacks(&notes, "model.txt");
    write();
    assert_eq!(undo_chat(&booth, "webui")["notes"], json!([]));
}

#[test]
fn a_file_whose_name_looks_escaped_is_saved_in_place() {
    let (booth, chat) = Chat::start("");
    booth.write("a%22b.txt", "old");
    chat.upload(&chat.home, "a%22b.txt", "new").body();
    assert_eq!(booth.text("a%22b.txt"), "new");
}

#[test]
fn new_file_empties_no_file_but_the_editor_can() {
    let (booth, chat) = Chat::start("");
    booth.write("a.txt", "mine\n");
    let send_empty = |name, kind| {
        let head =
            form_head(name).replace("\r\n\r\n", &format!("\r\nContent-Type: {kind}\r\n\r\n"));
        chat.send_form(&chat.home, format!("{head}\r\n--edge--\r\n"))
    };
    assert_has(
        send_empty("a.txt", "application/octet-stream").refused(409, "conflict"),
        "exists",
    );
    assert_eq!(booth.text("a.txt"), "mine\n");
    send_empty("b.txt", "application/octet-stream").body();
    send_empty("a.txt", "text/plain").body();
    assert_eq!([booth.text("a.txt"), booth.text("b.txt")], ["", ""]);
}
