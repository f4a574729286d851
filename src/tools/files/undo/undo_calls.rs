//! The tool behind `POST /v1/undo`. Being a tool gives the operator's undo a call's locks, record
//! and journal.

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::reversal::{self, PATHS_IN_NOTE, Reversal};
use super::skips::Cause;
use super::unjournalled;
use crate::contract::undo::{self, Conflict, NotUndoable, UndoReport, UndoRequest};
use crate::contract::{
    Approval, Call, ErrorCode, Origin, Plan, Result, Tool, ToolSpec, blocking, json, text,
};
use crate::store::{CallQueries, CallRecord, ChangeFilter};
use crate::tools::{Change, Workspace};

pub(in crate::tools::files) struct UndoCalls {
    pub workspace: Workspace,
    pub calls: CallQueries,
}

#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub(in crate::tools::files) struct Output(#[schemars(with = "serde_json::Value")] UndoReport);

impl Tool for UndoCalls {
    type Input = UndoRequest;
    type Output = Output;
    type Prepared = (Option<Change>, UndoReport);

    fn spec(&self) -> ToolSpec {
        let description = "Undo one call, a conversation, or all since a time.";
        let spec = crate::tools::files::changing_tool(undo::TOOL, description)
            .approval(Approval::Never)
            .polls()
            .example(json!({"session": "chat-1"}));
        ToolSpec {
            internal: true,
            ..spec
        }
    }

    async fn plan(&self, call: &Call, request: UndoRequest) -> Result<Plan<Self::Prepared>> {
        let filter = filter_of(&request)?;
        let named_call = self.named_call(&filter).await?;
        let planning = reversal::plan(
            &self.workspace,
            call,
            filter.clone(),
            request.paths.clone(),
            request.force,
        );
        let Plan {
            prepared: mut reversal,
            intent,
        } = planning.await?;

        let (conflicts, mut not_undoable) = self.split_skipped_by_cause(&mut reversal).await?;
        // Named paths are checked against the disk, so what else ran has no bearing on them.
        if request.paths.is_none() {
            let is_idle =
                conflicts.is_empty() && not_undoable.is_empty() && reversal.change.is_empty();
            let outside = self
                .outside_journal(&filter, named_call, &reversal, is_idle)
                .await?;
            not_undoable.extend(outside);
        }
        if filter.call_id.is_none() {
            let warning = self.warning_of_own_work(&reversal).await?;
            reversal.notes.extend(warning);
        }
        let is_blocked = !conflicts.is_empty() && !request.skip_conflicts;
        if is_blocked {
            reversal.restored.clear();
            reversal.steps.clear();
            reversal.notes.clear();
        }
        let what_stays = (is_blocked, &conflicts, &not_undoable);
        let plan = json::hash(&(reversal.fingerprint.as_bytes(), what_stays));
        let diff = if request.dry_run && !is_blocked {
            intent.preview.diff.clone()
        } else {
            None
        };
        let report = UndoReport {
            call_id: call.id,
            dry_run: request.dry_run,
            plan: undo::plan_id(plan),
            redoable: is_blocked || reversal.change.is_undoable(),
            restored: reversal.restored,
            steps: reversal.steps,
            diff,
            conflicts,
            tied_paths: reversal.tied_paths,
            not_undoable,
            notes: reversal.notes,
        };
        Reversal::check_expected(request.expected_plan.as_deref(), &report.plan)?;
        if request.dry_run || is_blocked || reversal.change.is_empty() {
            return Ok(Plan::new((None, report)).exempt("dry_run"));
        }
        if !report.redoable && !request.force {
            return Err(ErrorCode::Conflict.with(
                "This undo would remove or replace more than the journal keeps \
                 (undo.max_change_mb), so it could not be redone. Nothing was undone. \
                 Undo it in parts, by call or by path, or use force.",
            ));
        }
        Ok(Plan {
            prepared: (Some(reversal.change), report),
            intent,
        })
    }

    async fn run(&self, call: &Call, (change, report): Self::Prepared) -> Result<Output> {
        if let Some(change) = change {
            change.commit(&self.workspace.journal, call).await?;
        }
        Ok(Output(report))
    }
}

fn filter_of(request: &UndoRequest) -> Result<ChangeFilter> {
    let names_calls = request.call_id.is_some()
        || request.token.is_some()
        || request.session.is_some()
        || request.since.is_some();
    if !names_calls && request.paths.is_none() {
        return Err(ErrorCode::InvalidRequest
            .with("Say what to undo: call_id, or any of token, session, since and paths."));
    }
    Ok(ChangeFilter {
        call_id: request.call_id.as_deref().map(str::parse).transpose()?,
        token: request.token.clone(),
        session: request.session.clone(),
        since: request.since,
        ..ChangeFilter::default()
    })
}

impl UndoCalls {
    async fn named_call(&self, filter: &ChangeFilter) -> Result<Option<CallRecord>> {
        let Some(id) = filter.call_id else {
            return Ok(None);
        };
        Ok(self.calls.get(id).await?.map(|(record, _)| record))
    }

    /// In Open WebUI, the person's clicks and shell are part of the model's conversation.
    async fn warning_of_own_work(&self, reversal: &Reversal) -> Result<Option<String>> {
        let mut own_calls = self
            .calls
            .get_many(reversal.reversed.keys().collect())
            .await?;
        own_calls.retain(|call| call.via == Origin::OpenWebuiPage.door());
        let paths_of = |call: &CallRecord| reversal.reversed.get(&call.call_id.to_string());
        let paths: BTreeSet<_> = own_calls.iter().filter_map(paths_of).flatten().collect();
        if paths.is_empty() {
            return Ok(None);
        }
        let named: Vec<_> = paths
            .iter()
            .take(PATHS_IN_NOTE)
            .map(|path| text::quoted(path))
            .collect();
        Ok(Some(format!(
            "This takes back the user's own work in Open WebUI's sidebar or shell too, such as {}.",
            named.join(", ")
        )))
    }

    async fn split_skipped_by_cause(
        &self,
        reversal: &mut Reversal,
    ) -> Result<(Vec<Conflict>, Vec<NotUndoable>)> {
        let mut conflicts = Vec::new();
        let mut not_undoable = Vec::new();
        for skipped in reversal.skipped.drain(..) {
            match skipped.cause {
                Cause::Conflict(obstacle) => conflicts.push(Conflict {
                    call_id: skipped.call_id,
                    path: obstacle.path,
                    reason: obstacle.cause.detail,
                    paths: skipped.paths,
                }),
                Cause::NotUndoable(reason) => {
                    // The log may have dropped the call before the journal did.
                    let record = self.calls.get(skipped.call_id.parse()?).await?;
                    let (tool, arguments) = record
                        .map(|(call, _)| (call.tool, call.arguments))
                        .unwrap_or_default();
                    not_undoable.push(NotUndoable {
                        call_id: skipped.call_id,
                        tool,
                        arguments,
                        reason,
                        paths: skipped.paths,
                    });
                }
            }
        }
        Ok((conflicts, not_undoable))
    }

    /// `is_idle` says that the journal gave nothing to do, and nothing to report.
    async fn outside_journal(
        &self,
        filter: &ChangeFilter,
        named_call: Option<CallRecord>,
        reversal: &Reversal,
        is_idle: bool,
    ) -> Result<Vec<NotUndoable>> {
        let journal = Arc::clone(&self.workspace.journal);
        let markers_since = blocking(move || journal.markers_since()).await?;
        let Some(id) = filter.call_id else {
            return unjournalled::find(&self.calls, filter, &reversal.journalled, markers_since)
                .await;
        };
        if !is_idle {
            return Ok(Vec::new());
        }
        let record = named_call.ok_or_else(|| {
            ErrorCode::NotFound.with("No call has that id. Find it with GET /v1/calls.")
        })?;
        let reason = if reversal.journalled.is_empty() {
            let nothing = "The journal has nothing of it: it changed no file, or it is too old.";
            let reason = unjournalled::reason(&self.calls, &record, markers_since).await?;
            reason.unwrap_or(nothing).to_owned()
        } else {
            let journal = Arc::clone(&self.workspace.journal);
            match blocking(move || journal.undoer_of(id)).await? {
                Some(undoer) => format!("It was already undone by {undoer}."),
                None => "Nothing of it is left to undo.".to_owned(),
            }
        };
        Ok(vec![NotUndoable {
            paths: Vec::new(),
            ..unjournalled::entry(record, &reason)
        }])
    }
}
