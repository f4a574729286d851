//! A running command, with all that it has started.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal};

use super::helper::{Spare, Supervised};
use super::masks::Masks;
use crate::contract::blocking;
use crate::sandbox::files::Root;

/// How long a command has to tidy up after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Usage {
    pub processes: usize,
    /// What is theirs alone, without the files that they have mapped.
    pub memory: u64,
    /// What was hidden from it or read-only still is, and it has added no git control.
    pub is_contained: bool,
}

/// Dropping it kills the command.
pub(crate) struct Process {
    pub child: Supervised,
    /// Where its helper goes afterwards, if that may serve again.
    spare: Option<Arc<Spare>>,
    /// How many generations of processes belong to the sandbox and not to the command.
    generations: usize,
    root: Arc<Root>,
    masks: Arc<Masks>,
    /// The folders that the command uses.
    folders: Box<dyn Send + Sync>,
}

impl Process {
    pub(super) fn new(
        child: Supervised,
        spare: Option<Arc<Spare>>,
        generations: usize,
        root: Arc<Root>,
        masks: Masks,
        folders: Box<dyn Send + Sync>,
    ) -> Self {
        Self {
            child,
            spare,
            generations,
            root,
            masks: masks.into(),
            folders,
        }
    }

    /// The last names of what was hidden from it.
    pub(crate) fn hidden_names(&self) -> Vec<String> {
        self.masks
            .hidden
            .iter()
            .filter_map(|(path, _)| Some(path.file_name()?.to_string_lossy().into_owned()))
            .collect()
    }

    pub(crate) fn usage(&self) -> impl Future<Output = Usage> + use<> {
        let (helper, generations) = (self.child.helper_id(), self.generations);
        let (root, masks) = (Arc::clone(&self.root), Arc::clone(&self.masks));
        blocking(move || {
            let members = members(helper, generations);
            let own_pages = |member: &u32| {
                let figures = std::fs::read_to_string(format!("/proc/{member}/statm")).ok()?;
                let mut pages = figures
                    .split(' ')
                    .skip(1)
                    .map_while(|figure| figure.parse::<u64>().ok());
                pages.next()?.checked_sub(pages.next()?)
            };
            Usage {
                processes: members.len(),
                is_contained: masks.disarm_new_controls(&root).is_empty() && masks.hold(&root),
                memory: members.iter().filter_map(own_pages).sum::<u64>()
                    * rustix::param::page_size() as u64,
            }
        })
    }

    /// Ends all of it. With `politely` it first gets SIGTERM, so that git and the like can remove their locks.
    pub(crate) async fn end(&mut self, politely: bool) {
        if politely {
            let (helper, generations) = (self.child.helper_id(), self.generations);
            let members = move || {
                members(helper, generations)
                    .into_iter()
                    .filter_map(|member| Pid::from_raw(member.try_into().ok()?))
            };
            blocking(move || {
                members().for_each(|member| _ = rustix::process::kill_process(member, Signal::TERM))
            })
            .await;
            drop(tokio::time::timeout(GRACE, self.child.wait()).await);
        }
        self.child.kill().await;
    }

    /// Cleans up after its end. Gives the git controls that it made, which no longer work.
    pub(crate) async fn finish(self) -> Vec<PathBuf> {
        let Self {
            child,
            spare,
            root,
            masks,
            folders,
            ..
        } = self;
        if let Some(spare) = spare {
            spare.keep(child);
        }
        // A large temporary folder takes a while, and nobody waits for that.
        tokio::task::spawn_blocking(|| drop(folders));
        if !masks.guards_git() {
            return Vec::new();
        }
        blocking(move || {
            [
                masks.disarm_new_controls(&root),
                masks.disarm_new_repositories(&root),
            ]
            .concat()
        })
        .await
    }
}

/// The processes below the sandbox's own.
fn members(helper: Option<u32>, generations: usize) -> Vec<u32> {
    let (mut generation, mut members) = (Vec::from_iter(helper), Vec::new());
    for depth in 1.. {
        let threads = generation
            .iter()
            .flat_map(|parent| std::fs::read_dir(format!("/proc/{parent}/task")))
            .flatten()
            .flatten();
        let lists: String = threads
            .flat_map(|thread| std::fs::read_to_string(thread.path().join("children")))
            .collect();
        generation = lists.split(' ').flat_map(str::parse).collect();
        if generation.is_empty() {
            break;
        }
        if depth >= generations {
            members.extend(&generation);
        }
    }
    members
}
