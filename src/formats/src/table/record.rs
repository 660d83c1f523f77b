//! A table's row of cells, before it is known which of them are the sides.

use std::collections::BTreeMap;

use pipe_messages::Result;

use crate::limits;
use crate::row::Fault;

/// A table's layout is told by this many records from its start.
pub const SAMPLE_RECORDS: usize = 200;

/// One row of a table.
#[derive(Clone, Default)]
pub struct Record {
    /// The line where it starts, or its row's number, from 1.
    pub line: u64,
    /// A cell is unset if it is null or absent.
    pub cells: Vec<Option<String>>,
    pub fault: Option<Fault>,
}

impl Record {
    /// Returns a cell's text, which is empty if there is no such cell.
    pub fn cell(&self, column: usize) -> &str {
        match self.cells.get(column) {
            Some(Some(text)) => text,
            _ => "",
        }
    }

    /// Returns the text of every cell.
    pub fn texts(&self) -> Vec<&str> {
        (0..self.cells.len())
            .map(|column| self.cell(column))
            .collect()
    }

    /// Returns whether a cell has more than white space.
    pub fn is_filled(&self, column: usize) -> bool {
        !self.cell(column).trim().is_empty()
    }

    /// Returns whether at least two cells are filled, as in a pair or a header but not in a title.
    pub fn has_two_texts(&self) -> bool {
        let filled = (0..self.cells.len()).filter(|column| self.is_filled(*column));
        filled.count() >= 2
    }

    /// Returns the number of cells, not counting the blank ones at the end.
    pub fn width(&self) -> usize {
        let last_filled = (0..self.cells.len()).rfind(|column| self.is_filled(*column));
        last_filled.map_or(0, |column| column + 1)
    }
}

/// Takes the first records of a table, or fewer if they are very large.
pub fn take_sample(records: &mut impl Iterator<Item = Result<Record>>) -> Result<Vec<Record>> {
    let mut sample = Vec::new();
    let mut bytes = 0;
    while sample.len() < SAMPLE_RECORDS && bytes < limits::RECORD_BYTES {
        let Some(record) = records.next().transpose()? else {
            break;
        };
        for text in record.texts() {
            bytes += size_of::<String>() + text.len();
        }
        sample.push(record);
    }
    Ok(sample)
}

/// Leaves out blank rows, which are only spacing.
pub fn without_blanks(
    records: impl Iterator<Item = Result<Record>>,
) -> impl Iterator<Item = Result<Record>> {
    records.filter(|record| !record.as_ref().is_ok_and(|record| record.width() == 0))
}

/// Returns the most common number of cells above one, or 1 if there is none. The larger wins a tie.
pub fn usual_width(sample: &[Record]) -> usize {
    let mut counts = BTreeMap::<usize, usize>::new();
    for record in sample {
        if record.cells.len() > 1 {
            *counts.entry(record.cells.len()).or_default() += 1;
        }
    }
    let most_common = counts.into_iter().max_by_key(|(_, count)| *count);
    most_common.map_or(1, |(width, _)| width)
}
