//! Holding a command back inside its finished sandbox, so that the daemon can get at its
//! namespaces.

use std::fs::File;
use std::io::{self, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};

use super::helper::Confinement;

const SET_UP_TIME: Duration = Duration::from_secs(20);

/// The command's word that its sandbox stands, and the daemon's that it may begin.
pub(super) struct Handshake(UnixStream);

impl Handshake {
    /// Gives what runs `argv` after the daemon's word, and never without it. This must be the first
    /// file descriptor that is passed on, since a shell knows only those up to 9.
    pub(super) fn prepare(
        argv: &[String],
        confinement: &mut Confinement,
    ) -> io::Result<(Self, Vec<String>)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(SET_UP_TIME))?;
        rustix::net::sockopt::set_socket_passcred(&ours, true)?;
        let fd = confinement.pass_on(theirs.into());
        let script = format!("echo >&{fd} && read -r toolbooth_word <&{fd} && exec \"$@\" {fd}>&-");
        let shell = ["/bin/sh", "-c", &script, "sh"].map(str::to_owned);
        Ok((Self(ours), [&shell, argv].concat()))
    }

    /// Waits for the sandbox's namespace of this kind, such as `mnt`. `None` if bubblewrap has
    /// failed.
    pub(super) fn namespace(&self, kind: &str) -> io::Result<Option<OwnedFd>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut byte = [0];
        let data = &mut [IoSliceMut::new(&mut byte)];
        let receive = || rustix::net::recvmsg(&self.0, data, &mut control, RecvFlags::empty());
        if rustix::io::retry_on_intr(receive)?.bytes == 0 {
            return Ok(None);
        }
        let Some(RecvAncillaryMessage::ScmCredentials(sender)) = control.drain().next() else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let namespace = File::open(format!("/proc/{}/ns/{kind}", sender.pid))?;
        Ok(Some(namespace.into()))
    }

    pub(super) fn let_begin(mut self) -> io::Result<()> {
        self.0.write_all(b"\n")
    }
}
