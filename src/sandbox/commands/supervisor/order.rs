//! What to run and how to confine it, on its way from the daemon to a supervisor.
//!
//! An order is a row of handles: the three standard ones, a file, those that the program inherits, and Landlock's
//! rules if there are any. The file is laid out so that the supervisor can use it in place, with no allocation: a
//! [`Header`], a table of offsets (the folder, the arguments, zero, the variables, zero), the filter, and the strings.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr, c_char};
use std::io::{self, IoSlice, IoSliceMut, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use rustix::io::FdFlags;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::process::{Resource, Rlimit, Signal};
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{BpfProgram, sock_filter};

use crate::config::{CommandSettings, megabytes};
use crate::sandbox::commands::seccomp;

/// A supervisor has only handles 0 and 1 open, so the kernel numbers those of an order from here on.
const FIRST_HANDLE: RawFd = 2;
const FILE: RawFd = FIRST_HANDLE + 3;
const FIRST_INHERITED: RawFd = FILE + 1;
const HANDLES_PER_MESSAGE: usize = 32;
const MESSAGE_SPACE: usize = rustix::cmsg_space!(ScmRights(HANDLES_PER_MESSAGE));

const LIMITED: [Resource; 3] = [Resource::Core, Resource::Data, Resource::Nproc];
const UNCHANGED: u64 = u64::MAX;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// What is done to a command's process just before it execs.
#[derive(Default)]
pub(in crate::sandbox::commands) struct Confinement {
    /// For each of [`LIMITED`].
    limits: Option<[u64; 3]>,
    inherited: Vec<OwnedFd>,
    /// Otherwise it gets only a process group, in its supervisor's session.
    pub own_session: bool,
    pub landlock: Option<(OwnedFd, BpfProgram)>,
}

impl Confinement {
    /// These hold for each process. The daemon watches the totals.
    pub(crate) fn with_limits(settings: &CommandSettings) -> Self {
        // The kernel counts all of the user's threads, so this is only a backstop for a fork bomb.
        let threads = u64::from(rustix::system::sysinfo().procs)
            + 4 * u64::from(settings.max_processes.get())
            + 1024;
        Self {
            limits: Some([0, megabytes(settings.max_memory_mb), threads]),
            ..Self::default()
        }
    }

    /// Gives the number under which the program finds this handle.
    pub(crate) fn pass_on(&mut self, handle: OwnedFd) -> String {
        let number = FIRST_INHERITED as usize + self.inherited.len();
        self.inherited.push(handle);
        number.to_string()
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    limits: [u64; 3],
    own_session: usize,
    inherited: usize,
    arguments: usize,
    table_length: usize,
    filter_length: usize,
}

pub(in crate::sandbox::commands) fn memory_file(contents: &[u8]) -> io::Result<OwnedFd> {
    let mut file = std::fs::File::from(rustix::fs::memfd_create(
        "toolbooth",
        rustix::fs::MemfdFlags::CLOEXEC,
    )?);
    file.write_all(contents)?;
    file.rewind()?;
    Ok(file.into())
}

fn contents(command: &Command, confinement: &Confinement) -> io::Result<Vec<u8>> {
    let string = |text: &OsStr| Some(text.as_bytes().to_vec());
    let folder = command
        .get_current_dir()
        .map_or("/".as_ref(), |folder| folder.as_os_str());
    let variables = command
        .get_envs()
        .filter_map(|(name, value)| Some([name, value?].join("=".as_ref())));
    let entries: Vec<_> = ([folder, command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(string))
    .chain([None])
    .chain(variables.map(|variable| string(&variable)))
    .chain([None])
    .collect();
    let filter = confinement
        .landlock
        .as_ref()
        .map_or(&[][..], |(_, filter)| filter);
    let header = Header {
        limits: confinement.limits.unwrap_or([UNCHANGED; 3]),
        own_session: confinement.own_session.into(),
        inherited: confinement.inherited.len(),
        arguments: 1 + command.get_args().len(),
        table_length: entries.len(),
        filter_length: filter.len(),
    };
    // SAFETY: the header is plain numbers with no padding, and the sizes are checked when this is compiled.
    let mut head =
        unsafe { std::mem::transmute::<Header, [u8; 24 + 5 * size_of::<usize>()]>(header) }
            .to_vec();
    let (tail_start, mut tail) = (
        head.len() + entries.len() * size_of::<usize>(),
        seccomp::to_bytes(filter),
    );
    for entry in entries {
        head.extend(
            entry
                .as_ref()
                .map_or(0, |_| tail_start + tail.len())
                .to_ne_bytes(),
        );
        tail.extend(
            entry
                .map(CString::new)
                .transpose()?
                .into_iter()
                .flat_map(CString::into_bytes_with_nul),
        );
    }
    Ok([head, tail].concat())
}

pub(super) fn handles(
    command: &Command,
    confinement: Confinement,
    standard: [OwnedFd; 3],
) -> io::Result<Vec<OwnedFd>> {
    let file = memory_file(&contents(command, &confinement)?)?;
    let rules = confinement.landlock.map(|(rules, _)| rules);
    Ok(standard
        .into_iter()
        .chain([file])
        .chain(confinement.inherited)
        .chain(rules)
        .collect())
}

pub(super) fn send(socket: BorrowedFd<'_>, handles: &[OwnedFd]) -> io::Result<()> {
    let handles: Vec<_> = handles.iter().map(AsFd::as_fd).collect();
    let mut messages = handles.chunks(HANDLES_PER_MESSAGE);
    while let Some(handles) = messages.next() {
        let mut space = [MaybeUninit::uninit(); MESSAGE_SPACE];
        let (mut control, more_follow) = (
            SendAncillaryBuffer::new(&mut space),
            [u8::from(messages.len() > 0)],
        );
        control.push(SendAncillaryMessage::ScmRights(handles));
        rustix::net::sendmsg(
            socket,
            &[IoSlice::new(&more_follow)],
            &mut control,
            SendFlags::NOSIGNAL,
        )?;
    }
    Ok(())
}

/// An order as its supervisor has it. All that it does is async-signal-safe.
pub(super) struct Order {
    /// A private mapping of the file.
    contents: *mut u8,
    length: usize,
    last_handle: RawFd,
}

impl Order {
    /// Waits for one. After `None` the supervisor must end, since handles may be left open.
    pub(super) fn receive(socket: BorrowedFd<'_>) -> Option<Self> {
        let (mut more_follow, mut last_handle) = ([1], 0);
        while more_follow != [0] {
            let mut space = [MaybeUninit::uninit(); MESSAGE_SPACE];
            let (mut control, data) = (
                RecvAncillaryBuffer::new(&mut space),
                &mut [IoSliceMut::new(&mut more_follow)],
            );
            let receive =
                || rustix::net::recvmsg(socket, data, &mut control, RecvFlags::CMSG_CLOEXEC);
            let message = rustix::io::retry_on_intr(receive).ok()?;
            if message.bytes == 0 || message.flags.contains(ReturnFlags::CTRUNC) {
                return None;
            }
            let Some(RecvAncillaryMessage::ScmRights(handles)) = control.drain().next() else {
                return None;
            };
            handles.for_each(|handle| last_handle = handle.into_raw_fd());
        }
        Self::in_handles(last_handle)
    }

    /// The order whose handles are open, from [`FIRST_HANDLE`] to this one.
    pub(super) fn in_handles(last_handle: RawFd) -> Option<Self> {
        // SAFETY: the file's handle is among them, and the kernel picks the mapping's place.
        unsafe {
            let (file, access) = (
                BorrowedFd::borrow_raw(FILE),
                ProtFlags::READ | ProtFlags::WRITE,
            );
            let length = rustix::fs::fstat(file).ok()?.st_size.try_into().ok()?;
            let contents = rustix::mm::mmap(
                std::ptr::null_mut(),
                length,
                access,
                MapFlags::PRIVATE,
                file,
                0,
            )
            .ok()?;
            Some(Self {
                contents: contents.cast(),
                length,
                last_handle,
            })
        }
    }

    /// Confines this process, which must be a child of the supervisor, and makes it the program.
    pub(super) fn carry_out(&mut self) -> io::Result<std::convert::Infallible> {
        // SAFETY: `contents` wrote the file in this layout, each part aligned, and the parts do not overlap.
        let (header, table, filter) = unsafe {
            let header = self.contents.cast::<Header>().read();
            let table = self
                .contents
                .add(size_of::<Header>())
                .cast::<*const c_char>();
            let filter = table.add(header.table_length).cast::<sock_filter>();
            let filter = std::slice::from_raw_parts(filter, header.filter_length);
            (
                header,
                std::slice::from_raw_parts_mut(table, header.table_length),
                filter,
            )
        };
        for entry in table.iter_mut().filter(|entry| !entry.is_null()) {
            *entry = self.contents.wrapping_add(entry.addr()).cast();
        }
        match header.own_session {
            0 => rustix::process::setpgid(None, None)?,
            _ => drop(rustix::process::setsid()?),
        }
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // SAFETY: the handles are open, and this process has its own copies. The folder's name ends with a zero.
        unsafe {
            (0..3).try_for_each(|standard| {
                checked(libc::dup2(FIRST_HANDLE + standard, standard).into())
            })?;
            for handle in (FIRST_INHERITED..).take(header.inherited) {
                rustix::io::fcntl_setfd(BorrowedFd::borrow_raw(handle), FdFlags::empty())?;
            }
            checked(libc::chdir(table[0]).into())?;
        }
        for (resource, limit) in LIMITED
            .into_iter()
            .zip(header.limits)
            .filter(|(_, limit)| *limit != UNCHANGED)
        {
            let limit = Some(
                limit.min(
                    rustix::process::getrlimit(resource)
                        .maximum
                        .unwrap_or(u64::MAX),
                ),
            );
            rustix::process::setrlimit(
                resource,
                Rlimit {
                    current: limit,
                    maximum: limit,
                },
            )?;
        }
        if !filter.is_empty() {
            enter_landlock(self.last_handle, filter)?;
        }
        // SAFETY: both lists end with a null. The supervisor shares `environ`, but never reads it.
        unsafe {
            environ = table[header.arguments + 2..].as_ptr();
            libc::execvp(table[1], table[1..].as_ptr());
        }
        Err(io::Error::last_os_error())
    }
}

impl Drop for Order {
    fn drop(&mut self) {
        // SAFETY: the order owns these handles and this mapping.
        unsafe {
            (FIRST_HANDLE..=self.last_handle).for_each(|handle| _ = libc::close(handle));
            libc::munmap(self.contents.cast(), self.length);
        }
    }
}

fn enter_landlock(rules: RawFd, filter: &[sock_filter]) -> io::Result<()> {
    // Without new privileges, even root cannot get its capabilities back by exec.
    rustix::thread::set_no_new_privs(true)?;
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )?;
    // SAFETY: the call touches no memory.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules, 0) })?;
    seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())
}

pub(super) fn checked(result: libc::c_long) -> io::Result<()> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}
