//! Finding a call's tool, checking its arguments, and planning it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use blake3::Hash;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};

use super::{Attempt, Subject};
use crate::contract::{
    Approval, Effect, ErrorCode, Intent, Origin, Permission, Plan, Result, Run, ToolError,
    ToolForm, blocking, json,
};
use crate::registry::{DecidedBy, Registered, arguments};

/// Arguments of more bytes than this are read off the async threads.
const LARGE_ARGUMENTS: usize = 256 * 1024;
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(86_400);

impl Attempt {
    pub(super) async fn identify(
        &mut self,
        name: &str,
        arguments: BoxFuture<'static, Result<Value>>,
        form: ToolForm,
    ) -> Result<Subject> {
        let given = arguments.await;
        if let Ok(given) = &given {
            self.note_arguments(given);
        }
        self.decided_by(DecidedBy::Scope);
        let tool = self.find_tool(name, form)?;
        self.decided_by(DecidedBy::Arguments);
        let given = given?;
        let context = Arc::clone(&self.context);
        let is_large = json::exceeds(&given, LARGE_ARGUMENTS);
        let check = move || -> Result<Subject> {
            let arguments = Arc::new(arguments::normalise(&tool.shape, given)?);
            let caller = (
                &context.token.name,
                context.token.created,
                &context.session,
                &context.username,
                &context.working_directory,
                context.origin,
            );
            Ok(Subject {
                key: json::hash(&(caller, &tool.spec().name, form, &arguments)),
                tool,
                arguments,
                form,
            })
        };
        let subject = if is_large {
            blocking(check).await?
        } else {
            check()?
        };
        if self.record.arguments != *subject.arguments {
            self.note_arguments(&subject.arguments);
        }
        // The tool's name alone would not tell a reader of the log what was done.
        if !matches!(form, ToolForm::Plain | ToolForm::Raw)
            && let Some(recorded) = self.record.arguments.as_object_mut()
        {
            recorded.insert("action".to_owned(), serde_json::json!(form));
        }
        Ok(subject)
    }

    fn find_tool(&self, name: &str, form: ToolForm) -> Result<Arc<Registered>> {
        if let Some(internal) = self.registry.tools.internal(name)
            && self.context.token.is_operator()
        {
            return Ok(Arc::clone(internal));
        }
        Ok(self.registry.find(&self.context, name)?.in_form(form))
    }

    /// Reads an upload's body, unless the call would be refused whatever that holds.
    pub(super) async fn receive(
        &mut self,
        subject: Subject,
        body: BoxFuture<'static, Result<Map<String, Value>>>,
    ) -> Result<Subject> {
        drop(self.plan(&subject).await?);
        self.decided_by(DecidedBy::Arguments);
        let started = Instant::now();
        let Some(received) = self.wait_for(body, started + MAX_UPLOAD_TIME).await? else {
            let detail = "The upload took over a day, and nothing was written.";
            return Err(ErrorCode::Timeout.with(detail));
        };
        let facts = received?;
        // The caller's wait starts only once it has sent all.
        self.patience.wait += started.elapsed();
        let mut arguments = subject.arguments.as_object().cloned().unwrap_or_default();
        arguments.extend(facts);
        let arguments = std::future::ready(Ok(arguments.into())).boxed();
        self.identify(&subject.tool.spec().name, arguments, ToolForm::Raw)
            .await
    }

    /// Plans the call, and checks what its effects need.
    pub(super) async fn plan(&mut self, subject: &Subject) -> Result<Plan<Run>> {
        self.decided_by(DecidedBy::Plan);
        let planning = subject
            .tool
            .tool
            .plan(self.call(), Arc::clone(&subject.arguments));
        let planned = match self.wait_for(planning, self.reply_due()).await? {
            Some(planned) => planned,
            None => {
                self.cancel.cancel();
                Err(ErrorCode::Timeout.with(
                    "The call could not be prepared in time, and nothing was done. Send it again.",
                ))
            }
        };
        let mut plan = match planned {
            Ok(plan) => plan,
            Err(error) => return Err(self.note_failed_plan(subject, error)),
        };
        if plan.intent.preview.summary.is_empty() {
            plan.intent.preview.summary = format!("Call {}", self.record.tool);
        }
        let leaks = sends_out(&subject.tool, &plan.intent)
            && self.registry.secrets.are_in(&subject.arguments);
        if leaks {
            plan = plan.warning(
                "The arguments hold what looks like a key or a password, \
                 and this call can send it out.",
            );
        }
        plan.intent.always_asks |= leaks || subject.tool.approval == Approval::Always;
        self.note_intent(&plan.intent);
        self.decided_by(DecidedBy::Scope);
        self.check_permissions(&subject.tool, &plan.intent)?;
        if acts(&subject.tool, &plan.intent) && !self.may_repeat(&subject.tool) {
            self.decided_by(DecidedBy::LoopGuard);
            self.registry
                .loops
                .check(&loop_key(subject, &plan.intent))?;
        }
        Ok(plan)
    }

    /// Gives the error to reply with, which is the loop guard's if the call keeps failing alike.
    fn note_failed_plan(&mut self, subject: &Subject, error: ToolError) -> ToolError {
        if let Err(refusal) = self.count_repeat(&subject.tool, subject.key, Err(&error)) {
            self.decided_by(DecidedBy::LoopGuard);
            return refusal;
        }
        match error.code {
            ErrorCode::AccessDenied => self.decided_by(DecidedBy::Sandbox),
            ErrorCode::CommandNotAllowed => self.decided_by(DecidedBy::CommandList),
            _ => {}
        }
        error
    }

    fn check_permissions(&self, tool: &Registered, intent: &Intent) -> Result<()> {
        let spec = tool.spec();
        if spec.internal {
            return Ok(());
        }
        let scope = &self.registry.scope;
        for effect in &intent.effects {
            scope.check_permissions(&self.context, &spec.name, effect.permissions())?;
        }
        Ok(())
    }

    /// A page loads the same folder again and again, and is no model in a loop.
    fn may_repeat(&self, tool: &Registered) -> bool {
        tool.spec().polls || self.context.origin == Origin::OpenWebuiPage
    }

    pub(super) fn count_repeat(
        &self,
        tool: &Registered,
        key: Hash,
        result: Result<&Value, &ToolError>,
    ) -> Result<()> {
        if self.may_repeat(tool) {
            Ok(())
        } else {
            self.registry.loops.observe(key, result)
        }
    }
}

/// Whether the call must be on record before it runs, and must not be dropped halfway.
pub(super) fn acts(tool: &Registered, intent: &Intent) -> bool {
    intent
        .effects
        .iter()
        .any(|effect| effect.changes_something() || matches!(effect, Effect::Command(_)))
        || (tool.spec().may_change() && intent.exemption.is_none())
}

fn sends_out(tool: &Registered, intent: &Intent) -> bool {
    intent
        .effects
        .iter()
        .flat_map(Effect::permissions)
        .any(|needed| *needed == Permission::Network)
        || (tool.spec().permissions.contains(&Permission::Network) && intent.exemption.is_none())
}

/// The same call on a changed file is not a repeat.
pub(super) fn loop_key(subject: &Subject, intent: &Intent) -> Hash {
    if intent.basis.is_empty() {
        subject.key
    } else {
        json::hash(&(subject.key.to_hex().as_str(), &intent.basis))
    }
}
