//! What a call would do: effects for the policy, and a preview for a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Permission;

/// One thing that a call does. Paths are relative to the workspace root, with links resolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Effect {
    /// Reads a file or, when `recursive`, anything below a folder.
    #[schema(title = "ReadEffect")]
    Read { path: String, recursive: bool },
    /// Changes a file or, when `recursive`, anything below a folder.
    #[schema(title = "WriteEffect")]
    Write { path: String, recursive: bool },
    /// Runs a program.
    #[schema(title = "RunEffect")]
    Command(CommandEffect),
    /// Contacts `host:port`.
    #[schema(title = "NetworkEffect")]
    Network {
        host: String,
        /// The HTTP method, where the caller chose it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        method: Option<String>,
    },
    /// Changes something that is neither a workspace file nor a process.
    #[schema(title = "ActionEffect")]
    Action { description: String },
}

/// A program to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct CommandEffect {
    pub argv: Vec<String>,
    pub cwd: String,
    /// The command is a shell script, so its first words do not tell what it runs.
    pub shell: bool,
    /// It is given text on its standard input.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub input: bool,
    pub network: NetworkAccess,
    pub read_only: bool,
    /// What it changes in the workspace is journalled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undoable: bool,
    /// The denied files that it may read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reveal: Vec<String>,
}

/// One simple command of a shell line.
#[derive(Clone, Debug)]
pub(crate) struct CommandPart {
    /// Its words, up to the first that the shell expands.
    pub argv: Vec<String>,
    /// No words follow those.
    pub is_whole: bool,
    /// It reads from a pipe, a file or a here-document.
    pub is_fed: bool,
}

impl CommandEffect {
    pub(crate) fn narrowed_to(&self, part: &CommandPart) -> Self {
        Self {
            argv: part.argv.clone(),
            cwd: self.cwd.clone(),
            shell: false,
            // Words that are not known rule out an exact match, as input does.
            input: self.input || part.is_fed || !part.is_whole,
            reveal: self.reveal.clone(),
            ..*self
        }
    }
}

/// A way in which a grant can narrow the calls of a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GrantLimit {
    Paths,
    Command,
    Hosts,
    Methods,
}

/// A command's network.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NetworkAccess {
    #[default]
    None,
    Hosts,
    Full,
}

impl Effect {
    pub(crate) fn changes_something(&self) -> bool {
        match self {
            Self::Write { .. } | Self::Action { .. } => true,
            Self::Command(command) => !command.read_only,
            Self::Read { .. } | Self::Network { .. } => false,
        }
    }

    pub(crate) fn has_network(&self) -> bool {
        matches!(self, Self::Command(command) if command.network != NetworkAccess::None)
    }

    pub(crate) fn has_full_network(&self) -> bool {
        matches!(self, Self::Command(command) if command.network == NetworkAccess::Full)
    }

    /// Whether it may change something that the journal does not keep. For a command, that is known
    /// only afterwards.
    pub(crate) fn is_beyond_undo(&self) -> bool {
        self.changes_something() && !matches!(self, Self::Write { .. })
    }

    /// A copy with each text passed through `convert`, and at most a hundred words of a command.
    pub(crate) fn with_texts(&self, convert: impl Fn(&str) -> String) -> Self {
        match self {
            Self::Read { path, recursive } => Self::Read {
                path: convert(path),
                recursive: *recursive,
            },
            Self::Write { path, recursive } => Self::Write {
                path: convert(path),
                recursive: *recursive,
            },
            Self::Command(command) => Self::Command(CommandEffect {
                reveal: command.reveal.iter().map(|path| convert(path)).collect(),
                argv: command
                    .argv
                    .iter()
                    .take(100)
                    .map(|word| convert(word))
                    .collect(),
                cwd: convert(&command.cwd),
                ..*command
            }),
            Self::Network { host, method } => Self::Network {
                host: convert(host),
                method: method.as_deref().map(convert),
            },
            Self::Action { description } => Self::Action {
                description: convert(description),
            },
        }
    }

    pub(crate) fn permissions(&self) -> &'static [Permission] {
        match self {
            Self::Read { .. } => &[Permission::Read],
            Self::Write { .. } => &[Permission::Write],
            Self::Command(CommandEffect {
                network: NetworkAccess::Hosts | NetworkAccess::Full,
                ..
            }) => &[Permission::Execute, Permission::Network],
            Self::Command(_) => &[Permission::Execute],
            Self::Network { .. } => &[Permission::Network],
            Self::Action { .. } => &[],
        }
    }
}

/// What the operator sees before deciding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Preview {
    /// The call in a sentence.
    pub summary: String,
    /// A unified diff of the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// What else to weigh, such as that the change cannot be undone.
    pub warnings: Vec<String>,
}
