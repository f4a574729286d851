//! Finishing the record of commands that a crash cut short, from their logs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::action::Action;
use super::entry::State;
use super::log::{Header, Line, Log, StoredLine};
use super::recorder::Recorder;
use crate::sandbox::files::Root;
use crate::store::{Author, Journal, StoreError};

/// A call that was let go on just before the crash is made within this time. A file that was
/// changed later may have been changed by the person.
const LAST_MOMENT: Duration = Duration::from_millis(25);

/// An action that the log shows as begun, and not as ended.
struct Unfinished {
    thread: u32,
    action: Action,
}

/// Gives each command that a crash cut short, with the paths that it changed.
pub(in crate::tools::workspace) fn recover(
    root: &Arc<Root>,
    journal: &Arc<Journal>,
) -> Result<Vec<(Author, Vec<PathBuf>)>, StoreError> {
    let mut recovered = Vec::new();
    for path in journal.contents.logs()? {
        let file = File::options().read(true).write(true).open(&path)?;
        let crashed = file.metadata()?.modified()?;
        let mut reader = BufReader::new(file);
        let Some(header) = next_line::<Header>(&mut reader)? else {
            // A power cut came before any of it had reached the disk.
            std::fs::remove_file(path)?;
            continue;
        };
        let author = header.author.clone();
        match journal.workspace_of(author.call_id)? {
            // A power cut took its first row, and nothing shows where its files are.
            None => {
                journal.end_command(author.call_id)?;
                continue;
            }
            // Its files are elsewhere, so it waits for a start there.
            other if other != journal.workspace() => continue,
            Some(_) => {}
        }
        let paths = finish_record(root, journal, header, reader, crashed)?;
        recovered.push((author, paths));
    }
    Ok(recovered)
}

/// Plays the rest of a log and makes rows of it. Gives the paths that the command changed.
fn finish_record(
    root: &Arc<Root>,
    journal: &Arc<Journal>,
    header: Header,
    mut reader: BufReader<File>,
    crashed: SystemTime,
) -> Result<Vec<PathBuf>, StoreError> {
    let call = header.author.call_id;
    let mut recorder = Recorder::new(root, journal, header.author.clone(), Path::new(""), None);
    let unfinished = replay(&mut recorder, &mut reader)?;
    let stored_steps = journal.count_steps(call)?;
    recorder.skip_steps(stored_steps.saturating_sub(header.earlier_steps));
    // What is decided now goes into the log too, so that a second crash changes nothing.
    let end = reader.stream_position()?;
    let mut file = reader.into_inner();
    file.set_len(end)?;
    file.seek(SeekFrom::Start(end))?;
    recorder.log = Some(Log::resume(journal, header, file));
    settle_all(&mut recorder, unfinished, crashed + LAST_MOMENT);
    if recorder.flush() {
        journal.end_command(call)?;
    }
    Ok(recorder.net_change().all_paths().cloned().collect())
}

/// `None` at the end, and at a line that was cut off. The reader then stays before it.
fn next_line<T: serde::de::DeserializeOwned>(
    reader: &mut BufReader<File>,
) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    let length = reader.read_until(b'\n', &mut line)?;
    let value = line
        .strip_suffix(b"\n")
        .and_then(|json| serde_json::from_slice(json).ok());
    if value.is_none() {
        reader.seek_relative(-(length as i64))?;
    }
    Ok(value)
}

/// Gives the actions that were under way.
fn replay(recorder: &mut Recorder, reader: &mut BufReader<File>) -> io::Result<Vec<Unfinished>> {
    let mut unfinished: Vec<Unfinished> = Vec::new();
    while let Some(line) = next_line::<StoredLine>(reader)? {
        match line {
            Line::Event(event) => recorder.ledger.apply(event),
            Line::Begun(thread, action) => unfinished.push(Unfinished { thread, action }),
            Line::Ended(thread) => {
                if let Some(index) = unfinished.iter().position(|begun| begun.thread == thread) {
                    unfinished.remove(index);
                }
            }
            Line::Gaps(gaps) => recorder.gaps.add(gaps),
        }
    }
    Ok(unfinished)
}

fn settle_all(recorder: &mut Recorder, unfinished: Vec<Unfinished>, last_moment: SystemTime) {
    for Unfinished { thread, action } in unfinished {
        recorder.add_line(&Line::Ended(thread));
        let is_made = action.is_made(&recorder.root);
        recorder.conclude(action, is_made);
    }
    for path in recorder.paths_where(|now| !now.is_settled()) {
        if recorder.is_reopened(&path) {
            recorder.note_other_writer(&path);
        }
        recorder.close(&path);
        let stamp = recorder.stamp_at(&path);
        let now = recorder.ledger.state_of(&path);
        if let Some(State::Closed(closed)) = now
            && stamp.is_none_or(|stamp| stamp.changed_at() > last_moment)
        {
            recorder.leave(&path, State::Closed(closed.shared()));
        }
        recorder.settle_now(&path);
    }
}
