//! The output layer in decoding, which finds the likeliest next tokens of each hypothesis.
//!
//! Logits are computed for a chunk of the vocabulary at a time, so they never leave the cache.

use super::Cpu;
use super::lanes;
use super::output::logits_matmul;
use super::path::vectorised;
use super::simd::Simd;
use super::view::{View, ViewMut, pieces};
use crate::{Candidate, Choice, DecoderOutput};

/// The tokens in a chunk of the vocabulary. It is a whole number of panels on every CPU path, and
/// not a power of two, since rows of such a length would compete for the same cache sets.
const CHUNK_TOKENS: usize = 15 * 64;
const TASK_ROWS: usize = 8;

/// Returns the end token and then the best other tokens of each row: `[rows, 1 + choice.others]`.
pub fn find(cpu: &Cpu, output: &DecoderOutput<Cpu>, choice: Choice) -> Vec<Candidate> {
    let hidden = output.hidden.view();
    let rows = hidden.rows;
    let per_row = 1 + choice.others;
    let mut best = vec![filler(choice); rows * per_row];
    let mut denominators = vec![Denominator::EMPTY; rows];

    let mut logits = cpu.pool.matrix(rows, CHUNK_TOKENS);
    let matmul = logits_matmul(output.weights, output.layer, hidden);
    for tokens in pieces(output.layer.weight.rows, CHUNK_TOKENS) {
        let mut room = logits.view_mut();
        let chunk = room.block(0..rows, 0..tokens.len());
        matmul.starting_at(tokens.start).write(cpu, chunk);

        let logits = logits.view().block(0..rows, 0..tokens.len());
        let results = Results {
            best: &mut best,
            denominators: &mut denominators,
        };
        scan_chunk(cpu, logits, tokens.start, choice, results);
    }

    for (best, denominator) in best.chunks_mut(per_row).zip(denominators) {
        denominator.normalise(best);
    }
    best
}

/// Appends the end token and the best other tokens to `best`, given all of one row's logits.
pub fn push_best_of_row(cpu: &Cpu, logits: &[f32], choice: Choice, best: &mut Vec<Candidate>) {
    let first = best.len();
    best.resize(first + 1 + choice.others, filler(choice));
    let best = &mut best[first..];
    let mut denominator = Denominator::EMPTY;
    vectorised!(cpu.path, |simd| scan_row(
        simd,
        logits,
        0,
        choice,
        best,
        &mut denominator
    ));
    denominator.normalise(best);
}

/// Returns what stands for a candidate until one is found.
fn filler(choice: Choice) -> Candidate {
    Candidate {
        token: choice.end,
        log_prob: f32::NEG_INFINITY,
    }
}

/// Returns all the logits: `[rows, vocabulary]`.
pub fn logits(cpu: &Cpu, output: &DecoderOutput<Cpu>) -> Vec<f32> {
    let hidden = output.hidden.view();
    let vocabulary = output.layer.weight.rows;
    let mut logits = vec![0.0; hidden.rows * vocabulary];
    logits_matmul(output.weights, output.layer, hidden)
        .write(cpu, ViewMut::new(&mut logits, vocabulary));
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

    /// Turns the logit that each candidate holds into its log-probability.
    fn normalise(self, candidates: &mut [Candidate]) {
        let log_sum = self.sum.ln();
        for candidate in candidates {
            candidate.log_prob = candidate.log_prob - self.largest - log_sum;
        }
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
/// Nearly every logit falls below the last entry, so a vector of them is ruled out at once.
#[inline(always)]
fn keep_best<S: Simd>(
    simd: S,
    logits: &[f32],
    first_token: usize,
    choice: Choice,
    others: &mut [Candidate],
) {
    let mut threshold = others[choice.others - 1].log_prob;
    let mut vectors = logits.chunks_exact(S::LANES);
    let mut vector_start = first_token as u32;
    for vector in &mut vectors {
        let mut above = simd.greater(simd.load(vector), simd.splat(threshold));
        while above != 0 {
            let lane = above.trailing_zeros();
            above &= above - 1;
            threshold = offer(vector_start + lane, vector[lane as usize], choice, others);
        }
        vector_start += S::LANES as u32;
    }
    for (token, &logit) in (vector_start..).zip(vectors.remainder()) {
        offer(token, logit, choice, others);
    }
}

/// Inserts a token into `others` if it beats the last. Returns the logit that the next must beat.
#[inline(always)]
fn offer(token: u32, logit: f32, choice: Choice, others: &mut [Candidate]) -> f32 {
    let last = others.len() - 1;
    if logit > others[last].log_prob && token != choice.end && !choice.banned.contains(&token) {
        // It goes after equal logits, so that the lower token wins a tie.
        let mut index = last;
        while index > 0 && others[index - 1].log_prob < logit {
            others[index] = others[index - 1];
            index -= 1;
        }
        others[index] = Candidate {
            token,
            log_prob: logit,
        };
    }
    others[last].log_prob
}
