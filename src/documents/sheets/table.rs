//! One sheet as Markdown, written as its cells come, so that its length takes no memory.

use crate::documents::job::Result;
use crate::documents::output::{Output, table_head, table_row};
use crate::documents::{Failure, Part};

/// A table's head is as wide as the widest of this many rows.
const ROWS_LOOKED_AT: usize = 1000;
/// A longer gap ends the table, and the next one says at which row it starts.
const MAX_EMPTY_ROWS: u32 = 2;
/// As in Excel and LibreOffice.
const MAX_COLUMNS: u32 = 16_384;

pub(super) struct Sheet<'a, 'file> {
    output: &'a mut Output<'file>,
    part: Part,
    /// The row that is being filled, from 0, if any has been begun.
    row: Option<u32>,
    cells: Vec<String>,
    /// A table's first rows, until its head is written.
    waiting: Vec<Vec<String>>,
    has_head: bool,
}

impl<'a, 'file> Sheet<'a, 'file> {
    pub(super) fn start(
        output: &'a mut Output<'file>,
        name: &str,
        is_hidden: bool,
    ) -> Result<Self> {
        let remark = if is_hidden { " (hidden)" } else { "" };
        let one_line = name.replace(['\n', '\r'], " ");
        output.block(&format!("# Sheet: {one_line}{remark}"))?;
        Ok(Self {
            output,
            part: Part {
                name: name.to_owned(),
                is_hidden,
                ..Part::default()
            },
            row: None,
            cells: Vec::new(),
            waiting: Vec::new(),
            has_head: false,
        })
    }

    /// Rows and columns count from 0.
    pub(super) fn add(&mut self, (row, column): (u32, u32), text: String) -> Result<()> {
        if text.trim().is_empty() {
            return Ok(());
        }
        if column >= MAX_COLUMNS {
            return Err(Failure::damaged("a cell lies beyond the last column"));
        }
        if self.row != Some(row) {
            self.start_row(row)?;
        }
        let column = column as usize;
        if self.cells.len() <= column {
            self.cells.resize(column + 1, String::new());
        }
        self.cells[column] = text;
        Ok(())
    }

    fn start_row(&mut self, row: u32) -> Result<()> {
        let mut empty_rows = None;
        if let Some(last) = self.row {
            self.end_row()?;
            empty_rows = row.checked_sub(last).and_then(|step| step.checked_sub(1));
        }
        match empty_rows {
            Some(count @ ..=MAX_EMPTY_ROWS) => {
                for _ in 0..count {
                    self.cells.push(String::new());
                    self.end_row()?;
                }
            }
            _ if row == 0 && self.row.is_none() => {}
            _ => {
                self.end_table()?;
                let number = u64::from(row) + 1;
                self.output.block(&format!("<!-- From row {number} -->"))?;
            }
        }
        self.row = Some(row);
        self.part.rows = self.part.rows.max(row.saturating_add(1));
        Ok(())
    }

    fn end_row(&mut self) -> Result<()> {
        if self.has_head {
            self.output.write(table_row(&self.cells))?;
            self.cells.clear();
            return Ok(());
        }
        self.waiting.push(std::mem::take(&mut self.cells));
        if self.waiting.len() == ROWS_LOOKED_AT {
            self.write_waiting()?;
        }
        Ok(())
    }

    fn write_waiting(&mut self) -> Result<()> {
        let columns = self.waiting.iter().map(Vec::len).max().unwrap_or_default();
        for row in std::mem::take(&mut self.waiting) {
            if self.has_head {
                self.output.write(table_row(&row))?;
            } else {
                self.output.write(table_head(&row, columns))?;
                self.has_head = true;
            }
        }
        Ok(())
    }

    fn end_table(&mut self) -> Result<()> {
        self.write_waiting()?;
        if self.has_head {
            self.has_head = false;
            self.output.write("\n")?;
        }
        Ok(())
    }

    pub(super) fn end(mut self) -> Result<()> {
        self.part.has_text = self.row.is_some();
        if self.part.has_text {
            self.end_row()?;
            self.end_table()?;
        } else {
            self.output.block("<!-- It has no cells. -->")?;
        }
        self.output.end_part(self.part);
        Ok(())
    }
}
