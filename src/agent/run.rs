//! The agent loop: the model speaks, its calls go down the one call path, and the results go back
//! to the model.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc;
use utoipa::ToSchema;

use super::conversation::Conversation;
use super::formats::ToolCall;
use super::{Batch, Format, MAX_CALLS, Model};
use crate::contract::{CallId, ErrorCode, PerTokenLimit, Result, ToolContext, ToolError};
use crate::registry::{Patience, Registry, Reply};
use crate::store::Record;
use crate::upstream::model::Turn;

const MAX_RUNS_OF_A_TOKEN: usize = 16;

const NOT_RUN_OUT_OF_TOKENS: &str =
    "This call was not run, because your message ran out of tokens.";
const NOT_RUN_STILL_BUSY: &str = "This call was not run, because an earlier one is still running. \
    Make it again when that has ended.";

/// Why a run ended. `output_limit` means that the model ran out of tokens, and `failed` comes only with an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Termination {
    Completed,
    IterationLimit,
    NeedsApproval,
    Cancelled,
    OutputLimit,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct MadeCall {
    /// Its id in the log.
    pub call_id: CallId,
    pub tool: String,
    pub arguments: Value,
    /// `ok`, or an error code.
    pub outcome: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct RunOutcome {
    /// What the model said last.
    pub response: String,
    /// The whole conversation. Send it back to go on; a call that waited for approval is then made again.
    pub messages: Vec<Value>,
    pub tool_calls: Vec<MadeCall>,
    /// How often the model was asked.
    pub iterations: u32,
    pub termination: Termination,
    /// What the operator must decide, with `needs_approval`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// A link to that card in the console.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_url: Option<String>,
}

impl RunOutcome {
    fn at_start() -> Self {
        Self {
            response: String::new(),
            messages: Vec::new(),
            tool_calls: Vec::new(),
            iterations: 0,
            termination: Termination::Failed,
            approval_id: None,
            approval_url: None,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum RunEvent {
    Text {
        text: String,
    },
    ToolCall {
        tool: String,
        arguments: Value,
    },
    ToolResult(MadeCall),
    Done(RunOutcome),
    Error {
        #[serde(flatten)]
        error: ToolError,
        #[serde(flatten)]
        outcome: RunOutcome,
    },
}

pub(crate) struct Agent {
    registry: Arc<Registry>,
    model: Arc<Model>,
    limit: PerTokenLimit,
}

struct Run<'a> {
    agent: &'a Agent,
    batch: Batch<'a>,
    conversation: Conversation,
    outcome: RunOutcome,
    events: &'a mpsc::UnboundedSender<RunEvent>,
}

impl Agent {
    pub(crate) fn new(registry: Arc<Registry>, model: Arc<Model>) -> Self {
        Self {
            registry,
            model,
            limit: PerTokenLimit::new(MAX_RUNS_OF_A_TOKEN),
        }
    }

    /// The last event is `Done` or `Error`. Dropping the receiver stops the run.
    pub(crate) fn start(
        self: &Arc<Self>,
        context: &ToolContext,
        patience: Patience,
        messages: Vec<Value>,
        max_iterations: u32,
    ) -> Result<mpsc::UnboundedReceiver<RunEvent>> {
        let conversation = Conversation::new(messages)?;
        let halt = self.registry.halt();
        // Fails if no model is set up.
        self.model.service.url(&[])?;
        if self.registry.policy().paused {
            return Err(self.registry.halt_error());
        }
        let permit = self.limit.take_if_free(context).ok_or_else(|| {
            ErrorCode::RateLimited
                .with(format!(
                    "This token has {MAX_RUNS_OF_A_TOKEN} runs under way. Wait for one to end."
                ))
                .retry_after(std::time::Duration::from_secs(5))
        })?;
        // No person sees a call before it is made, whatever the token says.
        let context = Arc::new(ToolContext {
            unattended: true,
            inline_media: false,
            ..context.clone()
        });
        let agent = Arc::clone(self);
        let (events, receiver) = mpsc::unbounded_channel();
        self.registry.spawn(async move {
            let _permit = permit;
            let cancel = halt.child_token();
            let batch = Batch {
                registry: &agent.registry,
                context: Arc::clone(&context),
                patience,
                idempotency_key: None,
                via: "agent",
                cancel: cancel.clone(),
            };
            let cancel_when_abandoned = async {
                tokio::select! {
                    () = events.closed() => {}
                    () = context.token.ended() => {}
                }
                cancel.cancel();
                // The cancelled run ends by itself, and is still recorded.
                std::future::pending().await
            };
            let run = Run {
                agent: &agent,
                batch,
                conversation,
                outcome: RunOutcome::at_start(),
                events: &events,
            };
            let last_event = tokio::select! {
                last_event = run.finish(max_iterations) => last_event,
                never = cancel_when_abandoned => never,
            };
            drop(events.send(last_event));
        });
        Ok(receiver)
    }
}

impl Run<'_> {
    async fn finish(mut self, max_iterations: u32) -> RunEvent {
        let ending = self.converse(max_iterations).await;
        let registry = self.batch.registry;
        let outcome = RunOutcome {
            messages: self.conversation.messages,
            termination: *ending.as_ref().unwrap_or(&Termination::Failed),
            ..self.outcome
        };
        let recorded = record_run(registry, &self.batch.context, &outcome).await;
        match ending.and(recorded) {
            Ok(()) => RunEvent::Done(outcome),
            Err(error) => RunEvent::Error {
                error: ToolError {
                    detail: registry.secrets.mask(&error.detail).into_owned(),
                    ..error
                },
                outcome,
            },
        }
    }

    async fn converse(&mut self, max_iterations: u32) -> Result<Termination> {
        let mut calls = self.conversation.open_calls();
        loop {
            if let Some(termination) = self.make_calls(calls).await? {
                return Ok(termination);
            }
            if self.outcome.iterations == max_iterations {
                return Ok(Termination::IterationLimit);
            }
            let Some(turn) = self.ask_model().await? else {
                return Ok(Termination::Cancelled);
            };
            self.outcome.iterations += 1;
            self.outcome.response.clone_from(&turn.text);
            calls = self.conversation.add_turn(&turn);
            if turn.is_cut() {
                // The last call may be a part of what was meant, and the others may depend on it.
                for call in &calls {
                    self.conversation.add_text(call, NOT_RUN_OUT_OF_TOKENS);
                }
                return Ok(Termination::OutputLimit);
            }
            if calls.is_empty() {
                return Ok(Termination::Completed);
            }
        }
    }

    /// `None` if the run was cancelled meanwhile.
    async fn ask_model(&self) -> Result<Option<Turn>> {
        let tools = Format::Openai.definitions(
            self.batch.registry.listed(&self.batch.context).iter(),
            false,
        );
        let on_text = |text: &str| {
            if !text.is_empty() {
                self.emit(RunEvent::Text {
                    text: text.to_owned(),
                });
            }
        };
        let answer = self
            .agent
            .model
            .chat(&self.conversation.messages, &tools, on_text);
        let turn = self.batch.cancel.run_until_cancelled(answer).await;
        turn.transpose()
    }

    /// Reads go side by side. Nothing runs after a call that waits for approval, since it may
    /// depend on that call. Gives `None` if the run goes on.
    async fn make_calls(&mut self, calls: Vec<ToolCall>) -> Result<Option<Termination>> {
        if calls.len() > MAX_CALLS {
            return Err(ErrorCode::TooLarge.with(format!(
                "A message may hold {MAX_CALLS} calls, and the last one holds more."
            )));
        }
        let groups: Vec<_> = calls
            .chunk_by(|a, b| self.batch.is_read(a) && self.batch.is_read(b))
            .map(<[_]>::to_vec)
            .collect();
        let mut is_behind = false;
        for group in groups {
            if is_behind {
                for call in &group {
                    self.conversation.add_text(call, NOT_RUN_STILL_BUSY);
                }
                continue;
            }
            if self.batch.cancel.is_cancelled() {
                return Ok(Some(Termination::Cancelled));
            }
            for call in &group {
                self.emit(RunEvent::ToolCall {
                    tool: call.name.clone(),
                    arguments: parsed_arguments(call),
                });
            }
            for (call, reply) in self.batch.run(group).await {
                is_behind |= reply.goes_on() && !self.batch.is_read(&call);
                self.add_reply(&call, &reply);
            }
            if self.outcome.approval_id.is_some() {
                return Ok(Some(Termination::NeedsApproval));
            }
        }
        if self.batch.cancel.is_cancelled() {
            return Ok(Some(Termination::Cancelled));
        }
        Ok(None)
    }

    /// A send fails only once the receiver is gone, and that cancels the run anyway.
    fn emit(&self, event: RunEvent) {
        drop(self.events.send(event));
    }

    fn add_reply(&mut self, call: &ToolCall, reply: &Reply) {
        let outcome = match &reply.result {
            Ok(_) => "ok".to_owned(),
            Err(error) => error.code.to_string(),
        };
        let made = MadeCall {
            call_id: reply.call_id,
            tool: call.name.clone(),
            arguments: parsed_arguments(call),
            outcome,
        };
        self.emit(RunEvent::ToolResult(made.clone()));
        self.outcome.tool_calls.push(made);
        match &reply.result {
            Err(error) if error.code == ErrorCode::ApprovalRequired => {
                self.outcome.approval_id.clone_from(&error.approval_id);
                self.outcome.approval_url.clone_from(&error.approval_url);
            }
            _ => self.conversation.add_result(call, reply),
        }
    }
}

async fn record_run(
    registry: &Registry,
    context: &ToolContext,
    outcome: &RunOutcome,
) -> Result<()> {
    let session = context
        .session()
        .map(|session| registry.secrets.mask(session));
    let termination = serde_json::json!(outcome.termination);
    let record = Record::Run {
        token: context.token_name(),
        session: session.as_deref(),
        iterations: outcome.iterations,
        termination: termination.as_str().unwrap_or_default(),
    };
    Ok(registry.store.audit.append(&record).await?)
}

/// A model writes its arguments as JSON text. Text that does not parse stays as it is.
fn parsed_arguments(call: &ToolCall) -> Value {
    call.arguments
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_else(|| call.arguments.clone())
}
