//! `undo_change`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::reversal::{self, Reversal};
use super::skips::Cause;
use crate::contract::undo::{self, UndoStep};
use crate::contract::{
    Call, CallId, ErrorCode, Origin, Plan, Result, Tool, ToolError, ToolSpec, blocking,
};
use crate::store::{CallQueries, ChangeFilter};
use crate::tools::files::plain;
use crate::tools::{Change, Workspace};

pub(super) const NAME: &str = "undo_change";

pub(in crate::tools::files) struct UndoChange {
    pub workspace: Workspace,
    pub calls: CallQueries,
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::files) struct Input {
    /// The call_id in the reply of the write, edit, move, delete, command or undo to reverse.
    call_id: String,
    /// Take back only these files or folders of it.
    paths: Option<Vec<String>>,
    /// Only say what would happen.
    #[serde(default)]
    dry_run: bool,
    /// The plan from a dry run. The undo is refused if it would now do anything else.
    expected_plan: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::tools::files) struct Output {
    /// The paths that were put back as they were.
    restored: Vec<String>,
    /// What happened at each path.
    steps: Vec<UndoStep>,
    /// Paths of the call that could not come back. The note says why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    not_restored: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// Names what this undo does, for `expected_plan`.
    plan: String,
    /// Pass it to `undo_change` to reverse this.
    call_id: String,
}

impl Tool for UndoChange {
    type Input = Input;
    type Output = Output;
    /// A dry run has no change.
    type Prepared = (Option<Change>, Output);

    fn spec(&self) -> ToolSpec {
        let description = "Reverse one of your earlier file changes, or all that a command \
                           changed. Undo later changes to the same file first.";
        crate::tools::files::changing_tool(NAME, description)
            .text_form(plain::undone)
            .example(json!({"call_id": "0194f1a2-7c3e-7b10-8a55-3f2d9c6e1b07"}))
            .error(
                ErrorCode::NotFound,
                "The call is another token's, changed no file, or changed none of `paths`.",
            )
            .error(
                ErrorCode::Conflict,
                "A file has changed since, the call is already undone, its old contents were not \
                 kept, or the undo could not itself be undone.",
            )
            .security("A later change is never overwritten: at any conflict, nothing is restored.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let id = self.resolve_call_id(call, input.call_id.trim()).await?;
        if call.context.origin == Origin::OpenWebuiModel {
            self.refuse_users_own_change(call, id).await?;
        }
        let token = &call.context.token;
        let filter = ChangeFilter {
            call_id: Some(id),
            token: Some(token.name.clone()),
            since: Some(token.created),
            ..ChangeFilter::default()
        };
        // Models fill in an optional argument with an empty value.
        let paths = input.paths.filter(|paths| !paths.is_empty());
        let expected_plan = input.expected_plan.filter(|plan| !plan.is_empty());
        let Plan {
            prepared: reversal,
            intent,
        } = reversal::plan(&self.workspace, call, filter, paths, false).await?;

        let mut not_restored = Vec::new();
        let mut reasons = Vec::new();
        for skipped in reversal.skipped {
            match skipped.cause {
                Cause::Conflict(obstacle) => return Err(conflict_error(obstacle.cause)),
                Cause::NotUndoable(reason) => reasons.push(reason),
            }
            not_restored.extend(skipped.paths);
        }
        reasons.dedup();
        if reversal.change.is_empty() {
            if let Some(reason) = reasons.first().or(reversal.notes.first()) {
                return Err(
                    ErrorCode::Conflict.with(format!("That call cannot be undone. {reason}"))
                );
            }
            if reversal.journalled.is_empty() {
                return Err(self.not_journalled(call, id).await?);
            }
            return Err(self.already_undone(id).await?);
        }
        if !reversal.change.is_undoable() {
            return Err(ErrorCode::Conflict.with(
                "This undo would remove more than the journal keeps, so it could not be redone. \
                 Nothing was restored. Undo it in parts with paths, or ask the operator.",
            ));
        }
        let plan = undo::plan_id(reversal.fingerprint);
        Reversal::check_expected(expected_plan.as_deref(), &plan)?;

        let dry_run_note = input.dry_run.then_some(plain::DRY_RUN_NOTE);
        let remarks = reasons.iter().chain(&reversal.notes).map(String::as_str);
        let output = Output {
            restored: reversal.restored,
            steps: reversal.steps,
            not_restored,
            note: crate::tools::files::note(dry_run_note.into_iter().chain(remarks)),
            plan,
            call_id: call.id.to_string(),
        };
        if input.dry_run {
            return Ok(Plan::new((None, output)).exempt("dry_run"));
        }
        Ok(Plan {
            prepared: (Some(reversal.change), output),
            intent,
        })
    }

    async fn run(&self, call: &Call, (change, output): Self::Prepared) -> Result<Output> {
        if let Some(change) = change {
            change.commit(&self.workspace.journal, call).await?;
        }
        Ok(output)
    }
}

fn conflict_error(cause: ToolError) -> ToolError {
    let advice = "Nothing was restored. Undo the later change first, or edit the file.";
    cause.code.with(format!("{} {advice}", cause.detail))
}

impl UndoChange {
    /// A model may give the short form of an id.
    async fn resolve_call_id(&self, call: &Call, id: &str) -> Result<CallId> {
        if CallId::is_short_form(id)
            && let Some(whole) = self
                .calls
                .id_of_change(call.context.token_name(), id)
                .await?
        {
            return whole.parse();
        }
        id.parse()
    }

    /// In Open WebUI, the person's clicks and shell are recorded under the model's token.
    async fn refuse_users_own_change(&self, call: &Call, id: CallId) -> Result<()> {
        if let Some((record, _)) = self.calls.get(id).await?
            && call.context.token.owns(&record.token, record.time)
            && record.via == Origin::OpenWebuiPage.door()
        {
            return Err(ErrorCode::AccessDenied
                .with("The user made that change themselves, so only the operator can undo it."));
        }
        Ok(())
    }

    async fn already_undone(&self, id: CallId) -> Result<ToolError> {
        let journal = Arc::clone(&self.workspace.journal);
        let detail = match blocking(move || journal.undoer_of(id)).await? {
            Some(undoer) => {
                format!("That call was already undone by {undoer}. To redo it, undo that call.")
            }
            None => "Nothing of that call is left to undo.".to_owned(),
        };
        Ok(ErrorCode::Conflict.with(detail))
    }

    async fn not_journalled(&self, call: &Call, id: CallId) -> Result<ToolError> {
        let record = self.calls.get(id).await?.map(|(record, _)| record);
        let token = &call.context.token;
        let detail = match record.filter(|record| token.owns(&record.token, record.time)) {
            Some(record) => format!(
                "The journal has nothing of that {} call: it changed no file, it ran with undo \
                 off, or it is too old.",
                record.tool
            ),
            None => "This token made no call with that id. \
                     Use the call_id from the reply of your change."
                .to_owned(),
        };
        Ok(ErrorCode::NotFound.with(detail))
    }
}
