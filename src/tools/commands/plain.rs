//! A command's reply as plain text: its output, and then only what is out of the ordinary.

use serde_json::Value;

use crate::contract::json::{items_of, text_of};
use crate::contract::plain::{PlainText, name_of};

const KINDS_OF_CHANGE: [&str; 4] = ["created", "modified", "deleted", "moved"];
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
    if adds_to(screen, text_of(&output["stdout"])) {
        plain.add_line(format!("[screen]\n{screen}"));
    }
    remark_on_state(&mut plain, output);
    remark_on_changes(&mut plain, output);
    let note = text_of(&output["note"]);
    plain.remark(note);
    remark_on_blocked_hosts(&mut plain, output, note);
    if plain.is_empty() {
        plain.remark("exit 0");
    }
    plain
}

/// Whether the screen shows more than the transcript. A program that only prints leaves its screen
/// as the end of its transcript.
fn adds_to(screen: &str, transcript: &str) -> bool {
    let backwards = |text: &str| -> Vec<char> {
        text.chars()
            .rev()
            .filter(|character| !character.is_whitespace())
            .collect()
    };
    let screen = backwards(screen);
    let transcript = backwards(transcript);
    let is_its_end = !transcript.is_empty() && screen.starts_with(&transcript);
    !is_its_end && !transcript.starts_with(&screen)
}

fn remark_on_state(plain: &mut PlainText, output: &Value) {
    let is_running = output["running"] == true;
    if is_running {
        plain.remark("running");
    } else if output["timed_out"] == true {
        plain.remark("timed out");
    } else {
        match output["exit_code"].as_i64() {
            None => plain.remark("stopped"),
            Some(0) if output["job_id"].is_null() => {}
            Some(code) => plain.remark(format!("exit {code}")),
        }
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

/// The note names only the first host of each kind of trouble, so the others are named here.
fn remark_on_blocked_hosts(plain: &mut PlainText, output: &Value, note: &str) {
    for blocked in items_of(&output["blocked_hosts"]) {
        let host = text_of(&blocked["host"]);
        match blocked["approval_id"].as_str() {
            Some(id) if !note.contains(id) => plain.remark(format!("blocked {host} ({id})")),
            None if !note.contains(host) => plain.remark(format!("blocked {host}")),
            _ => {}
        }
    }
}

fn remark_on_changes(plain: &mut PlainText, output: &Value) {
    let changes = &output["changes"];
    let count_of = |kind: &str| changes[kind].as_u64().unwrap_or_default();
    let count: u64 = KINDS_OF_CHANGE.map(count_of).iter().sum();
    if count > 0 {
        let only_kind = KINDS_OF_CHANGE
            .into_iter()
            .find(|kind| count_of(kind) == count);
        let verb = only_kind.unwrap_or("changed");
        let paths = items_of(&changes["paths"]);
        let names: Vec<_> = paths
            .iter()
            .map(|changed| name_of(&changed["path"]))
            .collect();
        let names = names.join(", ");
        let room = ROOM_FOR_NAMES + plain.len() / OUTPUT_BYTES_FOR_EACH_MORE;
        let deleted = count_of("deleted");
        let remark = if only_kind.is_none() && deleted > 0 {
            format!("deleted {deleted}, changed {}", count - deleted)
        } else if paths.len() as u64 == count && names.len() <= room {
            format!("{verb} {names}")
        } else if count == 1 {
            format!("{verb} 1 file")
        } else {
            format!("{verb} {count} files")
        };
        plain.remark(remark);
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
