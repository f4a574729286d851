//! Process 1 of a sandbox: the part of bubblewrap that makes the mounts, and then starts the command.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use super::caller::Caller;

pub(super) struct Init {
    thread: u32,
    /// The kernel's list of its children.
    children: File,
}

impl Init {
    /// `None` unless the caller is process 1 of a PID namespace below the daemon's.
    pub(super) fn of(caller: &Caller) -> Option<Self> {
        let status = fs::read_to_string(caller.proc("status")).ok()?;
        let ids = status
            .lines()
            .find_map(|line| line.strip_prefix("NSpid:"))?;
        let innermost_id = ids.split_whitespace().skip(1).last()?;
        if innermost_id != "1" {
            return None;
        }
        let thread = caller.thread;
        let children = caller.proc(format_args!("task/{thread}/children"));
        Some(Self {
            thread,
            children: File::open(children).ok()?,
        })
    }

    /// Once the command runs, it could have process 1 write for it, by `ptrace`.
    pub(super) fn is_setting_up(&self, caller: &Caller) -> bool {
        caller.thread == self.thread && matches!(self.children.read_at(&mut [0], 0), Ok(0))
    }
}
