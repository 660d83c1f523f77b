//! The portable back end's decoding operations.

use std::ops::Range;

use candle_core::Tensor;
use pipe_messages::Result;

use crate::portable::attention::PaddedAttention;
use crate::portable::tensors::candle;
use crate::portable::{Portable, output};
use crate::{
    CachedInputs, Candidate, Choice, DecoderOutput, Draw, Linear, SearchOps, TokenLists, Weights,
    next_tokens,
};

impl SearchOps for Portable {
    fn cached_attention(
        &self,
        weights: &Weights<Self>,
        inputs: &CachedInputs<Tensor>,
    ) -> Result<Tensor> {
        candle(|| PaddedAttention::of_cache(&weights.values, inputs)?.forward())
    }

    fn append(
        &self,
        cache: Option<Tensor>,
        rows: &Tensor,
        columns: Range<usize>,
    ) -> Result<Tensor> {
        candle(|| {
            let rows = rows.narrow(1, columns.start, columns.len())?.contiguous()?;
            match cache {
                Some(cache) => Tensor::cat(&[cache, rows], 0),
                None => Ok(rows),
            }
        })
    }

    fn shortlists(
        &self,
        _weights: &Weights<Self>,
        layer: Linear,
        lists: &TokenLists,
    ) -> Result<Self::Shortlists> {
        candle(|| output::shortlist_masks(layer.weight.rows, lists, &self.device))
    }

    fn logits(&self, output: &DecoderOutput<Self>) -> Result<Vec<f32>> {
        candle(|| output::listed_logits(output)?.flatten_all()?.to_vec1())
    }

    fn best_tokens(&self, output: &DecoderOutput<Self>, choice: Choice) -> Result<Vec<Candidate>> {
        candle(|| output::best_tokens(&output::listed_logits(output)?, choice))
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
