//! Chooses next tokens from an ensemble, or by sampling, in the host's memory.
//!
//! The back ends that have no kernels for this use it. A token is paired with its probability here,
//! and not with the logarithm of that.

use std::cmp::Ordering;

use pipe_messages::Result;

use crate::{Candidate, Choice, DecoderOutput, Draw, SearchOps};

impl Draw {
    /// Picks one of the tokens in `options`, which are weighted by `probability^(1 / temperature)`.
    ///
    /// Returns nothing if there are no options, or if their probabilities are NaN.
    pub fn pick(&self, options: &[(u32, f32)], temperature: f64) -> Option<u32> {
        // Weights are relative to the best option's, so a low temperature cannot make all zero.
        let probabilities = options.iter().map(|(_, probability)| *probability);
        let largest = probabilities.clone().fold(0.0, f32::max);
        let mut weights = Vec::with_capacity(options.len());
        for probability in probabilities {
            weights.push(f64::from(probability / largest));
        }
        if temperature != 1.0 {
            for weight in &mut weights {
                *weight = weight.powf(temperature.recip());
            }
        }

        let total: f64 = weights.iter().sum();
        let mut remaining = self.unit * total;
        for ((token, _), weight) in options.iter().zip(weights) {
            remaining -= weight;
            if remaining <= 0.0 {
                return Some(*token);
            }
        }
        None
    }
}

/// Orders tokens by falling probability. Of two equally likely tokens, the lower comes first.
pub fn likelier_first(one: &(u32, f32), other: &(u32, f32)) -> Ordering {
    let (token, probability) = one;
    let (other_token, other_probability) = other;
    let by_probability = other_probability.total_cmp(probability);
    by_probability.then(token.cmp(other_token))
}

/// Returns `[hypotheses, 1 + choice.others]`: the end token, and then the best other tokens.
pub(crate) fn best_of_ensemble<B: SearchOps>(
    backend: &B,
    members: &[DecoderOutput<B>],
    choice: Choice,
) -> Result<Vec<Candidate>> {
    let vocabulary = members[0].layer.weight.rows;
    let probabilities = mean_probabilities(backend, members)?;
    let mut candidates = Vec::new();
    for row in probabilities.chunks(vocabulary) {
        candidates.push(candidate(choice.end, row[choice.end as usize]));
        for (token, probability) in best_others(row, choice) {
            candidates.push(candidate(token, probability));
        }
    }
    Ok(candidates)
}

/// Returns the `choice.others` likeliest tokens that are offered, best first.
///
/// If there are too few, the end token fills the list, with a probability of zero.
fn best_others(probabilities: &[f32], choice: Choice) -> Vec<(u32, f32)> {
    let mut best = offered(probabilities, choice);
    if choice.others < best.len() {
        best.select_nth_unstable_by(choice.others, likelier_first);
        best.truncate(choice.others);
    }
    best.sort_by(likelier_first);
    best.resize(choice.others, (choice.end, 0.0));
    best
}

/// Samples one token for each hypothesis, with that hypothesis's entry of `draws`.
pub(crate) fn draw_tokens<B: SearchOps>(
    backend: &B,
    members: &[DecoderOutput<B>],
    choice: Choice,
    temperature: f64,
    draws: &[Draw],
) -> Result<Vec<Candidate>> {
    let vocabulary = members[0].layer.weight.rows;
    let probabilities = mean_probabilities(backend, members)?;
    let mut drawn = Vec::new();
    for (row, draw) in probabilities.chunks(vocabulary).zip(draws) {
        let mut options = if draw.may_continue {
            offered(row, choice)
        } else {
            Vec::new()
        };
        if draw.may_end {
            options.push((choice.end, row[choice.end as usize]));
        }
        let token = draw.pick(&options, temperature).unwrap_or(choice.end);
        drawn.push(candidate(token, row[token as usize]));
    }
    Ok(drawn)
}

fn candidate(token: u32, probability: f32) -> Candidate {
    Candidate {
        token,
        log_prob: probability.ln(),
    }
}

/// Returns `[hypotheses, vocabulary]`: the mean of the members' softmaxes.
fn mean_probabilities<B: SearchOps>(backend: &B, members: &[DecoderOutput<B>]) -> Result<Vec<f32>> {
    let vocabulary = members[0].layer.weight.rows;
    let mut means = Vec::new();
    for member in members {
        let mut logits = backend.logits(member)?;
        // The sums start just above zero, so the end token's logarithm is finite and a search can
        // always end.
        means.resize(logits.len(), f32::MIN_POSITIVE);
        let mean_rows = means.chunks_mut(vocabulary);
        for (mean_row, logit_row) in mean_rows.zip(logits.chunks_mut(vocabulary)) {
            add_softmax(mean_row, logit_row, members.len());
        }
    }
    Ok(means)
}

/// Adds the softmax of one row of `logits`, divided by `member_count`, to `means`.
///
/// It overwrites the logits.
fn add_softmax(means: &mut [f32], logits: &mut [f32], member_count: usize) {
    // With the largest logit subtracted, no exponential can overflow.
    let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    for logit in logits.iter_mut() {
        *logit = (*logit - largest).exp();
    }
    let terms = &*logits;
    let denominator: f32 = terms.iter().sum();
    let factor = (member_count as f32 * denominator).recip();
    for (mean, term) in means.iter_mut().zip(terms) {
        *mean += factor * term;
    }
}

/// Returns the tokens other than the end that may be written, in order, with their probabilities.
fn offered(probabilities: &[f32], choice: Choice) -> Vec<(u32, f32)> {
    let mut tokens = Vec::new();
    for (token, &probability) in (0..).zip(probabilities).take(choice.limit) {
        if token != choice.end && !choice.banned.contains(&token) {
            tokens.push((token, probability));
        }
    }
    tokens
}
