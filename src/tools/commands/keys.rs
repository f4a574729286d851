//! What a keyboard sends to a terminal.

use super::job::Job;
use super::output::Output;
use crate::contract::{ErrorCode, Result, text};

const NAMED: &[(&str, &str)] = &[
    ("enter", "\r"),
    ("tab", "\t"),
    ("escape", "\x1b"),
    ("esc", "\x1b"),
    ("space", " "),
    ("backspace", "\x7f"),
    ("delete", "\x1b[3~"),
    ("home", "\x1b[1~"),
    ("end", "\x1b[4~"),
    ("pageup", "\x1b[5~"),
    ("pagedown", "\x1b[6~"),
];
const ARROWS: [(&str, char); 4] = [("up", 'A'), ("down", 'B'), ("right", 'C'), ("left", 'D')];

/// Ctrl-D.
pub(super) const END_OF_INPUT: char = '\x04';

/// Text, and then named keys.
pub(super) struct Keystrokes<'a> {
    pub text: &'a str,
    pub keys: &'a [String],
}

impl Keystrokes<'_> {
    pub(super) async fn for_terminal(&self, job: &Job) -> Result<String> {
        let read_cursor_mode = |output: &mut Output| {
            let terminal = output.terminal.as_ref();
            terminal.is_some_and(|terminal| terminal.has_application_cursor())
        };
        let has_application_cursor = job.with_output(read_cursor_mode).await;
        let mut codes = typed(self.text);
        for key in self.keys {
            codes += &code_of(key, has_application_cursor)?;
        }
        Ok(codes)
    }

    /// For the person who approves.
    pub(super) fn in_words(&self) -> String {
        let mut words = text::quoted(self.text);
        if !self.keys.is_empty() {
            words += &format!(" and the keys {}", text::quoted(&self.keys.join(" ")));
        }
        words
    }
}

/// The Enter key sends `\r`, and a program that reads single keys waits for just that.
pub(super) fn typed(text: &str) -> String {
    text.replace("\r\n", "\r").replace('\n', "\r")
}

fn code_of(key: &str, has_application_cursor: bool) -> Result<String> {
    if key.chars().count() == 1 {
        return Ok(typed(key));
    }
    let name = key.to_lowercase().replace('+', "-");
    if let Some((_, code)) = NAMED.iter().find(|(named, _)| *named == name) {
        return Ok((*code).to_owned());
    }
    if let Some((_, letter)) = ARROWS.iter().find(|(named, _)| *named == name) {
        let introducer = if has_application_cursor { 'O' } else { '[' };
        return Ok(format!("\x1b{introducer}{letter}"));
    }
    if let Some(&[letter @ (b'a'..=b'z' | b'['..=b'_')]) =
        name.strip_prefix("ctrl-").map(str::as_bytes)
    {
        return Ok(char::from(letter & 0x1f).into());
    }
    Err(ErrorCode::InvalidArguments.with(format!(
        "{} is no key. Use one character, Ctrl-A to Ctrl-Z, Enter, Tab, Escape, Space, Backspace, \
         Delete, Up, Down, Left, Right, Home, End, PageUp or PageDown. Text goes in input.",
        text::quoted(key)
    )))
}
