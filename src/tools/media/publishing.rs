//! From a workspace file to the `media` entry of a reply.

use std::io::Read;

use infer::MatcherType;
use schemars::JsonSchema;
use serde::Serialize;

use super::picture::{Picture, data_url, image_type};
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

/// What is being published.
struct Source<'a> {
    path: &'a WorkspacePath,
    /// The file name that a download gets.
    name: &'a str,
    caption: &'a str,
    /// The source's first bytes, or all of them.
    head: &'a [u8],
}

struct FileType {
    media_kind: &'static str,
    mime_type: &'static str,
    extension: &'static str,
}

/// Goes by the first bytes. What a browser might run is only ever a download.
fn classify(head: &[u8], path: &WorkspacePath) -> FileType {
    if let Some(found) = infer::get(head) {
        for media_kind in ["image", "video", "audio"] {
            if found.mime_type().starts_with(media_kind) {
                return FileType {
                    media_kind,
                    mime_type: found.mime_type(),
                    extension: found.extension(),
                };
            }
        }
    }
    let extension = path.real().extension().unwrap_or_default();
    if extension.eq_ignore_ascii_case("svg") {
        return FileType {
            media_kind: "image",
            mime_type: "image/svg+xml",
            extension: "svg",
        };
    }
    FileType {
        media_kind: "file",
        mime_type: "application/octet-stream",
        extension: "bin",
    }
}

/// The caption as the text of a Markdown link, which it cannot break out of.
fn link_label(caption: &str) -> String {
    let mut label = String::new();
    for character in text::visible_line(text::prefix(caption, 500)).chars() {
        if "\\[]<>`".contains(character) {
            label.push('\\');
        }
        label.push(character);
    }
    label
}

/// Refuses all but pictures, video and sound, so that no other file can be sent out as one.
pub(crate) fn media_type(bytes: &[u8], path: &WorkspacePath) -> Result<infer::Type> {
    if let Some(found) = infer::get(bytes)
        && matches!(
            found.matcher_type(),
            MatcherType::Image | MatcherType::Video | MatcherType::Audio
        )
    {
        return Ok(found);
    }
    Err(ErrorCode::InvalidArguments.with(format!(
        "{} is no picture, video or sound. Use another file.",
        path.quoted()
    )))
}

impl Workspace {
    fn open_media(&self, path: &WorkspacePath) -> Result<OpenFile> {
        let open = self
            .root
            .open_file(path.real())
            .map_err(|errno| explain(path, errno))?;
        let limit = self.media.max_file_size();
        if open.stamp.size() > limit as u64 {
            return Err(ErrorCode::TooLarge.with(format!(
                "{} is over the limit of {} MB (media.max_file_mb). Use a smaller file.",
                path.quoted(),
                limit >> 20
            )));
        }
        Ok(open)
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
        let open = self.open_media(path)?;
        let mut head = Vec::new();
        let mut content = (&open.file).take(open.stamp.size());
        content
            .by_ref()
            .take(8192)
            .read_to_end(&mut head)
            .map_err(|error| explain(path, error))?;
        let name = path.file_name();
        let source = Source {
            path,
            name: &name,
            caption: caption.unwrap_or(&name),
            head: &head,
        };
        let mut media = self.link_to(call, &source, content)?;
        // An image that cannot be decoded still has its link.
        if call.context.inline_media && image_type(&head).is_some() {
            let picture = self
                .read_media(path)
                .and_then(|bytes| Picture::of(bytes, path.clone()));
            media.data_url = picture.and_then(|picture| picture.data_url()).ok();
        }
        Ok(media)
    }

    /// Publishes the picture of a document's page.
    pub(crate) async fn publish_page(
        &self,
        call: &Call,
        path: &WorkspacePath,
        page: usize,
        jpeg: Vec<u8>,
    ) -> Result<Media> {
        let workspace = self.clone();
        let call = call.clone();
        let path = path.clone();
        blocking(move || {
            let source = Source {
                path: &path,
                name: &format!("page-{page}.jpg"),
                caption: &format!("{}, page {page}", path.file_name()),
                head: &jpeg,
            };
            let mut media = workspace.link_to(&call, &source, std::io::empty())?;
            if call.context.inline_media {
                media.data_url = Some(data_url(media.mime_type, &jpeg));
            }
            Ok(media)
        })
        .await
    }

    /// `rest` is what follows the source's head.
    fn link_to(&self, call: &Call, source: &Source<'_>, rest: impl Read) -> Result<Media> {
        let Source { path, name, .. } = *source;
        let FileType {
            media_kind,
            mime_type,
            extension,
        } = classify(source.head, path);
        let id = self
            .media
            .publish(
                &call.context.token,
                source.head.chain(rest),
                extension,
                name,
            )
            .map_err(|error| {
                ErrorCode::Unavailable.with(format!(
                    "{} could not be published ({}). Tell the operator.",
                    path.quoted(),
                    error.kind()
                ))
            })?;
        let url = format!(
            "{}/v1/media/{id}/{}",
            self.public_url,
            text::percent_encoded(name)
        );
        let label = link_label(source.caption);
        let image_mark = if media_kind == "image" { "!" } else { "" };
        let markdown = format!("{image_mark}[{label}]({url})");
        Ok(Media {
            path: path.to_string(),
            media_kind,
            mime_type,
            url,
            markdown,
            data_url: None,
        })
    }

    /// Publishes a file that [`Workspace::add_files`] made.
    pub(crate) async fn publish_from(
        &self,
        call: &Call,
        folder: &str,
        name: &str,
    ) -> Result<Media> {
        let from_top = self.path_from_top(call, &format!("{folder}/{name}"));
        let path = self.existing_file(call, &from_top).await?;
        let workspace = self.clone();
        let call = call.clone();
        blocking(move || workspace.publish(&call, &path, None)).await
    }
}
