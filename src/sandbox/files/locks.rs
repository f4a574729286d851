//! One writer at a time for each file, in order of arrival. A folder's lock covers all below it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::deny::folded;

#[derive(Debug)]
struct Claim {
    /// Folded, with the root as the empty path.
    paths: BTreeSet<String>,
    released: CancellationToken,
}

impl Claim {
    /// Whether it has `path` or a folder above it.
    fn covers(&self, path: &str) -> bool {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        self.paths.contains("")
            || self.paths.contains(path)
            || folders.any(|folder| self.paths.contains(folder))
    }

    fn has_any_below(&self, folder: &str) -> bool {
        if folder.is_empty() {
            return !self.paths.is_empty();
        }
        // "0" follows "/", so this range holds exactly what lies below the folder.
        let mut below = self.paths.range(format!("{folder}/")..format!("{folder}0"));
        below.next().is_some()
    }

    /// The cost follows the smaller claim, so a large one does not slow the others.
    fn overlaps(&self, other: &Self) -> bool {
        if self.paths.len() > other.paths.len() {
            return other.overlaps(self);
        }
        self.paths
            .iter()
            .any(|path| other.covers(path) || other.has_any_below(path))
    }
}

#[derive(Debug, Default)]
pub(super) struct PathLocks(Mutex<Vec<Weak<Claim>>>);

/// Releases its paths when dropped.
#[derive(Debug)]
pub(crate) struct PathLock(Arc<Claim>);

impl PathLock {
    pub(crate) fn covers(&self, path: &Path) -> bool {
        self.0.covers(&folded(path))
    }

    /// Releases the paths when the guard is dropped, wherever the lock itself is by then.
    pub(crate) fn release_guard(&self) -> DropGuard {
        self.0.released.clone().drop_guard()
    }
}

impl Drop for PathLock {
    fn drop(&mut self) {
        self.0.released.cancel();
    }
}

impl PathLocks {
    /// A claim waits only for earlier ones and takes all its paths at once, so there is no
    /// deadlock.
    pub(super) async fn acquire(&self, paths: &[&Path]) -> PathLock {
        let lock = PathLock(Arc::new(Claim {
            paths: paths.iter().map(|path| folded(path).into_owned()).collect(),
            released: CancellationToken::new(),
        }));
        let earlier: Vec<_> = {
            let mut claims = self.0.lock();
            claims.retain(|claim| claim.strong_count() > 0);
            let earlier = claims.iter().filter_map(Weak::upgrade).collect();
            claims.push(Arc::downgrade(&lock.0));
            earlier
        };
        for claim in earlier {
            if claim.overlaps(&lock.0) {
                claim.released.cancelled().await;
            }
        }
        lock
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_lock_waits_only_for_the_same_path_or_one_above_or_below_it() {
        for (held, wanted, waits) in [
            ("a/b", "a/b", true),
            ("a/b", "A/B", true),
            ("a/b", "a", true),
            ("a/b", "a/b/c/d", true),
            ("a/b", "", true),
            ("", "a", true),
            ("a/b", "a/b.txt", false),
            ("a/b0", "a/b", false),
            ("a/b", "a/c", false),
        ] {
            let locks = PathLocks::default();
            let _held = locks
                .acquire(&[Path::new(held), Path::new("z/z")])
                .now_or_never();
            let second = locks.acquire(&[Path::new(wanted)]).now_or_never();
            assert_eq!(second.is_none(), waits, "{held:?} and {wanted:?}");
        }
    }
}
