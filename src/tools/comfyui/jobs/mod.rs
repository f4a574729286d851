//! A job from its submission to its end. The queue and the history are the truth; the websocket only adds news.

mod report;

use std::time::{Duration, Instant};

use futures_util::StreamExt;
pub(super) use report::{Report, Wanted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Studio;
use super::graph::Socket;
use crate::contract::{Call, CallId, ErrorCode, Result, text};
use crate::upstream::comfyui::{
    Ending, Event, News, Output, Progress, Submission, Submitted, describe,
};

const POLL: Duration = Duration::from_millis(500);
/// How long ComfyUI may be unreachable before a wait ends, and how long a job may take to heed an interrupt.
const PATIENCE: Duration = Duration::from_secs(10);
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

impl Job {
    fn is_over(&self) -> bool {
        !matches!(
            self.status,
            Status::Pending | Status::Running | Status::Unknown
        )
    }
}

/// Older servers do not say whose progress it is, but only one job runs at a time.
fn note_progress(jobs: &mut [Job], prompt_id: Option<&str>, progress: Progress) {
    let is_meant = |job: &&mut Job| prompt_id.is_none_or(|id| id == job.prompt_id);
    if let Some(job) = jobs.iter_mut().filter(is_meant).find(|job| !job.is_over()) {
        job.progress = Some(progress);
    }
}

impl Studio {
    pub(super) async fn submit(
        &self,
        call: &Call,
        submission: Submission,
        seeds: Vec<(Socket, u64)>,
    ) -> Result<(Submitted, Job)> {
        let submitted = self.comfyui.submit(submission, call.id()).await?;
        let seed = seeds.first().map(|(_, seed)| *seed);
        let differ = seeds.iter().any(|(_, other)| Some(*other) != seed);
        let job = Job {
            prompt_id: submitted.job.prompt_id.clone(),
            seed,
            seeds: seeds
                .iter()
                .filter(|_| differ)
                .map(|(socket, seed)| format!("{socket}={seed}"))
                .collect(),
            warnings: describe(&submitted.node_errors)
                .map(|fault| format!("An output was dropped. {fault}"))
                .collect(),
            client_id: Some(call.id()),
            ..Job::default()
        };
        self.keep(call, &job).await?;
        Ok((submitted, job))
    }

    async fn keep(&self, call: &Call, job: &Job) -> Result<()> {
        let stored = Stored {
            job,
            client_id: job.client_id,
        };
        Ok(self
            .jobs
            .save(&call.context.token, &job.prompt_id, &stored)
            .await?)
    }

    /// Of the job that runs, or else of the next one.
    pub(super) async fn news_of(&self, jobs: &[Job]) -> Option<News> {
        let running = jobs.iter().find(|job| job.status == Status::Running);
        let next = running.or_else(|| jobs.iter().find(|job| !job.is_over()))?;
        self.comfyui.news(next.client_id?).await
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
            let places = [
                (Status::Running, &queue.running),
                (Status::Pending, &queue.pending),
            ];
            let queued = places
                .into_iter()
                .find(|(_, queued)| queued.iter().any(|other| other.prompt_id == job.prompt_id));
            if let Some((status, _)) = queued {
                (job.status, job.error) = (status, None);
                continue;
            }
            job.progress = None;
            let Some(history) = self.comfyui.history(&job.prompt_id).await? else {
                let cause = "ComfyUI no longer knows this job: it was deleted from the queue, or ComfyUI restarted. Queue it again if it is still wanted.";
                (job.status, job.error) = (Status::Lost, Some(cause.to_owned()));
                continue;
            };
            (job.text, job.unsaved) = (history.texts, history.files);
            (job.status, job.error) = match history.ending {
                Ending::Success => (Status::Completed, None),
                Ending::Interrupted => (Status::Cancelled, Some("It was interrupted.".to_owned())),
                Ending::Failure(cause) => (Status::Failed, Some(cause)),
            };
        }
        Ok(())
    }

    /// Ends when the jobs do, or in time for the reply.
    pub(super) async fn wait(&self, call: &Call, jobs: &mut [Job], news: Option<News>) {
        let left = call.deadline().saturating_duration_since(Instant::now());
        let until = call.deadline() - (left / 10).min(Duration::from_secs(3));
        let mut news = futures_util::stream::iter(news)
            .flatten()
            .chain(futures_util::stream::pending());
        let follow = async {
            let (mut last_heard, mut reported) = (Instant::now(), Vec::new());
            loop {
                match self.update(jobs).await {
                    Ok(()) => last_heard = Instant::now(),
                    Err(error) => jobs
                        .iter_mut()
                        .filter(|job| !job.is_over())
                        .for_each(|job| {
                            (job.status, job.error) = (Status::Unknown, Some(error.detail.clone()))
                        }),
                }
                if jobs.iter().all(Job::is_over) || last_heard.elapsed() > PATIENCE {
                    return;
                }
                let states: Vec<_> = jobs.iter().map(|job| job.status).collect();
                if states != reported {
                    let count = |wanted| states.iter().filter(|status| **status == wanted).count();
                    call.progress(format!(
                        "{} running, {} pending",
                        count(Status::Running),
                        count(Status::Pending)
                    ));
                    reported = states;
                }
                let until_a_job_ends = async {
                    while let Some(Event::Progress(prompt_id, progress)) = news.next().await {
                        call.progress(progress.to_string());
                        note_progress(jobs, prompt_id.as_deref(), progress);
                    }
                };
                drop(tokio::time::timeout(POLL, until_a_job_ends).await);
            }
        };
        call.cancel
            .run_until_cancelled(tokio::time::timeout_at(until.into(), follow))
            .await;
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
                    Status::Lost => (job.status, job.error) = (Status::Cancelled, None),
                    Status::Running => self.comfyui.interrupt(&job.prompt_id).await?,
                    _ => {}
                }
            }
            if jobs.iter().all(Job::is_over) || started.elapsed() > PATIENCE {
                return Ok(());
            }
            tokio::time::sleep(POLL / 2).await;
        }
    }
}
