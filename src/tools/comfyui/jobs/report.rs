//! Bringing what jobs made into the workspace, and telling how they stand.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Backend, Job, Status};
use crate::contract::{Call, Effect, ErrorCode, Result, json};
use crate::tools::media::Media;
use crate::upstream::comfyui::Output;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    Status,
    Files,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Report {
    jobs: Vec<Job>,
    media: Vec<Media>,
    /// What to do next.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

/// One job's files, fetched from ComfyUI and not yet in the workspace.
#[derive(Default)]
struct Fetched {
    files: Vec<(String, Vec<u8>)>,
    /// The bytes of all files.
    size: usize,
    /// One for each file that is gone or too large.
    warnings: Vec<String>,
}

/// ComfyUI chooses the name, so only its plain characters are kept. A hash tells one job's files
/// from another's.
fn file_name(job: &Job, output: &Output) -> String {
    let plain = |text: &str, length| {
        text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
            .chars()
            .take(length)
            .collect::<String>()
    };
    let (stem, ending) = output
        .filename
        .rsplit_once('.')
        .unwrap_or((&output.filename, "bin"));
    let hash = json::hash(&(&job.prompt_id, output)).to_hex();
    format!(
        "{}_{}.{}",
        plain(stem, 100).trim_end_matches('_'),
        &hash[..8],
        plain(ending, 10)
    )
}

/// Whether the job is over, with no file left to fetch.
fn is_settled(job: &Job) -> bool {
    job.is_over() && job.unsaved.is_empty()
}

impl Backend {
    /// The effect of saving a call's results.
    pub(crate) async fn plan_saving(&self, call: &Call) -> Result<Effect> {
        self.workspace.plan_files_in(call, &self.output_dir).await
    }

    /// A report cannot fail, since the ids must reach the agent whatever else happens.
    pub(crate) async fn report(
        &self,
        call: &Call,
        mut jobs: Vec<Job>,
        wanted: Wanted,
        note: Option<String>,
    ) -> Report {
        let mut notes = Vec::from_iter(note);
        let mut media = Vec::new();
        if wanted == Wanted::Files {
            if let Err(error) = self.save_files(call, &mut jobs).await {
                notes.push(format!("The files were not saved. {}", error.detail));
            }
            for name in jobs.iter().flat_map(|job| &job.files) {
                let published = self.workspace.publish_from(call, &self.output_dir, name);
                match published.await {
                    Ok(published) => media.push(published),
                    Err(error) if error.code == ErrorCode::NotFound => notes.push(format!(
                        "{name} was saved earlier, and has been moved or deleted since."
                    )),
                    Err(error) => notes.push(error.detail),
                }
            }
        }
        self.store_endings(call, &jobs).await;
        if !jobs.iter().all(is_settled) {
            let advice = "Not all is here yet. Call comfyui_get_result with these prompt_ids; do \
                          not queue them again.";
            notes.push(advice.to_owned());
        }
        Report {
            jobs,
            media,
            note: Some(notes.join(" ")).filter(|note| !note.is_empty()),
        }
    }

    /// ComfyUI forgets at a restart how a job ended. A job with files still to fetch is not stored,
    /// so that the next call looks it up again.
    async fn store_endings(&self, call: &Call, jobs: &[Job]) {
        for job in jobs {
            if !is_settled(job) || job.status == Status::Lost {
                continue;
            }
            if let Err(error) = self.store_job(call, job).await {
                tracing::warn!(%error, "the end of a ComfyUI job could not be stored");
            }
        }
    }

    /// The job's files get `limit` bytes together.
    async fn fetch_files(&self, job: &Job, limit: usize) -> Result<Fetched> {
        let mut fetched = Fetched::default();
        for output in &job.unsaved {
            match self.comfyui.download(output, limit - fetched.size).await {
                Ok(bytes) => {
                    fetched.size += bytes.len();
                    fetched.files.push((file_name(job, output), bytes));
                }
                Err(error) if matches!(error.code, ErrorCode::NotFound | ErrorCode::TooLarge) => {
                    fetched.warnings.push(error.detail);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(fetched)
    }

    async fn save_files(&self, call: &Call, jobs: &mut [Job]) -> Result<()> {
        let limit = self.workspace.media.max_file_size();
        let mut files = Vec::new();
        let mut size = 0;
        // A job is changed only once its files are in the workspace.
        let mut updates = Vec::new();
        for job in jobs.iter_mut() {
            // The files of one call are in memory together.
            if size >= limit {
                break;
            }
            let fetched = self.fetch_files(job, limit).await?;
            let names: Vec<_> = fetched.files.iter().map(|(name, _)| name.clone()).collect();
            size += fetched.size;
            files.extend(fetched.files);
            updates.push((job, names, fetched.warnings));
        }
        self.workspace
            .add_files(call, &self.output_dir, files)
            .await?;
        for (job, names, warnings) in updates {
            job.unsaved.clear();
            job.files.extend(names);
            job.warnings.extend(warnings);
        }
        Ok(())
    }
}
