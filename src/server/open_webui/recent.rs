//! The latest few of what a chat has done, such as the files that it opened.

use std::collections::VecDeque;

use blake3::Hash;

const MAX_REMEMBERED: usize = 32;

/// With the latest first.
#[derive(Clone)]
pub(super) struct Recent<T>(VecDeque<(Hash, T)>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Recent<T> {
    /// The value takes the place of any other with this key.
    pub(super) fn insert(&mut self, key: Hash, value: T) {
        self.remove(key);
        self.0.push_front((key, value));
        self.0.truncate(MAX_REMEMBERED);
    }

    pub(super) fn remove(&mut self, key: Hash) {
        self.0.retain(|(other, _)| *other != key);
    }

    pub(super) fn get(&self, key: Hash) -> Option<&T> {
        let (_, value) = self.0.iter().find(|(other, _)| *other == key)?;
        Some(value)
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }
}
