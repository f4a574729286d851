//! Bringing deleted names of one file back as one file.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::contract::{Call, FileTime, Node, Step};
use crate::sandbox::files::{Entry, Findings, Kind, View, Walk};
use crate::tools::workspace::PlannedStep;

/// Inode numbers are used again, so the time and the size are part of what identifies a file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity {
    inode: u64,
    modified: FileTime,
    size: u64,
}

/// The steps that bring back names of one file.
#[derive(Default)]
struct Names {
    steps: Vec<usize>,
    /// How many names the file had.
    links: u64,
}

/// Gives the files that come back as copies, because their other names were not found.
pub(super) fn relink(view: &View, call: &Call, steps: &mut [PlannedStep]) -> Vec<PathBuf> {
    let mut files: HashMap<Identity, Names> = HashMap::new();
    for planned in steps.iter() {
        if let Some((identity, links)) = revived_file(planned)
            && links > 1
        {
            let names = files.entry(identity).or_default();
            names.links = names.links.max(links);
        }
    }
    // The last name to be deleted was a file with one link by then.
    for (index, planned) in steps.iter().enumerate() {
        if let Some(names) =
            revived_file(planned).and_then(|(identity, _)| files.get_mut(&identity))
        {
            names.steps.push(index);
        }
    }

    let is_whole = |names: &Names| names.steps.len() as u64 >= names.links;
    let mut survivors = HashMap::new();
    if !files.values().all(is_whole) {
        survivors = find_survivors(view, call, &files);
    }
    let mut copies = Vec::new();
    for (identity, names) in &files {
        let mut source = survivors.remove(identity);
        if source.is_none() && !is_whole(names) {
            copies.push(steps[names.steps[0]].step.target().to_owned());
        }
        for index in &names.steps {
            let planned = &mut steps[*index];
            planned.link_to.clone_from(&source);
            source.get_or_insert_with(|| planned.step.target().to_owned());
        }
    }
    copies.sort();
    copies
}

/// The file that a step brings back, and how many names it had when it was deleted.
fn revived_file(planned: &PlannedStep) -> Option<(Identity, u64)> {
    let Step::Replace {
        after: Node::File { size, .. },
        ..
    } = planned.step
    else {
        return None;
    };
    let inode = planned.revives?;
    let identity = Identity {
        inode: inode.number,
        modified: inode.modified,
        size,
    };
    Some((identity, inode.links))
}

/// Names that these files still have in the caller's workspace.
fn find_survivors(
    view: &View,
    call: &Call,
    files: &HashMap<Identity, Names>,
) -> HashMap<Identity, PathBuf> {
    let visit = |entry: &Entry<'_>, findings: &mut Findings<(Identity, PathBuf)>| {
        if entry.kind != Kind::RegularFile || entry.denied {
            return;
        }
        let Some(stamp) = entry.stamp() else {
            return;
        };
        let inode = stamp.inode();
        let identity = Identity {
            inode: inode.number,
            modified: inode.modified,
            size: stamp.size(),
        };
        if files.contains_key(&identity) {
            findings.push(0, (identity, entry.path.to_owned()), 0);
        }
    };
    let walked = Walk::everything(&view.root, view.base(), &call.cancel).run(|| visit);
    walked
        .map(|walked| walked.items.into_iter().collect())
        .unwrap_or_default()
}
