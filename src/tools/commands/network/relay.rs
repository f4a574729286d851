//! Moving bytes from one socket to another, in flat memory.
//!
//! A long stream is spliced, so that its bytes stay in the kernel. Copying them in and out would
//! take as much work again as the download itself.

use std::io::{self, PipeReader, PipeWriter};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::pipe::{SpliceFlags, splice};
use tokio::io::{AsyncBufReadExt, Interest};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::connection::{Connection, Reader, Writer};

/// A shorter stream does not repay making a pipe.
const SPLICE_AFTER_BYTES: u64 = 256 * 1024;
const PIPE_BYTES: usize = 1024 * 1024;
/// Past 64 MB of pipes, the kernel gives all of the user's programs tiny ones.
static PIPES: Semaphore = Semaphore::const_new(16);
/// A stream that is quiet for this long gives its pipe back.
const IDLE_TIME: Duration = Duration::from_secs(1);

/// As the client sees them.
#[derive(Default)]
pub(super) struct ByteCounts {
    pub sent: AtomicU64,
    pub received: AtomicU64,
}

/// Relays both ways, until both sides are done.
pub(super) async fn tunnel(
    mut client: Connection,
    mut server: Connection,
    counts: &ByteCounts,
) -> io::Result<()> {
    let upload = async {
        let sending = relay(
            &mut client.reader,
            &mut server.writer,
            u64::MAX,
            &counts.sent,
        );
        // A server that has stopped reading may still have an answer on its way.
        drop(sending.await);
        drop(server.writer.finish().await);
        Ok(())
    };
    let download = async {
        relay(
            &mut server.reader,
            &mut client.writer,
            u64::MAX,
            &counts.received,
        )
        .await?;
        client.writer.finish().await
    };
    tokio::try_join!(upload, download).map(drop)
}

/// Moves `limit` bytes, or fewer if the stream ends first.
pub(super) async fn relay(
    from: &mut Reader,
    to: &mut Writer,
    limit: u64,
    count: &AtomicU64,
) -> io::Result<()> {
    let mut left = limit;
    while left > 0 {
        let bytes = from.fill_buf().await?;
        if bytes.is_empty() {
            break;
        }
        let length = at_most(bytes.len(), left);
        // Counted first, so that the record never shows less than has left.
        count.fetch_add(length as u64, Ordering::Relaxed);
        to.write_all(&bytes[..length]).await?;
        from.consume(length);
        left -= length as u64;

        let is_long = limit - left >= SPLICE_AFTER_BYTES && left >= SPLICE_AFTER_BYTES;
        if is_long && let Some(pipe) = Pipe::if_free() {
            left -= pipe
                .splice_while_busy(from.get_ref().as_ref(), to.socket(), left, count)
                .await?;
        }
    }
    Ok(())
}

fn at_most(length: usize, limit: u64) -> usize {
    length.min(limit.try_into().unwrap_or(usize::MAX))
}

struct Pipe {
    reader: PipeReader,
    writer: PipeWriter,
    _permit: SemaphorePermit<'static>,
}

impl Pipe {
    fn if_free() -> Option<Self> {
        let permit = PIPES.try_acquire().ok()?;
        let (reader, writer) = io::pipe().ok()?;
        // A pipe of the usual size works too, with more system calls.
        let _ = rustix::pipe::fcntl_setpipe_size(&writer, PIPE_BYTES);
        Some(Self {
            reader,
            writer,
            _permit: permit,
        })
    }

    /// Gives how many bytes it has moved.
    /// The pipe is emptied each time, so only a socket can block.
    async fn splice_while_busy(
        &self,
        from: &TcpStream,
        to: &TcpStream,
        limit: u64,
        count: &AtomicU64,
    ) -> io::Result<u64> {
        let flags = SpliceFlags::NONBLOCK;
        let mut moved = 0;
        while moved < limit {
            let wanted = at_most(PIPE_BYTES, limit - moved);
            let fill = || Ok(splice(from, None, &self.writer, None, wanted, flags)?);
            let filled =
                tokio::time::timeout(IDLE_TIME, from.async_io(Interest::READABLE, fill)).await;
            // A quiet stream counts as an ended one, so that the pipe is given back.
            let mut in_pipe = filled.unwrap_or(Ok(0))?;
            if in_pipe == 0 {
                break;
            }
            moved += in_pipe as u64;
            count.fetch_add(in_pipe as u64, Ordering::Relaxed);
            while in_pipe > 0 {
                let drain = || Ok(splice(&self.reader, None, to, None, in_pipe, flags)?);
                in_pipe -= to.async_io(Interest::WRITABLE, drain).await?;
            }
        }
        Ok(moved)
    }
}
