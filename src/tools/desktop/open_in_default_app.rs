//! `open_in_default_app`

use std::ffi::OsString;
use std::io::Read;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use crate::contract::{Call, ErrorCode, Plan, Result, Tool, ToolSpec, blocking};
use crate::sandbox::files::explain;
use crate::sandbox::host;
use crate::tools::Workspace;
use crate::upstream::web::host_of;

/// Kinds that a viewer shows and nothing runs. HTML and SVG hold scripts, and older office formats hold macros.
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

impl Tool for OpenInDefaultApp {
    type Input = Input;
    type Output = Output;
    /// What the desktop is given, and how the agent knows it.
    type Prepared = (OsString, String);

    fn spec(&self) -> ToolSpec {
        super::desktop_tool("open_in_default_app", "Show a web page or a workspace document on the user's desktop.")
            .example(json!({"target": "reports/summary.pdf"}))
            .error(
                ErrorCode::AccessDenied,
                "The target is something that the desktop might run, or is outside the workspace.",
            )
            .error(ErrorCode::ToolFailed, "`xdg-open` is missing, or there is no desktop.")
            .security(format!(
                "Off until `desktop.open` is set. The viewer runs outside the sandbox. Files must end in one of: {}.",
                DOCUMENTS.join(", ")
            ))
    }

    async fn plan(&self, call: &Call, Input { target }: Input) -> Result<Plan<Self::Prepared>> {
        let refusal = || {
            ErrorCode::AccessDenied.with(format!(
                "Only http and https URLs can be opened, and files that are not programs and end in: {}.",
                DOCUMENTS.join(", ")
            ))
        };
        let plan = match Url::parse(&target) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => {
                Plan::new((url.as_str().into(), url.to_string())).contacts(host_of(&url))
            }
            Ok(_) => return Err(refusal()),
            Err(_) => {
                let (view, place) = self.0.locate_existing(call, &target).await?;
                let path = place.file()?.path;
                blocking(move || {
                    let (open, mut head) = (
                        view.root
                            .open_file(path.real())
                            .map_err(|errno| explain(&path, errno))?,
                        Vec::new(),
                    );
                    (&open.file)
                        .take(4096)
                        .read_to_end(&mut head)
                        .map_err(|error| explain(&path, error))?;
                    let is_document = path.real().extension().is_some_and(|ending| {
                        DOCUMENTS
                            .iter()
                            .any(|known| ending.eq_ignore_ascii_case(known))
                    });
                    // Some desktops go by a file's contents and not by its name.
                    let text = String::from_utf8_lossy(&head).trim_start().to_lowercase();
                    let is_program = infer::is_app(&head)
                        || text.contains("[desktop entry]")
                        || ["#!", "<!doctype", "<html", "<script", "<svg", "<?xml"]
                            .iter()
                            .any(|start| text.starts_with(start));
                    if !is_document || is_program || open.stamp.attributes().mode & 0o111 != 0 {
                        return Err(refusal());
                    }
                    Ok(
                        Plan::new((view.root.absolute(path.real()).into(), path.to_string()))
                            .reads(&path)
                            .based_on(open.stamp.version()),
                    )
                })
                .await?
            }
        };
        let summary = format!("Open {} on the desktop", plan.prepared.1);
        Ok(plan
            .acts("Open a viewer")
            .summary(summary)
            .warning("The viewer runs outside the sandbox."))
    }

    async fn run(&self, _: &Call, (target, shown): Self::Prepared) -> Result<Output> {
        match host::open_on_desktop(self.0.root.path(), &target).await {
            Ok(()) => Ok(Output { message: format!("Opened {shown}.") }),
            Err(error) => Err(ErrorCode::ToolFailed.with(format!(
                "It could not be opened: {error}. The daemon may have no desktop; tell the user where it is."
            ))),
        }
    }
}
