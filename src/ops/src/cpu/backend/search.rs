//! The CPU back end's decoding operations.

use pipe_messages::Result;

use crate::cpu::memory::Matrix;
use crate::cpu::{Cpu, best_tokens, cached_attention};
use crate::{
    Candidate, Choice, DecoderOutput, Draw, Heads, ParameterRange, SearchOps, Visible, Weights,
    next_tokens,
};

impl SearchOps for Cpu {
    fn cached_attention(
        &self,
        heads: Heads,
        queries: &Matrix,
        cache: &Matrix,
        visible: &Visible,
    ) -> Result<Matrix> {
        Ok(cached_attention::forward(
            self, heads, queries, cache, visible,
        ))
    }

    fn append(&self, cache: Matrix, rows: &Matrix) -> Result<Matrix> {
        Ok(cache.append(rows))
    }

    fn logits(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Matrix,
    ) -> Result<Vec<f32>> {
        let logits = best_tokens::logits(self, weights, table, hidden);
        Ok(logits.values().to_vec())
    }

    fn best_tokens(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Matrix,
        choice: Choice,
    ) -> Result<Vec<Candidate>> {
        Ok(best_tokens::find(self, weights, table, hidden, choice))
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
