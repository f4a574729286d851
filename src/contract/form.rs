//! The forms in which one tool serves a model, and routes that need other arguments or results.

use serde::Serialize;

/// Each form shares its tool's name, and so the scope, the approval level and the grants.
/// A model can call only the plain one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ToolForm {
    Plain,
    /// For a route that carries a file's bytes.
    Raw,
    // The others serve Open WebUI's page.
    ListFolder,
    FindNames,
    FindMatches,
    WholeText,
    Compare,
    Archive,
    Skills,
    MakeFolder,
    OpenShell,
    PreviewPort,
}
