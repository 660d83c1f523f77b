//! Finds the next tokens by one decoder, or by the mean of the probabilities of several.

use pipe_messages::Result;
use pipe_ops::{Backend, Candidate, Choice, DecoderOutput, Draw};

use crate::incremental::Incremental;
use crate::search::{Extension, NextTokens};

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
