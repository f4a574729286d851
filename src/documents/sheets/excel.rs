//! Excel's three formats.

use std::collections::HashMap;
use std::io::Cursor;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xls, XlsError, Xlsb, Xlsx};

use super::table::Sheet;
use super::value::{NumberStyle, text_of};
use super::xls_formats::number_styles;
use crate::documents::job::Result;
use crate::documents::output::Output;
use crate::documents::{Failure, package};

type Bytes<'a> = Cursor<&'a [u8]>;
/// By row and column.
type Formulas = HashMap<(u32, u32), String>;
/// Tells whether a formula's saved value is only a placeholder.
type LacksResult = fn(&DataRef<'_>) -> bool;

fn start<'a, 'file>(
    output: &'a mut Output<'file>,
    about: &calamine::Sheet,
) -> Result<Sheet<'a, 'file>> {
    Sheet::start(output, &about.name, about.visible != SheetVisible::Visible)
}

pub(super) fn convert_xlsx(bytes: &[u8], output: &mut Output<'_>) -> Result<()> {
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(Failure::damaged)?;
    let lacks_result = test_for_no_result(bytes)?;
    for about in book.sheets_metadata().to_vec() {
        let mut sheet = start(output, &about)?;
        if about.typ != SheetType::WorkSheet {
            sheet.end()?;
            continue;
        }
        let may_lack_results = add_cells(
            &mut book,
            &about.name,
            lacks_result,
            Formulas::new(),
            &mut sheet,
        )?;
        // Libraries save a formula with no result. One pass gives either formats or formulas,
        // so the second is made only where it may be needed.
        if may_lack_results {
            let formulas = formulas_without_result(&mut book, &about.name, lacks_result)?;
            if !formulas.is_empty() {
                output.restart_part()?;
                sheet = start(output, &about)?;
                add_cells(&mut book, &about.name, lacks_result, formulas, &mut sheet)?;
            }
        }
        sheet.end()?;
    }
    Ok(())
}

/// XlsxWriter saves 0 for each result, and asks for all to be worked out when the file is opened.
fn test_for_no_result(bytes: &[u8]) -> Result<LacksResult> {
    let workbook = package::text_of(&mut package::open(bytes)?, "xl/workbook.xml");
    if workbook.is_ok_and(|xml| xml.contains("fullCalcOnLoad=\"1\"")) {
        Ok(|value| {
            matches!(
                value,
                DataRef::Empty | DataRef::Int(0) | DataRef::Float(0.0)
            )
        })
    } else {
        Ok(|value| *value == DataRef::Empty)
    }
}

/// Says whether any cell could be a formula with no result.
fn add_cells(
    book: &mut Xlsx<Bytes<'_>>,
    name: &str,
    lacks_result: LacksResult,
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
    let mut may_lack_results = false;
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(Failure::damaged)? {
        let position = cell.get_position();
        may_lack_results |= lacks_result(cell.get_value());
        let style = styles.get(style).copied().unwrap_or_default();
        let text = match formulas.remove(&position) {
            Some(formula) => format!("={formula}"),
            None => text_of(cell.get_value().clone().into(), style),
        };
        sheet.add(position, text)?;
    }
    Ok(may_lack_results)
}

fn formulas_without_result(
    book: &mut Xlsx<Bytes<'_>>,
    name: &str,
    lacks_result: LacksResult,
) -> Result<Formulas> {
    let mut cells = book
        .worksheet_cells_reader(name)
        .map_err(Failure::damaged)?;
    let mut formulas = Formulas::new();
    while let Some(cell) = cells.next_cell_with_formula().map_err(Failure::damaged)? {
        if let Some(formula) = cell.formula
            && lacks_result(&cell.value)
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
