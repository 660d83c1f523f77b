//! The output layer in training: cross-entropy with label smoothing, and its gradients.
//!
//! Logits are computed, used and dropped a chunk of rows at a time, so they never fill the memory.

use std::ops::Range;

use super::kernel::Start;
use super::matmul::{Finish, Matmul};
use super::memory::{Buffer, Matrix};
use super::packing::PackedRows;
use super::path::vectorised;
use super::r_drop::Penalty;
use super::simd::Simd;
use super::view::{View, pieces};
use super::{Cpu, lanes, linear, sparse_output};
use crate::{Linear, Loss, TokenLoss, Weights};

/// The most rows in a chunk. This many pay for a pass over the table and its gradient.
pub const CHUNK_ROWS: usize = 384;
/// The most logits in a chunk, so that a multilingual vocabulary does not fill the memory.
const CHUNK_LOGITS: usize = CHUNK_ROWS * 65_536;
const TASK_ROWS: usize = 4;

impl Cpu {
    /// Returns the most tokens whose logits over a `vocabulary` are held at once.
    pub fn logit_rows(vocabulary: usize) -> usize {
        (CHUNK_LOGITS / vocabulary).clamp(1, CHUNK_ROWS)
    }
}

/// The logits of some neighbouring rows.
pub struct Chunk {
    pub rows: Range<usize>,
    /// `[rows, vocabulary]`
    pub logits: Matrix,
    /// What R-Drop adds to these rows' losses and gradients, if the training has it.
    pub penalty: Option<Penalty>,
}

/// Returns the loss of each row of `hidden`, which is `[tokens, width]`.
pub fn loss(cpu: &Cpu, weights: &Weights<Cpu>, loss: Loss, hidden: &Matrix) -> Vec<TokenLoss> {
    let mut losses = vec![TokenLoss::default(); hidden.rows];
    for rows in even_chunks(hidden.rows, Cpu::logit_rows(loss.layer.weight.rows)) {
        let mut chunk = Chunk::compute(cpu, weights, loss.layer, hidden, rows);
        cross_entropy(cpu, &mut chunk, loss, 1.0, &mut losses);
    }
    losses
}

/// Returns the loss of each row, and the gradient of `hidden`. It adds to the layer's gradients.
///
/// The gradients are those of `scale` times the sum of the smoothed losses.
pub fn loss_backward(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    mut gradients: Option<&mut Buffer>,
    loss: Loss,
    hidden: &Matrix,
    scale: f32,
) -> (Vec<TokenLoss>, Matrix) {
    if let Some(rounding) = loss.rounding
        && loss.layer.weight.rows >= sparse_output::LEAST_VOCABULARY
    {
        return sparse_output::loss_backward(
            cpu, weights, gradients, loss, rounding, hidden, scale,
        );
    }
    let width = hidden.columns;
    let mut losses = vec![TokenLoss::default(); hidden.rows];
    let mut d_hidden = cpu.pool.matrix(hidden.rows, width);
    let table = PackedRows::new(cpu, weights.view(loss.layer.weight));
    let most_rows = Cpu::logit_rows(loss.layer.weight.rows);
    for_each_chunk(cpu, weights, loss, hidden, most_rows, |mut chunk| {
        cross_entropy(cpu, &mut chunk, loss, scale, &mut losses);
        let rows = chunk.rows;
        let input = hidden.view().rows(rows.clone());
        let d_logits = chunk.logits.view();

        // d_hidden = d_logits · table
        let matmul = Matmul::new(d_logits, table.operand(), Start::Zero, Finish::Keep);
        matmul.write(cpu, d_hidden.view_mut().block(rows, 0..width));

        // d_table += d_logitsᵀ · hidden
        if let Some(gradients) = &mut gradients {
            linear::weight_backward(cpu, gradients, loss.layer, input, d_logits);
        }
    });
    (losses, d_hidden)
}

/// Calls `work` with the logits of all rows of `hidden`, of which it holds about `most_rows` at a
/// time. With R-Drop, the chunks come from the two halves in turn.
pub fn for_each_chunk(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    loss: Loss,
    hidden: &Matrix,
    most_rows: usize,
    mut work: impl FnMut(Chunk),
) {
    let compute = |rows| Chunk::compute(cpu, weights, loss.layer, hidden, rows);
    let Some(alpha) = loss.r_drop else {
        for rows in even_chunks(hidden.rows, most_rows) {
            work(compute(rows));
        }
        return;
    };
    let half = hidden.rows / 2;
    for rows in even_chunks(half, most_rows.div_ceil(2)) {
        let copies = compute(half + rows.start..half + rows.end);
        let originals = compute(rows);
        let penalties = Penalty::of_both(cpu, [&originals.logits, &copies.logits], alpha);
        for (mut chunk, penalty) in [originals, copies].into_iter().zip(penalties) {
            chunk.penalty = Some(penalty);
            work(chunk);
        }
    }
}

/// Describes the output layer, which maps `[rows, width]` to logits `[rows, vocabulary]`.
pub fn logits_matmul<'a>(weights: &'a Weights<Cpu>, layer: Linear, hidden: View<'a>) -> Matmul<'a> {
    let table = weights.operand(layer.weight);
    Matmul::new(hidden, table, weights.bias(layer), Finish::Keep)
}

/// Cuts `0..rows` into the fewest chunks of at most `most_rows`, all of about the same size.
fn even_chunks(rows: usize, most_rows: usize) -> impl Iterator<Item = Range<usize>> {
    let count = rows.div_ceil(most_rows);
    pieces(rows, rows.div_ceil(count))
}

impl Chunk {
    fn compute(
        cpu: &Cpu,
        weights: &Weights<Cpu>,
        layer: Linear,
        hidden: &Matrix,
        rows: Range<usize>,
    ) -> Self {
        let input = hidden.view().rows(rows.clone());
        let mut logits = cpu.pool.matrix(rows.len(), layer.weight.rows);
        logits_matmul(weights, layer, input).write(cpu, logits.view_mut());
        Self {
            rows,
            logits,
            penalty: None,
        }
    }
}

/// Writes the chunk's part of all `losses`, and turns its logits into `scale` times their gradient.
fn cross_entropy(cpu: &Cpu, chunk: &mut Chunk, loss: Loss, scale: f32, losses: &mut [TokenLoss]) {
    let targets = &loss.targets[chunk.rows.clone()];
    let penalty = &chunk.penalty;
    let mut smoothed = cpu.pool.matrix(targets.len(), 1);
    let mut nll = cpu.pool.matrix(targets.len(), 1);
    let views = [chunk.logits.view_mut(), smoothed.view_mut(), nll.view_mut()];
    cpu.threads.by_rows(views, TASK_ROWS, |first, views| {
        let [mut logits, mut smoothed, mut nll] = views;
        for row in 0..logits.rows() {
            let target = targets[first + row] as usize;
            let terms = logits.row(row);
            let token_loss = vectorised!(cpu.path, |simd| {
                let (mut token_loss, denominator) =
                    exponentiate_row(simd, terms, target, loss.smoothing);
                if let Some(penalty) = penalty {
                    penalty.add_to(first + row, &mut token_loss, terms, denominator);
                }
                subtract_target(terms, denominator, target, loss.smoothing, scale);
                token_loss
            });
            smoothed.row(row)[0] = token_loss.smoothed;
            nll.row(row)[0] = token_loss.nll;
        }
    });
    for (index, row) in chunk.rows.clone().enumerate() {
        losses[row] = TokenLoss {
            smoothed: smoothed.values()[index],
            nll: nll.values()[index],
        };
    }
}

/// Turns the `terms` of one token's softmax into `scale` times the gradient of its logits.
///
/// The wanted distribution gives `1 - smoothing` to the target, and spreads `smoothing` over the
/// whole vocabulary. The gradient is the softmax minus that distribution.
#[inline(always)]
fn subtract_target(terms: &mut [f32], denominator: f32, target: usize, smoothing: f32, scale: f32) {
    let softmax_factor = scale / denominator;
    let uniform_share = scale * smoothing / terms.len() as f32;
    for term in terms.iter_mut() {
        *term = *term * softmax_factor - uniform_share;
    }
    terms[target] -= scale * (1.0 - smoothing);
}

/// Turns one token's `logits` into the terms of their softmax. Returns its loss, and their sum.
#[inline(always)]
pub fn exponentiate_row(
    simd: impl Simd,
    logits: &mut [f32],
    target: usize,
    smoothing: f32,
) -> (TokenLoss, f32) {
    let largest = lanes::maximum(simd, logits);
    let mean_logit = lanes::sum(simd, logits) / logits.len() as f32;
    let target_logit = logits[target];
    let denominator = lanes::exponentiate(simd, logits, largest);

    let log_sum = denominator.ln();
    let nll = largest - target_logit + log_sum;
    let mean_nll = largest - mean_logit + log_sum;
    let smoothed = (1.0 - smoothing) * nll + smoothing * mean_nll;
    (TokenLoss { smoothed, nll }, denominator)
}
