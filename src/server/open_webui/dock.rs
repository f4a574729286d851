//! The dock's tabs, one for each of the model's commands. The page polls these every second.

use std::sync::LazyLock;

use axum::Json;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::callers::Page;
use crate::contract::{ErrorCode, text};
use crate::server::extract::{Query, Segment};
use crate::server::problem::Result;
use crate::tools::DockCommand;

#[derive(Serialize)]
pub(super) struct Tab {
    id: String,
    command: String,
    status: &'static str,
    exit_code: Option<i32>,
}

impl Tab {
    fn of(page: &Page, command: &DockCommand) -> Self {
        let ending = command.ending();
        // The page writes the command to a terminal.
        let mut line = text::visible(&command.command);
        page.app.registry.secrets.hide_own_in(&mut line);
        Self {
            id: command.id.clone(),
            command: line,
            status: match ending {
                None => "running",
                Some(Some(_)) => "done",
                Some(None) => "killed",
            },
            exit_code: ending.flatten(),
        }
    }
}

pub(super) async fn list_commands(page: Page) -> Result<Json<Vec<Tab>>> {
    page.check_scope("read_job")?;
    let commands = page.app.runner.dock.of_chat(&page.caller.context);
    let tabs = commands.iter().map(|command| Tab::of(&page, command));
    Ok(Json(tabs.collect()))
}

#[derive(Deserialize)]
pub(super) struct OutputQuery {
    #[serde(default)]
    offset: u64,
    /// The most lines to give.
    tail: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct TabOutput {
    #[serde(flatten)]
    tab: Tab,
    output: Vec<Value>,
    next_offset: u64,
    truncated: bool,
}

pub(super) async fn read_command(
    page: Page,
    Segment(id): Segment,
    Query(query): Query<OutputQuery>,
) -> Result<Json<TabOutput>> {
    page.check_scope("read_job")?;
    let commands = page.app.runner.dock.of_chat(&page.caller.context);
    let command = commands
        .iter()
        .find(|command| command.id == id)
        .ok_or_else(|| {
            ErrorCode::NotFound
                .with("This chat has no such command. /execute lists those that it has.")
        })?;
    // The page stops at `done`, so the end is read before the output.
    let tab = Tab::of(&page, command);
    let mut latest = command.output_since(query.offset);
    page.app.registry.secrets.hide_own_in(&mut latest.text);
    let shown = last_lines(&latest.text, query.tail.unwrap_or(usize::MAX));
    let mut output = Vec::new();
    if !shown.is_empty() {
        output.push(json!({"type": "output", "data": for_terminal(shown)}));
    }
    Ok(Json(TabOutput {
        tab,
        output,
        next_offset: latest.end,
        truncated: latest.has_gap || shown.len() < latest.text.len(),
    }))
}

fn last_lines(text: &str, count: usize) -> &str {
    let lines = text.split_inclusive('\n').rev().take(count);
    let length: usize = lines.map(str::len).sum();
    &text[text.len() - length..]
}

/// Colours and redrawn lines stay. All else that could steer the page's terminal goes.
fn for_terminal(output: &str) -> String {
    static CONTROL: LazyLock<Regex> = LazyLock::new(|| {
        let kept = r"(\x1b\[[0-9;]*[mK])";
        let sequence = r"\x1b\[[0-?]*[ -/]*[@-~]";
        let string = r"\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)";
        let character = r"[\p{Cc}--[\t\r\n]]";
        Regex::new(&[kept, sequence, string, character].join("|")).expect("the pattern is valid")
    });
    let plain = CONTROL.replace_all(output, "$1");
    plain.replace("\r\n", "\n").replace('\n', "\r\n")
}
