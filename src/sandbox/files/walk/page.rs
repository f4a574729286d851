//! One page of a walk's results: the first that fit, whichever thread found them and whenever.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use schemars::JsonSchema;
use serde::Serialize;

const MAX_NAMED_BINARIES: usize = 2;

/// A point in the walk's order: by name within a folder, a folder before its contents, then by
/// line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    /// The path with NUL for `/`, which makes byte order the walk's order.
    key: Vec<u8>,
    line: u64,
}

impl Position {
    pub(super) fn of(path: &Path) -> Self {
        Self {
            key: path
                .as_os_str()
                .as_bytes()
                .iter()
                .map(|&byte| if byte == b'/' { 0 } else { byte })
                .collect(),
            line: 0,
        }
    }

    pub(super) fn inside(folder: &Path) -> Self {
        let mut position = Self::of(folder);
        position.key.push(0);
        position
    }

    /// The line at which a walk from here takes up `path`; `None` if an earlier page had all of it.
    pub(super) fn resumes(&self, path: &Path) -> Option<u64> {
        match Self::of(path).key.cmp(&self.key) {
            std::cmp::Ordering::Less => None,
            std::cmp::Ordering::Equal => Some(self.line),
            std::cmp::Ordering::Greater => Some(0),
        }
    }

    pub(super) fn is_below(&self, folder: &Path) -> bool {
        self.key.starts_with(&Self::inside(folder).key)
    }

    pub(crate) fn to_cursor(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode([format!("{}:", self.line).as_bytes(), &self.key].concat())
    }

    pub(crate) fn from_cursor(cursor: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?;
        let (line, key) = bytes.split_at(memchr::memchr(b':', &bytes)?);
        Some(Self {
            key: key[1..].to_vec(),
            line: str::from_utf8(line).ok()?.parse().ok()?,
        })
    }
}

/// Why a path was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Skip {
    IgnoredFolder,
    IgnoredFile,
    Binary,
    LineTooLong,
    Unreadable,
}

/// One result of a visitor.
struct Finding<T> {
    line: u64,
    item: T,
    /// How much of the page it takes.
    bytes: usize,
}

/// What an empty page could still take.
#[derive(Clone, Copy)]
struct Room {
    items: usize,
    bytes: usize,
}

impl Room {
    /// `None` if a result of this size does not fit.
    fn after_taking(self, bytes: usize) -> Option<Self> {
        Some(Self {
            items: self.items.checked_sub(1)?,
            bytes: self.bytes.checked_sub(bytes)?,
        })
    }
}

/// What a visitor makes of one entry.
pub(crate) struct Findings<T> {
    /// Lines before this one were on an earlier page.
    pub first_line: u64,
    items: Vec<Finding<T>>,
    /// `None` once this entry's results alone overflow a page.
    room: Option<Room>,
    skip: Option<Skip>,
    timed_out_at: Option<u64>,
}

impl<T> Findings<T> {
    pub(super) fn new(first_line: u64, max_items: usize, max_bytes: usize) -> Self {
        Self {
            first_line,
            items: Vec::new(),
            room: Some(Room {
                items: max_items,
                bytes: max_bytes,
            }),
            skip: None,
            timed_out_at: None,
        }
    }

    /// Adds a result that takes `bytes` of the page. Says whether a further one could still matter.
    pub(crate) fn push(&mut self, line: u64, item: T, bytes: usize) -> bool {
        self.items.push(Finding { line, item, bytes });
        self.room = self.room.and_then(|room| room.after_taking(bytes));
        // A page always takes its first result, so only a second one shows that there is more.
        self.room.is_some() || self.items.len() == 1
    }

    pub(crate) fn skip(&mut self, reason: Skip) {
        self.skip = Some(reason);
    }

    /// The visitor ran out of time after the results that it has pushed.
    pub(crate) fn time_out(&mut self) {
        let next_line = match self.items.last() {
            Some(last) => last.line + 1,
            None => self.first_line,
        };
        self.timed_out_at = Some(next_line);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty() && self.skip.is_none() && self.timed_out_at.is_none()
    }
}

#[derive(Debug)]
pub(crate) struct Walked<T> {
    pub items: Vec<T>,
    /// The first few for each reason.
    pub skipped: Vec<(PathBuf, Skip)>,
    pub more_skipped: bool,
    /// They are among `skipped` only when there are very few.
    pub binary_files: usize,
    /// Where to go on, unless the walk is complete.
    pub next: Option<Position>,
    pub timed_out: bool,
}

pub(super) struct Page<T> {
    max_items: usize,
    max_bytes: usize,
    max_skipped: usize,
    items: BTreeMap<Position, (T, usize)>,
    bytes: usize,
    skipped: BTreeMap<Skip, BTreeMap<Position, PathBuf>>,
    /// The latest, which may yet turn out to lie beyond the page, and a count of the others.
    binaries: Vec<Position>,
    earlier_binaries: usize,
    /// Nothing from here on belongs to the page. It only moves backwards.
    end: Option<Position>,
    timed_out: bool,
}

impl<T> Page<T> {
    pub(super) fn new(max_items: usize, max_bytes: usize, max_skipped: usize) -> Self {
        Self {
            max_skipped,
            max_items,
            max_bytes,
            items: BTreeMap::new(),
            bytes: 0,
            skipped: BTreeMap::new(),
            binaries: Vec::new(),
            earlier_binaries: 0,
            end: None,
            timed_out: false,
        }
    }

    pub(super) fn ends_before(&self, position: &Position) -> bool {
        self.end.as_ref().is_some_and(|end| end <= position)
    }

    /// Says whether entries after this one could still be on the page.
    pub(super) fn add(&mut self, path: &Path, findings: Findings<T>) -> bool {
        let entry = Position::of(path);
        let at = |line| Position {
            key: entry.key.clone(),
            line,
        };
        for Finding { line, item, bytes } in findings.items {
            if !self.ends_before(&at(line)) {
                self.items.insert(at(line), (item, bytes));
                self.bytes += bytes;
            }
        }
        while self.is_overfull() {
            let Some((position, (_, bytes))) = self.items.pop_last() else {
                break;
            };
            self.bytes -= bytes;
            self.end = Some(position);
            self.timed_out = false;
        }
        if let Some(reason) = findings.skip {
            self.skip(path, reason);
        }
        if let Some(line) = findings.timed_out_at {
            self.time_out_at(at(line));
        }
        !self.ends_before(&at(u64::MAX))
    }

    /// A single result may be of any size.
    fn is_overfull(&self) -> bool {
        self.items.len() > self.max_items || (self.bytes > self.max_bytes && self.items.len() > 1)
    }

    pub(super) fn skip(&mut self, path: &Path, reason: Skip) {
        if reason == Skip::Binary {
            self.count_binary(path);
        }
        let named = self.skipped.entry(reason).or_default();
        named.insert(Position::of(path), path.to_owned());
        // The spare one shows that there are more.
        if named.len() > self.max_skipped + 1 {
            named.pop_last();
        }
    }

    fn count_binary(&mut self, path: &Path) {
        // The threads go in order, and are seldom this far apart.
        const UNSETTLED: usize = 4096;
        self.binaries.push(Position::of(path));
        if self.binaries.len() == 2 * UNSETTLED {
            self.binaries.sort();
            self.binaries.drain(..UNSETTLED);
            self.earlier_binaries += UNSETTLED;
        }
    }

    pub(super) fn time_out_at(&mut self, position: Position) {
        if self.ends_before(&position) {
            return;
        }
        let beyond = self.items.split_off(&position);
        self.bytes -= beyond.values().map(|(_, bytes)| bytes).sum::<usize>();
        self.end = Some(position);
        self.timed_out = true;
    }

    pub(super) fn finish(mut self, from: Option<&Position>) -> Walked<T> {
        let on_page = self.binaries.iter().filter(|it| !self.ends_before(it));
        let binary_files = self.earlier_binaries + on_page.count();
        if binary_files > MAX_NAMED_BINARIES {
            self.skipped.remove(&Skip::Binary);
        }
        let mut skipped = Vec::new();
        let mut more_skipped = false;
        for (reason, named) in std::mem::take(&mut self.skipped) {
            let mut on_page = named
                .into_iter()
                .filter(|(position, _)| !self.ends_before(position));
            let first_few = on_page.by_ref().take(self.max_skipped);
            skipped.extend(first_few.map(|(_, path)| (path, reason)));
            more_skipped |= on_page.next().is_some();
        }
        // Time can run out on the way down to `from`, and the next page must not start before it.
        let next = self.end.map(|end| match from {
            Some(from) if *from > end => from.clone(),
            _ => end,
        });
        Walked {
            items: self.items.into_values().map(|(item, _)| item).collect(),
            skipped,
            more_skipped,
            binary_files,
            next,
            timed_out: self.timed_out,
        }
    }
}
