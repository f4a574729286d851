//! `undo_change`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::reversal::{self, Reversal};
use crate::contract::{Call, CallId, ErrorCode, Plan, Result, Tool, ToolSpec};
use crate::store::{CallQueries, ChangeFilter};
use crate::tools::Workspace;

pub(in crate::tools::files) struct UndoChange(pub Workspace, pub CallQueries);

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::files) struct Input {
    /// The call_id in the reply of the write, edit, move, delete or undo to reverse.
    call_id: String,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::tools::files) struct Output {
    /// The paths that were put back as they were.
    restored: Vec<String>,
    /// Pass it to `undo_change` to reverse this.
    call_id: String,
}

impl Tool for UndoChange {
    type Input = Input;
    type Output = Output;
    type Prepared = Reversal;

    fn spec(&self) -> ToolSpec {
        crate::tools::files::changing_tool(
            "undo_change",
            "Reverse one of your earlier file changes. Undo later changes to the same file first. What a command changed cannot be undone.",
        )
        .example(json!({"call_id": "0194f1a2-7c3e-7b10-8a55-3f2d9c6e1b07"}))
        .error(ErrorCode::NotFound, "The call is another token's, changed no file, or has left the journal.")
        .error(ErrorCode::Conflict, "A file has changed since, the call is already undone, or it was too large to journal.")
        .security("A later change is never overwritten: at any conflict, nothing is restored.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Reversal>> {
        let (id, token) = (input.call_id.trim().parse::<CallId>()?, &call.context.token);
        let filter = ChangeFilter {
            call_id: Some(id),
            token: Some(token.name.clone()),
            since: Some(token.created),
            session: None,
        };
        let mut plan = reversal::plan(&self.0, call, &filter).await?;
        let reversal = &mut plan.prepared;
        if let Some((_, obstacle)) = reversal.conflicts.pop() {
            let advice = "Nothing was restored. Undo the later change first, or edit the file.";
            return Err(obstacle
                .cause
                .code
                .with(format!("{} {advice}", obstacle.cause.detail)));
        }
        if let Some((_, undoer)) = reversal.already_undone.first() {
            return Err(ErrorCode::Conflict.with(format!(
                "That call was already undone by {undoer}. To redo it, undo that call."
            )));
        }
        if !reversal.too_large.is_empty() {
            return Err(ErrorCode::Conflict
                .with("That change was too large for the journal, so it cannot be undone."));
        }
        if reversal.journalled.is_empty() {
            let record = self
                .1
                .get(id)
                .await?
                .map(|(record, _)| record)
                .filter(|record| token.owns(&record.token, record.time));
            return Err(ErrorCode::NotFound.with(match record {
                Some(record) => format!(
                    "The journal has nothing of that {} call: it changed no file through a file tool, or it is too old.",
                    record.tool
                ),
                None => "This token made no call with that id. Use the call_id from the reply of your change.".to_owned(),
            }));
        }
        Ok(plan)
    }

    async fn run(&self, call: &Call, reversal: Reversal) -> Result<Output> {
        reversal
            .change
            .commit(&self.0.journal, call)
            .await
            .map(|_| Output {
                restored: reversal.restored,
                call_id: call.id.to_string(),
            })
    }
}
