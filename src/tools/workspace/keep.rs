//! Putting aside what a step is about to destroy.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};

use blake3::Hash;
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::PlannedStep;
use super::planned::Need;
use crate::contract::{Kept, Node, Step, stream};
use crate::sandbox::files::{OpenFile, Root, has_writer};
use crate::store::{Contents, SmallContent, Staged};

/// A larger file that gets new contents is linked instead. It is no source file for a watcher to
/// reload, and a copy would take long.
const MAX_COPIED_FOR_WATCHERS: u64 = 16 << 20;

/// What was put aside for one step.
pub(super) struct Backup {
    pub kept: Kept,
    pub bytes: u64,
    file: Option<BackupFile>,
    /// Small contents get no file, and go into the journal together with the step.
    pub small: Option<SmallContent>,
}

struct BackupFile {
    staged: Staged,
    hash: Hash,
    /// The staged file is the replaced file itself, under a second name.
    is_link: bool,
}

impl Backup {
    pub(super) const NONE: Self = Self {
        kept: Kept::Nothing,
        bytes: 0,
        file: None,
        small: None,
    };

    /// The old contents are the start of the new ones, so no bytes are kept.
    const PREFIX: Self = Self {
        kept: Kept::Prefix,
        bytes: 0,
        file: None,
        small: None,
    };

    pub(super) fn has_file(&self) -> bool {
        self.file.is_some()
    }

    /// The staged file, if it is a copy. It is not synced yet.
    pub(super) fn copy(&self) -> Option<&Staged> {
        let file = self.file.as_ref()?;
        (!file.is_link).then_some(&file.staged)
    }

    /// Fills in the hash of the step's old contents. It fails if they are not those of the plan.
    /// A copy of at most `small_room` bytes gets no file.
    pub(super) fn make(
        planned: &mut PlannedStep,
        root: &Root,
        contents: &Contents,
        small_room: u64,
        cancel: &CancellationToken,
    ) -> io::Result<Self> {
        let need = planned.need();
        if need == Need::Nothing {
            return Ok(Self::NONE);
        }
        if planned.step.new_mode_alone().is_some() {
            // The old mode may keep the file from being opened.
            return Ok(Self::PREFIX);
        }
        let open = open_as_planned(planned, root)?;
        let tail_start = match need {
            Need::Length => return Ok(Self::PREFIX),
            Need::TailFrom(start) => Some(start),
            Need::Whole | Need::Nothing => None,
        };
        let bytes = planned.bytes_to_keep();
        let link = if tail_start.is_none() && !would_mislead_watchers(planned) {
            stage_link(&open, contents)
        } else {
            None
        };
        let mut backup = Self {
            bytes,
            ..Self::NONE
        };
        let mut source = &open.file;
        source.seek(SeekFrom::Start(tail_start.unwrap_or(0)))?;
        let hash = if let Some(link) = link {
            backup.keep_file(link, true, cancel)?
        } else if bytes <= small_room {
            backup.keep_small(source, cancel)?
        } else {
            let fill = |copy: &mut File| stream::copy(source, copy, bytes, cancel);
            backup.keep_file(contents.stage_unsynced_copy(fill)?, false, cancel)?
        };
        backup.kept = if tail_start.is_some() {
            Kept::Tail(hash)
        } else {
            note_old_hash(&mut planned.step, hash)?;
            Kept::Whole(hash)
        };
        Ok(backup)
    }

    fn keep_file(
        &mut self,
        staged: Staged,
        is_link: bool,
        cancel: &CancellationToken,
    ) -> io::Result<Hash> {
        let hash = stream::hash(&staged.open()?, cancel)?;
        self.file = Some(BackupFile {
            staged,
            hash,
            is_link,
        });
        Ok(hash)
    }

    fn keep_small(&mut self, source: &File, cancel: &CancellationToken) -> io::Result<Hash> {
        let mut bytes = Vec::with_capacity(self.bytes as usize);
        stream::copy(source, &mut bytes, self.bytes, cancel)?;
        let hash = blake3::hash(&bytes);
        self.small = Some(SmallContent { hash, bytes });
        Ok(hash)
    }

    /// Hands the file to the journal, once its step has been made.
    pub(super) fn promote(self, contents: &Contents) -> io::Result<()> {
        let Some(BackupFile {
            staged,
            hash,
            is_link,
        }) = self.file
        else {
            return Ok(());
        };
        if !is_link {
            return contents.promote(staged, &hash);
        }
        match copy_if_shared(&staged, contents) {
            Ok(None) => contents.promote(staged, &hash),
            Ok(Some(copy)) => {
                contents.promote(copy, &hash)?;
                // Until the copy's name is durable, the link is all that a power cut would leave.
                contents.sync_promoted()
            }
            Err(error) => {
                staged.leave();
                Err(error)
            }
        }
    }
}

/// Opens the file that the step replaces, unless it is no longer the one that the plan saw.
fn open_as_planned(planned: &mut PlannedStep, root: &Root) -> io::Result<OpenFile> {
    let open = root
        .open_file(planned.step.target())
        .map_err(gone_is_stale)?;
    let seen = *planned.seen.get_or_insert(open.stamp);
    if !seen.is_same_file(&open.stamp) || open.stamp.size() != planned.old_size() {
        return Err(Errno::STALE.into());
    }
    Ok(open)
}

fn gone_is_stale(errno: Errno) -> Errno {
    match errno {
        Errno::NOENT | Errno::ISDIR | Errno::NXIO | Errno::LOOP => Errno::STALE,
        other => other,
    }
}

/// Whether the file can change through another name or an open handle.
fn is_shared(open: &OpenFile) -> bool {
    open.stamp.hard_links() > 1 || has_writer(&open.file) != Some(false)
}

/// A new link tells a file's watchers that it has changed. Some, such as Vite's, then read the old
/// contents and ignore the file for a few milliseconds, which is when the new contents arrive.
fn would_mislead_watchers(planned: &PlannedStep) -> bool {
    planned.new_file().is_some() && planned.old_size() <= MAX_COPIED_FOR_WATCHERS
}

fn stage_link(open: &OpenFile, contents: &Contents) -> Option<Staged> {
    if is_shared(open) {
        return None;
    }
    // The data directory may be on another file system.
    contents.stage_link(&open.file).ok()
}

/// Someone may have opened or linked the file in the moment before it lost its own name.
fn copy_if_shared(link: &Staged, contents: &Contents) -> io::Result<Option<Staged>> {
    let open = OpenFile::checked(link.open()?.into())?;
    if !is_shared(&open) {
        return Ok(None);
    }
    let never = CancellationToken::new();
    let length = open.stamp.size();
    contents
        .stage_copy(|copy| stream::copy(&open.file, copy, length, &never))
        .map(Some)
}

fn note_old_hash(step: &mut Step, found: Hash) -> Result<(), Errno> {
    if let Step::Replace {
        before: Node::File { hash, .. },
        ..
    } = step
    {
        let planned = *hash.get_or_insert(found);
        if planned != found {
            return Err(Errno::STALE);
        }
    }
    Ok(())
}
