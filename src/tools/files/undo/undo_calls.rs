//! The tool behind `POST /v1/undo`. Being a tool gives the operator's undo a call's locks, record and journal.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::reversal;
use crate::contract::undo::{self, Conflict, NotUndoable, UndoReport, UndoRequest};
use crate::contract::{Approval, Call, Effect, ErrorCode, Plan, Result, Tool, ToolSpec};
use crate::store::{CallFilter, CallQueries, CallRecord, ChangeFilter};
use crate::tools::{Change, Workspace};

/// How many of the latest changing calls are checked for being outside the journal.
const CHECKED_CALLS: u32 = 1000;

pub(in crate::tools::files) struct UndoCalls(pub Workspace, pub CallQueries);

#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub(in crate::tools::files) struct Output(#[schemars(with = "serde_json::Value")] UndoReport);

impl Tool for UndoCalls {
    type Input = UndoRequest;
    type Output = Output;
    type Prepared = (Option<Change>, UndoReport);

    fn spec(&self) -> ToolSpec {
        let spec = crate::tools::files::changing_tool(
            undo::TOOL,
            "Undo one call, a conversation, or all since a time.",
        );
        ToolSpec {
            internal: true,
            ..spec
                .approval(Approval::Never)
                .polls()
                .example(json!({"session": "chat-1"}))
        }
    }

    async fn plan(&self, call: &Call, request: UndoRequest) -> Result<Plan<Self::Prepared>> {
        let UndoRequest {
            call_id,
            token,
            session,
            since,
            dry_run,
            skip_conflicts,
        } = request;
        let filter = ChangeFilter {
            call_id: call_id.as_deref().map(str::parse).transpose()?,
            token,
            session,
            since,
        };
        if matches!(
            filter,
            ChangeFilter {
                call_id: None,
                token: None,
                session: None,
                since: None
            }
        ) {
            return Err(ErrorCode::InvalidRequest
                .with("Say what to undo: call_id, or any of token, session and since."));
        }
        let Plan {
            prepared: reversal,
            intent,
        } = reversal::plan(&self.0, call, &filter).await?;

        let mut not_undoable = Vec::new();
        for record in self.calls_in(&filter).await? {
            let id = record.call_id.to_string();
            let is_write = |effect: &Effect| matches!(effect, Effect::Write { .. });
            let only_writes = record.effects.iter().flatten().all(is_write);
            let reason = if reversal.too_large.contains(&id) {
                "It was too large for the journal."
            } else if let Some((_, undoer)) = reversal
                .already_undone
                .iter()
                .find(|(undone, _)| filter.call_id.is_some() && *undone == id)
            {
                &format!("It was already undone by {undoer}.")
            } else if reversal.journalled.contains(&id) {
                continue;
            } else if record.changed && !only_writes {
                "What commands and outside services change is not journalled."
            } else if filter.call_id.is_some()
                || record
                    .diff
                    .as_ref()
                    .is_some_and(|diff| !diff.is_empty() && record.outcome == CallRecord::OK)
            {
                "The journal has nothing of it: it changed no file, or it is too old."
            } else {
                continue;
            };
            not_undoable.push(NotUndoable {
                call_id: id,
                tool: record.tool,
                arguments: record.arguments,
                reason: reason.to_owned(),
            });
        }

        let conflicts = reversal.conflicts.into_iter();
        let conflicts: Vec<_> = conflicts
            .map(|(call_id, obstacle)| Conflict {
                call_id,
                path: obstacle.path,
                reason: obstacle.cause.detail,
            })
            .collect();
        let is_blocked = !conflicts.is_empty() && !skip_conflicts;
        let restored = if is_blocked {
            Vec::new()
        } else {
            reversal.restored
        };
        let report = UndoReport {
            call_id: call.id,
            dry_run,
            restored,
            conflicts,
            not_undoable,
        };
        Ok(match dry_run || is_blocked {
            true => Plan::new((None, report)).exempt("dry_run"),
            false => Plan {
                prepared: (Some(reversal.change), report),
                intent,
            },
        })
    }

    async fn run(&self, call: &Call, (change, report): Self::Prepared) -> Result<Output> {
        if let Some(change) = change {
            change.commit(&self.0.journal, call).await?;
        }
        Ok(Output(report))
    }
}

impl UndoCalls {
    async fn calls_in(
        &self,
        ChangeFilter {
            call_id,
            token,
            session,
            since,
        }: &ChangeFilter,
    ) -> Result<Vec<CallRecord>> {
        if let Some(id) = call_id {
            let unknown =
                || ErrorCode::NotFound.with("No call has that id. Find it with GET /v1/calls.");
            return Ok(vec![self.1.get(*id).await?.ok_or_else(unknown)?.0]);
        }
        let filter = CallFilter {
            token: token.clone(),
            session: session.clone(),
            since: *since,
            changed: Some(true),
            ..CallFilter::default()
        };
        Ok(self
            .1
            .list(&filter, CHECKED_CALLS)
            .await?
            .into_iter()
            .map(|(_, record)| record)
            .collect())
    }
}
