//! Finds stretches of a file in which the targets do not belong to their sources.
//!
//! A sentence and its translation have like lengths (Gale and Church, 1993). So each row is evidence
//! for or against a shift, and a run of rows with much evidence is a suspect. Lists and glossaries
//! can have lengths in an unusual ratio too, but theirs still rise and fall together. A suspect
//! therefore counts only if the lengths of its two sides are hardly correlated.

use std::f32::consts::LN_2;
use std::ops::Range;
use std::sync::Arc;

use pipe_formats::Row;
use serde::Serialize;

/// The most rows that are judged together, which bounds the memory.
const BLOCK_ROWS: usize = 100_000;
/// Clean corpora have shorter runs of lists that look misaligned.
const FEWEST_ROWS: usize = 100;
/// The logarithm of the likelihood ratio that a stretch must reach.
const LEAST_EVIDENCE: f32 = 40.0;
/// A suspect ends once its evidence has fallen this far below its peak.
const ENDING_DROP: f32 = 25.0;
/// The most that one row can count, since a single odd pair proves no shift.
const MOST_ROW_EVIDENCE: f32 = 3.0;
const HIGHEST_CORRELATION: f32 = 0.35;
/// This is added to each length, so that the ratio of two short sentences varies no more than that
/// of long ones.
const EXTRA_BYTES: usize = 10;
/// Bounds on the mean deviation of a true pair's log ratio. The upper one lets a file that is
/// misaligned throughout be found.
const ALIGNED_DEVIATION: [f32; 2] = [0.03, 0.2];

/// Some neighbouring rows of one file that seem misaligned.
#[derive(Serialize)]
pub struct Stretch {
    pub file: String,
    pub first_line: u64,
    pub last_line: u64,
    /// The rows' indices among all that the finder has seen.
    #[serde(skip)]
    pub rows: Range<u64>,
}

/// Sees rows in order, and keeps only their lengths.
#[derive(Default)]
pub struct StretchFinder {
    file: Arc<str>,
    block: Vec<Measured>,
    rows_seen: u64,
    stretches: Vec<Stretch>,
}

/// A row with the logarithms of its two lengths.
struct Measured {
    index: u64,
    line: u64,
    source: f32,
    target: f32,
}

impl StretchFinder {
    /// Takes the next rows. One that is no pair of two sentences is only counted.
    pub fn add(&mut self, rows: &[Row]) {
        for row in rows {
            if row.file != self.file || self.block.len() == BLOCK_ROWS {
                self.judge_block();
                self.file = Arc::clone(&row.file);
            }
            let [source, target] = [&row.source, &row.target].map(|text| text.trim().len());
            if row.fault.is_none() && row.tree.is_none() && source > 0 && target > 0 {
                self.block.push(Measured {
                    index: self.rows_seen,
                    line: row.line,
                    source: ((source + EXTRA_BYTES) as f32).ln(),
                    target: ((target + EXTRA_BYTES) as f32).ln(),
                });
            }
            self.rows_seen += 1;
        }
    }

    /// Returns the stretches, in the order of their rows.
    pub fn finish(mut self) -> Vec<Stretch> {
        self.judge_block();
        self.stretches
    }

    fn judge_block(&mut self) {
        let block = std::mem::take(&mut self.block);
        if block.len() < FEWEST_ROWS {
            return;
        }
        for suspect in suspects(&evidence_of_shift(&block)) {
            let rows = &block[suspect];
            if rows.len() >= FEWEST_ROWS && correlation(rows) < HIGHEST_CORRELATION {
                self.record(&rows[0], &rows[rows.len() - 1]);
            }
        }
    }

    /// Adds a stretch, or extends one that ended just before it, as at the end of a block.
    fn record(&mut self, first: &Measured, last: &Measured) {
        if let Some(previous) = self.stretches.last_mut()
            && *previous.file == *self.file
            && first.index - previous.rows.end < FEWEST_ROWS as u64
        {
            previous.last_line = last.line;
            previous.rows.end = last.index + 1;
            return;
        }
        self.stretches.push(Stretch {
            file: self.file.to_string(),
            first_line: first.line,
            last_line: last.line,
            rows: first.index..last.index + 1,
        });
    }
}

/// Returns for each row the logarithm of how much likelier its lengths are if it is misaligned.
///
/// The log ratio of the lengths is taken to have a Laplace distribution. Its width for misaligned
/// rows is measured by pairing each source with the next row's target.
fn evidence_of_shift(rows: &[Measured]) -> Vec<f32> {
    let usual_ratio = median(rows.iter().map(|row| row.target - row.source).collect());
    let deviation = |source: f32, target: f32| (target - source - usual_ratio).abs();
    let deviations: Vec<f32> = rows
        .iter()
        .map(|row| deviation(row.source, row.target))
        .collect();

    let [least, most] = ALIGNED_DEVIATION;
    let aligned = (median(deviations.clone()) / LN_2).clamp(least, most);
    let shifted = rows
        .windows(2)
        .map(|two| deviation(two[0].source, two[1].target));
    let misaligned = mean(shifted).max(2.0 * aligned);

    let evidence = |deviation: f32| {
        let log_ratio = (aligned / misaligned).ln() + deviation / aligned - deviation / misaligned;
        log_ratio.min(MOST_ROW_EVIDENCE)
    };
    deviations.into_iter().map(evidence).collect()
}

/// Returns the runs of rows whose summed evidence is enough, each up to the row where the sum peaks.
fn suspects(evidence: &[f32]) -> Vec<Range<usize>> {
    let mut suspects = Vec::new();
    let mut run = 0..0;
    let mut sum = 0.0;
    let mut peak = 0.0;
    for (index, row_evidence) in evidence.iter().enumerate() {
        sum += row_evidence;
        if sum > peak {
            peak = sum;
            run.end = index + 1;
        }
        let is_last = index + 1 == evidence.len();
        if sum <= 0.0 || sum < peak - ENDING_DROP || is_last {
            if peak >= LEAST_EVIDENCE {
                suspects.push(run);
            }
            run = index + 1..index + 1;
            sum = 0.0;
            peak = 0.0;
        }
    }
    suspects
}

/// Returns Pearson's correlation of the two sides' lengths. It is NaN if a side has only one length.
fn correlation(rows: &[Measured]) -> f32 {
    let source_mean = mean(rows.iter().map(|row| row.source));
    let target_mean = mean(rows.iter().map(|row| row.target));
    let centred = rows
        .iter()
        .map(|row| (row.source - source_mean, row.target - target_mean));
    let covariance = mean(centred.clone().map(|(source, target)| source * target));
    let source_variance = mean(centred.clone().map(|(source, _)| source * source));
    let target_variance = mean(centred.map(|(_, target)| target * target));
    covariance / (source_variance * target_variance).sqrt()
}

fn mean(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len() as f64;
    (values.map(f64::from).sum::<f64>() / count) as f32
}

fn median(mut values: Vec<f32>) -> f32 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f32::total_cmp).1
}
