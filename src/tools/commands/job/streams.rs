//! Reading a job's output as it comes, and reporting it to those who watch.

use std::os::fd::OwnedFd;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::Job;
use crate::contract::{Observer, Progress};
use crate::tools::commands::output::{Output, STDERR, STDOUT};

const READ_BYTES: usize = 64 * 1024;
/// After a longer read the task yields, so that a flood of output does not starve other calls.
const YIELD_AFTER_BYTES: usize = 4096;
const MAX_REPORT_BYTES: usize = 8192;

impl Job {
    /// Reads one stream to its end. A terminal's answers to queries are typed on `keyboard`.
    pub(super) async fn collect_output(
        &self,
        index: usize,
        pipe: Option<impl AsyncRead + Unpin>,
        keyboard: Option<OwnedFd>,
    ) {
        let Some(mut pipe) = pipe else {
            return;
        };
        let mut buffer = Vec::with_capacity(READ_BYTES);
        loop {
            buffer.clear();
            // A terminal ends with an error.
            let length = pipe.read_buf(&mut buffer).await.unwrap_or_default();
            if let Some(browser) = &self.browser {
                browser.show(&buffer).await;
            }
            let bytes = buffer.clone();
            let push = move |output: &mut Output| (output.push(index, &bytes), output.lengths());
            let (answers, lengths) = self.with_output(push).await;
            self.note_lengths(lengths);
            if !answers.is_empty()
                && let Some(keyboard) = &keyboard
            {
                // A program that does not read its input waits for no answer.
                let _ = rustix::io::write(keyboard, &answers);
            }
            if length == 0 {
                return;
            }
            if length > YIELD_AFTER_BYTES {
                tokio::task::yield_now().await;
            }
        }
    }

    /// The two streams' lengths can arrive out of order.
    fn note_lengths(&self, lengths: [u64; 2]) {
        for (known, length) in self.lengths.lock().iter_mut().zip(lengths) {
            *known = length.max(*known);
        }
        // Wakes those who wait for more output.
        self.end.send_modify(|_| {});
    }

    /// Reports each stream's output beyond `reported`, and moves that position on.
    pub(super) async fn report_progress(&self, observer: &dyn Observer, reported: &mut [u64; 2]) {
        // Every key that the person presses would be an event, so a shell reports only to them.
        if let Some(browser) = &self.browser {
            if let Some(supervision) = self.supervision() {
                browser.notify(move || supervision.take_loss_notice()).await;
            }
            return;
        }
        for (index, name) in [(STDOUT, "stdout"), (STDERR, "stderr")] {
            let from = reported[index];
            if self.lengths()[index] == from {
                continue;
            }
            let latest = move |output: &mut Output| {
                let message = output.streams[index].latest(from, MAX_REPORT_BYTES);
                (message, output.lengths()[index])
            };
            let (message, length) = self.with_output(latest).await;
            reported[index] = length;
            if !message.is_empty() {
                observer.progress(Progress {
                    message,
                    stream: Some(name),
                });
            }
        }
    }
}
