//! Bringing what jobs made into the workspace, and telling how they stand.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Job, Status, Studio};
use crate::contract::{Call, ErrorCode, Result};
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

/// ComfyUI chooses the name, so only its plain characters are kept. The rest tells one job's files from another's.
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
    let mark = crate::contract::json::hash(&(&job.prompt_id, output)).to_hex();
    format!(
        "{}_{}.{}",
        plain(stem, 100).trim_end_matches('_'),
        &mark[..8],
        plain(ending, 10)
    )
}

impl Studio {
    /// It cannot fail, since the ids must reach the agent whatever else happens.
    pub(crate) async fn report(
        &self,
        call: &Call,
        mut jobs: Vec<Job>,
        wanted: Wanted,
        note: Option<String>,
    ) -> Report {
        let (mut notes, mut media) = (Vec::from_iter(note), Vec::new());
        if wanted == Wanted::Files {
            notes.extend(
                self.save_files(call, &mut jobs)
                    .await
                    .err()
                    .map(|error| format!("The files were not saved. {}", error.detail)),
            );
            for name in jobs.iter().flat_map(|job| &job.files) {
                match self
                    .workspace
                    .publish_from(call, &self.output_dir, name)
                    .await
                {
                    Ok(published) => media.push(published),
                    Err(error) if error.code == ErrorCode::NotFound => notes.push(format!(
                        "{name} was saved earlier, and has been moved or deleted since."
                    )),
                    Err(error) => notes.push(error.detail),
                }
            }
        }
        // An end is kept, since ComfyUI forgets it at a restart. One with files still to fetch is looked up again.
        for job in jobs
            .iter()
            .filter(|job| job.is_over() && job.unsaved.is_empty() && job.status != Status::Lost)
        {
            if let Err(error) = self.keep(call, job).await {
                tracing::warn!(%error, "the end of a ComfyUI job could not be stored");
            }
        }
        if jobs
            .iter()
            .any(|job| !job.is_over() || !job.unsaved.is_empty())
        {
            notes.push(
                "Not all is here yet. Call comfyui_get_result with these prompt_ids; do not queue them again."
                    .to_owned(),
            );
        }
        Report {
            jobs,
            media,
            note: Some(notes.join(" ")).filter(|note| !note.is_empty()),
        }
    }

    async fn save_files(&self, call: &Call, jobs: &mut [Job]) -> Result<()> {
        let (limit, mut files, mut fetched) =
            (self.workspace.media.max_file_size(), Vec::new(), Vec::new());
        for job in jobs.iter_mut() {
            // The files of one call are in memory together.
            if files
                .iter()
                .map(|(_, bytes): &(String, Vec<u8>)| bytes.len())
                .sum::<usize>()
                >= limit
            {
                break;
            }
            let (first, mut warnings) = (files.len(), Vec::new());
            for output in &job.unsaved {
                let used: usize = files[first..].iter().map(|(_, bytes)| bytes.len()).sum();
                match self.comfyui.download(output, limit - used).await {
                    Ok(bytes) => files.push((file_name(job, output), bytes)),
                    Err(error)
                        if matches!(error.code, ErrorCode::NotFound | ErrorCode::TooLarge) =>
                    {
                        warnings.push(error.detail)
                    }
                    Err(error) => return Err(error),
                }
            }
            fetched.push((
                job,
                files[first..]
                    .iter()
                    .map(|(name, _)| name.clone())
                    .collect::<Vec<_>>(),
                warnings,
            ));
        }
        self.workspace
            .add_files(call, &self.output_dir, files)
            .await?;
        for (job, names, warnings) in fetched {
            job.unsaved.clear();
            job.files.extend(names);
            job.warnings.extend(warnings);
        }
        Ok(())
    }
}
