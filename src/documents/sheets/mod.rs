//! Spreadsheets: every sheet as a table, with each cell's whole value.

mod excel;
mod ods;
mod table;
mod value;
mod xls_formats;

use super::Format;
use super::job::Result;
use super::output::Output;

pub(super) fn convert(format: Format, bytes: &[u8], output: &mut Output<'_>) -> Result<()> {
    match format {
        Format::Ods => ods::convert(bytes, output),
        Format::Xls => excel::convert_xls(bytes, output),
        Format::Xlsb => excel::convert_xlsb(bytes, output),
        _ => excel::convert_xlsx(bytes, output),
    }
}
