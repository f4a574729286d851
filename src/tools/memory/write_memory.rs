//! `write_memory`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use unicode_normalization::UnicodeNormalization;

use crate::config::MemorySettings;
use crate::contract::{Call, ErrorCode, Permission, Plan, Result, Tool, ToolSpec, text};
use crate::store::Notes;

const MAX_KEY_BYTES: usize = 512;

pub(super) struct WriteMemory(pub Notes, pub MemorySettings);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// A short name for the note.
    key: String,
    /// The text to keep. Needed unless mode is "delete".
    content: Option<String>,
    /// "append" adds a line to the note.
    #[serde(default)]
    mode: Mode,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    Replace,
    Append,
    Delete,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    key: String,
}

impl Tool for WriteMemory {
    type Input = Input;
    type Output = Output;
    type Prepared = Input;

    fn spec(&self) -> ToolSpec {
        super::memory_tool(
            "write_memory",
            "Keep a note for later conversations, add to one, or delete one.",
            Permission::Write,
        )
        .example(json!({"key": "editor", "content": "The user prefers tabs."}))
        .error(ErrorCode::NotFound, "There is no such note to delete.")
        .error(
            ErrorCode::TooLarge,
            "The note is over `memory.max_note_kb`, or the token has `memory.max_notes`.",
        )
    }

    async fn plan(&self, _: &Call, input: Input) -> Result<Plan<Input>> {
        let key: String = input.key.trim().nfc().collect();
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(ErrorCode::InvalidArguments
                .with(format!("key must have 1 to {MAX_KEY_BYTES} bytes.")));
        }
        if input.mode != Mode::Delete && input.content.as_ref().is_none_or(String::is_empty) {
            return Err(ErrorCode::InvalidArguments
                .with("content is needed. To remove the note, set mode to \"delete\"."));
        }
        let action = format!(
            "{} the note {}",
            if input.mode == Mode::Delete {
                "Delete"
            } else {
                "Write"
            },
            text::quoted(&key)
        );
        Ok(Plan::new(Input { key, ..input })
            .acts(&action)
            .summary(action))
    }

    async fn run(&self, call: &Call, Input { key, content, mode }: Input) -> Result<Output> {
        let (
            MemorySettings {
                max_notes,
                max_note_kb,
            },
            given,
        ) = (self.1, content.unwrap_or_default());
        let change = |old: Option<String>, others: u32| {
            let is_new = old.is_none();
            let content = match (mode, old) {
                (Mode::Delete, Some(_)) => return Ok(None),
                (Mode::Delete, None) => {
                    return Err(ErrorCode::NotFound
                        .with("There is no note with that key. search_memory finds notes."));
                }
                (Mode::Append, Some(old)) => {
                    format!("{}\n{given}", old.strip_suffix('\n').unwrap_or(&old))
                }
                _ => given,
            };
            if content.len() > max_note_kb.get() as usize * 1024 {
                return Err(ErrorCode::TooLarge.with(format!(
                    "A note may have {max_note_kb} KB (memory.max_note_kb), so nothing was changed. Use several keys."
                )));
            }
            if is_new && others >= max_notes.get() {
                return Err(ErrorCode::TooLarge.with(format!(
                    "This token has {max_notes} notes (memory.max_notes). Delete some first."
                )));
            }
            Ok(Some(content))
        };
        self.0.of(call.context()).change(&key, change).await?;
        Ok(Output { key })
    }
}
