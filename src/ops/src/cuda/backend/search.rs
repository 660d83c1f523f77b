//! The CUDA back end's decoding operations. Tokens are chosen on the GPU, where the logits are.

use pipe_messages::Result;

use crate::cuda::device::Element;
use crate::cuda::matmul::Output;
use crate::cuda::matrix::Matrix;
use crate::cuda::{Cuda, attention, next_tokens};
use crate::{
    Candidate, Choice, DecoderOutput, Draw, Heads, ParameterRange, SearchOps, Visible, Weights,
};

impl SearchOps for Cuda {
    fn cached_attention(
        &self,
        heads: Heads,
        queries: &Matrix,
        cache: &Matrix,
        visible: &Visible,
    ) -> Result<Matrix> {
        attention::cached(self, heads, queries, cache, visible)
    }

    fn append(&self, cache: Matrix, rows: &Matrix) -> Result<Matrix> {
        cache.append(rows)
    }

    fn logits(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Matrix,
    ) -> Result<Vec<f32>> {
        let logits = Matrix::new(&self.pool, Element::F32, hidden.rows(), table.rows)?;
        let weight = weights.view(table).transposed();
        self.matmul(logits.view(), hidden.view(), weight, Output::Overwrite)?;
        logits.read()
    }

    fn best_tokens(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Matrix,
        choice: Choice,
    ) -> Result<Vec<Candidate>> {
        let only_member = DecoderOutput {
            weights,
            table,
            hidden,
        };
        next_tokens::best_tokens(self, &[only_member], choice)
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
