//! Makes rows of a table that may start with a title and a header.

use std::sync::Arc;

use pipe_messages::{Result, words};

use super::header::Layout;
use super::record::{Record, take_sample, without_blanks};
use crate::request::Request;
use crate::row::{Fault, OnRow};

/// What it means when a record has more cells than the table has columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SurplusCells {
    /// A stray delimiter may have shifted its text, so the record is malformed.
    AreMalformed,
    /// The format cannot shift text, so they are notes.
    AreIgnored,
}

/// Finds the table's layout, and gives a row for each record other than the title and the header.
pub fn read(
    records: impl Iterator<Item = Result<Record>>,
    file: &Arc<str>,
    surplus_cells: SurplusCells,
    request: &Request,
    on_row: OnRow,
) -> Result<()> {
    let mut records = without_blanks(records);
    let sample = take_sample(&mut records)?;
    if sample.is_empty() {
        return Ok(());
    }
    let layout = Layout::find(&sample, file, request)?;
    let columns = &layout.columns;
    let columns_needed = columns.used().into_iter().max().unwrap_or(0) + 1;
    let checks_width =
        surplus_cells == SurplusCells::AreMalformed && request.hints.columns.is_none();

    let mut too_wide = 0;
    for (index, record) in sample.into_iter().map(Ok).chain(records).enumerate() {
        let mut record = record?;
        let is_header = layout.is_header(&record);
        if index < layout.first_row {
            // Whatever could be a pair is reported as dropped, and does not just vanish.
            let is_title = layout.header.is_some() && !columns.has_both_sides(&record);
            if is_header || is_title {
                continue;
            }
            record.fault = Some(Fault::Header);
        } else if is_header {
            record.fault = Some(Fault::Header);
        } else if checks_width && record.width() > layout.width {
            record.fault.get_or_insert(Fault::Malformed);
            too_wide += 1;
        }
        fill_absent_cells(&mut record, columns_needed);
        on_row(columns.row(record, file, request))?;
    }

    if too_wide > 0 {
        let rows = words::count(too_wide, "row");
        let width = layout.width;
        request.progress.warn(&format!(
            "{file} has {rows} of over {width} cells, dropped as malformed; if those are only \
             notes, set `columns`"
        ));
    }
    Ok(())
}

/// Programs leave out empty cells, so in a grid an absent cell is an empty text.
fn fill_absent_cells(record: &mut Record, columns: usize) {
    if record.cells.len() < columns {
        record.cells.resize(columns, None);
    }
    for cell in &mut record.cells {
        cell.get_or_insert_default();
    }
}
