//! A running command's log: a line of JSON for each thing that its recorder learns. It is written
//! before the held call goes on, so that the next start can finish the record after a crash.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::action::Action;
use super::ledger::Event;
use crate::contract::Gaps;
use crate::store::{Author, Journal};

/// The first line.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub author: Author,
    /// How many of the command's steps came before those that this log gives.
    pub earlier_steps: usize,
}

/// A line is written from references, and read as owned values.
#[derive(Serialize, Deserialize)]
pub(super) enum Line<E, A, G> {
    Event(E),
    /// The thread with this number is about to carry the action out.
    Begun(u32, A),
    /// That action has been made or has failed.
    Ended(u32),
    Gaps(G),
}

pub(super) type NewLine<'a> = Line<&'a Event, &'a Action, &'a Gaps>;
pub(super) type StoredLine = Line<Event, Action, Gaps>;

pub(super) struct Log {
    journal: Arc<Journal>,
    header: Header,
    /// `None` until the first write.
    file: Option<File>,
    unwritten: Vec<u8>,
    length: usize,
    /// A log with a hole would give wrong steps, so nothing follows a failed write.
    has_failed: bool,
}

impl Log {
    pub(super) fn new(journal: &Arc<Journal>, author: Author, earlier_steps: usize) -> Self {
        Self {
            journal: Arc::clone(journal),
            header: Header {
                author,
                earlier_steps,
            },
            file: None,
            unwritten: Vec::new(),
            length: 0,
            has_failed: false,
        }
    }

    /// Goes on with the log of a command that a crash cut short.
    pub(super) fn resume(journal: &Arc<Journal>, header: Header, file: File) -> Self {
        let mut log = Self::new(journal, header.author, header.earlier_steps);
        log.file = Some(file);
        log
    }

    pub(super) fn len(&self) -> usize {
        self.length
    }

    pub(super) fn has_begun(&self) -> bool {
        self.file.is_some() || self.has_failed
    }

    /// The log must be there before the pack is, or a crash would leave a pack that nothing names.
    pub(super) fn begin(&mut self) {
        if !self.has_begun() {
            self.add(&Line::Gaps(&Gaps::default()));
            self.write();
        }
    }

    pub(super) fn add(&mut self, line: &NewLine<'_>) {
        let written = serde_json::to_writer(&mut self.unwritten, line);
        self.has_failed |= written.is_err();
        self.unwritten.push(b'\n');
    }

    /// After this, the lines so far are safe from a crash of the daemon.
    pub(super) fn write(&mut self) {
        if !self.has_failed
            && !self.unwritten.is_empty()
            && let Err(error) = self.try_write()
        {
            let call = self.header.author.call_id;
            tracing::warn!(%error, %call, "a crash would lose this command's further changes");
            self.has_failed = true;
        }
        self.length += self.unwritten.len();
        self.unwritten.clear();
    }

    fn try_write(&mut self) -> io::Result<()> {
        if let Some(file) = &mut self.file {
            return file.write_all(&self.unwritten);
        }
        self.journal
            .begin_command(&self.header.author)
            .map_err(io::Error::other)?;
        let mut start = serde_json::to_vec(&self.header)?;
        start.push(b'\n');
        start.extend(&self.unwritten);
        let fill = |file: &mut File| file.write_all(&start);
        let call = self.header.author.call_id;
        self.file = Some(self.journal.contents.create_log(call, fill)?);
        Ok(())
    }

    /// The log's time tells the next start until when the command was writing.
    pub(super) fn touch(&self) {
        if let Some(file) = &self.file {
            drop(file.set_modified(SystemTime::now()));
        }
    }
}
