//! Writing the Markdown as it is made, and noting where each part lies.

use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom, Write};

use super::job::Result;
use super::{Contents, Format, Part};

pub(super) struct Output<'a> {
    file: BufWriter<&'a File>,
    length: u64,
    parts: Vec<Part>,
}

impl<'a> Output<'a> {
    pub(super) fn new(file: &'a File) -> Self {
        Self {
            file: BufWriter::with_capacity(64 * 1024, file),
            length: 0,
            parts: Vec::new(),
        }
    }

    pub(super) fn write(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.file.write_all(bytes.as_ref())?;
        self.length += bytes.as_ref().len() as u64;
        Ok(())
    }

    /// Writes a paragraph, or several, and the empty line after it.
    pub(super) fn block(&mut self, text: &str) -> Result<()> {
        let text = text.trim_matches('\n').trim_end();
        if text.is_empty() {
            return Ok(());
        }
        self.write(text)?;
        self.write("\n\n")
    }

    /// Where the last part ended.
    fn part_start(&self) -> u64 {
        self.parts.last().map_or(0, |part| part.bytes.end)
    }

    /// All that was written since the last part becomes this one.
    pub(super) fn end_part(&mut self, part: Part) {
        let bytes = self.part_start()..self.length;
        self.parts.push(Part { bytes, ..part });
    }

    /// Drops all that was written since the last part.
    pub(super) fn restart_part(&mut self) -> Result<()> {
        self.length = self.part_start();
        self.file.seek(SeekFrom::Start(self.length))?;
        Ok(())
    }

    pub(super) fn contents(&mut self, format: Format) -> Contents {
        Contents {
            format,
            parts: std::mem::take(&mut self.parts),
        }
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        Ok(self.file.flush()?)
    }
}

pub(super) fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A row of a table. The cells are not padded, since one long cell would lengthen every row.
pub(super) fn table_row(cells: &[String]) -> String {
    let mut row = String::from("|");
    for cell in cells {
        row.push(' ');
        let mut lines = cell.lines().map(str::trim).filter(|line| !line.is_empty());
        push_escaped(&mut row, lines.next().unwrap_or_default());
        for line in lines {
            row.push_str("<br>");
            push_escaped(&mut row, line);
        }
        row.push_str(" |");
    }
    row.push('\n');
    row
}

fn push_escaped(row: &mut String, text: &str) {
    for (index, piece) in text.split('|').enumerate() {
        if index > 0 {
            row.push_str("\\|");
        }
        row.push_str(piece);
    }
}

/// The first row of a table, which sets how many columns it has, and the rule below it.
pub(super) fn table_head(cells: &[String], columns: usize) -> String {
    let mut cells = cells.to_vec();
    cells.resize(columns.max(cells.len()), String::new());
    format!("{}|{}\n", table_row(&cells), " --- |".repeat(cells.len()))
}

/// The first row becomes the head.
pub(super) fn table(rows: &[Vec<String>]) -> String {
    let Some((first, rest)) = rows.split_first() else {
        return String::new();
    };
    let columns = rows.iter().map(Vec::len).max().unwrap_or_default();
    let mut table = table_head(first, columns);
    table.extend(rest.iter().map(|row| table_row(row)));
    table
}
