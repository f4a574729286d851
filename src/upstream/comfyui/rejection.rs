//! Why ComfyUI refused a graph, by node and input.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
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
    fn from(raw: RawProblem) -> Self {
        let details = match raw.extra_info["exception_type"].as_str() {
            Some("KeyError") => {
                let node = raw.details;
                format!("a link leads to node {node}, which is not in the graph")
            }
            _ => without_paths(&raw.details),
        };
        let message = if details.is_empty() {
            raw.message
        } else {
            let summary = raw.message.trim_end_matches('.');
            format!("{summary} ({})", text::shortened(&details, 1500))
        };
        Self {
            r#type: raw.r#type,
            input: raw.extra_info["input_name"].as_str().map(str::to_owned),
            message,
        }
    }
}

impl Problem {
    /// ComfyUI leaves out the choices where there are over twenty.
    fn omits_choices(&self) -> bool {
        self.message.contains("(list of length")
    }
}

/// Cuts each absolute path in a message of the server's down to its last name.
pub(super) fn without_paths(message: &str) -> String {
    static FOLDERS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(^|[ \t\n'"(=\[,])(?:/|[A-Za-z]:[\\/]+|\\\\)(?:[^\\/'"\n:]+[\\/]+)+"#)
            .expect("the pattern is valid")
    });
    FOLDERS.replace_all(message, "$1…/").into_owned()
}

/// What a class's schema allows for one of its inputs.
fn choices_of<'a>(schema: &'a Value, input: &str) -> Option<&'a Value> {
    let spec = ["required", "optional"]
        .iter()
        .find_map(|group| schema["input"][group].get(input))?;
    if spec[0].is_array() {
        Some(&spec[0])
    } else {
        Some(&spec[1]["options"])
    }
}

impl ComfyUi {
    /// Adds the choices to each message that omits them.
    pub(super) async fn name_choices(&self, errors: &mut NodeErrors) {
        let classes: BTreeSet<_> = errors
            .values()
            .filter(|node| node.errors.iter().any(Problem::omits_choices))
            .map(|node| node.class_type.clone())
            .collect();
        if classes.is_empty() {
            return;
        }
        let schemas = self.schemas(classes).await.unwrap_or_default();
        for node in errors.values_mut() {
            for problem in &mut node.errors {
                if problem.omits_choices()
                    && let Some(schema) = schemas.get(&node.class_type)
                    && let Some(input) = &problem.input
                    && let Some(choices) = choices_of(schema, input)
                {
                    let choices = choices.to_string();
                    let choices = text::shortened(&choices, 1500);
                    problem.message += &format!(". The choices: {choices}");
                }
            }
        }
    }
}

/// One sentence for each problem.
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
        let sentences: Vec<_> = describe(&node_errors).collect();
        let causes = if sentences.is_empty() {
            format!("{}.", error.message.trim_end_matches('.'))
        } else {
            sentences.join(" ")
        };
        let mut problems = node_errors.values().flat_map(|node| &node.errors);
        let advice = if problems.any(|problem| problem.r#type == "value_not_in_list") {
            "Correct that and send it again. If the value is right, the user must install that \
             file, or update ComfyUI for that choice."
        } else {
            "Correct that and send it again."
        };
        ErrorCode::InvalidArguments.with(format!("ComfyUI refused the graph. {causes} {advice}"))
    }
}
