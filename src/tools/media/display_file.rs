//! `display_file`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::contract::{Approval, Call, ErrorCode, Permission, Plan, Result, Tool, ToolSpec};
use crate::sandbox::files::{LastLink, View};
use crate::tools::Workspace;

pub(super) struct DisplayFile(pub Workspace);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// The file to show.
    path: String,
    /// Show it in the chat, and leave the viewer closed.
    inline: Option<bool>,
    /// The page or slide to open at.
    page: Option<u32>,
}

/// Open WebUI reads these, and fetches the file itself.
#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    /// Absolute, as the sidebar needs it.
    path: String,
    exists: bool,
    /// It gets a card in the chat.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    displayed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    page: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Tool for DisplayFile {
    type Input = Input;
    type Output = Output;
    type Prepared = Output;

    fn spec(&self) -> ToolSpec {
        let description = "Show a file to the user. Pass inline: true for a picture, a video \
                           or a sound, such as a chart or a ComfyUI result. \
                           Other files open in the viewer.";
        ToolSpec::new("display_file", description)
            .category("media")
            .for_open_webui()
            .permissions([Permission::Read])
            .approval(Approval::Never)
            .example(json!({"path": "plots/sales.png"}))
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Output>> {
        self.0.with_view(call, move |view| plan(&view, input)).await
    }

    async fn run(&self, _: &Call, output: Output) -> Result<Output> {
        Ok(output)
    }
}

fn plan(view: &View, input: Input) -> Result<Plan<Output>> {
    let (place, note) = match view.resolve_existing(&input.path) {
        Ok(place) => (place.file()?, None),
        Err(error) if error.code == ErrorCode::NotFound => {
            let missing = view.resolve(&input.path, LastLink::Follow)?;
            (missing, Some(error.detail))
        }
        Err(error) => return Err(error),
    };
    let exists = note.is_none();
    let kind = mime_guess::from_path(place.path.real()).first_or_octet_stream();
    let is_media = matches!(kind.type_().as_str(), "image" | "video" | "audio");
    let output = Output {
        path: view.show_absolute(place.path.real()),
        exists,
        displayed: exists && input.inline.unwrap_or(is_media),
        page: input.page,
        note,
    };
    Ok(Plan::new(output).reads(&place.path))
}
