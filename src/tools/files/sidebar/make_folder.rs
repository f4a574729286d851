//! `write_file` for the sidebar's new folder.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::contract::{Call, Effect, ErrorCode, Plan, Result, Tool, ToolSpec, blocking};
use crate::sandbox::files::{Kind, LastLink};
use crate::tools::files::changing_tool;
use crate::tools::workspace::Locked;
use crate::tools::workspace::PlannedStep;
use crate::tools::{Change, Workspace};

pub(in crate::tools::files) struct MakeFolder(pub Workspace);

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::files) struct Input {
    path: String,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::tools::files) struct Output {
    path: String,
}

impl Tool for MakeFolder {
    type Input = Input;
    type Output = Output;
    type Prepared = (Change, Output);

    fn spec(&self) -> ToolSpec {
        changing_tool("write_file", "Make a folder, unless it is there.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let Locked {
            view,
            places: [place],
            lock,
        } = self.0.lock(call, [&input.path], LastLink::Follow).await?;
        let max_journalled = self.0.journal.max_change();
        blocking(move || {
            let path = place.path;
            view.check_change(path.real(), true)?;
            let mut steps = PlannedStep::make_parents(&view, path.real())?;
            match place.kind {
                None => steps.push(PlannedStep::make_folder(path.real())),
                Some(Kind::Directory) => {}
                Some(_) => {
                    return Err(ErrorCode::Conflict.with(format!(
                        "{} exists already, and is no folder. Choose another name.",
                        path.quoted()
                    )));
                }
            }
            let output = Output {
                path: view.show_absolute(path.real()),
            };
            let change = Change::new(view, lock, steps, max_journalled);
            let footprint = change.footprint();
            Ok(Plan::new((change, output))
                .footprint(footprint)
                .effect(Effect::Write {
                    path: path.in_workspace(),
                    recursive: false,
                })
                .summary(format!("Make the folder {}", path.in_workspace())))
        })
        .await
    }

    async fn run(&self, call: &Call, (change, output): Self::Prepared) -> Result<Output> {
        change.commit(&self.0.journal, call).await?;
        Ok(output)
    }
}
