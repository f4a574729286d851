//! The file tools' outputs as plain text: a file as it is, and listings as `ls` and `grep` print
//! them.

use serde_json::Value;

use crate::contract::json::{items_of, text_of};
use crate::contract::plain::{PlainText, name_of};

/// How the note of a dry run of `undo_change` starts. No other part of the output tells a dry run.
pub(super) const DRY_RUN_NOTE: &str = "This was a dry run: nothing was changed.";

pub(super) fn file(output: &Value) -> PlainText {
    let mut plain = PlainText::new(text_of(&output["content"]));
    for picture in items_of(&output["media"]) {
        // The picture itself follows as a block of its own, unless it could not be decoded.
        if picture["data_url"].is_null() {
            plain.add_line(text_of(&picture["markdown"]));
            plain.remark("the image cannot be shown to you");
        }
    }
    plain.remark_on_parts(output);
    plain.remark(text_of(&output["note"]));
    plain.remark_on_rest(output);
    if output["next_cursor"].is_null() {
        plain.remark_on(output, "next_offset");
    }
    if plain.is_empty() && output["media"].is_array() {
        plain.remark("image");
    }
    plain
}

pub(super) fn folder(output: &Value) -> PlainText {
    let start = format!("{}/", name_of(&output["path"]));
    let mut plain = PlainText::default();
    for entry in items_of(&output["entries"]) {
        let path = name_of(&entry["path"]);
        let below_start = path.strip_prefix(&start).unwrap_or(&path);
        let mark = match text_of(&entry["type"]) {
            "directory" => "/",
            "symlink" => "@",
            _ => "",
        };
        plain.add_line(format!("{below_start}{mark}"));
    }
    with_paging(plain, output)
}

pub(super) fn paths(output: &Value) -> PlainText {
    let mut plain = PlainText::default();
    for path in items_of(&output["matches"]) {
        plain.add_line(name_of(path));
    }
    with_paging(plain, output)
}

/// Context lines are only indented, which keeps the text within the size of its JSON.
pub(super) fn matches(output: &Value) -> PlainText {
    let mut plain = PlainText::default();
    for found in items_of(&output["matches"]) {
        let context = |side| {
            items_of(&found[side])
                .iter()
                .map(|line| format!(" {}", text_of(line)))
        };
        let place = format!("{}:{}", name_of(&found["path"]), found["line"]);
        let matching = format!("{place}:{}", text_of(&found["text"]));
        for line in context("before").chain([matching]).chain(context("after")) {
            plain.add_line(line);
        }
    }
    with_paging(plain, output)
}

/// The whole note is given only where nothing was found, since it then says what to try.
fn with_paging(mut plain: PlainText, output: &Value) -> PlainText {
    let found_nothing = plain.is_empty();
    let mut has_ignored = false;
    for skipped in items_of(&output["skipped"]) {
        match text_of(&skipped["reason"]) {
            "ignored_folder" | "ignored_file" => has_ignored = true,
            "binary" => {}
            reason => plain.remark(format!("{}: {reason}", name_of(&skipped["path"]))),
        }
    }
    if found_nothing {
        plain.remark("nothing found");
        plain.remark(text_of(&output["note"]));
    } else {
        if has_ignored {
            plain.remark("ignored files need include_ignored");
        }
        if let Some(count) = output["binary_files"].as_u64() {
            plain.remark(format!("binaries and documents not searched: {count}"));
        }
    }
    plain.remark_on_rest(output);
    plain
}

/// The diff is left out, since the model has just written all that it would show.
pub(super) fn written(output: &Value) -> PlainText {
    let mut plain = PlainText::new(text_of(&output["message"]));
    plain.remark_on_undo(output);
    plain
}

/// Only a dry run, which has no `call_id`, is asked for its diff.
pub(super) fn edited(output: &Value) -> PlainText {
    let mut plain = if output["call_id"].is_null() {
        PlainText::new(text_of(&output["diff"]))
    } else if let Some(count @ 2..) = output["replacements"].as_u64() {
        PlainText::new(format!("Edited {count} places."))
    } else {
        PlainText::new("Edited.")
    };
    plain.remark(text_of(&output["note"]));
    plain.remark_on_undo(output);
    plain
}

pub(super) fn moved(output: &Value) -> PlainText {
    let mut plain = PlainText::new("Moved.");
    plain.remark_on_undo(output);
    plain
}

pub(super) fn deleted(output: &Value) -> PlainText {
    let mut plain = PlainText::new("Deleted.");
    if output["undoable"] == true {
        plain.remark_on_undo(output);
    } else {
        plain.remark("cannot be undone");
    }
    plain
}

pub(super) fn undone(output: &Value) -> PlainText {
    let note = text_of(&output["note"]);
    let is_dry_run = note.starts_with(DRY_RUN_NOTE);
    let tense = if is_dry_run { "would be " } else { "" };
    let mut plain = PlainText::default();
    for step in items_of(&output["steps"]) {
        let action = text_of(&step["action"]).replace('_', " ");
        plain.add_line(format!("{tense}{action} {}", name_of(&step["path"])));
    }
    for path in items_of(&output["not_restored"]) {
        plain.add_line(format!("not restored: {}", name_of(path)));
    }
    plain.remark_on_rest(output);
    if is_dry_run {
        plain.remark_on(output, "plan");
    } else {
        plain.remark_on_undo(output);
    }
    plain.remark(note);
    plain
}
