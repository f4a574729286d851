//! `open_in_default_app`

use std::ffi::OsString;
use std::io::Read;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use crate::contract::{
    Call, ErrorCode, Plan, Result, Tool, ToolError, ToolSpec, WorkspacePath, blocking,
};
use crate::sandbox::files::{View, explain};
use crate::sandbox::host;
use crate::tools::Workspace;
use crate::upstream::web::host_of;

/// Kinds that a viewer shows and nothing runs. HTML and SVG hold scripts, and older office formats
/// hold macros.
const DOCUMENTS: &[&str] = &[
    "avif", "bmp", "csv", "docx", "flac", "gif", "jpeg", "jpg", "json", "log", "m4a", "md", "mkv",
    "mov", "mp3", "mp4", "ogg", "pdf", "png", "pptx", "txt", "wav", "webm", "webp", "xlsx",
];

pub(super) struct OpenInDefaultApp(pub Workspace);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// An http or https URL, or the path of a document, picture, sound or video in the workspace.
    target: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    message: String,
}

pub(super) struct Target {
    /// The URL or the absolute path that the desktop is given.
    location: OsString,
    /// How the agent knows the target.
    shown: String,
}

impl Tool for OpenInDefaultApp {
    type Input = Input;
    type Output = Output;
    type Prepared = Target;

    fn spec(&self) -> ToolSpec {
        super::desktop_tool(
            "open_in_default_app",
            "Show a web page or a workspace document on the user's desktop.",
        )
        .example(json!({"target": "reports/summary.pdf"}))
        .error(
            ErrorCode::AccessDenied,
            "The target is something that the desktop might run, or is outside the workspace.",
        )
        .error(
            ErrorCode::ToolFailed,
            "`xdg-open` is missing, or there is no desktop.",
        )
        .security(format!(
            "Off until `desktop.open` is set. The viewer runs outside the sandbox. \
                 Files must end in one of: {}.",
            DOCUMENTS.join(", ")
        ))
    }

    async fn plan(&self, call: &Call, Input { target }: Input) -> Result<Plan<Self::Prepared>> {
        let plan = match Url::parse(&target) {
            Ok(url) => plan_url(&url)?,
            Err(_) => {
                let (view, place) = self.0.locate_existing(call, &target).await?;
                let path = place.file()?.path;
                blocking(move || plan_file(&view, &path)).await?
            }
        };
        let summary = format!("Open {} on the desktop", plan.prepared.shown);
        Ok(plan
            .acts("Open a viewer")
            .summary(summary)
            .warning("The viewer runs outside the sandbox."))
    }

    async fn run(&self, _: &Call, Target { location, shown }: Target) -> Result<Output> {
        if let Err(error) = host::open_on_desktop(self.0.root.path(), &location).await {
            return Err(ErrorCode::ToolFailed.with(format!(
                "It could not be opened: {error}. \
                 The daemon may have no desktop; tell the user where it is."
            )));
        }
        Ok(Output {
            message: format!("Opened {shown}."),
        })
    }
}

fn plan_url(url: &Url) -> Result<Plan<Target>> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err(refusal());
    }
    let target = Target {
        location: url.as_str().into(),
        shown: url.to_string(),
    };
    Ok(Plan::new(target).contacts(host_of(url)))
}

/// This blocks.
fn plan_file(view: &View, path: &WorkspacePath) -> Result<Plan<Target>> {
    let open = view
        .root
        .open_file(path.real())
        .map_err(|errno| explain(path, errno))?;
    let mut head = Vec::new();
    (&open.file)
        .take(4096)
        .read_to_end(&mut head)
        .map_err(|error| explain(path, error))?;
    let is_executable = open.stamp.attributes().mode & 0o111 != 0;
    if !is_named_as_document(path) || looks_like_program(&head) || is_executable {
        return Err(refusal());
    }
    let target = Target {
        location: view.root.absolute(path.real()).into(),
        shown: path.to_string(),
    };
    Ok(Plan::new(target).reads(path).based_on(open.stamp.version()))
}

fn is_named_as_document(path: &WorkspacePath) -> bool {
    let extension = path.real().extension().unwrap_or_default();
    DOCUMENTS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

/// Some desktops go by a file's contents and not by its name.
fn looks_like_program(head: &[u8]) -> bool {
    let script_starts = ["#!", "<!doctype", "<html", "<script", "<svg", "<?xml"];
    let text = String::from_utf8_lossy(head).trim_start().to_lowercase();
    infer::is_app(head)
        || text.contains("[desktop entry]")
        || script_starts.iter().any(|start| text.starts_with(start))
}

fn refusal() -> ToolError {
    ErrorCode::AccessDenied.with(format!(
        "Only http and https URLs can be opened, and files that are not programs and end in: {}.",
        DOCUMENTS.join(", ")
    ))
}
