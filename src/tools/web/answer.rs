//! Reading what a server answered: as text, as a page in Markdown, or as a document.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use tokio::time::Instant;
use url::Url;

use super::pages::Page;
use crate::contract::stream::file_in_memory;
use crate::contract::{Call, ErrorCode, Result, ToolError, blocking, text};
use crate::documents::{Failure, Job, Outcome, PageFacts, Signature};
use crate::sandbox::commands::Converted;
use crate::tools::documents::{Choice, Document, Documents, Selection, Subject, TimeCap};
use crate::tools::text::read_spans;
use crate::upstream::web::Fetched;

/// Of Markdown, which is kept in memory for the cursor.
const MAX_TEXT_BYTES: u64 = 16 << 20;
/// A page gets this much of a processor, and a second more for each megabyte. Real pages take a
/// tenth of it, and those that are nested without end would take minutes.
const MIN_PAGE_TIME: Duration = Duration::from_secs(2);

/// How the caller wants the answer.
pub(crate) struct ReadOptions {
    pub raw: bool,
    pub choice: Choice,
}

pub(super) struct Answer<'a> {
    pub call: &'a Call,
    pub documents: &'a Documents,
    pub fetched: Arc<Fetched>,
    /// The end of `web.timeout_secs`.
    pub deadline: Instant,
}

impl Answer<'_> {
    pub(super) async fn read(&self, options: &ReadOptions) -> Result<Page> {
        let fetched = &self.fetched;
        let kind = fetched.content_type.to_lowercase();
        let is_html = kind.starts_with("text/html") || kind.starts_with("application/xhtml");
        let mut page = if let Some(signature) = signature_of(fetched, &kind) {
            self.as_document(signature, &options.choice).await?
        } else if is_html && !(options.raw && charset(fetched).is_some()) {
            self.as_html(options.raw).await?
        } else {
            self.as_plain_text().await?
        };
        if options.choice != Choice::Whole && !page.overview.is_document() {
            page.add_note("The answer is no document, so pages and sheet were not used.");
        }
        if let Some(next) = &fetched.location {
            page.add_note(&format!(
                "It redirects to {}, another origin, where the request was not sent.",
                text::quoted(next)
            ));
        }
        if let Some(refresh) = &fetched.refresh {
            self.note_refresh(&mut page, refresh);
        }
        if !fetched.is_whole {
            page.add_note("The answer was stopped at web.max_body_mb.");
        }
        Ok(page)
    }

    async fn as_plain_text(&self) -> Result<Page> {
        let fetched = Arc::clone(&self.fetched);
        blocking(move || {
            let kind = fetched.content_type.to_lowercase();
            let encoding = charset(&fetched).unwrap_or(UTF_8);
            let (text, encoding, is_malformed) = encoding.decode(&fetched.body);
            let is_malformed = is_malformed && fetched.is_whole;
            let is_textual = ["text/", "json", "xml"].iter().any(|it| kind.contains(it));
            if text.contains('\0') || (is_malformed && !is_textual) {
                return Err(binary_error(&fetched));
            }
            let mut page = Page::of(&fetched, text.into_owned());
            if is_malformed {
                note_malformed(&mut page, encoding.name());
            }
            Ok(page)
        })
        .await
    }

    async fn as_html(&self, raw: bool) -> Result<Page> {
        let body = &self.fetched.body;
        let charset = charset(&self.fetched);
        let (start, ..) = charset.unwrap_or(UTF_8).decode(head_of(body));
        if start.contains('\0') {
            return Err(binary_error(&self.fetched));
        }
        let job = Job::Page {
            charset: charset.map(|encoding| encoding.name().to_owned()),
            raw,
        };
        let time = MIN_PAGE_TIME + Duration::from_secs(body.len() as u64 >> 20);
        let converted = match self.convert(job, time).await {
            Ok(converted) => converted,
            Err(Failure::OutOfTime) if Instant::now() >= self.deadline => {
                return Err(self.explain(Failure::OutOfTime));
            }
            Err(failure) => {
                let mut page = self.as_plain_text().await?;
                if !raw {
                    page.add_note(&format!(
                        "{}, so this is its HTML.",
                        why_not_converted(&failure)
                    ));
                }
                return Ok(page);
            }
        };
        let whole = 0..converted.output.stamp.size();
        let mut page = self.page_from(converted.output.file, vec![whole]).await?;
        if let Outcome::Page(facts) = converted.outcome {
            self.note_facts(&mut page, &facts);
        }
        Ok(page)
    }

    fn note_facts(&self, page: &mut Page, facts: &PageFacts) {
        if let Some(encoding) = &facts.malformed_in
            && self.fetched.is_whole
        {
            note_malformed(page, encoding);
        }
        if let Some(refresh) = &facts.refresh {
            self.note_refresh(page, refresh);
        }
        if !facts.frames.is_empty() {
            let frames = facts
                .frames
                .iter()
                .filter_map(|frame| self.quoted_url(frame));
            let frames = frames.collect::<Vec<_>>().join(", ");
            page.add_note(&format!("The page shows others in frames: {frames}."));
        }
        if facts.needs_script {
            page.add_note(
                "The page has next to no text until its JavaScript runs, and none is run here. \
                 Look for an API or a plain version of it, or set raw to read its source.",
            );
        }
        if page.text.trim().is_empty() && page.note.is_none() && !self.fetched.body.is_empty() {
            page.add_note("The page has no text. Set raw to read its source.");
        }
    }

    /// A refresh is not followed, since a page that has text may refresh to one that is of less
    /// use.
    fn note_refresh(&self, page: &mut Page, refresh: &str) {
        if let Some(url) = refresh_target(refresh).and_then(|target| self.quoted_url(target)) {
            page.add_note(&format!(
                "A browser would go on to {url}. Fetch that to follow."
            ));
        }
    }

    fn quoted_url(&self, link: &str) -> Option<String> {
        let url: Url = self.fetched.url.join(link).ok()?;
        Some(format!("\"{}\"", text::shortened(url.as_str(), 1000)))
    }

    async fn as_document(&self, signature: Signature, choice: &Choice) -> Result<Page> {
        if !self.fetched.is_whole {
            return Err(ErrorCode::TooLarge.with(
                "The answer is a document or an archive of more than web.max_body_mb, and a part \
                 of one cannot be read. Download it with a command, or ask the operator.",
            ));
        }
        let time = self.deadline.duration_since(Instant::now()) + Duration::from_secs(1);
        let converted = self.convert(Job::Document(signature), time).await;
        let document = converted
            .and_then(Document::of)
            .map_err(|failure| match failure {
                Failure::NotADocument => binary_error(&self.fetched),
                failure => self.explain(failure),
            })?;
        let selection = Selection::new(&document.contents, choice, Subject::Answer)?;
        selection.check_has_text()?;
        let mut page = self
            .page_from(document.markdown.file, selection.spans())
            .await?;
        let (overview, notes) = selection.overview(self.call.output_budget());
        page.overview = overview;
        for note in &notes {
            page.add_note(note);
        }
        if let Some(first) = selection.flawed_pages().first() {
            page.add_note(&selection.way_to_picture(*first));
        }
        Ok(page)
    }

    async fn convert(&self, job: Job, processor: Duration) -> Result<Converted, Failure> {
        let fetched = Arc::clone(&self.fetched);
        let input = blocking(move || file_in_memory(&fetched.body)).await?;
        let cap = TimeCap {
            deadline: self.deadline,
            processor,
        };
        self.documents.convert(self.call, job, &input, cap).await
    }

    async fn page_from(&self, file: File, spans: Vec<Range<u64>>) -> Result<Page> {
        let size: u64 = spans.iter().map(|span| span.end - span.start).sum();
        let read = move || {
            let mut bytes = vec![0; size.min(MAX_TEXT_BYTES) as usize];
            read_spans(&file, &spans, 0, &mut bytes)?;
            std::io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        let text = blocking(read).await.map_err(ToolError::internal)?;
        let mut page = Page::of(&self.fetched, text);
        if size > MAX_TEXT_BYTES {
            page.is_cut = true;
            page.add_note("Only the first 16 MB of text are kept. For the rest, use save_to.");
        }
        Ok(page)
    }

    fn explain(&self, failure: Failure) -> ToolError {
        self.documents.explain(Subject::Answer, failure)
    }
}

fn head_of(body: &[u8]) -> &[u8] {
    &body[..body.len().min(8192)]
}

/// Servers often send a document as `application/octet-stream`, so its first bytes decide.
fn signature_of(fetched: &Fetched, kind: &str) -> Option<Signature> {
    let name = if kind.starts_with("application/pdf") {
        ".pdf"
    } else if kind.starts_with("text/") {
        ""
    } else {
        fetched.url.path()
    };
    Signature::of_binary(name, head_of(&fetched.body))
}

fn charset(fetched: &Fetched) -> Option<&'static Encoding> {
    let kind = fetched.content_type.to_lowercase();
    let (_, rest) = kind.split_once("charset=")?;
    let label = rest.split(';').next()?.trim_matches([' ', '"']);
    Encoding::for_label(label.as_bytes())
}

fn binary_error(fetched: &Fetched) -> ToolError {
    ErrorCode::NotText.with(format!(
        "The answer ({}, {}) is binary. Download it with save_to.",
        fetched.status,
        text::quoted(&fetched.content_type.to_lowercase())
    ))
}

fn note_malformed(page: &mut Page, encoding: &str) {
    page.add_note(&format!(
        "Some bytes are not {}. To read them, use save_to and then read_file with encoding.",
        text::shortened(encoding, 30)
    ));
}

fn why_not_converted(failure: &Failure) -> String {
    match failure {
        Failure::TooComplex(_) => "Its elements are nested too deeply to convert".to_owned(),
        Failure::OutOfTime => "It takes too long to convert".to_owned(),
        Failure::OutOfMemory | Failure::TooMuchText => "It is too large to convert".to_owned(),
        Failure::System(cause) => {
            format!(
                "It could not be converted ({})",
                text::shortened(cause, 200)
            )
        }
        _ => "It could not be converted".to_owned(),
    }
}

/// The address in a value such as `5; url='/next'`. With none, the page only loads itself again.
fn refresh_target(refresh: &str) -> Option<&str> {
    let is_in_delay = |character: char| character.is_ascii_digit() || ". ;,".contains(character);
    let after_delay = refresh.trim_start_matches(is_in_delay);
    let target = match after_delay.split_once('=') {
        Some((key, value)) if key.trim().eq_ignore_ascii_case("url") => value,
        _ => refresh.split_once([';', ','])?.1,
    };
    let target = target.trim().trim_matches(['\'', '"']);
    (!target.is_empty()).then_some(target)
}
