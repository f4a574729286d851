//! Copying and hashing files of any size, in little memory, and stopping when the call is
//! cancelled.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use blake3::{Hash, Hasher};
use rustix::fs::{Advice, MemfdFlags, memfd_create};
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

/// The work between two looks at the cancellation.
const CHUNK_BYTES: u64 = 16 << 20;

pub(crate) fn check_wanted(cancel: &CancellationToken) -> io::Result<()> {
    if cancel.is_cancelled() {
        return Err(Errno::CANCELED.into());
    }
    Ok(())
}

/// From the file's position to its end.
pub(crate) fn hash(mut file: impl Read, cancel: &CancellationToken) -> io::Result<Hash> {
    let mut hasher = Hasher::new();
    loop {
        check_wanted(cancel)?;
        let mut chunk = file.by_ref().take(CHUNK_BYTES);
        hasher.update_reader(&mut chunk)?;
        if chunk.limit() > 0 {
            return Ok(hasher.finalize());
        }
    }
}

/// Between two files the kernel does the copying, and shares the blocks where it has reflinks.
pub(crate) fn copy(
    from: &File,
    to: &mut impl Write,
    length: u64,
    cancel: &CancellationToken,
) -> io::Result<()> {
    let mut left = length;
    while left > 0 {
        check_wanted(cancel)?;
        let copied = io::copy(&mut from.take(left.min(CHUNK_BYTES)), to)?;
        if copied == 0 {
            // The file has shrunk since it was measured.
            return Err(Errno::STALE.into());
        }
        left -= copied;
    }
    Ok(())
}

/// Has the disk begin on the file's contents, so that the syncs of many files share one wait for
/// it.
pub(crate) fn start_writeback(file: &File) {
    // Linux writes out what it is told is not needed. It is a hint, so a failure costs only time.
    let _ = rustix::fs::fadvise(file, 0, None, Advice::DontNeed);
}

/// For code that takes a file. Its position is at the start.
pub(crate) fn file_in_memory(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("toolbooth", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}
