//! Finds each row's languages in a table that mixes several language pairs.

use super::column_names::{SOURCE, TARGET, names_language_of, names_language_pair};
use super::record::Record;

/// The columns that label each row with its languages, as far as the table has them.
#[derive(Default)]
pub struct LabelColumns {
    source: Option<usize>,
    target: Option<usize>,
    /// The column with values such as `en-de`.
    pair: Option<usize>,
}

impl LabelColumns {
    /// Finds the columns by their names, such as `src_lang` or `langpair`.
    pub fn find(names: &[&str]) -> Self {
        Self {
            source: names
                .iter()
                .position(|name| names_language_of(name, SOURCE)),
            target: names
                .iter()
                .position(|name| names_language_of(name, TARGET)),
            pair: names.iter().position(|name| names_language_pair(name)),
        }
    }

    pub fn indices(&self) -> impl Iterator<Item = usize> {
        [self.source, self.target, self.pair].into_iter().flatten()
    }

    /// Returns the source language and the target language that a record is labelled with.
    pub fn languages_of<'a>(&self, record: &'a Record) -> [Option<&'a str>; 2] {
        let label = |column: Option<usize>| {
            let text = record.cell(column?);
            (!text.is_empty()).then_some(text)
        };
        let pair = label(self.pair).and_then(|pair| pair.split_once('-'));
        let (pair_source, pair_target) = pair.unzip();
        [
            label(self.source).or(pair_source),
            label(self.target).or(pair_target),
        ]
    }
}
