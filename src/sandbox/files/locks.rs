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

/// A place in the queue for some paths. It holds them once it is granted, until it is dropped.
#[derive(Debug)]
pub(crate) struct PathLock {
    claim: Arc<Claim>,
    /// Each is cancelled when an earlier claim that overlaps this one is released.
    waits_for: Vec<CancellationToken>,
}

impl PathLock {
    pub(crate) fn is_granted(&self) -> bool {
        self.waits_for.iter().all(CancellationToken::is_cancelled)
    }

    pub(crate) async fn granted(&self) {
        for released in &self.waits_for {
            released.cancelled().await;
        }
    }

    pub(crate) fn covers(&self, path: &Path) -> bool {
        self.claim.covers(&folded(path))
    }

    /// Releases the paths when the guard is dropped, wherever the lock itself is by then.
    pub(crate) fn release_guard(&self) -> DropGuard {
        self.claim.released.clone().drop_guard()
    }
}

impl Drop for PathLock {
    fn drop(&mut self) {
        self.claim.released.cancel();
    }
}

impl PathLocks {
    /// A claim waits only for earlier ones and takes all its paths at once, so there is no
    /// deadlock. Cancelling `released` frees the paths before the lock is dropped.
    pub(super) fn request(&self, paths: &[&Path], released: CancellationToken) -> PathLock {
        let claim = Arc::new(Claim {
            paths: paths.iter().map(|path| folded(path).into_owned()).collect(),
            released,
        });
        let earlier: Vec<_> = {
            let mut claims = self.0.lock();
            claims.retain(|claim| claim.strong_count() > 0);
            let earlier = claims.iter().filter_map(Weak::upgrade).collect();
            claims.push(Arc::downgrade(&claim));
            earlier
        };
        let overlapping = earlier.iter().filter(|other| other.overlaps(&claim));
        PathLock {
            waits_for: overlapping.map(|other| other.released.clone()).collect(),
            claim,
        }
    }
}

#[cfg(test)]
mod tests {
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
            let request = |paths: &[&Path]| locks.request(paths, CancellationToken::new());
            let first = request(&[Path::new(held), Path::new("z/z")]);
            let second = request(&[Path::new(wanted)]);
            assert_eq!(second.is_granted(), !waits, "{held:?} and {wanted:?}");
            drop(first);
            assert!(second.is_granted(), "{held:?} and {wanted:?}");
        }
    }
}
