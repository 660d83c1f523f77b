//! The output layer in training: cross-entropy with label smoothing, and its gradients.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Element, arguments};
use super::launch::{Grid, THREADS};
use super::logits::{Chunk, Logits, column_of_ones, padded_table};
use super::matmul::Output;
use super::matrix::Matrix;
use super::memory::Buffer;
use super::span::Span;
use crate::{Loss, Weights};

/// Returns `[tokens, 2]`: the smoothed loss and the target's negative log-probability, for each row
/// of `hidden`, which is `[tokens, width]`.
///
/// Its logits are f32 in any precision, since scores are read from them.
pub fn loss(cuda: &Cuda, weights: &Weights<Cuda>, loss: Loss, hidden: &Matrix) -> Result<Matrix> {
    let tokens = hidden.rows();
    let losses = Matrix::new(&cuda.pool, Element::F32, tokens, 2)?;
    let targets = upload_targets(cuda, loss, tokens)?;
    let mut logits = Logits::new(cuda, tokens, loss.layer.weight.rows, Element::F32)?;
    for chunk in logits.chunks(tokens) {
        logits.compute(cuda, weights, loss.layer, hidden, chunk)?;
        let arguments = arguments![
            chunk.span_in(&losses),
            logits.f32_span(chunk),
            targets.start().after(size_of::<u32>() * chunk.first),
            logits.vocabulary,
            logits.stride(),
            loss.smoothing,
        ];
        // SAFETY: each row has two losses, a target within the vocabulary, and `stride` logits.
        unsafe { cuda.launch("cross_entropy", Grid::block_for_each(chunk.rows), arguments) }?;
    }
    Ok(losses)
}

/// Returns the losses as [`loss`] does, and the gradient of `hidden` for `scale` times the sum of
/// the smoothed ones. It adds to the layer's gradients, if there are `gradients`.
///
/// Its logits are stored as activations are, and each chunk is overwritten with its gradient.
pub fn loss_backward(
    cuda: &Cuda,
    weights: &Weights<Cuda>,
    gradients: Option<&mut Matrix>,
    loss: Loss,
    hidden: &Matrix,
    scale: f32,
) -> Result<(Matrix, Matrix)> {
    let tokens = hidden.rows();
    let backward = Backward {
        cuda,
        weights,
        gradients: gradients.as_deref(),
        loss,
        hidden,
        scale,
        losses: Matrix::new(&cuda.pool, Element::F32, tokens, 2)?,
        d_hidden: cuda.activations(tokens, hidden.columns())?,
        targets: upload_targets(cuda, loss, tokens)?,
    };
    match loss.r_drop {
        Some(alpha) => backward.run_with_r_drop(alpha)?,
        None => backward.run()?,
    }
    Ok((backward.losses, backward.d_hidden))
}

/// The arguments and the results of [`loss_backward`].
struct Backward<'a> {
    cuda: &'a Cuda,
    weights: &'a Weights<Cuda>,
    gradients: Option<&'a Matrix>,
    loss: Loss<'a>,
    hidden: &'a Matrix,
    scale: f32,
    losses: Matrix,
    d_hidden: Matrix,
    targets: Buffer,
}

impl Backward<'_> {
    fn run(&self) -> Result<()> {
        let Self { cuda, loss, .. } = *self;
        let tokens = self.hidden.rows();
        let mut logits = Logits::new(cuda, tokens, loss.layer.weight.rows, cuda.element)?;
        for chunk in logits.chunks(tokens) {
            logits.compute(cuda, self.weights, loss.layer, self.hidden, chunk)?;
            let grid = Grid::block_for_each(chunk.rows);
            let arguments = arguments![
                chunk.span_in(&self.losses),
                overwritten_logits(cuda, &logits, chunk),
                self.targets.start().after(size_of::<u32>() * chunk.first),
                logits.vocabulary,
                logits.stride(),
                loss.smoothing,
                self.scale,
            ];
            // SAFETY: each row has two losses, a target within the vocabulary, and `stride` logits.
            // The stride is a multiple of eight, so the zeros that pad the gradients fit.
            unsafe { cuda.launch("cross_entropy_backward", grid, arguments) }?;
            self.propagate(&logits, chunk)?;
        }
        Ok(())
    }

    /// Takes each chunk of the first half of the rows together with its copies in the second half.
    fn run_with_r_drop(&self, alpha: f32) -> Result<()> {
        let Self { cuda, loss, .. } = *self;
        let half = self.hidden.rows() / 2;
        let mut logits = Logits::new(cuda, half, loss.layer.weight.rows, cuda.element)?;
        let mut copy_logits = Logits::new(cuda, half, loss.layer.weight.rows, cuda.element)?;
        for chunk in logits.chunks(half) {
            let copies = Chunk {
                first: half + chunk.first,
                rows: chunk.rows,
            };
            logits.compute(cuda, self.weights, loss.layer, self.hidden, chunk)?;
            copy_logits.compute(cuda, self.weights, loss.layer, self.hidden, copies)?;
            let grid = Grid::block_for_each(chunk.rows);
            let arguments = arguments![
                chunk.span_in(&self.losses),
                copies.span_in(&self.losses),
                logits.span(chunk, cuda.element).updated(),
                copy_logits.span(copies, cuda.element).updated(),
                self.targets.start().after(size_of::<u32>() * chunk.first),
                logits.vocabulary,
                logits.stride(),
                loss.smoothing,
                self.scale,
                alpha / 2.0,
            ];
            // SAFETY: each row and each copy has two losses and `stride` logits, and they share a
            // target within the vocabulary. The stride is a multiple of eight, so the zeros that
            // pad the gradients fit.
            unsafe { cuda.launch("r_drop_backward", grid, arguments) }?;
            self.propagate(&logits, chunk)?;
            self.propagate(&copy_logits, copies)?;
        }
        Ok(())
    }

    /// Passes on the gradient that has overwritten a chunk's `logits`.
    fn propagate(&self, logits: &Logits, chunk: Chunk) -> Result<()> {
        let Self { cuda, weights, .. } = *self;
        let layer = self.loss.layer;
        let table = padded_table(layer.weight, weights);
        let d_logits = logits.view(chunk, table.rows);

        // d_hidden = d_logits · table
        let d_rows = self.d_hidden.view_rows(chunk.first, chunk.rows);
        cuda.matmul(d_rows, d_logits, weights.view(table), Output::Overwrite)?;

        let Some(gradients) = self.gradients else {
            return Ok(());
        };

        // d_table += d_logitsᵀ · hidden
        let d_table = gradients.view_slot(table);
        let input = self.hidden.view_rows(chunk.first, chunk.rows);
        cuda.matmul(d_table, d_logits.transposed(), input, Output::Accumulate)?;

        let Some(bias) = layer.bias else {
            return Ok(());
        };
        let ones = column_of_ones(cuda, chunk)?;
        let d_logits = logits.view(chunk, bias.columns);
        let d_bias = gradients.view_slot(bias);
        cuda.matmul(
            d_bias,
            ones.view().transposed(),
            d_logits,
            Output::Accumulate,
        )
    }
}

/// Copies the targets to the GPU, after checking that each token has one within the vocabulary.
fn upload_targets(cuda: &Cuda, loss: Loss, tokens: usize) -> Result<Buffer> {
    assert_eq!(loss.targets.len(), tokens);
    let is_known = |id: &u32| (*id as usize) < loss.layer.weight.rows;
    assert!(loss.targets.iter().all(is_known));
    cuda.pool.upload(loss.targets)
}

/// Returns a chunk for the kernel that overwrites it, and reads again what it cannot keep.
fn overwritten_logits(cuda: &Cuda, logits: &Logits, chunk: Chunk) -> Span {
    let span = logits.span(chunk, cuda.element).updated();
    let read_again = logits.vocabulary.saturating_sub(kept_logits(cuda.element));
    span.with_traffic(span.traffic + chunk.rows * read_again * cuda.element.bytes())
}

/// Returns how many logits of a row that kernel keeps. It must agree with `KEPT_STEPS` in
/// `output.cuh`.
fn kept_logits(element: Element) -> usize {
    let steps = match element {
        Element::Bf16 => 19,
        Element::F32 => 9,
    };
    steps * 8 * THREADS
}
