//! A command's reply as plain text: its output, and then only what is out of the ordinary.

use serde_json::Value;

use crate::contract::plain::{PlainText, items_of, name_of, text_of};

/// Changed files are named while that adds little to the output. Otherwise they are counted.
const ROOM_FOR_NAMES: usize = 12;
const OUTPUT_BYTES_FOR_EACH_MORE: usize = 16;

pub(super) fn command(output: &Value) -> PlainText {
    if output["jobs"].is_array() {
        return PlainText::of_fields(output);
    }
    let mut plain = PlainText::default();
    for stream in ["stdout", "stderr"] {
        plain.add_line(text_of(&output[stream]));
    }
    let screen = text_of(&output["screen"]);
    if !screen.is_empty() {
        plain.add_line(format!("[screen]\n{screen}"));
    }
    remark_on_state(&mut plain, output);
    remark_on_changes(&mut plain, output);
    plain.remark(text_of(&output["note"]));
    if plain.is_empty() {
        plain.remark("exit 0");
    }
    plain
}

fn remark_on_state(plain: &mut PlainText, output: &Value) {
    let is_running = output["running"] == true;
    match output["exit_code"].as_i64() {
        _ if is_running => plain.remark("running"),
        _ if output["timed_out"] == true => plain.remark("timed out"),
        None => plain.remark("stopped"),
        Some(0) if output["job_id"].is_null() => {}
        Some(code) => plain.remark(format!("exit {code}")),
    }
    let has_more = output["next_cursor"].is_string();
    if is_running || has_more {
        plain.remark(text_of(&output["job_id"]));
    }
    if has_more || !is_running {
        plain.remark_on_rest(output);
    } else {
        plain.remark_on(output, "cursor");
    }
    if !items_of(&output["ports"]).is_empty() {
        plain.remark_on(output, "ports");
    }
}

fn remark_on_changes(plain: &mut PlainText, output: &Value) {
    let changes = &output["changes"];
    let counts = ["created", "modified", "deleted", "moved"].map(|kind| changes[kind].as_u64());
    let count: u64 = counts.into_iter().flatten().sum();
    if count > 0 {
        let paths = items_of(&changes["paths"]);
        let names: Vec<_> = paths.iter().map(|it| name_of(&it["path"])).collect();
        let names = names.join(", ");
        let room = ROOM_FOR_NAMES + plain.len() / OUTPUT_BYTES_FOR_EACH_MORE;
        plain.remark(match count {
            _ if paths.len() as u64 == count && names.len() <= room => format!("changed {names}"),
            1 => "changed 1 file".to_owned(),
            _ => format!("changed {count} files"),
        });
        plain.remark_on_undo(output);
    }
    if changes["undoable"] == false {
        plain.remark(changes["reason"].as_str().unwrap_or("cannot be undone"));
    }
    let not_kept: Vec<_> = items_of(&changes["not_kept"]).iter().map(name_of).collect();
    if !not_kept.is_empty() {
        plain.remark(format!("not kept for undo: {}", not_kept.join(", ")));
    }
}
