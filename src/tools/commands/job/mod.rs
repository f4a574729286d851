//! One command from its start to its end: its output, its changes, and how it ended.

mod limits;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::changes::Changes;
use super::hints::{self, Circumstances};
use super::network::{Proxy, Traffic};
use super::output::{Output, STDERR, STDOUT};
use super::running::{Oversight, Running};
use super::user_shell::Wire;
use crate::contract::{
    Call, CallId, Chat, CommandEffect, NetworkAccess, Observer, Progress, Time, blocking, random_id,
};
use crate::sandbox::commands::Sockets;
use crate::tools::workspace::Capture;

const MAX_REPORT_BYTES: usize = 8192;
/// How much of the end of each stream is searched for a failure's cause.
const HINT_BYTES: usize = 8192;
/// With more output than this, working on it may take a while.
const SMALL_OUTPUT_BYTES: u64 = 128 * 1024;

/// How long a terminal must be quiet to count as done, with a prompt on it and without.
const QUIET_AT_PROMPT: Duration = Duration::from_millis(150);
const QUIET: Duration = Duration::from_secs(1);
/// A terminal that never falls quiet is shown after this long, unless the caller would wait longer.
const SETTLING_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub(super) struct End {
    /// `None` when the daemon ended it.
    pub exit_code: Option<i32>,
    pub timed_out: bool,
    /// For passing a limit other than its time.
    pub is_killed: bool,
    pub note: Option<String>,
    pub at: Instant,
}

/// Where a job's changes are learned.
#[derive(Clone)]
enum ChangeSource {
    Running(Arc<Oversight>),
    Ended(Changes),
}

pub(super) struct Job {
    pub id: String,
    /// The call that started it.
    pub call_id: CallId,
    pub chat: Chat,
    pub command: String,
    pub effect: CommandEffect,
    /// Those of its approval, which input to it inherits.
    pub warnings: Vec<String>,
    pub started: Instant,
    pub start_time: Time,
    pub is_terminal: bool,
    /// Set for the person's own shell.
    pub wire: Option<Wire>,
    output: Arc<Mutex<Output>>,
    /// A copy of the output's, which can be had while a blocking thread works on that.
    lengths: Mutex<[u64; 2]>,
    /// `None` once it is closed.
    pub input: tokio::sync::Mutex<Option<pipe::Sender>>,
    pub stop: CancellationToken,
    /// Apart from `stop`, so that the agent is told who did it.
    pub stop_for_operator: CancellationToken,
    /// For each port that the operator has opened, where it is on the machine.
    pub forwards: Mutex<HashMap<u16, SocketAddr>>,
    /// What its proxy has seen, if it has one.
    pub traffic: Option<Arc<Traffic>>,
    /// `None` once it has ended.
    sockets: Mutex<Option<Sockets>>,
    changes: Mutex<ChangeSource>,
    /// Also marked as changed when there is new output.
    end: watch::Sender<Option<End>>,
}

impl Job {
    pub(super) fn new(
        running: &mut Running,
        call: &Call,
        input: Option<pipe::Sender>,
        output: Output,
    ) -> Self {
        let oversight = &running.oversight;
        // The browser answers the program's queries itself, so the emulator must not.
        let keyboard = &mut running.process.child.keyboard;
        let not_undoable = &oversight.invocation.not_undoable;
        let wire = oversight
            .spec
            .is_user_shell
            .then(|| Wire::new(keyboard.take(), not_undoable.clone()));
        Self {
            id: random_id("job"),
            call_id: call.id,
            chat: Chat::of(&call.context),
            command: oversight.invocation.line.text.clone(),
            effect: oversight.invocation.effect.clone(),
            warnings: oversight.invocation.warnings.clone(),
            changes: Mutex::new(ChangeSource::Running(Arc::clone(oversight))),
            started: Instant::now(),
            start_time: Time::now(),
            is_terminal: output.terminal.is_some(),
            wire,
            output: Arc::new(Mutex::new(output)),
            lengths: Mutex::default(),
            input: input.into(),
            stop: call.halt.child_token(),
            stop_for_operator: CancellationToken::new(),
            forwards: Mutex::default(),
            traffic: running.proxy.as_ref().map(Proxy::traffic),
            sockets: Mutex::new(Some(running.process.sockets())),
            end: watch::Sender::new(None),
        }
    }

    pub(super) fn end(&self) -> Option<End> {
        self.end.borrow().clone()
    }

    /// With an end, the changes are all that it made.
    pub(super) async fn state(&self) -> (Option<End>, Changes) {
        let end = self.end();
        let source = self.changes.lock().clone();
        let changes = match source {
            ChangeSource::Ended(changes) => changes,
            ChangeSource::Running(oversight) => blocking(move || oversight.changes_so_far()).await,
        };
        (end, changes)
    }

    /// `None` once it has ended.
    fn oversight(&self) -> Option<Arc<Oversight>> {
        match &*self.changes.lock() {
            ChangeSource::Running(oversight) => Some(Arc::clone(oversight)),
            ChangeSource::Ended(_) => None,
        }
    }

    /// It does nothing once the job has ended, or where there is no gate.
    async fn with_capture(&self, work: fn(&Capture)) {
        if let Some(watch) = self.oversight().and_then(|it| it.watch.clone()) {
            blocking(move || work(&watch.capture)).await;
        }
    }

    /// For input that nobody was asked about, which can make the job do anything.
    pub(super) async fn enter_auto_mode(&self) {
        self.with_capture(Capture::enter_auto_mode).await;
    }

    pub(super) fn is_user_shell(&self) -> bool {
        self.wire.is_some()
    }

    /// Says whether the job took all of it. With `closes`, it gets no more input.
    pub(super) async fn send(&self, bytes: &[u8], closes: bool) -> bool {
        let enters_line = bytes.contains(&b'\r') || bytes.contains(&b'\n');
        if self.is_user_shell() && enters_line {
            self.with_capture(Capture::renew_room).await;
        }
        let mut input = self.input.lock().await;
        let Some(pipe) = input.as_mut() else {
            return false;
        };
        let is_taken = tokio::select! {
            biased;
            () = self.ended() => false,
            written = pipe.write_all(bytes) => written.is_ok(),
        };
        input.take_if(|_| is_taken && closes);
        is_taken
    }

    /// It still has the end when the job is gone.
    pub(super) fn follow_end(&self) -> watch::Receiver<Option<End>> {
        self.end.subscribe()
    }

    pub(super) fn is_running(&self) -> bool {
        self.end.borrow().is_none()
    }

    pub(super) async fn ended(&self) {
        drop(self.end.subscribe().wait_for(Option::is_some).await);
    }

    pub(super) fn network_notes(&self) -> Vec<String> {
        self.traffic
            .as_deref()
            .map(Traffic::notes)
            .unwrap_or_default()
    }

    pub(super) fn sockets(&self) -> Option<Sockets> {
        self.sockets.lock().clone()
    }

    /// The TCP ports that it listens on.
    pub(super) async fn ports(&self) -> Vec<u16> {
        match self.sockets() {
            Some(sockets) => sockets.ports().await,
            None => Vec::new(),
        }
    }

    pub(super) fn lengths(&self) -> [u64; 2] {
        *self.lengths.lock()
    }

    /// Off the async threads, unless the output is small and plain.
    pub(super) async fn with_output<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Output) -> T + Send + 'static,
    ) -> T {
        let is_small = self.lengths().iter().sum::<u64>() < SMALL_OUTPUT_BYTES;
        if is_small && !self.is_terminal && self.effect.reveal.is_empty() {
            return work(&mut self.output.lock());
        }
        let output = Arc::clone(&self.output);
        blocking(move || work(&mut output.lock())).await
    }

    /// Resolves when there is output beyond `seen`, or no more will come.
    pub(super) async fn more_output(&self, seen: [u64; 2]) {
        let mut changes = self.end.subscribe();
        while self.is_running()
            && self
                .lengths()
                .iter()
                .zip(seen)
                .all(|(length, seen)| *length <= seen)
            && changes.changed().await.is_ok()
        {}
    }

    /// Resolves when a terminal's program seems to have answered what was typed at `from`.
    ///
    /// The first `echo_bytes` of the transcript are no answer. For one to begin, it waits `patience`.
    pub(super) async fn settled(&self, from: [u64; 2], echo_bytes: u64, patience: Duration) {
        let shows_prompt = |output: &mut Output| {
            output
                .terminal
                .as_ref()
                .is_some_and(|terminal| terminal.shows_prompt())
        };
        let until = Instant::now() + patience.max(SETTLING_TIME);
        while self.is_running() && Instant::now() < until {
            let seen = self.lengths();
            let quiet = if seen != from && self.with_output(shows_prompt).await {
                QUIET_AT_PROMPT
            } else if seen[STDOUT] > from[STDOUT].saturating_add(echo_bytes) {
                QUIET
            } else {
                patience.max(QUIET)
            };
            let quiet_at = until.min(Instant::now() + quiet);
            let more = tokio::time::timeout_at(quiet_at.into(), self.more_output(seen));
            if more.await.is_err() {
                return;
            }
        }
    }

    async fn gather(
        &self,
        index: usize,
        pipe: Option<impl AsyncRead + Unpin>,
        keyboard: Option<OwnedFd>,
    ) {
        let Some(mut pipe) = pipe else {
            return;
        };
        let mut buffer = Vec::with_capacity(64 * 1024);
        loop {
            buffer.clear();
            // A terminal ends with an error.
            let length = pipe.read_buf(&mut buffer).await.unwrap_or_default();
            if let Some(wire) = &self.wire {
                wire.show(&buffer).await;
            }
            let bytes = buffer.clone();
            let push = move |output: &mut Output| (output.push(index, &bytes), output.lengths());
            let (answers, lengths) = self.with_output(push).await;
            self.note_lengths(lengths);
            if let Some(keyboard) = keyboard.as_ref().filter(|_| !answers.is_empty()) {
                // A program that does not read its input waits for no answer.
                let _ = rustix::io::write(keyboard, &answers);
            }
            if length == 0 {
                return;
            }
            // A command that floods its output must not starve the other calls.
            if length > 4096 {
                tokio::task::yield_now().await;
            }
        }
    }

    /// The two streams' lengths can arrive out of order.
    fn note_lengths(&self, lengths: [u64; 2]) {
        for (known, length) in self.lengths.lock().iter_mut().zip(lengths) {
            *known = length.max(*known);
        }
        self.end.send_modify(|_| {});
    }

    async fn report(&self, observer: &dyn Observer, reported: &mut [u64; 2]) {
        // Every key that the person presses would be an event, so a shell reports only to them.
        if let Some(wire) = &self.wire {
            if let Some(oversight) = self.oversight() {
                wire.notify(move || oversight.take_loss_notice()).await;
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

    pub(super) async fn run(&self, mut running: Running, observer: &dyn Observer) {
        let stdout = running.process.child.stdout.take();
        let stderr = running.process.child.stderr.take();
        let keyboard = running.process.child.keyboard.take();
        let mut reported = [0; 2];
        let mut gathering = std::pin::pin!(futures_util::future::maybe_done(async {
            tokio::join!(
                self.gather(STDOUT, stdout, keyboard),
                self.gather(STDERR, stderr, None)
            )
        }));
        let mut end = {
            let mut watching = std::pin::pin!(self.watch(&mut running, observer, &mut reported));
            tokio::select! { end = &mut watching => end, () = &mut gathering => watching.await }
        };
        self.sockets.lock().take();
        if let Some(wire) = &self.wire {
            wire.release_terminal();
        }
        // The pipes close with the last process. Only one that has killed its helper can keep them open.
        drop(tokio::time::timeout(Duration::from_secs(1), gathering).await);
        self.report(observer, &mut reported).await;

        let oversight = Arc::clone(&running.oversight);
        let (change, git_notes) = running.finish().await;
        observer.files_changed(&change).await;
        *self.changes.lock() =
            ChangeSource::Ended(Changes::of(&change, &oversight.invocation.view));

        let mut notes = Vec::from_iter(end.note.take());
        if let Some(exit_code) = end.exit_code {
            let is_explained = change.refused.is_some()
                || !git_notes.is_empty()
                || !self.network_notes().is_empty();
            notes.extend(self.hints(oversight, exit_code, is_explained).await);
        }
        notes.extend(git_notes);
        self.end.send_replace(Some(End {
            note: Some(notes.join(" ")).filter(|note| !note.is_empty()),
            ..end
        }));
        self.input.lock().await.take();
    }

    async fn hints(
        &self,
        oversight: Arc<Oversight>,
        exit_code: i32,
        is_explained: bool,
    ) -> Vec<String> {
        let [stdout, stderr] = self.with_output(|output| output.ends(HINT_BYTES)).await;
        if !hints::may_apply(&oversight.invocation, exit_code, &stderr) {
            return Vec::new();
        }
        let unreachable_job_ports = if self.effect.network == NetworkAccess::Full {
            oversight.runner.private_ports_of(&self.chat.token).await
        } else {
            Vec::new()
        };

        blocking(move || {
            let sandbox = &oversight.runner.sandbox;
            let circumstances = Circumstances {
                invocation: &oversight.invocation,
                sandbox,
                masks: &oversight.masks,
                left_out: &sandbox.left_out(),
                exit_code,
                bypasses_loopback: oversight
                    .spec
                    .proxy
                    .as_ref()
                    .is_some_and(|proxy| proxy.bypasses_loopback),
                unreachable_job_ports: &unreachable_job_ports,
                is_explained,
                stdout: &stdout,
                stderr: &stderr,
            };
            circumstances.notes()
        })
        .await
    }
}
