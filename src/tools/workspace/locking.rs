//! Resolving a call's paths, and locking them.
//!
//! The paths are resolved again under the lock, since the call before may have moved them. Unless the
//! lock has to be waited for, all of it takes one trip to a blocking thread.

use std::path::Path;
use std::sync::Arc;

use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::Workspace;
use crate::contract::{Call, Result, ToolContext, blocking};
use crate::sandbox::files::{LastLink, PathLock, Place, View, explain};

/// How often the paths may turn out to lead elsewhere once they are locked.
const MAX_TRIES: usize = 8;

pub(crate) struct Locked<const N: usize> {
    pub view: View,
    pub places: [Place; N],
    pub lock: PathLock,
}

/// The state of getting a lock, which goes to a blocking thread for each attempt.
struct Locking<const N: usize> {
    workspace: Workspace,
    context: Arc<ToolContext>,
    paths: [String; N],
    last_link: LastLink,
    /// Cancelled if the call gives up, which frees the paths even while a thread works on them.
    given_up: CancellationToken,
    /// The lock that was asked for last, which may not be granted yet.
    requested: Option<Locked<N>>,
    tries: usize,
}

impl<const N: usize> Locking<N> {
    fn resolve(&self, view: &View) -> Result<[Place; N]> {
        let places = self.paths.iter();
        let places = places.map(|path| view.resolve(path, self.last_link));
        let places: Vec<_> = places.collect::<Result<_>>()?;
        self.workspace.captures.flush_around(&real_paths(&places));
        Ok(places.try_into().expect("each path has one place"))
    }

    /// `None` while an earlier call holds the paths. This blocks.
    fn try_lock(&mut self) -> Result<Option<Locked<N>>> {
        loop {
            let view = View::of(&self.workspace.root, &self.context)?;
            let places = self.resolve(&view)?;
            if let Some(requested) = self.requested.take()
                && real_paths(&requested.places) == real_paths(&places)
            {
                let lock = requested.lock;
                return Ok(Some(Locked { view, places, lock }));
            }
            if self.tries == MAX_TRIES {
                return Err(explain(&self.paths[0], Errno::STALE));
            }
            self.tries += 1;
            let lock = view.request_lock(&real_paths(&places), self.given_up.child_token());
            let is_granted = lock.is_granted();
            self.requested = Some(Locked { view, places, lock });
            if !is_granted {
                return Ok(None);
            }
        }
    }
}

fn real_paths(places: &[Place]) -> Vec<&Path> {
    places.iter().map(|place| place.path.real()).collect()
}

/// What a trip to a blocking thread brings back.
enum Attempt<const N: usize, Work, T> {
    Done(T),
    MustWait(Box<Locking<N>>, Work),
}

impl Workspace {
    pub(crate) async fn lock<const N: usize>(
        &self,
        call: &Call,
        paths: [&str; N],
        last_link: LastLink,
    ) -> Result<Locked<N>> {
        self.with_lock(call, paths, last_link, Ok).await
    }

    /// Runs blocking work as soon as the paths are locked.
    pub(super) async fn with_lock<const N: usize, Work, T>(
        &self,
        call: &Call,
        paths: [&str; N],
        last_link: LastLink,
        mut work: Work,
    ) -> Result<T>
    where
        Work: FnOnce(Locked<N>) -> Result<T> + Send + 'static,
        T: Send + 'static,
    {
        let given_up = CancellationToken::new();
        let unlock = given_up.clone().drop_guard();
        let mut locking = Box::new(Locking {
            workspace: self.clone(),
            context: Arc::clone(&call.context),
            paths: paths.map(str::to_owned),
            last_link,
            given_up,
            requested: None,
            tries: 0,
        });
        loop {
            let attempt = blocking(move || match locking.try_lock()? {
                Some(locked) => work(locked).map(Attempt::Done),
                None => Ok(Attempt::MustWait(locking, work)),
            });
            (locking, work) = match attempt.await? {
                Attempt::Done(value) => {
                    unlock.disarm();
                    return Ok(value);
                }
                Attempt::MustWait(locking, work) => (locking, work),
            };
            if let Some(requested) = &locking.requested {
                requested.lock.granted().await;
            }
        }
    }
}
