//! Having the helper convert a document or a page.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use super::helper::Caps;
use super::helper::{self, ConvertRequest, Spare};
use crate::contract::blocking;
use crate::contract::stream::file_in_memory;
use crate::documents::{Failure, Job, Outcome};
use crate::sandbox::files::OpenFile;

/// Enough for the table of contents of 100,000 pages.
const MAX_REPORT_BYTES: u64 = 16 << 20;

/// How a parser ends, as a shell would give it. Rust aborts when it gets no memory.
const ABORTED: i32 = 128 + libc::SIGABRT;
const KILLED: i32 = 128 + libc::SIGKILL;
const OUT_OF_STACK: i32 = 128 + libc::SIGSEGV;

pub(crate) struct Converter {
    /// On a disk, since the output can be large. The files in it have no names.
    folder: PathBuf,
    spare: Spare,
}

pub(crate) struct Converted {
    pub outcome: Outcome,
    /// The Markdown, or the picture.
    pub output: OpenFile,
}

impl Converted {
    /// This blocks.
    pub(crate) fn read_output(mut self) -> io::Result<Vec<u8>> {
        self.output.file.rewind()?;
        self.output.read_all()
    }
}

impl Converter {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            spare: Spare::default(),
        }
    }

    /// Dropping the future kills the parser. It moves the position of `input`.
    pub(crate) async fn convert(
        self: &Arc<Self>,
        job: Job,
        input: &File,
        caps: Caps,
    ) -> Result<Converted, Failure> {
        let system = |error: io::Error| Failure::System(error.to_string());
        let input = input.try_clone().map_err(system)?;
        let converter = Arc::clone(self);
        let start = move || {
            let output = tempfile::tempfile_in(&converter.folder)?;
            let report = file_in_memory(b"")?;
            let files = [input, output.try_clone()?, report.try_clone()?];
            let parser = helper::convert(ConvertRequest { job, caps }, files, &converter.spare)?;
            Ok((parser, output, report))
        };
        let (mut parser, output, report) = blocking(start).await.map_err(system)?;
        let exit_code = parser.wait().await;
        self.spare.keep(parser);
        match exit_code {
            Some(0) => blocking(move || collect(output, report))
                .await
                .map_err(system)?,
            Some(ABORTED) => Err(Failure::OutOfMemory),
            Some(KILLED) => Err(Failure::OutOfTime),
            Some(OUT_OF_STACK) => Err(Failure::TooComplex("it is nested too deeply".to_owned())),
            Some(code) => Err(Failure::System(format!(
                "the parser ended with code {code}"
            ))),
            None => Err(Failure::System("the helper process was killed".to_owned())),
        }
    }

    /// Ends the helper that waits for the next conversion.
    pub(crate) fn tidy(&self) {
        self.spare.dismiss();
    }
}

/// The parser has ended, but what it wrote is not trusted.
fn collect(output: File, mut report: File) -> io::Result<Result<Converted, Failure>> {
    report.rewind()?;
    let json = BufReader::new(report.take(MAX_REPORT_BYTES));
    let result: Result<Outcome, Failure> = serde_json::from_reader(json)?;
    let output = OpenFile::checked(output.into())?;
    if let Ok(Outcome::Document(contents)) = &result {
        let mut end = 0;
        for part in &contents.parts {
            if part.bytes.start != end || !(end..=output.stamp.size()).contains(&part.bytes.end) {
                return Err(io::Error::other("the parser's report is unsound"));
            }
            end = part.bytes.end;
        }
    }
    Ok(result.map(|outcome| Converted { outcome, output }))
}
