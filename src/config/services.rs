//! The settings that name other programs and services.

use serde::Deserialize;

use super::HttpUrl;

/// A program of the operator's, which runs outside the sandbox.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a shell line, or a list of a program and its arguments")]
pub(crate) enum HostCommand {
    Line(String),
    Argv(Vec<String>),
}

impl HostCommand {
    /// The program, and its arguments.
    pub(crate) fn parts(&self) -> (&str, Vec<&str>) {
        match self {
            Self::Line(line) => ("/bin/sh", vec!["-c", line]),
            Self::Argv(argv) => {
                (argv.first().map_or("", String::as_str), argv.iter().skip(1).map(String::as_str).collect())
            }
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ComfyuiSettings {
    pub url: Option<HttpUrl>,
    pub authorization_env: Option<String>,
}
