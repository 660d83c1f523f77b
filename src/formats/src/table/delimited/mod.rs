//! Reads TSV and CSV.
//!
//! `delimiter` and `dialect` guess how a file was written, `records` finds the lines of each
//! record, and `parser` has the `csv-core` crate split them into cells.

mod delimiter;
mod dialect;
mod parser;
mod records;

use pipe_messages::Result;

pub use delimiter::{Evidence, find_delimiter};

use super::grid::{self, SurplusCells};
use crate::bytes::Source;
use crate::request::Request;
use crate::row::OnRow;
use dialect::Dialect;
use records::Records;

/// Gives a row for each record of a file whose cells are separated by `delimiter`.
pub fn read(file: &Source, delimiter: u8, request: &Request, on_row: OnRow) -> Result<()> {
    let text = file.text(request)?;
    let dialect = Dialect::guess(&text.head, delimiter);
    let (lines, origin) = text.into_lines();
    let records = Records::new(lines, &file.name, dialect);
    grid::read(
        records,
        &file.name,
        SurplusCells::AreMalformed,
        request,
        on_row,
    )?;
    origin.report_guessed_encoding(request);
    Ok(())
}
