//! The settings for commands, and for tools that the operator declares.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::values::positive;
use crate::contract::{Approval, Permission};

/// The first words of a command, such as `git status`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct ArgvPrefix(Vec<String>);

impl ArgvPrefix {
    pub(crate) fn of(words: &[String]) -> Self {
        Self(words.to_vec())
    }

    pub(crate) fn words(&self) -> &[String] {
        &self.0
    }
}

impl TryFrom<String> for ArgvPrefix {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let words = shlex::split(&text).filter(|words| !words.is_empty());
        words.map(Self).ok_or_else(|| {
            format!("{text:?} is not the start of a command, such as \"git status\"")
        })
    }
}

impl From<ArgvPrefix> for String {
    fn from(prefix: ArgvPrefix) -> Self {
        prefix.to_string()
    }
}

impl fmt::Display for ArgvPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match shlex::try_join(self.0.iter().map(String::as_str)) {
            Ok(quoted) => f.write_str(&quoted),
            Err(_) => f.write_str(&self.0.join(" ")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unlisted {
    Ask,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SandboxChoice {
    Auto,
    Bubblewrap,
    Landlock,
    None,
}

/// Variables for commands: names to pass on from the daemon, or `NAME=value`, or a table of values.
#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "a list such as [\"NAME\", \"OTHER=value\"] or a table of text values"
)]
pub(crate) enum EnvSetting {
    List(Vec<String>),
    Table(BTreeMap<String, String>),
}

impl EnvSetting {
    /// The variables with their values. One that is to be passed on, and that the daemon lacks, is
    /// left out.
    pub(crate) fn variables(&self) -> Result<Vec<(String, OsString)>, String> {
        let mut variables = Vec::new();
        for (name, value) in self.entries() {
            if is_barred_variable(name) {
                return Err(format!("{name:?} cannot be given to commands"));
            }
            let value = value.map(OsString::from).or_else(|| std::env::var_os(name));
            if let Some(value) = value {
                variables.push((name.to_owned(), value));
            }
        }
        Ok(variables)
    }

    /// Each name, with its value if the settings give one.
    fn entries(&self) -> Vec<(&str, Option<&str>)> {
        match self {
            Self::Table(table) => table
                .iter()
                .map(|(name, value)| (name.as_str(), Some(value.as_str())))
                .collect(),
            Self::List(list) => list
                .iter()
                .map(|entry| match entry.split_once('=') {
                    Some((name, value)) => (name, Some(value)),
                    None => (entry.as_str(), None),
                })
                .collect(),
        }
    }
}

fn is_barred_variable(name: &str) -> bool {
    let is_malformed = name.is_empty() || name.contains(['=', '\0']);
    let is_own_token = name.starts_with("TOOLBOOTH_") && name.ends_with("TOKEN");
    is_malformed || is_own_token
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CommandSettings {
    pub allow: Vec<ArgvPrefix>,
    pub deny: Vec<ArgvPrefix>,
    pub unlisted: Unlisted,
    pub shell: String,
    pub timeout_secs: NonZeroU32,
    pub max_timeout_secs: NonZeroU32,
    pub sandbox: SandboxChoice,
    pub max_landlock_abi: Option<u8>,
    pub read_paths: Vec<PathBuf>,
    pub env: EnvSetting,
    pub max_memory_mb: NonZeroU32,
    pub max_processes: NonZeroU32,
    pub max_jobs: NonZeroU32,
    pub max_job_output_kb: NonZeroU32,
    pub max_home_mb: NonZeroU32,
}

impl Default for CommandSettings {
    fn default() -> Self {
        Self {
            allow: ["ls", "pwd", "date", "echo"]
                .map(|word| ArgvPrefix(vec![word.to_owned()]))
                .to_vec(),
            deny: Vec::new(),
            unlisted: Unlisted::Ask,
            shell: "bash".to_owned(),
            timeout_secs: positive(600),
            max_timeout_secs: positive(86_400),
            sandbox: SandboxChoice::Auto,
            max_landlock_abi: None,
            read_paths: Vec::new(),
            env: EnvSetting::List(Vec::new()),
            max_memory_mb: positive(8192),
            max_processes: positive(2048),
            max_jobs: positive(32),
            max_job_output_kb: positive(1024),
            max_home_mb: positive(10_240),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CustomToolSettings {
    pub name: String,
    pub description: String,
    #[serde(default)]
    pub parameters: BTreeMap<String, ParameterSettings>,
    pub argv: Vec<String>,
    #[serde(default)]
    pub permissions: Vec<Permission>,
    pub approval: Option<Approval>,
    pub timeout_secs: Option<NonZeroU32>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ParameterSettings {
    #[serde(rename = "type")]
    pub kind: ParameterKind,
    #[serde(default)]
    pub description: String,
    /// Required unless it has a default.
    pub required: Option<bool>,
    pub default: Option<serde_json::Value>,
    #[serde(rename = "enum")]
    pub choices: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ParameterKind {
    String,
    Integer,
    Number,
    Boolean,
    Array,
}
