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
    /// Where commands have kept what they destroyed, from the step with this id on. Read when needed.
    packed: Option<(i64, HashMap<Hash, PackSlot>)>,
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

    /// `None` if it is no file, or too large.
    pub(super) fn on_disk(&self, path: &Path) -> Option<Vec<u8>> {
        let open = self.root.open_file(path).ok()?;
        if open.stamp.size() > MAX_BYTES {
            return None;
        }
        read(Ok(open.file), MAX_BYTES)
    }

    /// What the step `last` left, now that the file has other contents. A later call may have kept it.
    pub(super) fn superseded(
        &mut self,
        node: &Node,
        last: i64,
        now: Option<&[u8]>,
    ) -> Option<Vec<u8>> {
        let hash = node.hash()?;
        let is_right = |bytes: &Vec<u8>| is_contents_of(node, bytes);
        let start = now.and_then(|now| now.get(..node.size() as usize));
        start
            .map(<[u8]>::to_vec)
            .filter(is_right)
            .or_else(|| read(self.journal.contents.read(&hash), node.size()))
            .or_else(|| {
                let slot = self.packed_since(last).get(&hash).copied()?;
                read(self.journal.contents.read_packed(slot), node.size())
            })
            .filter(is_right)
    }

    fn packed_since(&mut self, step: i64) -> &HashMap<Hash, PackSlot> {
        self.packed.take_if(|(first, _)| *first > step);
        let journal = self.journal;
        let read_all = || {
            // Reaching back twice as far keeps the number of readings small.
            let first = step / 2;
            let filter = ChangeFilter {
                since_step: Some(first),
                ..ChangeFilter::default()
            };
            let mut slots = HashMap::new();
            // A journal that cannot be read leaves the file with no diff, and a note.
            drop(journal.for_each_change(&filter, |change| {
                for stored in change.steps.iter().filter(|_| change.loss.is_none()) {
                    if let (Kept::Packed(slot), Step::Replace { before, .. }) =
                        (stored.kept, &stored.step)
                    {
                        slots.extend(before.hash().map(|hash| (hash, slot)));
                    }
                }
            }));
            (first, slots)
        };
        &self.packed.get_or_insert_with(read_all).1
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
                bytes.extend(read(
                    self.journal.contents.read(&hash),
                    node.size() - start,
                )?);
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
        _ => root
            .inspect(path)
            .map_or(*node == Node::Absent, |found| found.node.matches(node)),
    }
}
