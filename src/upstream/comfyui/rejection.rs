//! Why ComfyUI refused a graph, by node and input.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ComfyUi;
use crate::contract::{ErrorCode, ToolError, text};

pub(crate) type NodeErrors = BTreeMap<String, NodeError>;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct NodeError {
    class_type: String,
    errors: Vec<Problem>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(from = "RawProblem")]
struct Problem {
    r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<String>,
    message: String,
}

#[derive(Deserialize, JsonSchema)]
struct RawProblem {
    r#type: String,
    message: String,
    #[serde(default)]
    details: String,
    #[serde(default)]
    extra_info: Value,
}

impl From<RawProblem> for Problem {
    fn from(
        RawProblem {
            r#type,
            message,
            details,
            extra_info,
        }: RawProblem,
    ) -> Self {
        let details = match extra_info["exception_type"].as_str() {
            Some("KeyError") => {
                format!("a link leads to node {details}, which is not in the graph")
            }
            _ => without_paths(&details),
        };
        let message = match details.is_empty() {
            true => message,
            false => format!(
                "{} ({})",
                message.trim_end_matches('.'),
                text::shortened(&details, 1500)
            ),
        };
        Self {
            r#type,
            input: extra_info["input_name"].as_str().map(str::to_owned),
            message,
        }
    }
}

/// Cuts each absolute path in a message of the server's down to its last name.
pub(super) fn without_paths(message: &str) -> String {
    static FOLDERS: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r#"(^|[ \t\n'"(=\[,])(?:/|[A-Za-z]:[\\/]+|\\\\)(?:[^\\/'"\n:]+[\\/]+)+"#)
            .expect("the pattern is valid")
    });
    FOLDERS.replace_all(message, "$1…/").into_owned()
}

impl ComfyUi {
    /// ComfyUI leaves out the choices where there are over twenty.
    pub(super) async fn name_choices(&self, errors: &mut NodeErrors) {
        let lacks_them = |problem: &Problem| problem.message.contains("(list of length");
        let classes: BTreeSet<_> = errors
            .values()
            .filter(|node| node.errors.iter().any(lacks_them))
            .map(|node| node.class_type.clone())
            .collect();
        let schemas = if classes.is_empty() {
            return;
        } else {
            self.schemas(classes).await.unwrap_or_default()
        };
        for NodeError { class_type, errors } in errors.values_mut() {
            for problem in errors.iter_mut().filter(|problem| lacks_them(problem)) {
                let spec = ["required", "optional"].iter().find_map(|group| {
                    schemas.get(class_type)?["input"][group].get(problem.input.as_ref()?)
                });
                if let Some(choices) = spec.map(|spec| {
                    if spec[0].is_array() {
                        &spec[0]
                    } else {
                        &spec[1]["options"]
                    }
                }) {
                    problem.message += &format!(
                        ". The choices: {}",
                        text::shortened(&choices.to_string(), 1500)
                    );
                }
            }
        }
    }
}

pub(crate) fn describe(errors: &NodeErrors) -> impl Iterator<Item = String> {
    errors.iter().flat_map(|(id, node)| {
        node.errors.iter().map(move |problem| {
            let input = problem
                .input
                .as_ref()
                .map(|input| format!(", input {input}"))
                .unwrap_or_default();
            format!(
                "Node {id} ({}){input}: {}.",
                node.class_type, problem.message
            )
        })
    })
}

#[derive(Deserialize)]
pub(super) struct Rejection {
    error: Problem,
    #[serde(default)]
    pub node_errors: NodeErrors,
}

impl From<Rejection> for ToolError {
    fn from(Rejection { error, node_errors }: Rejection) -> Self {
        let causes = match describe(&node_errors).collect::<Vec<_>>() {
            none if none.is_empty() => format!("{}.", error.message.trim_end_matches('.')),
            causes => causes.join(" "),
        };
        let mut problems = node_errors.values().flat_map(|node| &node.errors);
        let advice = if problems.any(|problem| problem.r#type == "value_not_in_list") {
            "Correct that and send it again. If the value is right, the user must install that file, \
             or update ComfyUI for that choice."
        } else {
            "Correct that and send it again."
        };
        ErrorCode::InvalidArguments.with(format!("ComfyUI refused the graph. {causes} {advice}"))
    }
}
