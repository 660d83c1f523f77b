//! What a column's cells say of it, whatever its name.

use std::collections::BTreeSet;

use super::Record;
use crate::Language;

/// The filled cells of one column in a sample.
pub struct Cells<'a> {
    pub filled: Vec<&'a str>,
    rows: usize,
}

impl<'a> Cells<'a> {
    pub fn of(rows: &'a [Record], column: usize) -> Self {
        let filled = rows
            .iter()
            .map(|record| record.cell(column).trim())
            .filter(|cell| !cell.is_empty())
            .collect();
        Self {
            filled,
            rows: rows.len(),
        }
    }

    pub fn have_letters(&self) -> bool {
        2 * self
            .filled
            .iter()
            .filter(|cell| cell.contains(char::is_alphabetic))
            .count()
            >= self.filled.len()
    }

    /// As opposed to numbers, ids, rare notes, a few recurring labels, and links or credits that all start alike.
    pub fn are_sentences(&self) -> bool {
        let is_id = |cell: &str| {
            !cell.contains(char::is_alphabetic)
                || cell.is_ascii() && !cell.contains(' ') && cell.contains(char::is_numeric)
        };
        let starts: BTreeSet<String> = self
            .filled
            .iter()
            .map(|cell| cell.chars().take(8).collect())
            .collect();
        let distinct = BTreeSet::from_iter(&self.filled).len();
        let are_alike =
            self.filled.len() >= 3 && starts.len() == 1 || 10 * distinct <= self.filled.len();
        2 * self.filled.iter().filter(|cell| !is_id(cell)).count() > self.rows && !are_alike
    }

    pub fn are_languages(&self) -> bool {
        self.filled.len() >= 2 && self.filled.iter().all(|cell| Language::is_any_name(cell))
    }
}
