//! The next token by one decoder, or by the mean of an ensemble's probabilities.

use pipe_messages::Result;
use pipe_ops::{Backend, Candidate, Choice, DecoderOutput, Draw};

use crate::incremental::Incremental;
use crate::search::{Extension, NextTokens};

pub struct Ensemble<'a, B: Backend> {
    pub backend: &'a B,
    pub members: Vec<Incremental<'a, B>>,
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
        self.backend.best_of_ensemble(
            &self.outputs(&hidden),
            Choice {
                others,
                ..self.choice
            },
        )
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
        match &mut self.members[..] {
            [alone] => alone.best_tokens(
                extensions,
                Choice {
                    others,
                    ..self.choice
                },
            ),
            _ => self.best_of_ensemble(extensions, others),
        }
    }
}
