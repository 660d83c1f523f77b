//! The CUDA back end's decoding operations. Tokens are chosen on the GPU, where the logits are.

use std::ops::Range;

use pipe_messages::Result;

use crate::cuda::matrix::Matrix;
use crate::cuda::shortlists::Shortlists;
use crate::cuda::{Cuda, cached_attention, next_tokens};
use crate::{
    CachedInputs, Candidate, Choice, DecoderOutput, Draw, Linear, SearchOps, TokenLists, Weights,
};

impl SearchOps for Cuda {
    fn cached_attention(
        &self,
        weights: &Weights<Self>,
        inputs: &CachedInputs<Matrix>,
    ) -> Result<Matrix> {
        cached_attention::attend(self, &weights.values, inputs)
    }

    fn append(
        &self,
        cache: Option<Matrix>,
        rows: &Matrix,
        columns: Range<usize>,
    ) -> Result<Matrix> {
        cached_attention::append(self, cache, rows, columns)
    }

    fn shortlists(
        &self,
        _weights: &Weights<Self>,
        layer: Linear,
        lists: &TokenLists,
    ) -> Result<Self::Shortlists> {
        Shortlists::upload(self, layer.weight.rows, lists)
    }

    fn logits(&self, output: &DecoderOutput<Self>) -> Result<Vec<f32>> {
        next_tokens::logits(self, output)
    }

    fn best_tokens(&self, output: &DecoderOutput<Self>, choice: Choice) -> Result<Vec<Candidate>> {
        next_tokens::best_tokens(self, std::slice::from_ref(output), choice)
    }

    fn best_of_ensemble(
        &self,
        members: &[DecoderOutput<Self>],
        choice: Choice,
    ) -> Result<Vec<Candidate>> {
        next_tokens::best_tokens(self, members, choice)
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
