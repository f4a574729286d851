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

pub(crate) struct SavedWorkflow {
    /// As it is listed, which may differ from how it was asked for.
    pub name: String,
    pub contents: Value,
}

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
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(ignore::DirEntry::into_path);
    let mut listing = Listing::new();
    for file in files {
        if let Some(name) = file.strip_prefix(folder).ok().and_then(Path::to_str) {
            listing.insert(name.to_owned(), Some(file));
        }
    }
    Ok(listing)
}

/// Takes away what a person or a model may write differently: case, accents' form, and the ending.
fn normalized(name: &str) -> String {
    let name = name.trim().nfc().collect::<String>().to_lowercase();
    name.strip_suffix(".json").unwrap_or(&name).to_owned()
}

/// The listed name that `asked` means: the very same, else the same once normalized, else that of
/// a file in a subfolder.
fn find_name<'a>(listing: &'a Listing, asked: &str) -> Result<&'a str> {
    let wanted = normalized(asked);
    let names = || listing.keys().map(String::as_str);
    let mut found: Vec<_> = names().filter(|name| *name == asked).collect();
    if found.is_empty() {
        found.extend(names().filter(|name| normalized(name) == wanted));
    }
    if found.is_empty() {
        found.extend(names().filter(|name| normalized(name).rsplit('/').next() == Some(&wanted)));
    }
    match found[..] {
        [name] => Ok(name),
        [] => {
            let suggestion = text::closest(asked, names())
                .map(|near| format!(" Did you mean {near}?"))
                .unwrap_or_default();
            Err(ErrorCode::NotFound.with(format!(
                "There is no workflow {}.{suggestion} comfyui_list_workflows lists them.",
                text::quoted(asked)
            )))
        }
        _ => Err(ErrorCode::InvalidArguments.with(format!(
            "{} is ambiguous. Name one of: {}.",
            text::quoted(asked),
            found.join(", ")
        ))),
    }
}

/// The error is the cause, as part of a sentence.
async fn read_file(file: &Path) -> Result<Vec<u8>, String> {
    if file
        .metadata()
        .is_ok_and(|file| file.len() > MAX_BYTES as u64)
    {
        return Err("it is over 32 MB".to_owned());
    }
    tokio::fs::read(file)
        .await
        .map_err(|error| error.kind().to_string())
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
        let request = self.service.request(Method::GET, &["userdata"])?;
        let saved: Option<Vec<Saved>> = self.service.find(request.query(&query)).await?;
        // A fresh install has no such folder. A wrong URL gives 404 too, but has no queue either.
        if saved.is_none() {
            self.queue().await?;
        }
        let saved = saved.unwrap_or_default();
        let mut listing: Listing = saved.into_iter().map(|saved| (saved.path, None)).collect();
        if let Some(folder) = self.workflows_dir.clone() {
            listing.extend(blocking(move || in_folder(&folder)).await?);
        }
        listing.retain(|name, _| name.to_lowercase().ends_with(".json"));
        Ok(listing)
    }

    /// The names, sorted.
    pub(crate) async fn workflows(&self) -> Result<Vec<String>> {
        Ok(self.listing().await?.into_keys().collect())
    }

    /// Only a listed name is ever asked for, so no name can lead out of the folder.
    pub(crate) async fn workflow(&self, asked: &str) -> Result<SavedWorkflow> {
        let listing = self.listing().await?;
        let name = find_name(&listing, asked)?;
        let unusable = |cause: String| {
            ErrorCode::InvalidArguments.with(format!(
                "The workflow {} cannot be read: {cause}. Ask the user to save it again.",
                text::quoted(name)
            ))
        };
        let bytes = match &listing[name] {
            Some(file) => read_file(file).await.map_err(unusable)?,
            None => self.download_workflow(name).await?,
        };
        let contents = blocking(move || json::parse(&bytes)).await;
        Ok(SavedWorkflow {
            name: name.to_owned(),
            contents: contents.map_err(unusable)?,
        })
    }

    async fn download_workflow(&self, name: &str) -> Result<Vec<u8>> {
        // ComfyUI decodes the name twice.
        let path = format!("workflows/{name}").replace('%', "%25");
        let request = self.service.request(Method::GET, &["userdata", &path])?;
        let response = self.service.send(request).await?;
        match response.status() {
            StatusCode::OK => self.service.body(response, MAX_BYTES).await,
            status => Err(self.service.refusal(status)),
        }
    }
}
