//! `write_memory`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use unicode_normalization::UnicodeNormalization;

use crate::config::MemorySettings;
use crate::contract::{Call, ErrorCode, Permission, Plan, Result, Tool, ToolSpec, text};
use crate::store::Notes;

const MAX_KEY_BYTES: usize = 512;

pub(super) struct WriteMemory {
    pub notes: Notes,
    pub settings: MemorySettings,
}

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
        let verb = match input.mode {
            Mode::Delete => "Delete",
            Mode::Replace | Mode::Append => "Write",
        };
        let action = format!("{verb} the note {}", text::quoted(&key));
        Ok(Plan::new(Input { key, ..input })
            .acts(&action)
            .summary(action))
    }

    async fn run(&self, call: &Call, Input { key, content, mode }: Input) -> Result<Output> {
        let given = content.unwrap_or_default();
        let change = |old: Option<String>, other_notes: u32| -> Result<_> {
            let is_new = old.is_none();
            let new = mode.apply(old, given)?;
            if let Some(content) = &new {
                self.check_limits(content, is_new, other_notes)?;
            }
            Ok(new)
        };
        self.notes.of(call.context()).change(&key, change).await?;
        Ok(Output { key })
    }
}

impl Mode {
    /// The note's new content. `None` deletes the note.
    fn apply(self, old: Option<String>, given: String) -> Result<Option<String>> {
        match (self, old) {
            (Self::Delete, Some(_)) => Ok(None),
            (Self::Delete, None) => Err(ErrorCode::NotFound
                .with("There is no note with that key. search_memory finds notes.")),
            (Self::Append, Some(old)) => {
                let old = old.strip_suffix('\n').unwrap_or(&old);
                Ok(Some(format!("{old}\n{given}")))
            }
            (Self::Append, None) | (Self::Replace, _) => Ok(Some(given)),
        }
    }
}

impl WriteMemory {
    fn check_limits(&self, content: &str, is_new: bool, other_notes: u32) -> Result<()> {
        let MemorySettings {
            max_notes,
            max_note_kb,
        } = self.settings;
        if content.len() > max_note_kb.get() as usize * 1024 {
            return Err(ErrorCode::TooLarge.with(format!(
                "A note may have {max_note_kb} KB (memory.max_note_kb), so nothing was changed. \
                 Use several keys."
            )));
        }
        if is_new && other_notes >= max_notes.get() {
            return Err(ErrorCode::TooLarge.with(format!(
                "This token has {max_notes} notes (memory.max_notes). Delete some first."
            )));
        }
        Ok(())
    }
}
