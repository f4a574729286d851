//! A job from its submission to its end. The queue and the history are the truth, and the
//! websocket only adds progress.

mod report;

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
pub(super) use report::{Report, Wanted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Backend;
use super::graph::Socket;
use crate::contract::{Call, CallId, ErrorCode, Result, text};
use crate::upstream::comfyui::{
    Ending, Event, Events, History, Output, Progress, Queue, Queued, Submitted, describe,
};

const POLL: Duration = Duration::from_millis(500);
/// How long ComfyUI may be unreachable before a wait ends.
const MAX_OUTAGE: Duration = Duration::from_secs(10);
/// How long a job may take to heed an interrupt.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_IDS: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub(super) struct JobIds {
    /// From comfyui_generate or comfyui_queue_prompt.
    prompt_ids: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    #[default]
    Pending,
    Running,
    Completed,
    Failed,
    Cancelled,
    Lost,
    Unknown,
}

/// Its JSON is also the stored form, so fields may be added but never changed.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(super) struct Job {
    prompt_id: String,
    /// `pending`, `running`, `completed`, `failed`, `cancelled`, `lost`, or `unknown` while ComfyUI is unreachable.
    status: Status,
    /// How far it has come, while it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    progress: Option<Progress>,
    /// The seed that was used.
    seed: Option<u64>,
    /// Each seed by its input, where they differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    seeds: Vec<String>,
    /// Why it did not complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// Outputs that ComfyUI dropped as invalid, and files that could not be fetched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    /// What its nodes gave as text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    text: Vec<String>,
    /// The names of what was saved, in `comfyui.output_dir`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    files: Vec<String>,
    /// What it made and is not saved yet.
    #[serde(skip)]
    unsaved: Vec<Output>,
    /// The call that queued it. ComfyUI tells of its progress only under that name.
    #[serde(skip)]
    client_id: Option<CallId>,
}

#[derive(Serialize, Deserialize)]
struct Stored<J> {
    #[serde(flatten)]
    job: J,
    client_id: Option<CallId>,
}

/// The value that one of a graph's seeds had in a run.
pub(super) struct UsedSeed {
    pub socket: Socket,
    pub value: u64,
}

impl Job {
    fn is_over(&self) -> bool {
        !matches!(
            self.status,
            Status::Pending | Status::Running | Status::Unknown
        )
    }

    fn set_status(&mut self, status: Status, error: Option<String>) {
        self.status = status;
        self.error = error;
    }

    /// `None` for a job that has left the queue.
    fn status_in(&self, queue: &Queue) -> Option<Status> {
        let is_this_job = |queued: &Queued| queued.prompt_id == self.prompt_id;
        if queue.running.iter().any(is_this_job) {
            Some(Status::Running)
        } else if queue.pending.iter().any(is_this_job) {
            Some(Status::Pending)
        } else {
            None
        }
    }

    fn finish(&mut self, history: History) {
        self.text = history.texts;
        self.unsaved = history.files;
        match history.ending {
            Ending::Success => self.set_status(Status::Completed, None),
            Ending::Interrupted => {
                self.set_status(Status::Cancelled, Some("It was interrupted.".to_owned()));
            }
            Ending::Failure(cause) => self.set_status(Status::Failed, Some(cause)),
        }
    }
}

/// Older servers do not say whose progress it is, but only one job runs at a time.
fn note_progress(jobs: &mut [Job], prompt_id: Option<&str>, progress: Progress) {
    let is_meant = |job: &&mut Job| prompt_id.is_none_or(|id| id == job.prompt_id);
    if let Some(job) = jobs.iter_mut().filter(is_meant).find(|job| !job.is_over()) {
        job.progress = Some(progress);
    }
}

fn summary(statuses: &[Status]) -> String {
    let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
    let running = count(Status::Running);
    let pending = count(Status::Pending);
    format!("{running} running, {pending} pending")
}

impl Backend {
    /// Stores a job that ComfyUI has just taken, as one of the caller's token.
    pub(super) async fn record_job(
        &self,
        call: &Call,
        submitted: &Submitted,
        seeds: &[UsedSeed],
    ) -> Result<Job> {
        let mut job = Job {
            prompt_id: submitted.job.prompt_id.clone(),
            seed: seeds.first().map(|seed| seed.value),
            warnings: describe(&submitted.node_errors)
                .map(|fault| format!("An output was dropped. {fault}"))
                .collect(),
            client_id: Some(call.id()),
            ..Job::default()
        };
        if seeds.iter().any(|seed| Some(seed.value) != job.seed) {
            job.seeds = seeds
                .iter()
                .map(|UsedSeed { socket, value }| format!("{socket}={value}"))
                .collect();
        }
        self.store_job(call, &job).await?;
        Ok(job)
    }

    async fn store_job(&self, call: &Call, job: &Job) -> Result<()> {
        let stored = Stored {
            job,
            client_id: job.client_id,
        };
        let token = &call.context.token;
        Ok(self.jobs.save(token, &job.prompt_id, &stored).await?)
    }

    /// The events of the job that runs, or else of the next one.
    pub(super) async fn events_of(&self, jobs: &[Job]) -> Option<Events> {
        let running = jobs.iter().find(|job| job.status == Status::Running);
        let next = running.or_else(|| jobs.iter().find(|job| !job.is_over()))?;
        self.comfyui.events(next.client_id?).await
    }

    pub(super) async fn jobs_of(
        &self,
        call: &Call,
        JobIds { prompt_ids }: JobIds,
    ) -> Result<Vec<Job>> {
        if !(1..=MAX_IDS).contains(&prompt_ids.len()) {
            return Err(ErrorCode::InvalidArguments
                .with(format!("prompt_ids must hold 1 to {MAX_IDS} ids.")));
        }
        let mut jobs = Vec::<Job>::new();
        for id in prompt_ids.iter().map(|id| id.trim()) {
            let unknown = || {
                ErrorCode::NotFound.with(format!(
                    "This token queued no job {}. Use a prompt_id from an earlier reply.",
                    text::quoted(id)
                ))
            };
            if jobs.iter().all(|job| job.prompt_id != id) {
                let stored = self.jobs.find(&call.context.token, id).await?;
                let Stored { job, client_id } = stored.ok_or_else(unknown)?;
                jobs.push(Job { client_id, ..job });
            }
        }
        Ok(jobs)
    }

    /// A job enters the history as it leaves the queue, so the queue is asked first.
    pub(super) async fn update(&self, jobs: &mut [Job]) -> Result<()> {
        if jobs.iter().all(Job::is_over) {
            return Ok(());
        }
        let queue = self.comfyui.queue().await?;
        for job in jobs.iter_mut().filter(|job| !job.is_over()) {
            if let Some(status) = job.status_in(&queue) {
                job.set_status(status, None);
                continue;
            }
            job.progress = None;
            match self.comfyui.history(&job.prompt_id).await? {
                Some(history) => job.finish(history),
                None => {
                    let cause = "ComfyUI no longer knows this job: it was deleted from the queue, \
                                 or ComfyUI restarted. Queue it again if it is still wanted.";
                    job.set_status(Status::Lost, Some(cause.to_owned()));
                }
            }
        }
        Ok(())
    }

    /// Ends when the jobs do, or in time for the reply.
    pub(super) async fn wait(&self, call: &Call, jobs: &mut [Job], events: Option<Events>) {
        let left = call.deadline().saturating_duration_since(Instant::now());
        let until = call.deadline() - (left / 10).min(Duration::from_secs(3));
        let following = tokio::time::timeout_at(until.into(), self.follow(call, jobs, events));
        call.cancel.run_until_cancelled(following).await;
    }

    /// Polls until the jobs are over or ComfyUI stays unreachable, and reports their progress.
    async fn follow(&self, call: &Call, jobs: &mut [Job], events: Option<Events>) {
        // With no websocket, or one that has closed, each round lasts the whole of `POLL`.
        let mut events = stream::iter(events).flatten().chain(stream::pending());
        let mut last_heard = Instant::now();
        let mut reported = Vec::new();
        loop {
            match self.update(jobs).await {
                Ok(()) => last_heard = Instant::now(),
                Err(error) => {
                    for job in jobs.iter_mut().filter(|job| !job.is_over()) {
                        job.set_status(Status::Unknown, Some(error.detail.clone()));
                    }
                }
            }
            if jobs.iter().all(Job::is_over) || last_heard.elapsed() > MAX_OUTAGE {
                return;
            }
            let statuses: Vec<_> = jobs.iter().map(|job| job.status).collect();
            if statuses != reported {
                call.progress(summary(&statuses));
                reported = statuses;
            }
            let until_a_job_ends = async {
                while let Some(Event::Progress {
                    prompt_id,
                    progress,
                }) = events.next().await
                {
                    call.progress(progress.to_string());
                    note_progress(jobs, prompt_id.as_deref(), progress);
                }
            };
            drop(tokio::time::timeout(POLL, until_a_job_ends).await);
        }
    }

    /// ComfyUI answers alike whether or not it did anything, so the result is looked up.
    pub(super) async fn cancel(&self, jobs: &mut [Job]) -> Result<()> {
        self.update(jobs).await?;
        let started = Instant::now();
        let were_live: Vec<_> = jobs
            .iter()
            .filter(|job| !job.is_over())
            .map(|job| job.prompt_id.clone())
            .collect();
        if !were_live.is_empty() {
            self.comfyui.dequeue(&were_live).await?;
        }
        loop {
            self.update(jobs).await?;
            for job in jobs
                .iter_mut()
                .filter(|job| were_live.contains(&job.prompt_id))
            {
                match job.status {
                    Status::Lost => job.set_status(Status::Cancelled, None),
                    Status::Running => self.comfyui.interrupt(&job.prompt_id).await?,
                    _ => {}
                }
            }
            if jobs.iter().all(Job::is_over) || started.elapsed() > CANCEL_TIMEOUT {
                return Ok(());
            }
            tokio::time::sleep(POLL / 2).await;
        }
    }
}
