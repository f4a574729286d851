//! Journalling what a command changes, from the calls that the write gate holds.
//!
//! While a call is held, `before` keeps what it would destroy in the `pack`, and the `log` makes
//! that safe from a crash. `after` finds out what the call did, and `settling` takes a file's state
//! once its writers are done. All of it goes into the `ledger`, which comes to `steps`. Those
//! become rows when the command ends, or sooner if another call needs them. All of this blocks.
//!
//! | To learn | Read |
//! |---|---|
//! | What one command's record holds | `recorder` |
//! | What a held call is about to do | `before`, `action` |
//! | How old contents are put aside, or a call is refused | `keeping`, `pack`, `refusal` |
//! | Which paths are kept | `coverage`, `skipped`, `names` |
//! | What a call did, and what others did | `after`, `settling` |
//! | How changes become steps | `ledger`, `entry`, `steps` |
//! | What happens after a crash | `log`, `recovery` |

mod action;
mod after;
mod before;
mod coverage;
mod entry;
mod keeping;
mod ledger;
mod log;
mod names;
mod pack;
mod recorder;
mod recovery;
mod refusal;
mod settling;
mod skipped;
mod steps;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use self::action::Pending;
use self::entry::State;
use self::log::Log;
use self::recorder::Recorder;
pub(super) use self::recovery::recover;
use self::refusal::Refusal;
use self::settling::{FILES_IN_BATCH, hash_all};
use super::Workspace;
use crate::contract::{Call, NetChange, Refused};
use crate::sandbox::commands::{Caller, HeldCall, Operation};
use crate::sandbox::files::{Root, View};
use crate::store::Author;

/// How often a command's files are looked at between its held calls, while it is at work and while
/// it is quiet.
const BUSY_TICK: Duration = Duration::from_millis(5);
const QUIET_TICK: Duration = Duration::from_millis(50);
/// What a power cut can lose.
const SYNC_EVERY: Duration = Duration::from_secs(1);
/// While a held call waits for another thread's.
const POLL: Duration = Duration::from_micros(50);

const UNSEEN: &str = "One of its programs could not be looked into, or worked over 4,096 bytes \
    deep, so the journal lacks what that changed.";

/// The record of one running command.
pub(crate) struct Capture {
    root: Arc<Root>,
    /// The records of all running commands.
    all: Arc<Captures>,
    shared: Mutex<Shared>,
    /// Wakes the thread that settles files.
    has_work: Condvar,
    settler: Once,
}

struct Shared {
    recorder: Recorder,
    has_ended: bool,
    is_settler_parked: bool,
    /// A call has come since the settler last looked.
    has_new_calls: bool,
    /// When the first change came that is not durable yet.
    unsynced_since: Option<Instant>,
}

/// A held call's turn at the record.
pub(crate) struct Turn<'a> {
    capture: &'a Arc<Capture>,
    shared: MutexGuard<'a, Shared>,
}

impl Capture {
    pub(crate) fn turn(self: &Arc<Self>) -> Turn<'_> {
        Turn {
            capture: self,
            shared: self.shared.lock(),
        }
    }

    /// From now on the command destroys only what the journal can keep.
    pub(crate) fn enter_auto_mode(&self) {
        self.shared.lock().recorder.author.is_by_auto_mode = true;
    }

    /// For a shell, in which each line is a command: it may keep as much again as one call.
    pub(crate) fn renew_room(&self) {
        self.shared.lock().recorder.pack.renew_room();
    }

    /// What could not be kept since this was last asked.
    pub(crate) fn take_losses(&self) -> Option<Refused> {
        std::mem::take(&mut self.shared.lock().recorder.losses).report()
    }

    /// The loop of the thread that settles files, until the command ends.
    fn keep_settling(&self) {
        let mut shared = self.shared.lock();
        while !shared.has_ended {
            let has_events = self.settle(&mut shared, false);
            let has_new_calls = std::mem::take(&mut shared.has_new_calls);
            if shared.recorder.is_full() {
                self.settle(&mut shared, true);
                shared.recorder.flush();
            }
            sync_if_due(&mut shared);
            let recorder = &shared.recorder;
            let is_busy = has_events
                || has_new_calls
                || !recorder.pending.is_empty()
                || recorder.has_any(|now| matches!(now, State::Closed(_)));
            let has_open_files = recorder.has_any(|now| !now.is_settled());
            shared.is_settler_parked = !is_busy;
            if shared.has_ended {
                return;
            }
            if is_busy {
                self.has_work.wait_for(&mut shared, BUSY_TICK);
            } else if has_open_files || shared.unsynced_since.is_some() {
                self.has_work.wait_for(&mut shared, QUIET_TICK);
            } else {
                self.has_work.wait(&mut shared);
            }
            shared.is_settler_parked = false;
        }
    }

    /// Hashes closed files, while held calls go on. Says whether any file was written or closed.
    fn settle(&self, shared: &mut MutexGuard<'_, Shared>, at_once: bool) -> bool {
        let has_events = shared.recorder.catch_up(Pending::is_over);
        if has_events && let Some(log) = &shared.recorder.log {
            log.touch();
        }
        shared.recorder.close_unused();
        for batch in shared.recorder.due(at_once).chunks(FILES_IN_BATCH) {
            let hashes = MutexGuard::unlocked(shared, || hash_all(batch, &self.root));
            shared.recorder.settle(batch, hashes);
        }
        shared.recorder.write_log();
        has_events
    }

    /// Makes rows of what the command is done with.
    /// Gives the files that it has changed and still writes.
    fn flush(&self) -> Vec<PathBuf> {
        let mut shared = self.shared.lock();
        self.settle(&mut shared, true);
        shared.recorder.flush();
        shared.recorder.unsettled_changes()
    }

    pub(crate) fn net_change(&self) -> NetChange {
        let mut shared = self.shared.lock();
        self.settle(&mut shared, false);
        shared.recorder.net_change()
    }

    /// For when no process of the command is left. [`Capture::make_durable`] must follow.
    pub(crate) fn finish(&self) -> NetChange {
        let mut shared = self.shared.lock();
        shared.has_ended = true;
        self.has_work.notify_one();
        let recorder = &mut shared.recorder;
        recorder.settle_all();
        recorder.flush();
        self.all.remove(self);
        recorder.net_change()
    }

    /// Waits for the disk, so it is called after the reply.
    pub(crate) fn make_durable(&self) {
        let mut shared = self.shared.lock();
        let recorder = &mut shared.recorder;
        if !recorder.log.as_ref().is_some_and(Log::has_begun) {
            return;
        }
        let is_in_rows = recorder.flush();
        if !is_in_rows {
            // The log stays, and the next start tries again.
            return;
        }
        let journal = Arc::clone(&recorder.journal);
        let call = recorder.author.call_id;
        drop(shared);
        if let Err(error) = journal.end_command(call) {
            tracing::warn!(%error, %call, "a command's changes could not be synced");
        }
    }
}

/// Syncs the command's record once a change has waited for [`SYNC_EVERY`]. Held calls go on.
fn sync_if_due(shared: &mut MutexGuard<'_, Shared>) {
    let is_due = shared
        .unsynced_since
        .is_some_and(|since| since.elapsed() > SYNC_EVERY);
    if !is_due {
        return;
    }
    shared.unsynced_since = None;
    let journal = Arc::clone(&shared.recorder.journal);
    let call = shared.recorder.author.call_id;
    MutexGuard::unlocked(shared, || drop(journal.sync_command(call)));
}

/// The held call must fail, since the journal cannot keep what it would destroy.
pub(crate) struct NotKept;

impl Turn<'_> {
    /// What the call would do, once the command's other calls on the same paths have been made.
    pub(crate) fn operation(&mut self, call: &HeldCall<'_>) -> Result<Option<Operation>, NotKept> {
        let Some(operation) = self.await_own_calls(call)? else {
            return Ok(None);
        };
        let others = self.capture.all.live(Some(self.capture));
        if others.is_empty() || operation.is_idle() {
            return Ok(Some(operation));
        }
        // Two commands that each waited for the other with their own lock held would wait for ever.
        let paths: Vec<_> = operation.paths().collect();
        MutexGuard::unlocked(&mut self.shared, || flush_around(&others, &paths));
        self.await_own_calls(call)
    }

    fn await_own_calls(&mut self, call: &HeldCall<'_>) -> Result<Option<Operation>, NotKept> {
        let recorder = &mut self.shared.recorder;
        let is_same_thread = |pending: &Pending| pending.caller.thread == call.caller.thread;
        recorder.catch_up(is_same_thread);
        loop {
            let operation = match call.operation() {
                Ok(Some(operation)) => operation,
                Ok(None) => return Ok(None),
                Err(_) if recorder.author.is_by_auto_mode => {
                    recorder.refusals.add(Refusal::Unseen, None);
                    return Err(NotKept);
                }
                Err(_) => {
                    recorder.losses.add(Refusal::Unseen, None);
                    recorder.note_unseen(UNSEEN);
                    return Ok(None);
                }
            };
            let holds_up = |pending: &Pending| pending.holds_up(&operation);
            if !recorder.pending.iter().any(holds_up) {
                return Ok(Some(operation));
            }
            let waiting = recorder.pending.len();
            recorder.catch_up(Pending::is_over);
            if recorder.pending.len() == waiting {
                std::thread::sleep(POLL);
            }
        }
    }

    /// Keeps what the operation would destroy. After this, it may be carried out.
    pub(crate) fn record(&mut self, caller: Caller, operation: &Operation) -> Result<(), NotKept> {
        let recorder = &mut self.shared.recorder;
        let may_go_on = recorder.before(caller, operation);
        let is_outside = operation.paths().next().is_none() && recorder.pending.is_empty();
        if !operation.is_idle() && !is_outside {
            self.wake_settler();
        }
        if may_go_on { Ok(()) } else { Err(NotKept) }
    }

    fn wake_settler(&mut self) {
        let shared = &mut *self.shared;
        shared.unsynced_since.get_or_insert_with(Instant::now);
        shared.has_new_calls = true;
        if std::mem::take(&mut shared.is_settler_parked) {
            self.capture.has_work.notify_one();
        }
        self.capture.settler.call_once(|| {
            let capture = Arc::clone(self.capture);
            let builder = std::thread::Builder::new().name("settler".to_owned());
            // Without the thread, files are settled when the command ends.
            drop(builder.spawn(move || capture.keep_settling()));
        });
    }

    /// Records an operation that the daemon carries out in the command's name.
    pub(crate) fn carry_out<T>(&mut self, operation: &Operation, work: impl FnOnce() -> T) -> T {
        // The daemon's own calls are never refused.
        let _ = self.record(Caller::DAEMON, operation);
        let result = work();
        let is_own = |pending: &Pending| pending.caller.thread == Caller::DAEMON.thread;
        self.shared.recorder.catch_up(is_own);
        result
    }
}

/// The records of the commands that are running.
#[derive(Default)]
pub(crate) struct Captures(Mutex<Vec<Weak<Capture>>>);

impl Captures {
    fn live(&self, except: Option<&Arc<Capture>>) -> Vec<Arc<Capture>> {
        let mut live: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        live.retain(|capture| !except.is_some_and(|own| Arc::ptr_eq(own, capture)));
        live
    }

    fn remove(&self, ended: &Capture) {
        let is_other = |capture: &Weak<Capture>| {
            capture.strong_count() > 0 && !std::ptr::eq(capture.as_ptr(), ended)
        };
        self.0.lock().retain(is_other);
    }

    pub(crate) fn flush_around(&self, paths: &[&Path]) {
        flush_around(&self.live(None), paths);
    }

    /// For an undo. Gives the files that running commands have changed and still write.
    pub(crate) fn flush_all(&self) -> Vec<(Author, Vec<PathBuf>)> {
        let mut still_written = Vec::new();
        for capture in self.live(None) {
            let open = capture.flush();
            let shared = capture.shared.lock();
            if shared.recorder.keeps_contents() && !open.is_empty() {
                still_written.push((shared.recorder.author.clone(), open));
            }
        }
        still_written
    }
}

/// The journal's order must be that of the changes. So before anything else changes these paths,
/// what running commands have done there becomes rows.
fn flush_around(captures: &[Arc<Capture>], paths: &[&Path]) {
    for capture in captures {
        let shared = capture.shared.lock();
        let is_concerned = paths.iter().any(|path| shared.recorder.has_touched(path));
        drop(shared);
        if is_concerned {
            capture.flush();
        }
    }
}

impl Workspace {
    /// Begins the record of a command. Unless it `keeps`, the record only tells what was changed.
    pub(crate) fn capture(&self, call: &Call, view: &View, keeps: bool) -> Arc<Capture> {
        let author = Author::of(call);
        let log = keeps.then(|| Log::new(&self.journal, author.clone(), 0));
        let capture = Arc::new(Capture {
            root: Arc::clone(&self.root),
            all: Arc::clone(&self.captures),
            shared: Mutex::new(Shared {
                recorder: Recorder::new(&self.root, &self.journal, author, view.base(), log),
                has_ended: false,
                is_settler_parked: false,
                has_new_calls: false,
                unsynced_since: None,
            }),
            has_work: Condvar::new(),
            settler: Once::new(),
        });
        self.captures.0.lock().push(Arc::downgrade(&capture));
        capture
    }
}
