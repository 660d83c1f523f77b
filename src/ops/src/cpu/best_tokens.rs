//! The output layer in decoding, which finds the likeliest next tokens of each hypothesis.
//!
//! Logits are computed for a chunk of the vocabulary at a time, so they never leave the cache.

use super::Cpu;
use super::lanes;
use super::memory::Matrix;
use super::output::logits_matmul;
use super::path::vectorised;
use super::simd::{Simd, WIDEST};
use super::view::{View, pieces};
use crate::{Candidate, Choice, ParameterRange, Weights};

/// The tokens in a chunk of the vocabulary. It is a whole number of panels on every CPU path, and
/// not a power of two, since rows of such a length would compete for the same cache sets.
const CHUNK_TOKENS: usize = 15 * 64;
/// The neighbouring logits that one comparison can rule out.
const RUN_TOKENS: usize = 2 * WIDEST;
const TASK_ROWS: usize = 8;

/// Returns the end token and then the best other tokens of each row: `[rows, 1 + choice.others]`.
///
/// `table` is `[vocabulary, width]`, and `hidden` is `[rows, width]`.
pub fn find(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    table: ParameterRange,
    hidden: &Matrix,
    choice: Choice,
) -> Vec<Candidate> {
    let rows = hidden.rows;
    let per_row = 1 + choice.others;
    let placeholder = Candidate {
        token: choice.end,
        log_prob: f32::NEG_INFINITY,
    };
    let mut best = vec![placeholder; rows * per_row];
    let mut denominators = vec![Denominator::EMPTY; rows];

    let mut logits = cpu.pool.matrix(rows, CHUNK_TOKENS);
    let matmul = logits_matmul(weights, table, hidden.view());
    for tokens in pieces(table.rows, CHUNK_TOKENS) {
        let mut room = logits.view_mut();
        let output = room.block(0..rows, 0..tokens.len());
        matmul.starting_at(tokens.start).write(cpu, output);

        let logits = logits.view().block(0..rows, 0..tokens.len());
        let results = Results {
            best: &mut best,
            denominators: &mut denominators,
        };
        scan_chunk(cpu, logits, tokens.start, choice, results);
    }

    for (best, denominator) in best.chunks_mut(per_row).zip(denominators) {
        let log_sum = denominator.sum.ln();
        for candidate in best {
            candidate.log_prob = candidate.log_prob - denominator.largest - log_sum;
        }
    }
    best
}

/// Returns all the logits: `[rows, vocabulary]`.
pub fn logits(cpu: &Cpu, weights: &Weights<Cpu>, table: ParameterRange, hidden: &Matrix) -> Matrix {
    let mut logits = cpu.pool.matrix(hidden.rows, table.rows);
    logits_matmul(weights, table, hidden.view()).write(cpu, logits.view_mut());
    logits
}

/// A softmax's denominator over the logits seen so far.
#[derive(Clone, Copy)]
struct Denominator {
    largest: f32,
    /// The sum of `exp(logit - largest)`.
    sum: f32,
}

impl Denominator {
    const EMPTY: Self = Self {
        largest: f32::NEG_INFINITY,
        sum: 0.0,
    };

    /// Adds the terms of `logits`, the largest of which is `chunk_largest`.
    #[inline(always)]
    fn add(&mut self, simd: impl Simd, logits: &[f32], chunk_largest: f32) {
        let largest = self.largest.max(chunk_largest);
        let chunk_sum = lanes::sum_of_exponentials(simd, logits, largest);
        // The earlier terms were relative to the earlier maximum.
        let rescale = if largest > self.largest {
            (self.largest - largest).exp()
        } else {
            1.0
        };
        self.sum = chunk_sum + self.sum * rescale;
        self.largest = largest;
    }
}

/// What has been found so far, for some rows.
struct Results<'a> {
    /// `[rows, 1 + others]`. Until all chunks are scanned, each `log_prob` holds a logit.
    best: &'a mut [Candidate],
    /// `[rows]`
    denominators: &'a mut [Denominator],
}

impl Results<'_> {
    fn split_rows(self, at: usize, per_row: usize) -> (Self, Self) {
        let (best_before, best_after) = self.best.split_at_mut(at * per_row);
        let (denominators_before, denominators_after) = self.denominators.split_at_mut(at);
        let before = Self {
            best: best_before,
            denominators: denominators_before,
        };
        let after = Self {
            best: best_after,
            denominators: denominators_after,
        };
        (before, after)
    }
}

/// Updates the `results` with `logits`, which is `[rows, tokens from first_token on]`.
fn scan_chunk(cpu: &Cpu, logits: View, first_token: usize, choice: Choice, results: Results) {
    let per_row = 1 + choice.others;
    let split = |results, first, middle| {
        Results::split_rows(results, (middle - first) * TASK_ROWS, per_row)
    };
    let work = |task: usize, results: Results| {
        vectorised!(cpu.path, |simd| {
            let rows = results.best.chunks_mut(per_row).zip(results.denominators);
            for (row, (best, denominator)) in rows.enumerate() {
                let logits = logits.row(task * TASK_ROWS + row);
                scan_row(simd, logits, first_token, choice, best, denominator);
            }
        })
    };
    let tasks = 0..logits.rows.div_ceil(TASK_ROWS);
    cpu.threads.divide(tasks, results, &split, &work);
}

/// Updates one row's candidates and denominator with the logits from `first_token` on.
#[inline(always)]
fn scan_row(
    simd: impl Simd,
    logits: &[f32],
    first_token: usize,
    choice: Choice,
    best: &mut [Candidate],
    denominator: &mut Denominator,
) {
    let end = choice.end as usize;
    if (first_token..first_token + logits.len()).contains(&end) {
        best[0].log_prob = logits[end - first_token];
    }
    let chunk_largest = lanes::maximum(simd, logits);
    if chunk_largest > best[choice.others].log_prob {
        let below_limit = choice.limit.saturating_sub(first_token);
        let offered = &logits[..logits.len().min(below_limit)];
        keep_best(simd, offered, first_token, choice, &mut best[1..]);
    }
    denominator.add(simd, logits, chunk_largest);
}

/// Inserts each token that beats the last of `others` into that list, which stays sorted.
///
/// Nearly every run of logits falls below the last entry, and is skipped whole.
#[inline(always)]
fn keep_best(
    simd: impl Simd,
    logits: &[f32],
    first_token: usize,
    choice: Choice,
    others: &mut [Candidate],
) {
    let last = choice.others - 1;
    let mut threshold = others[last].log_prob;
    for (run, run_logits) in logits.chunks(RUN_TOKENS).enumerate() {
        if lanes::maximum(simd, run_logits) <= threshold {
            continue;
        }
        let run_start = (first_token + run * RUN_TOKENS) as u32;
        for (token, &logit) in (run_start..).zip(run_logits) {
            if logit > threshold && token != choice.end && !choice.banned.contains(&token) {
                // It goes after equal logits, so that the lower token wins a tie.
                let index = others.partition_point(|kept| kept.log_prob >= logit);
                others.copy_within(index..last, index + 1);
                others[index] = Candidate {
                    token,
                    log_prob: logit,
                };
                threshold = others[last].log_prob;
            }
        }
    }
}
