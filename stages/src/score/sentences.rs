//! Writes `sentences.parquet`, which has a row for each sentence and a column for each metric.

use std::path::Path;

use pipe_messages::Result;
use pipe_tables::schemas::{self, Kind};
use pipe_tables::{Cell, TableWriter};
use rayon::prelude::{IntoParallelIterator, ParallelIterator};

use super::extra::ExtraMetric;
use super::settings::Score;
use crate::Translated;

const FILE: &str = "sentences.parquet";

/// The table of sentence scores, created but still empty.
pub struct SentenceTable<'a> {
    writer: TableWriter,
    settings: &'a Score,
    /// The user's metrics that have a value for each sentence.
    extras: Vec<&'a ExtraMetric>,
}

impl<'a> SentenceTable<'a> {
    /// Creates the table in `folder`, for a test set that has `sentences` rows.
    pub fn create(
        folder: &Path,
        settings: &'a Score,
        extras: &'a [ExtraMetric],
        sentences: usize,
    ) -> Result<Self> {
        let extras: Vec<_> = extras
            .iter()
            .filter(|extra| extra.values.len() == sentences)
            .collect();
        let mut columns = schemas::SENTENCE_SCORES.to_vec();
        for metric in &settings.metrics {
            columns.push((metric.name(), Kind::Real));
        }
        for extra in &extras {
            columns.push((&extra.name, Kind::Real));
        }
        Ok(Self {
            writer: TableWriter::create(&folder.join(FILE), &columns)?,
            settings,
            extras,
        })
    }

    /// Scores every sentence and finishes the table. `labels` holds each row's id and set.
    pub fn write(mut self, text: &Translated, labels: &[(u64, String)]) -> Result<()> {
        let scores = score_sentences(self.settings, text)?;
        for (row, (id, set)) in labels.iter().enumerate() {
            let mut cells = vec![Cell::Whole(*id), Cell::Text(set)];
            for score in &scores[row] {
                cells.push(Cell::Real(*score));
            }
            for extra in &self.extras {
                cells.push(Cell::Real(extra.values[row]));
            }
            self.writer.push(&cells)?;
        }
        self.writer.finish()?;
        Ok(())
    }
}

/// Returns the scores as `[sentence][metric]`.
fn score_sentences(settings: &Score, text: &Translated) -> Result<Vec<Vec<f64>>> {
    let scorer = settings.scorer();
    let score_row = |row: usize| {
        let hypothesis = &text.hypotheses[row];
        let references = &text.references[row];
        let metrics = settings.metrics.iter();
        metrics
            .map(|metric| scorer.sentence(*metric, hypothesis, references))
            .collect()
    };
    let rows = 0..text.hypotheses.len();
    rows.into_par_iter().map(score_row).collect()
}
