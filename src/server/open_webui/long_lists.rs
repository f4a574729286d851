//! Folders with more entries than a browser can draw.
//!
//! Open WebUI builds every row of a listing at once, and 20,000 freeze its tab for a minute. So a
//! browser gets the newest entries, and a row that says so. The search box finds the others.

use std::cmp::Reverse;
use std::path::Path;

use serde_json::{Value, json};

use super::callers::Page;
use crate::contract::{ErrorCode, Result, text};
use crate::sandbox::files::{LastLink, View};

/// A notice's name sorts before letters and digits, and ends so that the page opens it as text.
const NOTICE_START: &str = "! ";
const NOTICE_END: &str = " older entries not shown.txt";

pub(super) fn shorten(entries: &mut Vec<Value>, max_rows: usize) {
    let left_out = entries.len().saturating_sub(max_rows);
    if left_out == 0 {
        return;
    }
    entries.sort_by_cached_key(|entry| Reverse(entry["modified"].as_i64()));
    // Files and folders take turns, so that neither crowds the other out.
    let mut files = 0;
    let mut folders = 0;
    let with_turn = |entry: Value| {
        let count = if entry["type"] == "file" {
            &mut files
        } else {
            &mut folders
        };
        *count += 1;
        (*count, entry)
    };
    let mut by_turn: Vec<(usize, Value)> = entries.drain(..).map(with_turn).collect();
    by_turn.sort_by_key(|(turn, _)| *turn);
    let name = format!("{NOTICE_START}{left_out}{NOTICE_END}");
    entries.push(json!({"name": name, "type": "file", "writable": false}));
    entries.extend(by_turn.into_iter().take(max_rows).map(|(_, entry)| entry));
}

/// What the notice's row shows when it is opened. `None` for any other path.
pub(super) fn notice_at(path: &str) -> Option<&'static str> {
    let name = Path::new(path).file_name()?.to_str()?;
    let is_notice = name.starts_with(NOTICE_START) && name.ends_with(NOTICE_END);
    is_notice.then_some(
        "This is no file. The folder has more entries than the browser draws quickly,\n\
         so toolbooth lists the newest. The search box, the shell and the model see all.\n\
         The setting server.max_sidebar_rows gives more.\n",
    )
}

/// The page picks a free name for an attachment from the listing, which may have lacked this file.
/// The save of an edit is the same request, but comes after a read.
pub(super) async fn check_upload(page: &Page, path: &str) -> Result<()> {
    let sidebars = &page.app.sidebars;
    if sidebars.has_opened(&page.caller.context, path) {
        return Ok(());
    }
    let max_rows = sidebars.max_rows;
    let asked = path.to_owned();
    let may_be_unlisted = move |view: View| {
        let place = view.resolve(&asked, LastLink::Keep)?.existing()?;
        let folder = place.path.real().parent().unwrap_or(Path::new(""));
        let names = view.root.names_in(folder);
        Ok(names.is_ok_and(|names| names.len() > max_rows))
    };
    // For a path that is refused, the call says why.
    if page.with_view(may_be_unlisted).await.unwrap_or(false) {
        return Err(ErrorCode::Conflict.with(format!(
            "{} exists already, in a folder that the sidebar shows only in part. \
             Choose another name, or open that file first to replace it.",
            text::quoted(path)
        )));
    }
    Ok(())
}
