//! The output layer in training: cross-entropy with label smoothing, and its gradients.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Element, arguments};
use super::launch::Grid;
use super::logits::{Chunk, Logits, padded_table};
use super::matmul::Output;
use super::matrix::Matrix;
use super::span::Span;
use crate::{Loss, ParameterRange, Weights};

/// Where the backward pass writes the gradients of `scale` times the sum of the smoothed losses.
pub struct Backward<'a> {
    /// The gradients of all parameters. That of the table is added to.
    pub gradients: &'a mut Matrix,
    /// `[tokens, width]`. It is overwritten.
    pub d_hidden: &'a mut Matrix,
    pub scale: f32,
}

/// Returns `[tokens, 2]`: the smoothed loss and the target's negative log-probability, for each row
/// of `hidden`, which is `[tokens, width]`.
///
/// With `backward`, it also computes the gradients of each chunk while its logits are at hand.
pub fn loss(
    cuda: &Cuda,
    weights: &Weights<Cuda>,
    loss: Loss,
    hidden: &Matrix,
    mut backward: Option<Backward>,
) -> Result<Matrix> {
    let tokens = hidden.rows();
    let vocabulary = loss.table.rows;
    assert_eq!(loss.targets.len(), tokens);
    assert!(loss.targets.iter().all(|id| (*id as usize) < vocabulary));
    let losses = Matrix::new(&cuda.pool, Element::F32, tokens, 2)?;
    let targets = cuda.pool.upload(loss.targets)?;
    let scale = backward.as_ref().map_or(0.0, |backward| backward.scale);

    let mut logits = Logits::new(cuda, tokens, vocabulary)?;
    for chunk in logits.chunks(tokens) {
        logits.compute(cuda, weights, loss.table, hidden, chunk)?;
        let d_logits = if backward.is_some() {
            Some(cuda.activations(chunk.rows, logits.stride())?)
        } else {
            None
        };

        let logit_passes = if d_logits.is_some() { 2 } else { 1 };
        let grid = Grid::block_for_each(chunk.rows);
        let arguments = arguments![
            chunk.span_in(&losses),
            d_logits.as_ref().map_or(Span::NONE, Matrix::span),
            logits
                .span_of(chunk)
                .with_traffic(logit_passes * logits.span_of(chunk).traffic),
            targets.start().after(size_of::<u32>() * chunk.first),
            vocabulary,
            logits.stride(),
            loss.smoothing,
            scale,
        ];
        // SAFETY: each row has two losses, a target within the vocabulary, and `stride` logits and
        // gradients. The stride is a multiple of eight, so the zeros that pad the gradients fit.
        unsafe { cuda.launch("cross_entropy", grid, arguments) }?;

        if let (Some(backward), Some(d_logits)) = (&mut backward, &d_logits) {
            backward.through_matmul(cuda, weights, loss.table, hidden, chunk, d_logits)?;
        }
    }
    Ok(losses)
}

impl Backward<'_> {
    /// Takes one chunk's `d_logits`, which is `[chunk rows, stride]`, back through the matmul.
    fn through_matmul(
        &mut self,
        cuda: &Cuda,
        weights: &Weights<Cuda>,
        table: ParameterRange,
        hidden: &Matrix,
        chunk: Chunk,
        d_logits: &Matrix,
    ) -> Result<()> {
        let table = padded_table(table, weights);
        let d_logits = d_logits.view().first_columns(table.rows);

        // d_hidden = d_logits · table
        let d_hidden = self.d_hidden.view_rows(chunk.first, chunk.rows);
        cuda.matmul(d_hidden, d_logits, weights.view(table), Output::Overwrite)?;

        // d_table += d_logitsᵀ · hidden
        let d_table = self.gradients.view_slot(table);
        let input = hidden.view_rows(chunk.first, chunk.rows);
        cuda.matmul(d_table, d_logits.transposed(), input, Output::Accumulate)
    }
}
