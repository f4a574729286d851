//! Documents and pages, as the tools get them from the helper's parsers.
//!
//! `cache` keeps conversions, `selection` picks the pages or the sheet that a call asks for,
//! `overview` describes them in a reply, and `failure` words what went wrong.

mod cache;
mod failure;
mod overview;
mod selection;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use tokio::time::{Instant, timeout_at};

use self::cache::{Cache, Key};
pub(crate) use self::failure::Subject;
pub(crate) use self::overview::Overview;
pub(crate) use self::selection::{Choice, Selection, TextOrNumber};
use crate::config::{DocumentSettings, megabytes};
use crate::contract::{Call, PerTokenLimit, Result, WorkspacePath, blocking};
use crate::documents::{Contents, Failure, Job, Outcome, Signature};
use crate::sandbox::commands::{Caps, Converted, Converter};
use crate::sandbox::files::{OpenFile, explain};

/// More than one, so that a slow document does not hold up a quick one.
const CONVERSIONS_PER_TOKEN: usize = 4;

pub(crate) struct Documents {
    converter: Arc<Converter>,
    settings: DocumentSettings,
    limit: PerTokenLimit,
    cache: Cache,
}

/// A document that has been converted.
pub(crate) struct Document {
    pub contents: Contents,
    pub markdown: OpenFile,
}

/// How long one conversion may take.
#[derive(Clone, Copy)]
pub(crate) struct TimeCap {
    pub deadline: Instant,
    pub processor: Duration,
}

impl Documents {
    /// The Markdown is kept in files with no name, in `folder`.
    pub(crate) fn new(settings: DocumentSettings, folder: PathBuf) -> Self {
        Self {
            converter: Arc::new(Converter::new(folder)),
            settings,
            limit: PerTokenLimit::new(CONVERSIONS_PER_TOKEN),
            cache: Cache::default(),
        }
    }

    pub(crate) fn tidy(&self) {
        self.converter.tidy();
        self.cache.tidy();
    }

    /// A file is converted once for as long as it stays the same.
    pub(crate) async fn of_file(
        &self,
        call: &Call,
        path: &WorkspacePath,
        open: &OpenFile,
        signature: Signature,
    ) -> Result<Arc<Document>> {
        let key = Key {
            path: path.real().to_owned(),
            version: open.stamp.version(),
            signature,
        };
        let convert = async {
            let job = Job::Document(signature);
            let converted = self.convert_file(call, path, open, job).await?;
            Document::of(converted).map_err(|failure| self.explain(Subject::File(path), failure))
        };
        self.cache.get_or_convert(key, convert).await
    }

    /// A JPEG of a page of a PDF. Pages count from 1.
    pub(crate) async fn picture(
        &self,
        call: &Call,
        path: &WorkspacePath,
        open: &OpenFile,
        page: usize,
    ) -> Result<Vec<u8>> {
        let job = Job::PdfPicture { page };
        let converted = self.convert_file(call, path, open, job).await?;
        let jpeg = blocking(move || converted.read_output()).await;
        jpeg.map_err(|error| explain(path, error))
    }

    async fn convert_file(
        &self,
        call: &Call,
        path: &WorkspacePath,
        open: &OpenFile,
        job: Job,
    ) -> Result<Converted> {
        let _permit = self.limit.take(&call.context).await?;
        let time = Duration::from_secs(self.settings.timeout_secs.get().into());
        let cap = TimeCap {
            deadline: Instant::now() + time,
            processor: time,
        };
        let converted = self.run(job, &open.file, cap).await;
        // A file that is being saved would seem damaged, or give a mix of two versions.
        if open.has_changed() {
            return Err(explain(path, Errno::STALE));
        }
        converted.map_err(|failure| self.explain(Subject::File(path), failure))
    }

    /// For what was fetched. The wait for a turn counts against the deadline.
    pub(crate) async fn convert(
        &self,
        call: &Call,
        job: Job,
        input: &File,
        cap: TimeCap,
    ) -> Result<Converted, Failure> {
        let permit = timeout_at(cap.deadline, self.limit.take(&call.context)).await;
        let _permit = permit.map_err(|_| Failure::OutOfTime)?;
        self.run(job, input, cap).await
    }

    async fn run(&self, job: Job, input: &File, cap: TimeCap) -> Result<Converted, Failure> {
        let caps = Caps {
            memory_bytes: megabytes(self.settings.max_memory_mb),
            processor_secs: cap.processor.as_secs().max(1),
            output_bytes: megabytes(self.settings.max_text_mb),
        };
        let converted = timeout_at(cap.deadline, self.converter.convert(job, input, caps)).await;
        converted.unwrap_or(Err(Failure::OutOfTime))
    }
}

impl Document {
    pub(crate) fn of(converted: Converted) -> Result<Self, Failure> {
        let Outcome::Document(contents) = converted.outcome else {
            return Err(Failure::System("the parser gave no document".to_owned()));
        };
        Ok(Self {
            contents,
            markdown: converted.output,
        })
    }
}
