//! Saved workflows: ComfyUI's own, and those of `comfyui.workflows_dir`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::ComfyUi;
use crate::contract::{ErrorCode, Result, blocking, json, text};

const MAX_BYTES: usize = 32 << 20;

/// By name, each with its file if it is in the folder.
type Listing = BTreeMap<String, Option<PathBuf>>;

fn in_folder(folder: &Path) -> Result<Listing> {
    let unreadable = |error: std::io::Error| {
        ErrorCode::UpstreamError.with(format!(
            "comfyui.workflows_dir cannot be read ({}). Tell the operator.",
            error.kind()
        ))
    };
    folder.read_dir().map_err(unreadable)?;
    // No link is followed, in case an agent can write there.
    let files = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .hidden(true)
        .build()
        .flatten();
    let files = files
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(ignore::DirEntry::into_path);
    Ok(files
        .filter_map(|file| {
            Some((
                file.strip_prefix(folder).ok()?.to_str()?.to_owned(),
                Some(file),
            ))
        })
        .collect())
}

/// What a person or a model may write differently: case, accents' form, and the ending.
fn loosely(name: &str) -> String {
    let name = name.trim().nfc().collect::<String>().to_lowercase();
    name.strip_suffix(".json").unwrap_or(&name).to_owned()
}

impl ComfyUi {
    async fn listing(&self) -> Result<Listing> {
        #[derive(Deserialize)]
        struct Saved {
            path: String,
        }
        let query = [
            ("dir", "workflows"),
            ("recurse", "true"),
            ("full_info", "true"),
        ];
        let saved = match self
            .service
            .find::<Vec<Saved>>(
                self.service
                    .request(Method::GET, &["userdata"])?
                    .query(&query),
            )
            .await?
        {
            Some(saved) => saved,
            // A fresh install has no such folder. A wrong URL gives 404 too, but has no queue either.
            None => self.queue().await.map(|_| Vec::new())?,
        };
        let mut listing: Listing = saved.into_iter().map(|saved| (saved.path, None)).collect();
        if let Some(folder) = self.workflows_dir.clone() {
            listing.extend(blocking(move || in_folder(&folder)).await?);
        }
        listing.retain(|name, _| name.to_lowercase().ends_with(".json"));
        Ok(listing)
    }

    /// Sorted.
    pub(crate) async fn workflows(&self) -> Result<Vec<String>> {
        Ok(self.listing().await?.into_keys().collect())
    }

    /// Its true name, and what it holds. Only a listed name is ever asked for, so none can lead out of the folder.
    pub(crate) async fn workflow(&self, asked: &str) -> Result<(String, Value)> {
        let (listing, wanted) = (self.listing().await?, loosely(asked));
        let matching = |fits: &dyn Fn(&str) -> bool| {
            Some(
                listing
                    .keys()
                    .map(String::as_str)
                    .filter(|name| fits(name))
                    .collect::<Vec<_>>(),
            )
            .filter(|names| !names.is_empty())
        };
        let found = matching(&|name| name == asked)
            .or_else(|| matching(&|name| loosely(name) == wanted))
            .or_else(|| matching(&|name| loosely(name).rsplit('/').next() == Some(&wanted)));
        let name = match found.as_deref() {
            Some([name]) => *name,
            Some(several) => {
                return Err(ErrorCode::InvalidArguments.with(format!(
                    "{} is ambiguous. Name one of: {}.",
                    text::quoted(asked),
                    several.join(", ")
                )));
            }
            None => {
                let near = text::closest(asked, listing.keys().map(String::as_str))
                    .map(|near| format!(" Did you mean {near}?"));
                let detail = format!(
                    "There is no workflow {}.{} comfyui_list_workflows lists them.",
                    text::quoted(asked),
                    near.unwrap_or_default()
                );
                return Err(ErrorCode::NotFound.with(detail));
            }
        };
        let unusable = |cause: String| {
            ErrorCode::InvalidArguments.with(format!(
                "The workflow {} cannot be read: {cause}. Ask the user to save it again.",
                text::quoted(name)
            ))
        };
        let bytes = match listing[name].clone() {
            Some(file)
                if file
                    .metadata()
                    .is_ok_and(|file| file.len() > MAX_BYTES as u64) =>
            {
                return Err(unusable("it is over 32 MB".to_owned()));
            }
            Some(file) => tokio::fs::read(file)
                .await
                .map_err(|error| unusable(error.kind().to_string()))?,
            None => {
                // ComfyUI decodes the name twice.
                let request = self.service.request(
                    Method::GET,
                    &["userdata", &format!("workflows/{name}").replace('%', "%25")],
                )?;
                match self.service.send(request).await? {
                    response if response.status() == StatusCode::OK => {
                        self.service.body(response, MAX_BYTES).await?
                    }
                    response => return Err(self.service.refusal(response.status())),
                }
            }
        };
        Ok((
            name.to_owned(),
            blocking(move || json::parse(&bytes))
                .await
                .map_err(unusable)?,
        ))
    }
}
