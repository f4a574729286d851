//! Checks that keep a move, a deletion or an undo from getting round the deny list.

use std::path::Path;

use crate::contract::{Call, ErrorCode, Result, text};
use crate::sandbox::files::{Entry, Findings, Kind, Skip, View, Walk, explain};

pub(super) fn leads_to_denied(view: &View, link: &Path) -> bool {
    view.follow(link)
        .is_err_and(|error| error.code == ErrorCode::AccessDenied)
}

/// A link that leads where the caller may not go is hidden from listings, so it cannot be touched
/// either.
pub(super) fn refuse_link_to_denied(view: &View, path: &Path) -> Result<()> {
    if leads_to_denied(view, path) {
        return Err(ErrorCode::AccessDenied.with(format!(
            "{} is a link to something that is denied or outside the workspace. \
             Ask the operator to change it.",
            text::quoted(&view.show(path))
        )));
    }
    Ok(())
}

/// Patterns such as `config/secret.json` depend on where a folder is. Moving it must not reveal a
/// file, nor plant one under a denied name.
pub(super) fn check_move_against_deny_list(
    view: &View,
    call: &Call,
    from: &Path,
    to: &Path,
) -> Result<()> {
    let visit = |entry: &Entry<'_>, findings: &mut Findings<()>| {
        let moved = to.join(entry.path.strip_prefix(from).unwrap_or(entry.path));
        let root = &view.root;
        let reveals_key =
            entry.denied && root.is_key_in_skipped(&moved) && !root.is_key_in_skipped(entry.path);
        if reveals_key || entry.denied != root.denies(&moved, entry.kind == Kind::Directory) {
            findings.push(0, (), 0);
        }
    };
    let walk = Walk {
        max_items: 1,
        ..Walk::everything(&view.root, from, &call.cancel)
    };
    let walked = walk
        .run(|| visit)
        .map_err(|errno| explain(&view.show(from), errno))?;
    let has_unreadable = walked
        .skipped
        .iter()
        .any(|(_, reason)| *reason == Skip::Unreadable);
    let cause = if !walked.items.is_empty() {
        "would take something in it off the deny list, or onto it"
    } else if walked.timed_out || has_unreadable {
        "is not safe, since not all of it can be checked against the deny list"
    } else {
        return Ok(());
    };
    Err(ErrorCode::AccessDenied.with(format!(
        "Moving {} {cause}. Move its files one by one.",
        text::quoted(&view.show(from))
    )))
}
