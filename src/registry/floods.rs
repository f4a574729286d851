//! Counts the calls that the rate guard refuses, so that a flood of calls cannot flood the log.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::contract::Time;

/// By the name of each token that the rate guard is refusing.
#[derive(Default)]
pub(super) struct Floods(Mutex<HashMap<String, Flood>>);

pub(super) struct Flood {
    pub since: Time,
    /// How many refused calls have no record of their own.
    pub unrecorded: u64,
}

impl Flood {
    fn starting_now() -> Self {
        Self {
            since: Time::now(),
            unrecorded: 0,
        }
    }
}

impl Floods {
    /// Says whether the refusal starts a flood, and so is to be recorded in full. If not, it is
    /// counted.
    pub(super) fn note_refusal(&self, token: &str) -> bool {
        let mut floods = self.0.lock();
        if let Some(flood) = floods.get_mut(token) {
            flood.unrecorded += 1;
            return false;
        }
        floods.insert(token.to_owned(), Flood::starting_now());
        true
    }

    /// For a refusal that comes before there is a call to record.
    pub(super) fn count_unrecorded(&self, token: &str) {
        let mut floods = self.0.lock();
        let flood = floods
            .entry(token.to_owned())
            .or_insert_with(Flood::starting_now);
        flood.unrecorded += 1;
    }

    pub(super) fn take_all(&self) -> HashMap<String, Flood> {
        std::mem::take(&mut *self.0.lock())
    }
}
