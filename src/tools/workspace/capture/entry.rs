//! One path that a command has touched: what it found there, and what it has left.

use std::mem::discriminant;
use std::time::Instant;

use blake3::Hash;
use serde::{Deserialize, Serialize};

use crate::contract::{Inode, Kept, Node};
use crate::sandbox::files::{Found, Stamp};

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub before: Original,
    pub now: State,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Original {
    /// A file has its hash if it was read.
    pub node: Node,
    pub inode: Option<Inode>,
    pub kept: Kept,
    /// What was staged in it, if it is git's index.
    pub staged: Option<Box<Hash>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum State {
    /// The command may be writing to the file.
    Open(Writers),
    /// The command has closed the file, and it has yet to be hashed.
    Closed(Closed),
    Known(Known),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Writers {
    /// The command's opens that have not been seen to close. `None` where closes cannot be counted.
    pub count: Option<u32>,
    /// Every way to write the file is in the count. Otherwise the kernel is asked when it is done.
    pub is_count_whole: bool,
    /// `None` for a new file, until it has been seen.
    pub inode: Option<u64>,
    /// The command has closed the file, but it still had a writer. See [`Closed::reopened`].
    #[serde(default)]
    pub is_reopened: bool,
    /// Someone else has had the file open for writing too, or has replaced it.
    pub is_shared: bool,
    #[serde(skip, default = "Instant::now")]
    pub since: Instant,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Closed {
    pub stamp: Stamp,
    pub is_shared: bool,
    /// Each of the command's opens was counted, so one more close would be noticed.
    #[serde(skip)]
    pub was_counted: bool,
    #[serde(skip, default = "Instant::now")]
    pub since: Instant,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Known {
    pub node: Node,
    /// While a file has this stamp, it need not be read again.
    pub stamp: Option<Stamp>,
    pub staged: Option<Box<Hash>>,
}

impl Original {
    pub(super) const ABSENT: Self = Self {
        node: Node::Absent,
        inode: None,
        kept: Kept::Nothing,
        staged: None,
    };

    /// With nothing kept of it yet.
    pub(super) fn of(found: &Found) -> Self {
        Self {
            node: found.node.clone(),
            inode: found.stamp.map(|stamp| stamp.inode()),
            ..Self::ABSENT
        }
    }

    /// Whether the stamp shows this file untouched.
    pub(super) fn has_stamp(&self, stamp: &Stamp) -> bool {
        let now = stamp.inode();
        self.inode
            .is_some_and(|old| old.number == now.number && old.modified == now.modified)
            && self.node.size() == stamp.size()
            && self.node.mode() == Some(stamp.attributes().mode)
    }
}

impl Writers {
    /// For a file that the command may have open in a way that was not counted.
    pub(super) fn of(file: Option<Stamp>, count: Option<u32>) -> Self {
        Self {
            count,
            is_count_whole: false,
            inode: file.map(|stamp| stamp.inode().number),
            is_reopened: false,
            is_shared: false,
            since: Instant::now(),
        }
    }

    /// Whether someone else has had a hand in the file that is at the path now.
    pub(super) fn is_shared_with_other(&self, now: Option<Stamp>) -> bool {
        let now = now.map(|stamp| stamp.inode().number);
        self.is_shared || (self.inode.is_some() && self.inode != now)
    }

    pub(super) fn closed(&self, stamp: Stamp) -> Closed {
        Closed {
            stamp,
            is_shared: self.is_shared_with_other(Some(stamp)),
            was_counted: self.is_count_whole && self.count.is_some(),
            since: Instant::now(),
        }
    }
}

impl Closed {
    /// A hash that is under way for it no longer counts.
    pub(super) fn shared(self) -> Self {
        Self {
            is_shared: true,
            since: Instant::now(),
            ..self
        }
    }

    /// For a file that still has a writer. The kernel reports a close before it lets go of the
    /// file, so that writer may be the command's last one. A further close shows that it was not.
    pub(super) fn reopened(&self) -> Writers {
        Writers {
            is_count_whole: self.was_counted,
            is_reopened: true,
            is_shared: !self.was_counted,
            ..Writers::of(Some(self.stamp), self.was_counted.then_some(0))
        }
    }

    /// The time is left out, since programs set it after they close a file.
    pub(super) fn is_like(&self, now: &Stamp) -> bool {
        self.stamp.inode().number == now.inode().number && self.stamp.size() == now.size()
    }
}

impl State {
    pub(super) const ABSENT: Self = Self::known(Node::Absent, None);
    pub(super) const UNKNOWN: Self = Self::known(Node::UNKNOWN_FILE, None);

    pub(super) const fn known(node: Node, stamp: Option<Stamp>) -> Self {
        Self::Known(Known {
            node,
            stamp,
            staged: None,
        })
    }

    pub(super) fn is_absent(&self) -> bool {
        matches!(self, Self::Known(known) if known.node == Node::Absent)
    }

    pub(super) fn is_settled(&self) -> bool {
        matches!(self, Self::Known(_))
    }
}

impl Entry {
    pub(super) fn new(before: Original, stamp: Option<Stamp>) -> Self {
        let now = State::Known(Known {
            node: before.node.clone(),
            stamp,
            staged: before.staged.clone(),
        });
        Self { before, now }
    }

    pub(super) fn is_new(&self) -> bool {
        self.before.node == Node::Absent
    }

    pub(super) fn was_same_kind_as(&self, node: &Node) -> bool {
        discriminant(&self.before.node) == discriminant(node)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::State;

    /// A log that a crash has left is read by whichever release starts next.
    #[test]
    fn the_states_in_an_earlier_releases_log_are_read() {
        let open = json!({"Open": {
            "count": 1,
            "is_count_whole": true,
            "inode": 7,
            "is_long_lived": true,
            "is_shared": false,
        }});
        let State::Open(writers) = serde_json::from_value(open).unwrap() else {
            panic!("the file is not open");
        };
        assert_eq!(writers.inode, Some(7));
        assert!(!writers.is_reopened);

        let time = json!({"secs": 1, "nanos": 2});
        let closed = json!({"Closed": {
            "stamp": {
                "inode": {"number": 7, "links": 1, "modified": time},
                "size": 6,
                "changed": time,
                "attributes": {"mode": 420, "uid": 0, "gid": 0},
            },
            "is_shared": true,
            "was_long_lived": true,
        }});
        let State::Closed(closed) = serde_json::from_value(closed).unwrap() else {
            panic!("the file is not closed");
        };
        assert_eq!(closed.stamp.size(), 6);
        assert!(closed.is_shared);
    }
}
