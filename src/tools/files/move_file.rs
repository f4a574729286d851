//! `move_file`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::deny_checks::{check_move_against_deny_list, refuse_link_to_denied};
use crate::contract::{Call, Effect, ErrorCode, Plan, Result, Tool, ToolSpec, blocking};
use crate::sandbox::files::{Kind, LastLink, explain};
use crate::tools::workspace::Locked;
use crate::tools::workspace::PlannedStep;
use crate::tools::{Change, Workspace};

pub(super) struct MoveFile(pub Workspace);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// The file or folder to move. A link is moved itself.
    source: String,
    /// Its new path, name included. Missing folders are made.
    destination: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    source: String,
    destination: String,
    /// Pass it to `undo_change` to reverse this.
    call_id: String,
}

impl Tool for MoveFile {
    type Input = Input;
    type Output = Output;
    type Prepared = (Change, Output);

    fn spec(&self) -> ToolSpec {
        super::changing_tool(
            "move_file",
            "Move or rename a file or folder. It never replaces anything.",
        )
        .text_form(super::plain::moved)
        .example(json!({"source": "draft.md", "destination": "docs/guide.md"}))
        .error(ErrorCode::NotFound, "The source does not exist.")
        .error(ErrorCode::Conflict, "The destination exists.")
        .security(
            "A folder is not moved if that would take a file in it onto the deny list or off it.",
        )
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let Locked {
            view,
            places: [source, destination],
            lock,
        } = self
            .0
            .lock(call, [&input.source, &input.destination], LastLink::Keep)
            .await?;
        let call = call.clone();
        let max_journalled = self.0.journal.max_change();
        blocking(move || {
            let recursive = source.kind == Some(Kind::Directory);
            let from = view.check_exists(source)?.path;
            let to = destination.path;
            view.check_change(from.real(), recursive)?;
            if destination.kind.is_some() {
                return Err(ErrorCode::Conflict.with(format!(
                    "{} exists already, so nothing was moved. \
                     Give the whole new path, name included, or delete what is there.",
                    to.quoted()
                )));
            }
            view.check_change(to.real(), recursive)?;
            let names_a_folder = !recursive && input.destination.ends_with('/');
            if to.real().starts_with(from.real()) || names_a_folder {
                return Err(ErrorCode::InvalidArguments.with(
                    "destination must be the whole new path, name included, outside source.",
                ));
            }
            let found = view
                .root
                .inspect_contents(from.real(), |size| size <= max_journalled, &call.cancel)
                .map_err(|error| explain(&from, error))?;
            if recursive {
                check_move_against_deny_list(&view, &call, from.real(), to.real())?;
            } else {
                refuse_link_to_denied(&view, from.real())?;
            }
            let version = found.stamp.map(|stamp| stamp.version()).unwrap_or_default();
            let mut steps = PlannedStep::make_parents(&view, to.real())?;
            steps.push(PlannedStep::moving(from.real(), to.real(), found));
            let output = Output {
                source: from.to_string(),
                destination: to.to_string(),
                call_id: call.id.to_string(),
            };
            let change = Change::new(view, lock, steps, max_journalled);
            let footprint = change.footprint();
            Ok(Plan::new((change, output))
                .footprint(footprint)
                .effect(Effect::Write {
                    path: from.in_workspace(),
                    recursive,
                })
                .effect(Effect::Write {
                    path: to.in_workspace(),
                    recursive,
                })
                .summary(format!(
                    "Move {} to {}",
                    from.in_workspace(),
                    to.in_workspace()
                ))
                .based_on(version))
        })
        .await
    }

    async fn run(&self, call: &Call, (change, output): Self::Prepared) -> Result<Output> {
        change.commit(&self.0.journal, call).await?;
        Ok(output)
    }
}
