//! Finds the next tokens by one decoder, or by the mean of the probabilities of several.

use pipe_messages::Result;
use pipe_ops::{Backend, Candidate, Choice, DecoderOutput, Draw};

use crate::incremental::Incremental;
use crate::search::{AllTokens, Extension, NextTokens};

/// A token whose logit is this far below the largest has about a billionth of its probability.
const NEGLIGIBLE_LOGIT_GAP: f32 = 20.0;

/// The decoders of one or more models, at work on the same batch of sentences.
pub struct Ensemble<'a, B: Backend> {
    pub backend: &'a B,
    pub members: Vec<Incremental<'a, B>>,
    /// Which tokens may be produced. Each step sets how many of them it wants.
    pub choice: Choice<'a>,
}

impl<B: Backend> Ensemble<'_, B> {
    /// Returns, for each extension, EOS and then the best `others` tokens.
    pub fn best_of_ensemble(
        &mut self,
        extensions: &[Extension],
        others: usize,
    ) -> Result<Vec<Candidate>> {
        let hidden = self.advance(extensions)?;
        let choice = Choice {
            others,
            ..self.choice
        };
        self.backend
            .best_of_ensemble(&self.outputs(&hidden), choice)
    }

    /// Draws a token for each extension from the whole vocabulary.
    pub fn draw_tokens(
        &mut self,
        extensions: &[Extension],
        temperature: f64,
        draws: &[Draw],
    ) -> Result<Vec<Candidate>> {
        let hidden = self.advance(extensions)?;
        self.backend
            .draw_tokens(&self.outputs(&hidden), self.choice, temperature, draws)
    }

    /// Runs one step of each member's decoder, and returns the inputs of their output layers.
    fn advance(&mut self, extensions: &[Extension]) -> Result<Vec<B::Matrix>> {
        self.members
            .iter_mut()
            .map(|member| member.step(extensions))
            .collect()
    }

    /// Pairs each result of [`Self::advance`] with its member's output layer.
    fn outputs<'o>(&'o self, hidden: &'o [B::Matrix]) -> Vec<DecoderOutput<'o, B>> {
        self.members
            .iter()
            .zip(hidden)
            .map(|(member, hidden)| member.output(hidden))
            .collect()
    }
}

impl<B: Backend> NextTokens for Ensemble<'_, B> {
    fn step(&mut self, extensions: &[Extension], others: usize) -> Result<Vec<Candidate>> {
        if let [single] = self.members.as_mut_slice() {
            let choice = Choice {
                others,
                ..self.choice
            };
            let hidden = single.step(extensions)?;
            return self.backend.best_tokens(&single.output(&hidden), choice);
        }
        self.best_of_ensemble(extensions, others)
    }
}

impl<B: Backend> AllTokens for Ensemble<'_, B> {
    fn log_probs(&mut self, extensions: &[Extension]) -> Result<Vec<f32>> {
        let hidden = self.advance(extensions)?;
        let mut members = Vec::new();
        for output in self.outputs(&hidden) {
            let mut values = self.backend.logits(&output)?;
            for row in values.chunks_mut(output.layer.weight.rows) {
                log_softmax(row);
            }
            members.push(values);
        }
        let mut log_probs = mean_of_probabilities(members);
        let vocabulary = log_probs.len() / extensions.len();
        for row in log_probs.chunks_mut(vocabulary) {
            row[self.choice.limit..].fill(f32::NEG_INFINITY);
            for &banned in self.choice.banned {
                row[banned as usize] = f32::NEG_INFINITY;
            }
        }
        Ok(log_probs)
    }
}

fn log_softmax(row: &mut [f32]) {
    let largest = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    // Most tokens are too unlikely to change the sum, and an exponential is slow.
    let likely = row
        .iter()
        .filter(|logit| **logit > largest - NEGLIGIBLE_LOGIT_GAP);
    let sum: f32 = likely.map(|logit| (logit - largest).exp()).sum();
    let log_sum = largest + sum.ln();
    for logit in row {
        *logit -= log_sum;
    }
}

/// Takes each member's log-probabilities, and returns the logarithms of their means.
fn mean_of_probabilities(mut members: Vec<Vec<f32>>) -> Vec<f32> {
    if members.len() == 1 {
        return members.remove(0);
    }
    let mean_at = |index: usize| {
        let sum: f64 = members
            .iter()
            .map(|member| f64::from(member[index]).exp())
            .sum();
        (sum / members.len() as f64).ln() as f32
    };
    (0..members[0].len()).map(mean_at).collect()
}
