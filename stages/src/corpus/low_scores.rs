//! Finds the rows that a set's `drop_worst` drops, by the scores in a `rescore` step's table.

use pipe_contract::Job;
use pipe_formats::Row;
use pipe_messages::{Error, Result};
use pipe_tables::TableReader;

use super::named_set::NamedSet;

const SCORE: &str = "score";

/// For each row of a set's table, whether it is among the worst. It is empty if none is dropped.
#[derive(Default)]
pub struct LowScores(Vec<bool>);

impl LowScores {
    pub fn of(set: NamedSet, job: &Job) -> Result<Self> {
        let (Some(share), [input]) = (set.settings.drop_worst, &set.step_inputs()[..]) else {
            return Ok(Self::default());
        };
        let without_scores = || {
            let error = Error::usage(format!("{}: that step's output has no scores", set.path()));
            error.remedy("`drop_worst` reads the table of a `rescore` step")
        };
        let table = TableReader::open(job.input(&input.name), &[SCORE]).ok();
        let mut scores = Vec::new();
        for chunk in table
            .filter(|table| table.has(SCORE))
            .ok_or_else(without_scores)?
        {
            scores.extend_from_slice(chunk?.reals(SCORE)?);
        }

        let mut worst_first: Vec<usize> = (0..scores.len()).collect();
        worst_first.sort_by(|&one, &other| scores[one].total_cmp(&scores[other]));
        let count = (share * scores.len() as f64).round() as usize;
        let mut is_low = vec![false; scores.len()];
        for &row in &worst_first[..count] {
            is_low[row] = true;
        }
        Ok(Self(is_low))
    }

    pub fn has(&self, row: &Row) -> bool {
        // A table's rows count as its lines, from 1.
        let index = row.line.saturating_sub(1) as usize;
        self.0.get(index) == Some(&true)
    }
}
