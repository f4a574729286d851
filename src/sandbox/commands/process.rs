//! A running command, with all that it has started.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::gate::Gate;
use super::helper::{Spare, Supervised};
use super::launch::Launched;
use super::loopback::Loopback;
use super::masks::{Masks, MountedMasks};
use super::members::Members;
use super::scratch::CommandFolders;
use super::sockets::Sockets;
use crate::contract::{Result, blocking};

/// How long a command has to tidy up after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Usage {
    pub processes: usize,
    /// What is theirs alone, without the files that they have mapped.
    pub memory: u64,
}

/// Dropping it kills the command.
pub(crate) struct Process {
    pub child: Supervised,
    /// Where its helper goes afterwards. It is set under bubblewrap, where a command cannot see its
    /// helper.
    spare: Option<Arc<Spare>>,
    gate: Option<Gate>,
    ended: DropGuard,
    loopback: Option<Arc<Loopback>>,
    mounted: Arc<Mutex<Option<MountedMasks>>>,
    folders: CommandFolders,
}

impl Process {
    pub(super) fn new(
        launched: Launched,
        spare: Option<Arc<Spare>>,
        loopback: Option<Arc<Loopback>>,
        folders: CommandFolders,
    ) -> Self {
        Self {
            child: launched.child,
            gate: launched.gate,
            ended: CancellationToken::new().drop_guard(),
            mounted: Arc::new(Mutex::new(launched.mounted)),
            spare,
            loopback,
            folders,
        }
    }

    fn members(&self) -> Members {
        Members {
            helper: self.child.helper_id(),
            // bubblewrap has one process outside the sandbox, and one inside.
            generations_left_out: if self.spare.is_some() { 2 } else { 0 },
        }
    }

    pub(crate) fn sockets(&self) -> Sockets {
        Sockets {
            ended: self.ended.token().clone(),
            members: self.members(),
            loopback: self.loopback.clone(),
        }
    }

    pub(crate) fn usage(&self) -> impl Future<Output = Usage> + use<> {
        let members = self.members();
        blocking(move || {
            let members = members.list();
            let pages: u64 = members.iter().filter_map(own_pages).sum();
            Usage {
                processes: members.len(),
                memory: pages * rustix::param::page_size() as u64,
            }
        })
    }

    /// Puts back the masks of files that the person has replaced. Says whether all are in place.
    pub(crate) fn repair_masks<F>(&self, find_masks: F) -> impl Future<Output = bool> + use<F>
    where
        F: FnOnce() -> Result<Masks> + Send + 'static,
    {
        let mounted = Arc::clone(&self.mounted);
        blocking(move || match &mut *mounted.lock() {
            Some(mounted) if mounted.may_have_lost_one() => {
                let Ok(masks) = find_masks() else {
                    return false;
                };
                mounted.repair(masks).is_ok()
            }
            _ => true,
        })
    }

    /// Ends all its processes. SIGTERM comes first, so git and the like can remove their locks.
    pub(crate) async fn terminate(&mut self) {
        let members = self.members();
        let signal_all = move || {
            for id in members.list() {
                if let Some(member) = Pid::from_raw(id.cast_signed()) {
                    let _ = rustix::process::kill_process(member, Signal::TERM);
                }
            }
        };
        blocking(signal_all).await;
        drop(tokio::time::timeout(GRACE, self.child.wait()).await);
        self.kill().await;
    }

    /// Ends all of it at once. Gives the command's exit code, if it ended before it could be
    /// killed.
    pub(crate) async fn kill(&mut self) -> Option<i32> {
        self.child.kill().await
    }

    /// Cleans up after its end. Once this returns, its watcher sees no more calls. This blocks.
    pub(crate) fn finish(self) {
        drop(self.ended);
        if let Some(spare) = self.spare {
            spare.keep(self.child);
        }
        // A large temporary folder takes a while, and so do many mounts. Nobody waits for that.
        let leftovers = (self.mounted, self.folders);
        tokio::task::spawn_blocking(|| drop(leftovers));
        if let Some(gate) = self.gate {
            gate.close();
        }
    }
}

fn own_pages(process: &u32) -> Option<u64> {
    let figures = std::fs::read_to_string(format!("/proc/{process}/statm")).ok()?;
    let mut pages = figures
        .split(' ')
        .skip(1)
        .map_while(|figure| figure.parse::<u64>().ok());
    let resident = pages.next()?;
    let shared = pages.next()?;
    resident.checked_sub(shared)
}
