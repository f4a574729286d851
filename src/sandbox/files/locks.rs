//! One writer at a time for each file, in order of arrival. A folder's lock covers all below it.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::deny::{folded, is_within};

#[derive(Debug)]
struct Claim {
    paths: Vec<String>,
    released: CancellationToken,
}

#[derive(Debug, Default)]
pub(super) struct PathLocks(Mutex<Vec<Arc<Claim>>>);

/// Releases its paths when dropped.
#[derive(Debug)]
pub(crate) struct PathLock {
    _release: DropGuard,
}

impl PathLocks {
    /// A claim waits only for earlier ones and takes all its paths at once, so there is no deadlock.
    pub(super) async fn acquire(&self, paths: &[&Path]) -> PathLock {
        let paths: Vec<_> = paths.iter().map(|path| folded(path).into_owned()).collect();
        let released = CancellationToken::new();
        let lock = PathLock {
            _release: released.clone().drop_guard(),
        };
        let earlier: Vec<_> = {
            let mut claims = self.0.lock();
            claims.retain(|claim| !claim.released.is_cancelled());
            let overlaps = |held: &String| {
                paths
                    .iter()
                    .any(|path| is_within(path, held) || is_within(held, path))
            };
            let earlier = claims
                .iter()
                .filter(|claim| claim.paths.iter().any(overlaps))
                .cloned()
                .collect();
            claims.push(Arc::new(Claim { paths, released }));
            earlier
        };
        for claim in earlier {
            claim.released.cancelled().await;
        }
        lock
    }
}
