//! The processes below a daemon.

use std::fs;

use rustix::process::{Pid, Signal};

pub fn children_of(pid: u32) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists: String = threads
        .flat_map(|thread| fs::read_to_string(thread.path().join("children")))
        .collect();
    lists.split(' ').flat_map(str::parse).collect()
}

/// One that has ended and is yet to be waited for is not.
pub fn is_alive(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn live_children_of(pid: u32) -> Vec<i32> {
    children_of(pid)
        .into_iter()
        .filter(|child| is_alive(*child))
        .collect()
}

/// For a process that the test's own daemon started.
pub fn kill(pid: i32) {
    // It may have ended by itself.
    let _ = rustix::process::kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL);
    super::wait_until("the process is dead", || !is_alive(pid));
}
