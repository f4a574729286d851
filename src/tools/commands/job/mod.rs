//! One command from its start to its end: its output, its changes, and how it ended.
//!
//! `lifecycle` drives a job to its end, while `streams` reads its output and `limits` may stop it.
//! `browser` joins a person's shell to their page, and `list` keeps jobs for later calls.

mod browser;
mod lifecycle;
mod limits;
mod list;
mod streams;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::browser::BrowserTerminal;
pub(crate) use self::browser::ShellMessage;
pub(super) use self::list::JobList;
use super::changes::Changes;
use super::network::{Proxy, Traffic};
use super::output::{Output, STDOUT};
use super::running::{Running, Supervision};
use crate::contract::{Call, CallId, Chat, CommandEffect, Time, blocking, random_id};
use crate::sandbox::commands::Sockets;
use crate::tools::workspace::Capture;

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
    Running(Arc<Supervision>),
    Ended(Changes),
}

pub(super) struct Job {
    pub id: String,
    /// The call that started it.
    pub call_id: CallId,
    pub chat: Chat,
    pub command: String,
    pub effect: CommandEffect,
    /// The warnings of the job's approval, which input to the job inherits.
    pub warnings: Vec<String>,
    pub started: Instant,
    pub start_time: Time,
    pub is_terminal: bool,
    /// Set for the person's own shell.
    pub browser: Option<BrowserTerminal>,
    output: Arc<Mutex<Output>>,
    /// A copy of the output's lengths, which can be read while a blocking thread holds `output`.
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
        let supervision = &running.supervision;
        let browser = if supervision.spec.is_user_shell {
            // The browser answers the program's queries itself, so the emulator gets no keyboard.
            let keyboard = running.process.child.keyboard.take();
            let not_undoable = supervision.invocation.not_undoable.clone();
            Some(BrowserTerminal::new(keyboard, not_undoable))
        } else {
            None
        };
        Self {
            id: random_id("job"),
            call_id: call.id,
            chat: Chat::of(&call.context),
            command: supervision.invocation.line.text.clone(),
            effect: supervision.invocation.effect.clone(),
            warnings: supervision.invocation.warnings.clone(),
            changes: Mutex::new(ChangeSource::Running(Arc::clone(supervision))),
            started: Instant::now(),
            start_time: Time::now(),
            is_terminal: output.terminal.is_some(),
            browser,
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

    /// The end is read first. So if there is one, the changes are complete.
    pub(super) async fn state(&self) -> (Option<End>, Changes) {
        let end = self.end();
        let source = self.changes.lock().clone();
        let changes = match source {
            ChangeSource::Ended(changes) => changes,
            ChangeSource::Running(supervision) => {
                blocking(move || supervision.changes_so_far()).await
            }
        };
        (end, changes)
    }

    /// `None` once it has ended.
    fn supervision(&self) -> Option<Arc<Supervision>> {
        match &*self.changes.lock() {
            ChangeSource::Running(supervision) => Some(Arc::clone(supervision)),
            ChangeSource::Ended(_) => None,
        }
    }

    /// Does nothing once the job has ended, or where there is no gate.
    async fn with_capture(&self, work: fn(&Capture)) {
        let watch = self
            .supervision()
            .and_then(|supervision| supervision.watch.clone());
        if let Some(watch) = watch {
            blocking(move || work(&watch.capture)).await;
        }
    }

    /// For input that nobody was asked about, which can make the job do anything.
    pub(super) async fn enter_auto_mode(&self) {
        self.with_capture(Capture::enter_auto_mode).await;
    }

    pub(super) fn is_user_shell(&self) -> bool {
        self.browser.is_some()
    }

    /// Whether this is a person's shell that a page has open.
    pub(super) fn is_attached_to_browser(&self) -> bool {
        self.browser
            .as_ref()
            .is_some_and(BrowserTerminal::is_attached)
    }

    /// Says whether the job took all the bytes. With `closes`, it gets no more input.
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
        if is_taken && closes {
            *input = None;
        }
        is_taken
    }

    /// The receiver still has the end when the job is gone.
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

    /// Runs `work` off the async threads, unless the output is small and plain.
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
        while self.is_running() && !self.has_output_beyond(seen) {
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    fn has_output_beyond(&self, seen: [u64; 2]) -> bool {
        let mut streams = self.lengths().into_iter().zip(seen);
        streams.any(|(length, seen)| length > seen)
    }

    /// Resolves when a terminal's program seems to have answered what was typed at `from`.
    ///
    /// The first `echo_bytes` of the transcript are no answer.
    /// For one to begin, it waits `patience`.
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
}
