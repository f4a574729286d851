//! Work that makes more work, shared by threads and taken in order.

use std::collections::BTreeMap;

use parking_lot::{Condvar, Mutex, MutexGuard};

struct State<K, T> {
    tasks: BTreeMap<K, T>,
    busy_workers: usize,
}

pub(super) struct Queue<K, T> {
    state: Mutex<State<K, T>>,
    changed: Condvar,
}

impl<K, T> Default for Queue<K, T> {
    fn default() -> Self {
        Self {
            state: Mutex::new(State {
                tasks: BTreeMap::new(),
                busy_workers: 0,
            }),
            changed: Condvar::new(),
        }
    }
}

/// Counts a worker out even when it panics, so that the others do not wait for ever.
struct Worker<'a, K, T> {
    state: MutexGuard<'a, State<K, T>>,
    changed: &'a Condvar,
}

impl<K, T> Drop for Worker<'_, K, T> {
    fn drop(&mut self) {
        self.state.busy_workers -= 1;
        self.changed.notify_all();
    }
}

impl<K: Ord, T> Queue<K, T> {
    pub(super) fn push(&self, key: K, task: T) {
        self.state.lock().tasks.insert(key, task);
        self.changed.notify_one();
    }

    /// Runs tasks, least key first, until there are none and no other worker can add any.
    pub(super) fn work(&self, mut run: impl FnMut(K, T)) {
        let mut worker = Worker {
            state: self.state.lock(),
            changed: &self.changed,
        };
        worker.state.busy_workers += 1;
        loop {
            if let Some((key, task)) = worker.state.tasks.pop_first() {
                MutexGuard::unlocked(&mut worker.state, || run(key, task));
            } else if worker.state.busy_workers == 1 {
                return;
            } else {
                worker.state.busy_workers -= 1;
                self.changed.wait(&mut worker.state);
                worker.state.busy_workers += 1;
            }
        }
    }
}
