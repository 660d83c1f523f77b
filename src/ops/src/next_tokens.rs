//! Chooses next tokens from an ensemble, or by sampling, in the host's memory.

use std::cmp::Ordering;

use pipe_messages::Result;

use crate::{Backend, Candidate, Choice, ParameterRange, Weights};

/// What one model's output layer needs to score the next token. An ensemble has one for each member.
pub struct DecoderOutput<'a, B: Backend> {
    pub weights: &'a Weights<B>,
    /// `[vocabulary, width]`
    pub table: ParameterRange,
    /// `[hypotheses, width]`
    pub hidden: &'a B::Matrix,
}

/// One hypothesis's turn to draw a token.
#[derive(Clone, Copy)]
pub struct Draw {
    /// A random number that is uniform in [0, 1).
    pub unit: f64,
    pub may_end: bool,
    pub may_continue: bool,
}

impl Draw {
    /// Picks one of the `options`, each with its probability to the power `1 / temperature`.
    ///
    /// Returns nothing if there are no options, or if their probabilities are NaN.
    pub fn pick(&self, options: &[(u32, f32)], temperature: f64) -> Option<u32> {
        let largest = options
            .iter()
            .map(|(_, probability)| *probability)
            .fold(0.0, f32::max);
        let mut weights: Vec<f64> = options
            .iter()
            .map(|(_, probability)| f64::from(probability / largest))
            .collect();
        if temperature != 1.0 {
            for weight in &mut weights {
                *weight = weight.powf(temperature.recip());
            }
        }
        let mut left = self.unit * weights.iter().sum::<f64>();
        for ((token, _), weight) in options.iter().zip(weights) {
            left -= weight;
            if left <= 0.0 {
                return Some(*token);
            }
        }
        None
    }
}

/// Orders tokens by falling probability. Of two equally likely tokens, the lower comes first.
pub fn likelier_first(one: &(u32, f32), other: &(u32, f32)) -> Ordering {
    other.1.total_cmp(&one.1).then(one.0.cmp(&other.0))
}

pub(crate) fn best_of_ensemble<B: Backend>(
    backend: &B,
    members: &[DecoderOutput<B>],
    choice: Choice,
) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    for row in mean_probabilities(backend, members)?.chunks(members[0].table.rows) {
        let mut best = offered(row, choice);
        if choice.others < best.len() {
            best.select_nth_unstable_by(choice.others, likelier_first);
            best.truncate(choice.others);
        }
        best.sort_by(likelier_first);
        best.resize(choice.others, (choice.end, 0.0));
        candidates.push(Candidate {
            token: choice.end,
            log_prob: row[choice.end as usize].ln(),
        });
        candidates.extend(best.into_iter().map(|(token, probability)| Candidate {
            token,
            log_prob: probability.ln(),
        }));
    }
    Ok(candidates)
}

pub(crate) fn draw_tokens<B: Backend>(
    backend: &B,
    members: &[DecoderOutput<B>],
    choice: Choice,
    temperature: f64,
    draws: &[Draw],
) -> Result<Vec<Candidate>> {
    let mut drawn = Vec::new();
    for (row, draw) in mean_probabilities(backend, members)?
        .chunks(members[0].table.rows)
        .zip(draws)
    {
        let mut options = if draw.may_continue {
            offered(row, choice)
        } else {
            Vec::new()
        };
        if draw.may_end {
            options.push((choice.end, row[choice.end as usize]));
        }
        let token = draw.pick(&options, temperature).unwrap_or(choice.end);
        drawn.push(Candidate {
            token,
            log_prob: row[token as usize].ln(),
        });
    }
    Ok(drawn)
}

/// Returns `[hypotheses, vocabulary]`: the mean of the members' softmaxes.
fn mean_probabilities<B: Backend>(backend: &B, members: &[DecoderOutput<B>]) -> Result<Vec<f32>> {
    let size = members[0].table.rows;
    let mut means = Vec::new();
    for member in members {
        let mut logits = backend.logits(member.weights, member.table, member.hidden)?;
        // A probability is never 0, so that a search can always end.
        means.resize(logits.len(), f32::MIN_POSITIVE);
        for (row, means) in logits.chunks_mut(size).zip(means.chunks_mut(size)) {
            let largest = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            for logit in row.iter_mut() {
                *logit = (*logit - largest).exp();
            }
            let share = (members.len() as f32 * row.iter().sum::<f32>()).recip();
            for (mean, term) in means.iter_mut().zip(row) {
                *mean += share * *term;
            }
        }
    }
    Ok(means)
}

/// Returns the tokens other than the end that may be written, in order, with their probabilities.
fn offered(probabilities: &[f32], choice: Choice) -> Vec<(u32, f32)> {
    let tokens = (0..).zip(probabilities.iter().copied()).take(choice.limit);
    tokens
        .filter(|(token, _)| *token != choice.end && !choice.banned.contains(token))
        .collect()
}
