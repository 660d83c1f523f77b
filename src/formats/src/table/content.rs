//! Judges a column by its cells, whatever its name.

use std::collections::BTreeSet;

use super::record::Record;
use crate::language::Language;

/// One column of a sample of records.
pub struct ColumnSample<'a> {
    /// The cells that are not blank.
    filled: Vec<&'a str>,
    /// The number of all cells.
    rows: usize,
}

impl<'a> ColumnSample<'a> {
    pub fn new(records: &'a [Record], column: usize) -> Self {
        let cells = records.iter().map(|record| record.cell(column).trim());
        Self {
            filled: cells.filter(|cell| !cell.is_empty()).collect(),
            rows: records.len(),
        }
    }

    /// Returns all the cells as one text.
    pub fn joined(&self) -> String {
        self.filled.join(" ")
    }

    /// Returns whether at least half of the filled cells have a letter.
    pub fn has_letters(&self) -> bool {
        let with_letters = self.filled.iter().filter(|cell| has_letter(cell)).count();
        2 * with_letters >= self.filled.len()
    }

    /// Returns whether the column has sentences, and not numbers, ids, rare notes or labels.
    pub fn has_sentences(&self) -> bool {
        let texts = self.filled.iter().filter(|cell| !is_id(cell)).count();
        2 * texts > self.rows && !self.has_common_prefix() && !self.has_few_values()
    }

    /// Returns whether every filled cell names a language.
    pub fn has_language_names(&self) -> bool {
        self.filled.len() >= 2 && self.filled.iter().all(|cell| Language::is_any_name(cell))
    }

    /// Links all start alike, and so do the credits in Tatoeba's third column.
    fn has_common_prefix(&self) -> bool {
        let prefix = |cell: &&str| cell.chars().take(8).collect::<String>();
        let prefixes: BTreeSet<String> = self.filled.iter().map(prefix).collect();
        self.filled.len() >= 3 && prefixes.len() == 1
    }

    fn has_few_values(&self) -> bool {
        let distinct = BTreeSet::from_iter(&self.filled).len();
        10 * distinct <= self.filled.len()
    }
}

fn has_letter(cell: &str) -> bool {
    cell.contains(char::is_alphabetic)
}

/// Returns whether a cell is a number, or a code such as `doc12`.
fn is_id(cell: &str) -> bool {
    let is_code = cell.is_ascii() && !cell.contains(' ') && cell.contains(char::is_numeric);
    is_code || !has_letter(cell)
}
