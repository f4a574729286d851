//! Excel's three formats.

use std::collections::HashMap;
use std::io::Cursor;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xls, XlsError, Xlsb, Xlsx};

use super::table::Sheet;
use super::value::{NumberStyle, text_of};
use super::xls_formats::number_styles;
use crate::documents::Failure;
use crate::documents::job::Result;
use crate::documents::output::Output;

type Bytes<'a> = Cursor<&'a [u8]>;
/// By row and column.
type Formulas = HashMap<(u32, u32), String>;

fn start<'a, 'file>(
    output: &'a mut Output<'file>,
    about: &calamine::Sheet,
) -> Result<Sheet<'a, 'file>> {
    Sheet::start(output, &about.name, about.visible != SheetVisible::Visible)
}

pub(super) fn convert_xlsx(bytes: &[u8], output: &mut Output<'_>) -> Result<()> {
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(Failure::damaged)?;
    for about in book.sheets_metadata().to_vec() {
        let mut sheet = start(output, &about)?;
        if about.typ != SheetType::WorkSheet {
            sheet.end()?;
            continue;
        }
        let has_empty_cells = add_cells(&mut book, &about.name, Formulas::new(), &mut sheet)?;
        // Libraries save a formula with no result. One pass gives either formats or formulas,
        // so the second is made only where it may be needed.
        if has_empty_cells {
            let formulas = formulas_without_result(&mut book, &about.name)?;
            if !formulas.is_empty() {
                output.restart_part()?;
                sheet = start(output, &about)?;
                add_cells(&mut book, &about.name, formulas, &mut sheet)?;
            }
        }
        sheet.end()?;
    }
    Ok(())
}

/// Says whether any cell has no value.
fn add_cells(
    book: &mut Xlsx<Bytes<'_>>,
    name: &str,
    mut formulas: Formulas,
    sheet: &mut Sheet<'_, '_>,
) -> Result<bool> {
    let mut cells = book
        .worksheet_cells_reader(name)
        .map_err(Failure::damaged)?;
    let style_of = |style: &calamine::Style| {
        let format = style.number_format.as_ref();
        format.map_or(NumberStyle::Plain, |it| NumberStyle::of(&it.format_code))
    };
    let styles: Vec<_> = cells.styles().iter().map(style_of).collect();
    let mut has_empty_cells = false;
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(Failure::damaged)? {
        let position = cell.get_position();
        if *cell.get_value() == DataRef::Empty {
            has_empty_cells = true;
            if let Some(formula) = formulas.remove(&position) {
                sheet.add(position, format!("={formula}"))?;
            }
        } else {
            let style = styles.get(style).copied().unwrap_or_default();
            sheet.add(position, text_of(cell.get_value().clone().into(), style))?;
        }
    }
    Ok(has_empty_cells)
}

fn formulas_without_result(book: &mut Xlsx<Bytes<'_>>, name: &str) -> Result<Formulas> {
    let mut cells = book
        .worksheet_cells_reader(name)
        .map_err(Failure::damaged)?;
    let mut formulas = Formulas::new();
    while let Some(cell) = cells.next_cell_with_formula().map_err(Failure::damaged)? {
        if let Some(formula) = cell.formula
            && cell.value == DataRef::Empty
        {
            formulas.insert(cell.pos, formula);
        }
    }
    Ok(formulas)
}

pub(super) fn convert_xlsb(bytes: &[u8], output: &mut Output<'_>) -> Result<()> {
    let mut book = Xlsb::new(Cursor::new(bytes)).map_err(Failure::damaged)?;
    for about in book.sheets_metadata().to_vec() {
        let mut sheet = start(output, &about)?;
        if about.typ == SheetType::WorkSheet {
            let cells = book.worksheet_cells_reader(&about.name);
            let mut cells = cells.map_err(Failure::damaged)?;
            while let Some(cell) = cells.next_cell().map_err(Failure::damaged)? {
                let text = text_of(cell.get_value().clone().into(), NumberStyle::Plain);
                sheet.add(cell.get_position(), text)?;
            }
        }
        sheet.end()?;
    }
    Ok(())
}

pub(super) fn convert_xls(bytes: &[u8], output: &mut Output<'_>) -> Result<()> {
    let mut book = Xls::new(Cursor::new(bytes)).map_err(|error| match error {
        XlsError::Password => Failure::Password,
        error => Failure::damaged(error),
    })?;
    let styles = number_styles(bytes);
    for (index, about) in book.sheets_metadata().to_vec().iter().enumerate() {
        let mut sheet = start(output, about)?;
        if about.typ == SheetType::WorkSheet {
            let cells = book
                .worksheet_range(&about.name)
                .map_err(Failure::damaged)?;
            let (top, left) = cells.start().unwrap_or_default();
            for (row, column, value) in cells.used_cells() {
                let position = (top + row as u32, left + column as u32);
                let style = styles.get(&(index, position)).copied().unwrap_or_default();
                sheet.add(position, text_of(value.clone(), style))?;
            }
        }
        sheet.end()?;
    }
    Ok(())
}
