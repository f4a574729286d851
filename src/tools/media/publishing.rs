//! From a workspace file to the `media` entry of a reply.

use std::io::Read;

use infer::MatcherType;
use schemars::JsonSchema;
use serde::Serialize;

use super::Picture;
use crate::contract::{Call, ErrorCode, Result, WorkspacePath, blocking, text};
use crate::sandbox::files::{OpenFile, explain};
use crate::tools::Workspace;

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Media {
    path: String,
    /// `image`, `video`, `audio`, or `file` for a download.
    media_kind: &'static str,
    mime_type: &'static str,
    /// A signed link to the file as it is now. It needs no token.
    url: String,
    /// Put it in an answer to show the file.
    markdown: String,
    /// The image itself, scaled down if it is large, for tokens with `inline_media`.
    #[serde(skip_serializing_if = "Option::is_none")]
    data_url: Option<String>,
}

/// The kind, the type and the usual ending, by the first bytes. What a browser might run is only ever a download.
fn classify(head: &[u8], path: &WorkspacePath) -> (&'static str, &'static str, &'static str) {
    let known = infer::get(head).and_then(|found| {
        let kind = ["image", "video", "audio"]
            .into_iter()
            .find(|kind| found.mime_type().starts_with(kind))?;
        Some((kind, found.mime_type(), found.extension()))
    });
    let is_svg = path
        .real()
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("svg"));
    known.unwrap_or(if is_svg {
        ("image", "image/svg+xml", "svg")
    } else {
        ("file", "application/octet-stream", "bin")
    })
}

/// Refuses all but pictures, video and sound, so that no other file can be sent out as one.
pub(crate) fn media_type(bytes: &[u8], path: &WorkspacePath) -> Result<infer::Type> {
    let other = || {
        ErrorCode::InvalidArguments.with(format!(
            "{} is no picture, video or sound. Use another file.",
            path.quoted()
        ))
    };
    infer::get(bytes)
        .filter(|found| {
            matches!(
                found.matcher_type(),
                MatcherType::Image | MatcherType::Video | MatcherType::Audio
            )
        })
        .ok_or_else(other)
}

impl Workspace {
    fn open_media(&self, path: &WorkspacePath) -> Result<OpenFile> {
        let open = self
            .root
            .open_file(path.real())
            .map_err(|errno| explain(path, errno))?;
        match self.media.max_file_size() {
            limit if open.stamp.size() > limit as u64 => Err(ErrorCode::TooLarge.with(format!(
                "{} is over the limit of {} MB (media.max_file_mb). Use a smaller file.",
                path.quoted(),
                limit >> 20
            ))),
            _ => Ok(open),
        }
    }

    /// This blocks.
    pub(crate) fn read_media(&self, path: &WorkspacePath) -> Result<Vec<u8>> {
        self.open_media(path)?
            .read_all()
            .map_err(|error| explain(path, error))
    }

    /// This blocks.
    pub(crate) fn publish(
        &self,
        call: &Call,
        path: &WorkspacePath,
        caption: Option<&str>,
    ) -> Result<Media> {
        let (open, mut head) = (self.open_media(path)?, Vec::new());
        let mut content = (&open.file).take(open.stamp.size());
        content
            .by_ref()
            .take(8192)
            .read_to_end(&mut head)
            .map_err(|error| explain(path, error))?;
        let (media_kind, mime_type, ending) = classify(&head, path);
        let id = self
            .media
            .publish(&call.context.token, head.chain(content), ending)
            .map_err(|error| {
                ErrorCode::Unavailable.with(format!(
                    "{} could not be published ({}). Tell the operator.",
                    path.quoted(),
                    error.kind()
                ))
            })?;
        let url = format!("{}/v1/media/{id}", self.public_url);
        let name = path
            .real()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let label = text::visible_line(text::prefix(caption.unwrap_or(&name), 500));
        let label: String = label
            .chars()
            .flat_map(|c| "\\[]<>`".contains(c).then_some('\\').into_iter().chain([c]))
            .collect();
        // An image that cannot be decoded still has its link.
        let is_inline = call.context.inline_media && super::image_type(&head).is_some();
        let data_url = is_inline
            .then(|| Picture::of(self.read_media(path)?, path.clone())?.data_url())
            .and_then(Result::ok);
        let markdown = format!(
            "{}[{label}]({url})",
            if media_kind == "image" { "!" } else { "" }
        );
        Ok(Media {
            path: path.to_string(),
            media_kind,
            mime_type,
            url,
            markdown,
            data_url,
        })
    }

    /// Publishes a file that [`Workspace::add_files`] made.
    pub(crate) async fn publish_from(
        &self,
        call: &Call,
        folder: &str,
        name: &str,
    ) -> Result<Media> {
        let (workspace, from_top) = (
            self.clone(),
            self.path_from_top(call, &format!("{folder}/{name}")),
        );
        let (path, call) = (self.existing_file(call, &from_top).await?, call.clone());
        blocking(move || workspace.publish(&call, &path, None)).await
    }
}
