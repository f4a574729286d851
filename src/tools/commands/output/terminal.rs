//! What a program writes to its terminal, as a screen and as a transcript without escape sequences.

use std::io::Write;
use std::num::NonZeroU16;

use crate::sandbox::commands::{TERMINAL_COLUMNS, TERMINAL_ROWS};

/// The byte that ends any escape sequence.
const CANCEL: u8 = 0x18;
/// The parsers hold an escape sequence in memory until it ends.
const MAX_SEQUENCE_BYTES: usize = 64 * 1024;
const ALTERNATE_SCREEN_MODES: [u16; 3] = [47, 1047, 1049];

pub(in crate::tools::commands) struct Terminal {
    emulator: vt100::Parser<Answers>,
    transcriber: vte::Parser,
    transcript: Transcript,
    /// How many bytes have come since one last ended an escape sequence or was printed.
    pending_bytes: usize,
    pub(super) bytes_seen: u64,
}

/// The line that the cursor is on. Typed text would land between its two parts.
#[derive(Debug, Default)]
pub(in crate::tools::commands) struct CurrentLine {
    pub before_cursor: String,
    pub after_cursor: String,
}

/// What a terminal would type in answer to the program's queries. Some programs wait for that.
#[derive(Default)]
struct Answers(Vec<u8>);

impl vt100::Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        action: char,
    ) {
        let first = parameters.first().and_then(|values| values.first());
        let (row, column) = screen.cursor_position();
        let _ = match (prefix, first.copied().unwrap_or(0), action) {
            (None, 5, 'n') => write!(self.0, "\x1b[0n"),
            (None, 6, 'n') => write!(self.0, "\x1b[{};{}R", row + 1, column + 1),
            (None, 0, 'c') => write!(self.0, "\x1b[?1;2c"),
            _ => Ok(()),
        };
    }
}

#[derive(Default)]
struct Transcript {
    text: String,
    /// What a full-screen program draws means nothing as a stream.
    is_full_screen: bool,
    /// A `\r` has come, and no `\n` yet.
    is_at_line_start: bool,
    /// A character was printed, or an escape sequence has ended, since this was last cleared.
    has_progressed: bool,
}

impl vte::Perform for Transcript {
    fn print(&mut self, character: char) {
        self.has_progressed = true;
        if self.is_full_screen {
            return;
        }
        if self.is_at_line_start && character != '\n' {
            self.text.push('\r');
        }
        self.is_at_line_start = false;
        self.text.push(character);
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.is_at_line_start = true,
            b'\n' | b'\t' => self.print(byte.into()),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, parameters: &vte::Params, prefix: &[u8], _: bool, action: char) {
        self.has_progressed = true;
        let mut values = parameters.iter().flatten();
        match (prefix, action) {
            (b"?", 'h' | 'l') if values.any(|mode| ALTERNATE_SCREEN_MODES.contains(mode)) => {
                self.is_full_screen = action == 'h';
            }
            (b"", 'G') if values.all(|column| *column <= 1) => self.is_at_line_start = true,
            _ => {}
        }
    }
}

impl Terminal {
    pub(super) fn new() -> Self {
        let size = |cells| NonZeroU16::new(cells).unwrap_or(NonZeroU16::MIN);
        Self {
            emulator: vt100::Parser::new_with_callbacks(
                size(TERMINAL_ROWS),
                size(TERMINAL_COLUMNS),
                0,
                Answers::default(),
            ),
            transcriber: vte::Parser::new(),
            transcript: Transcript::default(),
            pending_bytes: 0,
            bytes_seen: 0,
        }
    }

    /// Gives what these bytes add to the transcript.
    pub(super) fn process(&mut self, bytes: &[u8]) -> String {
        self.bytes_seen += bytes.len() as u64;
        self.advance(bytes);
        if std::mem::take(&mut self.transcript.has_progressed) {
            self.pending_bytes = 0;
        }
        self.pending_bytes += bytes.len();
        if self.pending_bytes > MAX_SEQUENCE_BYTES {
            self.advance(&[CANCEL]);
        }
        std::mem::take(&mut self.transcript.text)
    }

    fn advance(&mut self, bytes: &[u8]) {
        self.emulator.process(bytes);
        self.transcriber.advance(&mut self.transcript, bytes);
    }

    pub(super) fn take_answers(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.emulator.callbacks_mut().0)
    }

    pub(super) fn screen(&self) -> String {
        // Programs pad their lines. The one blank after a prompt stays.
        let trimmed = |line: &str| {
            if line.ends_with("  ") {
                line.trim_end().to_owned()
            } else {
                line.to_owned()
            }
        };
        let contents = self.emulator.screen().contents();
        contents.lines().map(trimmed).collect::<Vec<_>>().join("\n")
    }

    /// Whether it looks as if the program waits for a key: it fills the screen, or has left a line
    /// open.
    pub(in crate::tools::commands) fn shows_prompt(&self) -> bool {
        let screen = self.emulator.screen();
        let (_, column) = screen.cursor_position();
        screen.alternate_screen() || column > 0
    }

    pub(in crate::tools::commands) fn current_line(&self) -> CurrentLine {
        let screen = self.emulator.screen();
        let (row, column) = screen.cursor_position();
        let (rows, columns) = screen.size();
        // A long line takes several rows.
        let above = (0..row).rev().take_while(|row| screen.row_wrapped(*row));
        let first = above.last().unwrap_or(row);
        let last = (row..rows.get()).find(|row| !screen.row_wrapped(*row));
        let rest = screen.contents_between(row, column, last.unwrap_or(row), columns.get());
        CurrentLine {
            before_cursor: screen.contents_between(first, 0, row, column),
            after_cursor: rest.trim_end().to_owned(),
        }
    }

    pub(in crate::tools::commands) fn resize(&mut self, rows: NonZeroU16, columns: NonZeroU16) {
        self.emulator.screen_mut().set_size(rows, columns);
    }

    /// In this mode, the arrow keys send other codes.
    pub(in crate::tools::commands) fn has_application_cursor(&self) -> bool {
        self.emulator.screen().application_cursor()
    }
}
