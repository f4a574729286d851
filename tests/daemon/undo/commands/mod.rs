//! Undoing what commands change.

mod beside_a_person;
mod git;
mod limits;
mod random_programs;
mod replies;
mod same_moment;

use super::{report, undo};
use crate::support::*;

/// Undoes a command as the operator, which must take back all of it. Gives the report.
#[track_caller]
fn undo_wholly(booth: &Booth, call: &Value) -> Value {
    let undone = report(booth, json!({"call_id": call["call_id"]}));
    assert_eq!(undone["conflicts"], json!([]), "{undone}");
    assert_eq!(undone["not_undoable"], json!([]), "{undone}");
    undone
}

/// Runs a command that must succeed, and gives its reply.
#[track_caller]
fn run(agent: &Client, command: &str) -> Value {
    let output = sh(agent, command);
    assert_eq!(output["exit_code"], 0, "{output}");
    output
}

/// The reply's paths, as `change path`.
fn listed(output: &Value) -> Vec<String> {
    let paths = &output["changes"]["paths"];
    let rows = texts(paths, "change").into_iter().zip(texts(paths, "path"));
    rows.map(|(change, path)| format!("{change} {path}"))
        .collect()
}
