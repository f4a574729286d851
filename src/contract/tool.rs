//! The `Tool` trait, and what a tool declares about itself.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::plain::{PlainText, TextForm};
use super::{Call, ErrorCode, GrantLimit, Permission, Plan, ToolError};

/// Something that an agent can call. A tool declares, and the registry decides and records.
///
/// The schemas come from the input and output types, and their doc comments are the descriptions.
pub trait Tool: Send + Sync + 'static {
    /// The arguments: a struct with named fields.
    type Input: DeserializeOwned + JsonSchema + Send;
    /// The result: a struct, or a `String` for plain text.
    type Output: Serialize + JsonSchema;
    /// What `plan` hands to `run`.
    type Prepared: Send + 'static;

    /// The tool's name, description and demands. Read once, at registration.
    fn spec(&self) -> ToolSpec;

    /// Works out what the call would do. It must change nothing, and may run more than once for a
    /// call.
    fn plan(
        &self,
        call: &Call,
        input: Self::Input,
    ) -> impl Future<Output = Result<Plan<Self::Prepared>, ToolError>> + Send;

    /// Does what was planned, once the registry has allowed it.
    fn run(
        &self,
        call: &Call,
        prepared: Self::Prepared,
    ) -> impl Future<Output = Result<Self::Output, ToolError>> + Send;
}

/// When the operator is asked before a tool runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Approval {
    /// Never.
    Never,
    /// Unless the token is interactive or a grant covers the call.
    Autonomous,
    /// For each call. It cannot be granted.
    Always,
}

/// A tool's declaration.
#[derive(Clone, Debug)]
pub struct ToolSpec {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) category: String,
    pub(crate) permissions: Vec<Permission>,
    pub(crate) approval: Approval,
    pub(crate) timeout: Duration,
    pub(crate) polls: bool,
    /// The tool changes nothing, although its permissions would let it.
    pub(crate) only_looks: bool,
    /// The tool can change things unasked, although its permissions do not suggest that.
    pub(crate) acts_unasked: bool,
    /// Whatever it changes, it replaces and removes nothing.
    pub(crate) only_adds: bool,
    /// The tool does nothing but its effects, and the journal has those. Auto mode covers no other
    /// tool.
    pub(crate) is_sandboxed: bool,
    /// The limits of a grant that can bind its calls.
    pub(crate) grant_limits: &'static [GrantLimit],
    pub(crate) examples: Vec<Value>,
    pub(crate) errors: Vec<(ErrorCode, String)>,
    pub(crate) security: String,
    pub(crate) text_form: TextForm,
    /// Serves one of the operator's routes, and is offered to no model.
    pub(crate) internal: bool,
    /// Only the model on Open WebUI's terminal connection has it.
    pub(crate) is_for_open_webui: bool,
    /// Replaces the schema of the input type, for tools that are declared at run time.
    pub(crate) input_schema: Option<Value>,
}

impl ToolSpec {
    /// A tool that needs no permission, asks as [`Approval::Autonomous`], and may take a minute.
    ///
    /// The name must match `^[a-z][a-z0-9_]{0,63}$`. The description is written for a model.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            category: "custom".to_owned(),
            permissions: Vec::new(),
            approval: Approval::Autonomous,
            timeout: Duration::from_secs(60),
            polls: false,
            only_looks: false,
            acts_unasked: false,
            only_adds: false,
            is_sandboxed: false,
            grant_limits: &[GrantLimit::Paths, GrantLimit::Hosts],
            examples: Vec::new(),
            errors: Vec::new(),
            security: String::new(),
            text_form: PlainText::of_fields,
            internal: false,
            is_for_open_webui: false,
            input_schema: None,
        }
    }

    /// The family that the tool is listed under.
    pub fn category(self, category: impl Into<String>) -> Self {
        Self {
            category: category.into(),
            ..self
        }
    }

    /// What every call of the tool needs. A call also needs what its effects imply.
    pub fn permissions(self, permissions: impl IntoIterator<Item = Permission>) -> Self {
        Self {
            permissions: permissions.into_iter().collect(),
            ..self
        }
    }

    /// The approval level, unless the settings name another.
    pub fn approval(self, approval: Approval) -> Self {
        Self { approval, ..self }
    }

    /// How long `run` may take before it is dropped.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The tool is meant to be called again and again, so the loop guard leaves it alone.
    pub fn polls(self) -> Self {
        Self {
            polls: true,
            ..self
        }
    }

    pub(crate) fn grant_limits(self, grant_limits: &'static [GrantLimit]) -> Self {
        Self {
            grant_limits,
            ..self
        }
    }

    pub(crate) fn only_looks(self) -> Self {
        Self {
            only_looks: true,
            ..self
        }
    }

    pub(crate) fn acts_unasked(self) -> Self {
        Self {
            acts_unasked: true,
            ..self
        }
    }

    pub(crate) fn only_adds(self) -> Self {
        Self {
            only_adds: true,
            ..self
        }
    }

    pub(crate) fn text_form(self, text_form: TextForm) -> Self {
        Self { text_form, ..self }
    }

    pub(crate) fn for_open_webui(self) -> Self {
        Self {
            is_for_open_webui: true,
            ..self
        }
    }

    pub(crate) fn sandboxed(self) -> Self {
        Self {
            is_sandboxed: true,
            ..self
        }
    }

    /// Whether its permissions suggest that a call changes something, even one that names no such
    /// effect.
    pub(crate) fn may_change(&self) -> bool {
        !self.only_looks
            && self
                .permissions
                .iter()
                .any(|needed| matches!(needed, Permission::Write | Permission::Execute))
    }

    /// Adds example arguments.
    pub fn example(mut self, arguments: Value) -> Self {
        self.examples.push(arguments);
        self
    }

    /// Documents when the tool fails with `code`.
    pub fn error(mut self, code: ErrorCode, when: impl Into<String>) -> Self {
        self.errors.push((code, when.into()));
        self
    }

    /// Documents what an operator should know before allowing the tool.
    pub fn security(self, note: impl Into<String>) -> Self {
        Self {
            security: note.into(),
            ..self
        }
    }
}
