//! Running the parsers in a fork of the helper, which can do nothing but read its input and write
//! its output.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::panic::catch_unwind;

use rustix::process::{DumpableBehavior, Pid, Resource, Signal};

use super::protocol::ConvertRequest;
use super::spawn::set_limit;
use crate::documents::{self, Failure, Outcome};
use crate::sandbox::commands::seccomp;

/// Each fork converts one file, so a parser that is taken over sees no other.
pub(super) fn convert_in_child(request: &ConvertRequest, fds: Vec<OwnedFd>) -> io::Result<Pid> {
    let fds: [OwnedFd; 3] = fds.try_into().map_err(|_| io::ErrorKind::InvalidInput)?;
    let [input, output, mut report] = fds.map(File::from);
    // SAFETY: the helper has one thread, so its fork is a process like any other.
    let child = unsafe { libc::fork() };
    if child != 0 {
        // This is the helper. A failed fork gave -1, which is no process id.
        return Pid::from_raw(child.max(0)).ok_or_else(io::Error::last_os_error);
    }
    let result = match confine(request, &input, [&output, &report]) {
        Ok(()) => convert(request, &input, &output),
        Err(error) => Err(Failure::System(format!(
            "the parser cannot be confined: {error}"
        ))),
    };
    let json = serde_json::to_vec(&result).unwrap_or_default();
    let reported = report.write_all(&json);
    // SAFETY: it ends the process, and leaves the helper's state alone.
    unsafe { libc::_exit(reported.is_err().into()) }
}

fn convert(request: &ConvertRequest, input: &File, output: &File) -> Result<Outcome, Failure> {
    // A backtrace would look for files.
    std::panic::set_hook(Box::new(|_| {}));
    catch_unwind(|| documents::convert(&request.job, input, output))
        .unwrap_or_else(|_| Err(Failure::Damaged("the parser gave up on it".to_owned())))
}

fn confine(request: &ConvertRequest, input: &File, outputs: [&File; 2]) -> io::Result<()> {
    rustix::process::setpgid(None, None)?;
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // A crash must not hand the document to a collector of core dumps.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let caps = request.caps;
    set_limit(Resource::Data, caps.memory_bytes)?;
    set_limit(Resource::Cpu, caps.processor_secs)?;
    // The helper blocks every signal, so a write past this limit only fails.
    set_limit(Resource::Fsize, caps.output_bytes)?;
    let filter = seccomp::parser_filter(input.as_fd(), outputs.map(AsFd::as_fd))?;
    seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())
}
