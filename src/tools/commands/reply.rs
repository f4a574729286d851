//! What a caller is told of a command or a job.

use schemars::JsonSchema;
use serde::Serialize;

use super::changes::Changes;
use super::job::Job;
use super::network::BlockedHost;
use super::output::{Excerpt, Output, STDERR, STDOUT};
use crate::contract::{Call, json, text};

const MAX_PORTS: usize = 64;
const ONLY_LAST_FRAMES: &str = "Of lines that were redrawn, only the last frame is shown. \
    To see all, pipe through tr '\\r' '\\n'.";

#[derive(Serialize, JsonSchema)]
pub(super) struct CommandOutput {
    command: String,
    stdout: String,
    stderr: String,
    /// What a terminal shows now.
    #[serde(skip_serializing_if = "Option::is_none")]
    screen: Option<String>,
    /// Null while it runs, and when it was stopped.
    exit_code: Option<i32>,
    timed_out: bool,
    pub running: bool,
    /// For `read_job`, `write_job` and `stop_job`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// Where `read_job` goes on from.
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
    /// It was started in the background.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub background: bool,
    /// Not all of the output is here.
    pub truncated: bool,
    /// How many bytes were left out of the middle.
    dropped_bytes: u64,
    /// The same as `cursor`, when more output is waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    /// Why it was stopped, or which setting would let it succeed.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// The call that started the command, for `undo_change`.
    call_id: String,
    /// So far, if it still runs.
    changes: Changes,
    /// With network "hosts": those that it was kept from, or still waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    blocked_hosts: Option<Vec<BlockedHost>>,
    /// The TCP ports that a job listens on.
    #[serde(skip_serializing_if = "Option::is_none")]
    ports: Option<Vec<u16>>,
}

/// The part of a job's output that fits one reply.
pub(super) struct OutputPage {
    pub stdout: Excerpt,
    pub stderr: Excerpt,
    pub screen: Option<String>,
    pub cursor: String,
    pub has_more: bool,
}

impl OutputPage {
    pub(super) fn of(output: &Output, from: Option<[u64; 2]>, budget: usize) -> Self {
        let screen = output.screen();
        let screen = screen.map(|screen| text::json_suffix(&screen, budget / 2).to_owned());
        let budget = budget.saturating_sub(screen.as_ref().map_or(0, json::len));
        let excerpt = |index: usize, budget| match from {
            Some(from) => output.streams[index].next(from[index], budget),
            None => output.streams[index].summary(budget),
        };
        // Each stream may have half, and what the other leaves.
        let left_by = |other: &Excerpt| {
            budget
                .saturating_sub(json::len(&other.text))
                .max(budget / 2)
        };
        let stdout = excerpt(STDOUT, left_by(&excerpt(STDERR, budget / 2)));
        let stderr = excerpt(STDERR, left_by(&stdout));
        let lengths = output.lengths();
        // A terminal has no standard error. Its second position counts raw bytes.
        let second = if screen.is_some() {
            lengths[STDERR]
        } else {
            stderr.end
        };
        Self {
            cursor: format!("{}_{second}", stdout.end),
            has_more: [stdout.end, second] != lengths,
            stdout,
            stderr,
            screen,
        }
    }

    fn notes(&self, job: &Job) -> Vec<String> {
        let mut notes = Vec::new();
        let streams = [&self.stdout, &self.stderr];
        if streams.iter().any(|stream| stream.cut_at.is_some()) {
            let [stdout, stderr] = streams.map(|stream| stream.cut_at.unwrap_or(stream.end));
            notes.push(format!(
                "read_job with job_id \"{}\" and cursor \"{stdout}_{stderr}\" pages through what \
                 was left out.",
                job.id
            ));
        }
        if !job.is_terminal && streams.iter().any(|stream| stream.is_collapsed) {
            notes.push(ONLY_LAST_FRAMES.to_owned());
        }
        notes
    }
}

impl CommandOutput {
    /// With `from`, the output that comes next. Without, the start and the end of all of it.
    pub(super) async fn of(job: &Job, from: Option<[u64; 2]>, call: &Call) -> Self {
        // The end is read first, so that a job that is reported as ended has all of its output
        // here.
        let (end, changes) = job.state().await;
        let changes = changes.within(call.output_budget() / 16);
        let command = text::shortened(&job.command, call.output_budget() / 16).into_owned();
        let traffic = job.traffic.as_ref();
        let blocked_hosts = traffic.map(|traffic| traffic.blocked_hosts(call.output_budget() / 8));
        let mut notes = job.network_notes();
        notes.extend(changes.refusal.clone());
        let mut ports = job.ports().await;
        ports.truncate(MAX_PORTS);
        // The output gets what these fields leave, less an eighth for all the others.
        let taken = json::len(&(&changes, &blocked_hosts, &notes, &ports));
        let budget = (call.output_budget() - call.output_budget() / 8).saturating_sub(taken);
        let page = job
            .with_output(move |output| OutputPage::of(output, from, budget))
            .await;
        notes.extend(page.notes(job));
        let OutputPage {
            stdout,
            stderr,
            screen,
            cursor,
            has_more,
        } = page;
        let dropped_bytes = stdout.dropped + stderr.dropped;
        let is_job = end.is_none() || from.is_some() || job.is_terminal;
        let mut reply = Self {
            blocked_hosts,
            ports: is_job.then_some(ports),
            command,
            stdout: stdout.text,
            stderr: stderr.text,
            screen,
            exit_code: end.as_ref().and_then(|end| end.exit_code),
            timed_out: end.as_ref().is_some_and(|end| end.timed_out),
            running: end.is_none(),
            job_id: is_job.then(|| job.id.clone()),
            next_cursor: has_more.then(|| cursor.clone()),
            cursor: is_job.then_some(cursor),
            background: false,
            truncated: has_more || dropped_bytes > 0,
            dropped_bytes,
            note: end.and_then(|end| end.note),
            call_id: job.call_id.to_string(),
            changes,
        };
        for note in notes {
            reply.add_note(&note);
        }
        reply
    }

    pub(super) fn add_note(&mut self, note: &str) {
        self.note = Some(match self.note.take() {
            Some(earlier) => format!("{earlier} {note}"),
            None => note.to_owned(),
        });
    }
}
