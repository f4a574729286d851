//! `capture_screen` and `capture_camera_snapshot`, which differ only in the programs that they
//! call.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::config::HostCommand;
use crate::contract::{Call, ErrorCode, Permission, Plan, Result, Time, Tool, ToolSpec};
use crate::sandbox::capture::{self, Source};
use crate::tools::media::{Media, image_type};
use crate::tools::{NoArguments, Workspace};

pub(super) struct Capture {
    pub source: Source,
    pub command: Option<HostCommand>,
    pub output_dir: String,
    pub workspace: Workspace,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    media: Vec<Media>,
}

impl Tool for Capture {
    type Input = NoArguments;
    type Output = Output;
    type Prepared = ();

    fn spec(&self) -> ToolSpec {
        let source = self.source.name();
        let programs = self.source.usual_programs().join(", ");
        let (name, description) = match self.source {
            Source::Screen => ("capture_screen", "Take a picture of the user's screen."),
            Source::Camera => (
                "capture_camera_snapshot",
                "Take a picture with the user's camera.",
            ),
        };
        super::desktop_tool(name, description)
            .permissions([Permission::Write, Permission::Execute])
            .only_adds()
            .example(json!({}))
            .error(
                ErrorCode::ToolFailed,
                "No program gave a picture. The detail says what each one did.",
            )
            .security(format!(
                "Off until `desktop.{source}` is set. It runs `desktop.{source}_command`, or the \
                 first that works of {programs}, outside the sandbox. \
                 The picture is saved in `desktop.output_dir`."
            ))
    }

    async fn plan(&self, call: &Call, _: NoArguments) -> Result<Plan<()>> {
        let preposition = match self.source {
            Source::Screen => "of the",
            Source::Camera => "with the",
        };
        let action = format!("Take a picture {preposition} {}", self.source.name());
        let saving = self.workspace.plan_files_in(call, &self.output_dir).await?;
        Ok(Plan::new(())
            .acts(&action)
            .effect(saving)
            .summary(action)
            .warning("The agent sees all that is in view."))
    }

    async fn run(&self, call: &Call, (): ()) -> Result<Output> {
        let source = self.source.name();
        let workspace = &self.workspace;
        let failed = |cause: &str| {
            ErrorCode::ToolFailed.with(format!(
                "No picture was taken: {cause}. The operator can set desktop.{source}_command."
            ))
        };
        let taking = capture::take(self.source, self.command.as_ref(), workspace.root.path());
        let Some(taken) = call.cancel.run_until_cancelled(taking).await else {
            return Err(ErrorCode::Cancelled.with("The call was stopped, and no picture was kept."));
        };
        let bytes = taken.map_err(|cause| failed(&cause))?;
        let Some(mime_type) = image_type(&bytes) else {
            return Err(failed("what the program gave is no image"));
        };
        let extension = &mime_type["image/".len()..];
        let time = Time::now().to_string().replace([':', '.'], "-");
        let name = format!("{source}-{time}.{extension}");
        workspace
            .add_files(call, &self.output_dir, vec![(name.clone(), bytes)])
            .await?;
        let media = workspace
            .publish_from(call, &self.output_dir, &name)
            .await?;
        Ok(Output { media: vec![media] })
    }
}
