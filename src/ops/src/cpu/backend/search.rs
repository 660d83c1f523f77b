//! The CPU back end's decoding operations.

use std::ops::Range;

use pipe_messages::Result;

use crate::cpu::memory::Matrix;
use crate::cpu::shortlists::{self, Shortlists};
use crate::cpu::{Cpu, best_tokens, cached_attention};
use crate::{
    CachedInputs, Candidate, Choice, DecoderOutput, Draw, Linear, SearchOps, TokenLists, Weights,
    next_tokens,
};

impl SearchOps for Cpu {
    fn cached_attention(
        &self,
        weights: &Weights<Self>,
        inputs: &CachedInputs<Matrix>,
    ) -> Result<Matrix> {
        Ok(cached_attention::forward(self, &weights.values, inputs))
    }

    fn append(
        &self,
        cache: Option<Matrix>,
        rows: &Matrix,
        columns: Range<usize>,
    ) -> Result<Matrix> {
        let cache = cache.unwrap_or_else(|| self.pool.matrix(0, columns.len()));
        Ok(cache.append(rows.view().block(0..rows.rows, columns)))
    }

    fn shortlists(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        lists: &TokenLists,
    ) -> Result<Self::Shortlists> {
        Ok(Shortlists::gather(weights, layer, lists))
    }

    fn logits(&self, output: &DecoderOutput<Self>) -> Result<Vec<f32>> {
        Ok(match &output.shortlisted {
            Some(shortlisted) => shortlists::logits(self, output, shortlisted),
            None => best_tokens::logits(self, output),
        })
    }

    fn best_tokens(&self, output: &DecoderOutput<Self>, choice: Choice) -> Result<Vec<Candidate>> {
        Ok(match &output.shortlisted {
            Some(shortlisted) => shortlists::best_tokens(self, output.hidden, shortlisted, choice),
            None => best_tokens::find(self, output, choice),
        })
    }

    fn best_of_ensemble(
        &self,
        members: &[DecoderOutput<Self>],
        choice: Choice,
    ) -> Result<Vec<Candidate>> {
        next_tokens::best_of_ensemble(self, members, choice)
    }

    fn draw_tokens(
        &self,
        members: &[DecoderOutput<Self>],
        choice: Choice,
        temperature: f64,
        draws: &[Draw],
    ) -> Result<Vec<Candidate>> {
        next_tokens::draw_tokens(self, members, choice, temperature, draws)
    }
}
