//! Formats with rows and columns.

mod columns;
mod content;
pub mod delimited;
mod header;
pub mod json;
pub mod parquet;
pub mod xlsx;

use std::sync::Arc;

use pipe_messages::{Result, words};

use crate::row::Take;
use crate::{Fault, Request, limits};
use header::Layout;

/// The records that a table's layout is told by.
const SAMPLE: usize = 200;

#[derive(Clone, Default)]
struct Record {
    line: u64,
    cells: Vec<Option<String>>,
    fault: Option<Fault>,
}

impl Record {
    fn cell(&self, column: usize) -> &str {
        self.cells
            .get(column)
            .and_then(Option::as_deref)
            .unwrap_or_default()
    }

    fn texts(&self) -> Vec<&str> {
        (0..self.cells.len())
            .map(|column| self.cell(column))
            .collect()
    }

    /// Without the empty cells at its end.
    fn width(&self) -> usize {
        (0..self.cells.len())
            .rposition(|column| !self.cell(column).trim().is_empty())
            .map_or(0, |last| last + 1)
    }
}

fn sample(records: &mut impl Iterator<Item = Result<Record>>) -> Result<Vec<Record>> {
    let (mut sample, mut bytes) = (Vec::new(), 0);
    while sample.len() < SAMPLE && bytes < limits::RECORD_BYTES {
        let Some(record) = records.next().transpose()? else {
            break;
        };
        bytes += record
            .texts()
            .iter()
            .map(|cell| cell.len() + size_of::<String>())
            .sum::<usize>();
        sample.push(record);
    }
    Ok(sample)
}

/// Blank rows are spacing, and no records.
fn without_blanks(
    records: impl Iterator<Item = Result<Record>>,
) -> impl Iterator<Item = Result<Record>> {
    records.filter(|record| !record.as_ref().is_ok_and(|record| record.width() == 0))
}

/// Reads a table that may have a title and a header. Where `cells_can_shift`, a row that is too wide is malformed.
fn read_grid(
    records: impl Iterator<Item = Result<Record>>,
    file: &Arc<str>,
    cells_can_shift: bool,
    request: &Request,
    take: Take,
) -> Result<()> {
    let mut records = without_blanks(records);
    let sample = sample(&mut records)?;
    if sample.is_empty() {
        return Ok(());
    }
    let Layout {
        columns,
        header,
        first_row,
        width,
    } = Layout::find(&sample, file, request)?;
    let header_record = header.map(|place| sample[place].clone());
    let (needed, mut too_wide) = (columns.used().max().unwrap_or(0) + 1, 0);
    for (place, record) in sample.into_iter().map(Ok).chain(records).enumerate() {
        let mut record = record?;
        let is_header = header_record
            .as_ref()
            .is_some_and(|header| header.texts() == record.texts());
        if place < first_row && (is_header || header.is_some() && !columns.are_filled(&record)) {
            continue;
        } else if place < first_row || is_header {
            record.fault = Some(Fault::Header);
        } else if cells_can_shift && record.width() > width && request.hints.columns.is_none() {
            record.fault.get_or_insert(Fault::Malformed);
            too_wide += 1;
        }
        // Programs leave out empty cells.
        record.cells.resize(record.cells.len().max(needed), None);
        record
            .cells
            .iter_mut()
            .for_each(|cell| _ = cell.get_or_insert_default());
        take(columns.row(record, file, request))?;
    }
    if too_wide > 0 {
        let (rows, remedy) = (
            words::count(too_wide, "row"),
            "if those are only notes, set `columns`",
        );
        request.progress.warn(&format!(
            "{file} has {rows} of over {width} cells, dropped as malformed; {remedy}"
        ));
    }
    Ok(())
}
