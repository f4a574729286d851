//! The write gate: the kernel holds each system call of a command that could change a file, until
//! a [`Watcher`] in the daemon has seen it.
//!
//! It is a safety net, and no boundary. A program that is written to race it can swap a path after
//! the watcher has looked.
//!
//! `filter` says which calls are held, and `listener` receives them. `decode` and `resolve` turn
//! one into an [`Operation`], by way of `caller`. Under Landlock, `sockets` uses the same listener.
//! `init` tells bubblewrap's own calls from the command's.

mod caller;
mod decode;
pub(super) mod filter;
mod init;
mod listener;
mod operation;
mod resolve;
mod sockets;

use std::collections::VecDeque;
use std::io::{self, PipeWriter};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use rustix::io::Errno;

pub(crate) use self::caller::Caller;
use self::init::Init;
use self::listener::{Listener, Notification};
pub(crate) use self::operation::{Operation, Target};
use self::resolve::Resolver;
use crate::sandbox::files::Root;

pub(crate) trait Watcher: Send {
    /// The calling thread waits until this returns.
    fn hold(&mut self, call: &HeldCall<'_>) -> Verdict;
}

#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    /// The kernel carries the call out.
    Continue,
    Fail(Errno),
    /// The watcher has done its work, so the call succeeds as it is.
    Done,
}

pub(crate) struct HeldCall<'a> {
    pub caller: Caller,
    area: &'a Area,
}

impl HeldCall<'_> {
    /// What the call would do as things stand now, or `None` if it can change no file.
    /// It fails if the caller cannot be looked into.
    pub(crate) fn operation(&self) -> Result<Option<Operation>, Errno> {
        let resolver = Resolver::new(&self.caller, self.area);
        match decode::decode(&self.caller, &resolver) {
            // The caller was killed, or has passed what the kernel will refuse too.
            Err(Errno::SRCH | Errno::NOENT | Errno::FAULT | Errno::LOOP) => Ok(None),
            decoded => decoded,
        }
    }
}

/// Where a command may write.
pub(super) struct Area {
    pub root: Arc<Root>,
    /// From the workspace root.
    pub writable: Vec<PathBuf>,
    /// bubblewrap builds the sandbox behind the gate, before the command starts.
    pub is_built_by_bubblewrap: bool,
}

struct Shared {
    listener: Listener,
    area: Area,
    queue: Mutex<Queue>,
}

struct Queue {
    waiting: VecDeque<Notification>,
    /// `None` if no writes are held, and while a thread has taken the watcher. That thread answers
    /// all the waiting calls before it puts the watcher back.
    watcher: Option<Box<dyn Watcher>>,
}

/// Once the gate is dropped, the calls that it would hold fail.
pub(super) struct Gate {
    stop: PipeWriter,
    thread: JoinHandle<()>,
}

impl Gate {
    pub(super) fn open(
        listener: OwnedFd,
        area: Area,
        watcher: Option<Box<dyn Watcher>>,
    ) -> io::Result<Self> {
        let (stopped, stop) = io::pipe()?;
        let shared = Shared {
            listener: Listener::new(listener, stopped),
            area,
            queue: Mutex::new(Queue {
                waiting: VecDeque::new(),
                watcher,
            }),
        };
        let thread = gate_thread().spawn(move || shared.run())?;
        Ok(Self { stop, thread })
    }

    /// Waits until the watcher has seen its last call.
    pub(super) fn close(self) {
        drop(self.stop);
        drop(self.thread.join());
    }
}

fn gate_thread() -> std::thread::Builder {
    std::thread::Builder::new().name("gate".to_owned())
}

impl Shared {
    /// While one thread has the watcher look at a call, the other does nothing but receive. A call
    /// that has not been received yet fails if a signal arrives.
    fn run(&self) {
        let Some(first) = self.first_call_of_command() else {
            return;
        };
        std::thread::scope(|scope| {
            if let Err(error) = gate_thread().spawn_scoped(scope, || self.serve()) {
                tracing::warn!(%error, "a command's gate has only one thread");
            }
            self.answer(first);
            self.serve();
        });
    }

    /// bubblewrap makes about a hundred held calls for its mount points, none of them in the
    /// workspace. They need no look.
    fn first_call_of_command(&self) -> Option<Notification> {
        let mut call = self.listener.receive()?;
        if self.area.is_built_by_bubblewrap
            && let Some(init) = Init::of(&call.caller)
        {
            while init.is_setting_up(&call.caller) {
                self.listener.respond(call.id, Verdict::Continue);
                call = self.listener.receive()?;
            }
        }
        Some(call)
    }

    fn serve(&self) {
        while let Some(notification) = self.listener.receive() {
            self.answer(notification);
        }
    }

    fn answer(&self, notification: Notification) {
        if notification.caller.number == libc::SYS_socket {
            return self.answer_with_socket(&notification);
        }
        let mut queue = self.queue.lock();
        queue.waiting.push_back(notification);
        let watcher = queue.watcher.take();
        drop(queue);

        if let Some(watcher) = watcher {
            self.answer_all(watcher);
        }
    }

    fn answer_with_socket(&self, Notification { id, caller }: &Notification) {
        let closes_on_exec = sockets::closes_on_exec(caller);
        let socket = sockets::tied_to_loopback(caller);
        let given =
            socket.and_then(|socket| self.listener.respond_with_fd(*id, &socket, closes_on_exec));
        if let Err(error) = given {
            let errno = Errno::from_io_error(&error).unwrap_or(Errno::IO);
            self.listener.respond(*id, Verdict::Fail(errno));
        }
    }

    fn answer_all(&self, mut watcher: Box<dyn Watcher>) {
        loop {
            let mut queue = self.queue.lock();
            let Some(Notification { id, caller }) = queue.waiting.pop_front() else {
                queue.watcher = Some(watcher);
                return;
            };
            drop(queue);
            let area = &self.area;
            let verdict = watcher.hold(&HeldCall { caller, area });
            self.listener.respond(id, verdict);
        }
    }
}
