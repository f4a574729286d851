//! The bytes of a download.

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use blake3::Hasher;
use futures_util::Stream;

use crate::contract::blocking;
use crate::sandbox::files::OpenFile;

const CHUNK_BYTES: u64 = 256 * 1024;

struct Sender {
    open: OpenFile,
    range: Range<u64>,
    position: u64,
    sent: Hasher,
}

/// The stream fails in place of its last chunk if what was sent is a mix of two versions of the
/// file.
pub(super) fn chunks(open: OpenFile, range: Range<u64>) -> impl Stream<Item = io::Result<Vec<u8>>> {
    let sender = Sender {
        open,
        position: range.start,
        range,
        sent: Hasher::new(),
    };
    futures_util::stream::try_unfold(sender, async |mut sender| {
        if sender.position == sender.range.end {
            return Ok(None);
        }
        blocking(move || Ok(Some((sender.next_chunk()?, sender)))).await
    })
}

impl Sender {
    fn next_chunk(&mut self) -> io::Result<Vec<u8>> {
        let chunk = self.chunk_at(self.position)?;
        self.sent.update(&chunk);
        self.position += chunk.len() as u64;
        // A log that has only grown still holds what was sent.
        let is_last = self.position == self.range.end;
        if is_last && self.open.has_changed() && self.hash_now()? != self.sent.finalize() {
            return Err(io::Error::other("the file changed during its download"));
        }
        Ok(chunk)
    }

    fn chunk_at(&self, position: u64) -> io::Result<Vec<u8>> {
        let mut chunk = vec![0; CHUNK_BYTES.min(self.range.end - position) as usize];
        self.open.file.read_exact_at(&mut chunk, position)?;
        Ok(chunk)
    }

    fn hash_now(&self) -> io::Result<blake3::Hash> {
        let mut hasher = Hasher::new();
        for position in self.range.clone().step_by(CHUNK_BYTES as usize) {
            hasher.update(&self.chunk_at(position)?);
        }
        Ok(hasher.finalize())
    }
}
