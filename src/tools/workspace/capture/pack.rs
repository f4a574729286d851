//! Putting a command's old contents aside, one after another in one file.
//!
//! That takes one write for each, on any file system. A hard link would be no quicker, and the
//! command would see it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use blake3::Hash;
use rustix::fs::FallocateFlags;
use tokio_util::sync::CancellationToken;

use super::entry::Original;
use crate::contract::{CallId, Kept, PackSlot, stream};
use crate::store::{Journal, Reservation};

/// A larger file is copied by the kernel, which shares its blocks where it has reflinks.
const MAX_BUFFERED_BYTES: u64 = 256 << 10;
const BLOCK_BYTES: u64 = 4096;
/// Room is set aside in pieces of this size, so that most files cost no query.
const RESERVED_AT_ONCE: u64 = 1 << 20;

pub(super) struct Pack {
    journal: Arc<Journal>,
    call: CallId,
    /// `None` until it is needed.
    file: Option<File>,
    length: u64,
    /// How many more bytes the call may keep.
    room: u64,
    /// How many bytes the call keeps now.
    kept: u64,
    /// In auto mode, the part of the token's limit that is set aside for what is not in rows yet.
    reservation: Reservation,
    /// How much of the reservation is taken.
    reserved_in_use: u64,
}

impl Pack {
    pub(super) fn new(journal: &Arc<Journal>, call: CallId, token: &str) -> Self {
        Self {
            journal: Arc::clone(journal),
            call,
            file: None,
            length: 0,
            room: journal.max_change(),
            kept: 0,
            reservation: Reservation::empty(journal, token),
            reserved_in_use: 0,
        }
    }

    /// Gives the room of a new call.
    pub(super) fn renew_room(&mut self) {
        self.room = self.journal.max_change();
    }

    /// Makes sure that keeping `size` more bytes evicts nothing recent.
    pub(super) fn reserve(&mut self, size: u64) -> io::Result<()> {
        self.check_size(size)?;
        let missing = (self.reserved_in_use + size).saturating_sub(self.reservation.bytes());
        if missing > 0 {
            self.grow_reservation(missing)?;
        }
        self.reserved_in_use += size;
        Ok(())
    }

    /// Asks for a whole piece first, and failing that for just what is missing.
    fn grow_reservation(&mut self, missing: u64) -> io::Result<()> {
        for bytes in [missing.max(RESERVED_AT_ONCE), missing] {
            let has_grown = self.reservation.grow(bytes).map_err(io::Error::other)?;
            if has_grown {
                return Ok(());
            }
        }
        Err(io::ErrorKind::QuotaExceeded.into())
    }

    /// Keeps room only for `pending`.
    /// The rest is in rows, which the journal counts itself, or was given back.
    pub(super) fn shrink_reservation<'a>(&mut self, pending: impl Iterator<Item = &'a Original>) {
        let packed = pending.filter(|original| matches!(original.kept, Kept::Packed(_)));
        self.reserved_in_use = packed.map(|original| original.node.size()).sum();
        self.reservation.shrink_to(self.reserved_in_use);
    }

    fn check_size(&self, size: u64) -> io::Result<()> {
        if size > self.room {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        // A call never evicts itself, so renewed room must not take it past its token's limit.
        if self.kept + size > self.journal.max_size() {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        Ok(())
    }

    /// Keeps the first `size` bytes of `source`, which is at its start. Gives their hash too.
    pub(super) fn keep(&mut self, mut source: &File, size: u64) -> io::Result<(Kept, Hash)> {
        self.check_size(size)?;
        let mut pack = match &self.file {
            Some(pack) => pack,
            None => self
                .file
                .insert(self.journal.contents.create_pack(self.call)?),
        };
        let mut offset = self.length;
        let hash = if size <= MAX_BUFFERED_BYTES {
            let mut bytes = vec![0; size as usize];
            source.read_exact(&mut bytes)?;
            pack.write_all_at(&bytes, offset)?;
            blake3::hash(&bytes)
        } else {
            let never = CancellationToken::new();
            offset = offset.next_multiple_of(BLOCK_BYTES);
            pack.seek(SeekFrom::Start(offset))?;
            if let Err(error) = stream::copy(source, &mut pack, size, &never) {
                // The disk may be full, and the command should not find it so for nothing.
                pack.set_len(self.length)?;
                return Err(error);
            }
            pack.seek(SeekFrom::Start(offset))?;
            stream::hash(pack.take(size), &never)?
        };
        self.length = offset + size;
        self.room -= size;
        self.kept += size;
        let call = self.call;
        Ok((Kept::Packed(PackSlot { call, offset }), hash))
    }

    /// Gives back the space of contents that no step needs.
    pub(super) fn release(&mut self, original: &Original) {
        let Some(pack) = &self.file else {
            return;
        };
        let Kept::Packed(slot) = original.kept else {
            return;
        };
        let size = original.node.size();
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        if rustix::fs::fallocate(pack, hole, slot.offset, size).is_ok() {
            self.room += size;
            self.kept = self.kept.saturating_sub(size);
        }
    }
}
