//! Both sides of a changed file, from the journal and the disk. Each is checked against its hash.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::Path;

use blake3::Hash;

use super::history::Mark;
use crate::contract::{Kept, Node, PackSlot, Step};
use crate::sandbox::files::Root;
use crate::store::{ChangeFilter, Journal};
use crate::tools::Workspace;

/// Larger files get no diff.
pub(super) const MAX_BYTES: u64 = 4 << 20;

/// All of this blocks.
pub(super) struct Versions<'a> {
    pub root: &'a Root,
    journal: &'a Journal,
    /// Read when needed.
    packed: Option<PackIndex>,
}

/// Where commands have kept what they destroyed.
struct PackIndex {
    /// The id of the oldest step that the index covers.
    first_step: i64,
    slots: HashMap<Hash, PackSlot>,
}

impl PackIndex {
    fn read(journal: &Journal, first_step: i64) -> Self {
        let filter = ChangeFilter {
            since_step: Some(first_step),
            ..ChangeFilter::default()
        };
        let mut slots = HashMap::new();
        // A journal that cannot be read leaves the file with no diff, and a note.
        drop(journal.for_each_change(&filter, |change| {
            if change.loss.is_some() {
                return;
            }
            for stored in &change.steps {
                if let Kept::Packed(slot) = stored.kept
                    && let Step::Replace { before, .. } = &stored.step
                    && let Some(hash) = before.hash()
                {
                    slots.insert(hash, slot);
                }
            }
        }));
        Self { first_step, slots }
    }
}

fn read(file: io::Result<impl Read>, length: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.ok()?.take(length).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn is_contents_of(node: &Node, bytes: &[u8]) -> bool {
    node.hash() == Some(blake3::hash(bytes))
}

impl<'a> Versions<'a> {
    pub(super) fn new(workspace: &'a Workspace) -> Self {
        Self {
            root: &workspace.root,
            journal: &workspace.journal,
            packed: None,
        }
    }

    /// `None` if `path` is no file, or too large a one.
    pub(super) fn on_disk(&self, path: &Path) -> Option<Vec<u8>> {
        let open = self.root.open_file(path).ok()?;
        if open.stamp.size() > MAX_BYTES {
            return None;
        }
        read(Ok(open.file), MAX_BYTES)
    }

    /// What the step `last` left, now that the file has other contents. A later call may have kept
    /// it.
    pub(super) fn superseded(
        &mut self,
        node: &Node,
        last: i64,
        now: Option<&[u8]>,
    ) -> Option<Vec<u8>> {
        let hash = node.hash()?;
        // If the file was only appended to, it still starts with those contents.
        if let Some(start) = now.and_then(|now| now.get(..node.size() as usize))
            && is_contents_of(node, start)
        {
            return Some(start.to_vec());
        }
        let kept = match read(self.journal.contents.read(&hash), node.size()) {
            Some(kept) => kept,
            None => {
                let slot = *self.packed_since(last).slots.get(&hash)?;
                read(self.journal.contents.read_packed(slot), node.size())?
            }
        };
        is_contents_of(node, &kept).then_some(kept)
    }

    fn packed_since(&mut self, step: i64) -> &PackIndex {
        if self
            .packed
            .as_ref()
            .is_some_and(|index| index.first_step > step)
        {
            self.packed = None;
        }
        // Reaching back twice as far keeps the number of readings small.
        self.packed
            .get_or_insert_with(|| PackIndex::read(self.journal, step / 2))
    }

    /// The contents before the first of `marks`. `after` is what the last one left.
    pub(super) fn original(
        &self,
        node: &Node,
        marks: &[Mark<'_>],
        after: Option<&[u8]>,
    ) -> Option<Vec<u8>> {
        // An append keeps only a length, so the contents may have to come from a later step.
        let mut tails = Vec::new();
        let mut whole = None;
        for Mark { stored, .. } in marks {
            let Step::Replace { before, after, .. } = &stored.step else {
                continue;
            };
            let length = before.size().min(MAX_BYTES);
            let contents = &self.journal.contents;
            whole = match stored.kept {
                Kept::Whole(hash) => read(contents.read(&hash), length),
                Kept::Packed(slot) => read(contents.read_packed(slot), length),
                Kept::Tail(hash) => {
                    tails.push((after.size(), hash));
                    continue;
                }
                Kept::Prefix => continue,
                Kept::Nothing => return None,
            };
            break;
        }
        let mut bytes = whole.or_else(|| after.map(<[u8]>::to_vec))?;
        for (start, hash) in tails.into_iter().rev() {
            if start < node.size() {
                bytes.truncate(start as usize);
                let tail = read(self.journal.contents.read(&hash), node.size() - start)?;
                bytes.extend(tail);
            }
        }
        bytes.truncate(node.size() as usize);
        // A file that was only moved may never have been hashed.
        (node.hash().is_none() || is_contents_of(node, &bytes)).then_some(bytes)
    }
}

/// Whether the disk still has what the steps left.
pub(super) fn is_as_left(root: &Root, path: &Path, node: &Node, on_disk: Option<&[u8]>) -> bool {
    match on_disk {
        Some(bytes) if node.hash().is_some() => is_contents_of(node, bytes),
        // Hashing a large file would hold up the page, so its size must do.
        _ => match root.inspect(path) {
            Ok(found) => found.node.matches(node),
            Err(_) => *node == Node::Absent,
        },
    }
}
