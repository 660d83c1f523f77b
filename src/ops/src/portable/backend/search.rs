//! The portable back end's decoding operations.

use candle_core::Tensor;
use pipe_messages::Result;

use crate::portable::attention::PaddedAttention;
use crate::portable::tensors::candle;
use crate::portable::{Portable, output};
use crate::{
    Candidate, Choice, DecoderOutput, Draw, Heads, ParameterRange, SearchOps, Visible, Weights,
    next_tokens,
};

impl SearchOps for Portable {
    fn cached_attention(
        &self,
        heads: Heads,
        queries: &Tensor,
        cache: &Tensor,
        visible: &Visible,
    ) -> Result<Tensor> {
        candle(|| PaddedAttention::of_cache(heads, queries, cache, visible)?.forward())
    }

    fn append(&self, cache: Tensor, rows: &Tensor) -> Result<Tensor> {
        candle(|| Tensor::cat(&[&cache, rows], 0))
    }

    fn logits(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Tensor,
    ) -> Result<Vec<f32>> {
        candle(|| {
            let logits = output::logits(&weights.values, table, hidden)?;
            logits.flatten_all()?.to_vec1()
        })
    }

    fn best_tokens(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Tensor,
        choice: Choice,
    ) -> Result<Vec<Candidate>> {
        candle(|| {
            let log_probs = output::log_probs(&weights.values, table, hidden)?;
            output::best_tokens(&log_probs, choice)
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
