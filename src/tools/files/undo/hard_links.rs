//! Bringing the names of one file back as one file.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use super::subtree::take_below;
use crate::contract::{Call, FileTime, Node, Step};
use crate::sandbox::files::{Entry, Findings, Kind, View, Walk};
use crate::tools::workspace::PlannedStep;

/// Inode numbers are used again, so the time and the size are part of what identifies a file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity {
    inode: u64,
    modified: FileTime,
    size: u64,
    /// A name whose mode was changed since cannot stand for the deleted one.
    mode: u32,
}

/// The names of one file.
#[derive(Default)]
struct Names {
    /// How many names the file had.
    had: u64,
    /// How many the undo brings back.
    revived: u64,
    /// One of them was overwritten, so the file needs a new time, which no other file may get.
    is_rewritten: bool,
}

impl Names {
    fn are_all_revived(&self) -> bool {
        self.revived >= self.had
    }
}

/// For each file, one name that it has after the steps so far.
#[derive(Default)]
struct Sources {
    names: HashMap<Identity, PathBuf>,
    files: BTreeMap<PathBuf, Identity>,
}

impl Sources {
    fn insert(&mut self, identity: Identity, name: PathBuf) {
        if let Some(earlier) = self.names.insert(identity, name.clone()) {
            self.files.remove(&earlier);
        }
        self.files.insert(name, identity);
    }

    fn play(&mut self, step: &Step) {
        match step {
            Step::Replace { path, .. } => {
                if let Some(identity) = self.files.remove(path) {
                    self.names.remove(&identity);
                }
            }
            Step::Move { from, to, .. } => {
                let mut moved = take_below(&mut self.files, from);
                moved.extend(self.files.remove_entry(from));
                for (name, identity) in moved {
                    self.insert(identity, Step::moved_path(&name, from, to).unwrap_or(name));
                }
            }
            Step::Unchanged { .. } => {}
        }
    }
}

/// Makes steps link to another name of their file, where there is one. Gives the files that had
/// other names, and come back as copies.
pub(super) fn relink(view: &View, call: &Call, steps: &mut [PlannedStep]) -> Vec<PathBuf> {
    let files = linked_files(steps);
    let mut sources = Sources::default();
    let may_join_survivor = |names: &Names| !names.are_all_revived() && !names.is_rewritten;
    if files.values().any(may_join_survivor) {
        for (identity, name) in find_survivors(view, call, &files) {
            if may_join_survivor(&files[&identity]) {
                sources.insert(identity, name);
            }
        }
    }
    let mut copies = Vec::new();
    for planned in steps {
        sources.play(&planned.step);
        let path = planned.step.target();
        let Some(revived) = revived_file(planned) else {
            continue;
        };
        let Some(names) = files.get(&revived.identity) else {
            continue;
        };
        planned.keeps_time &= !names.is_rewritten;
        planned.link_to = sources.names.get(&revived.identity).cloned();
        if planned.link_to.is_none() {
            if !names.are_all_revived() {
                copies.push(path.to_owned());
            }
            sources.insert(revived.identity, path.to_owned());
        }
    }
    copies.sort();
    copies
}

/// The files with several names, of which the steps bring some back.
fn linked_files(steps: &[PlannedStep]) -> HashMap<Identity, Names> {
    let mut files: HashMap<Identity, Names> = HashMap::new();
    for revived in steps.iter().filter_map(revived_file) {
        if revived.links > 1 {
            let names = files.entry(revived.identity).or_default();
            names.had = names.had.max(revived.links);
        }
    }
    // The last name to be deleted was a file with one link by then.
    for planned in steps {
        if let Some(revived) = revived_file(planned)
            && let Some(names) = files.get_mut(&revived.identity)
        {
            names.revived += 1;
            names.is_rewritten |= !planned.keeps_time;
        }
    }
    files
}

/// A file that a step brings back.
struct RevivedFile {
    identity: Identity,
    /// How many names the file had when this one was deleted.
    links: u64,
}

fn revived_file(planned: &PlannedStep) -> Option<RevivedFile> {
    let Step::Replace {
        after:
            Node::File {
                size,
                attributes: Some(attributes),
                ..
            },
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
        mode: attributes.mode,
    };
    Some(RevivedFile {
        identity,
        links: inode.links,
    })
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
            mode: stamp.attributes().mode,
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
