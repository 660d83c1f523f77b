//! The output layer in training: cross-entropy with label smoothing, and its gradients.
//!
//! Logits are computed, used and dropped a chunk of rows at a time, so they never fill the memory.

use std::ops::Range;

use super::kernel::Start;
use super::matmul::{Finish, Matmul};
use super::memory::{Buffer, Matrix};
use super::packing::PackedRows;
use super::path::vectorised;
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

/// Returns the loss of each row of `hidden`, which is `[tokens, width]`.
pub fn loss(cpu: &Cpu, weights: &Weights<Cpu>, loss: Loss, hidden: &Matrix) -> Vec<TokenLoss> {
    let mut losses = Vec::with_capacity(hidden.rows);
    for rows in even_chunks(hidden.rows, Cpu::logit_rows(loss.layer.weight.rows)) {
        let input = hidden.view().rows(rows.clone());
        let mut logits = chunk_logits(cpu, weights, loss.layer, input);
        let targets = &loss.targets[rows];
        cross_entropy(cpu, &mut logits, targets, loss.smoothing, 1.0, &mut losses);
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
    let mut losses = Vec::with_capacity(hidden.rows);
    let mut d_hidden = cpu.pool.matrix(hidden.rows, width);
    let table = PackedRows::new(cpu, weights.view(loss.layer.weight));
    for rows in even_chunks(hidden.rows, Cpu::logit_rows(loss.layer.weight.rows)) {
        let input = hidden.view().rows(rows.clone());
        let mut logits = chunk_logits(cpu, weights, loss.layer, input);
        let targets = &loss.targets[rows.clone()];
        cross_entropy(
            cpu,
            &mut logits,
            targets,
            loss.smoothing,
            scale,
            &mut losses,
        );
        let d_logits = logits.view();

        // d_hidden = d_logits · table
        let matmul = Matmul::new(d_logits, table.operand(), Start::Zero, Finish::Keep);
        matmul.write(cpu, d_hidden.view_mut().block(rows, 0..width));

        // d_table += d_logitsᵀ · hidden
        if let Some(gradients) = &mut gradients {
            linear::weight_backward(cpu, gradients, loss.layer, input, d_logits);
        }
    }
    (losses, d_hidden)
}

/// Describes the output layer, which maps `[rows, width]` to logits `[rows, vocabulary]`.
pub fn logits_matmul<'a>(weights: &'a Weights<Cpu>, layer: Linear, hidden: View<'a>) -> Matmul<'a> {
    let table = weights.operand(layer.weight);
    Matmul::new(hidden, table, weights.bias(layer), Finish::Keep)
}

/// Cuts `0..rows` into the fewest chunks of at most `most_rows`, all of about the same size.
pub fn even_chunks(rows: usize, most_rows: usize) -> impl Iterator<Item = Range<usize>> {
    let count = rows.div_ceil(most_rows);
    pieces(rows, rows.div_ceil(count))
}

pub fn chunk_logits(cpu: &Cpu, weights: &Weights<Cpu>, layer: Linear, hidden: View) -> Matrix {
    let mut logits = cpu.pool.matrix(hidden.rows, layer.weight.rows);
    logits_matmul(weights, layer, hidden).write(cpu, logits.view_mut());
    logits
}

/// Appends each row's loss to `losses`, and turns the `logits` into `scale` times their gradient.
fn cross_entropy(
    cpu: &Cpu,
    logits: &mut Matrix,
    targets: &[u32],
    smoothing: f32,
    scale: f32,
    losses: &mut Vec<TokenLoss>,
) {
    let mut smoothed = cpu.pool.matrix(logits.rows, 1);
    let mut nll = cpu.pool.matrix(logits.rows, 1);
    let views = [logits.view_mut(), smoothed.view_mut(), nll.view_mut()];
    cpu.threads.by_rows(views, TASK_ROWS, |first, views| {
        let [mut logits, mut smoothed, mut nll] = views;
        for row in 0..logits.rows() {
            let target = targets[first + row] as usize;
            let loss = vectorised!(cpu.path, |simd| {
                cross_entropy_of_row(simd, logits.row(row), target, smoothing, scale)
            });
            smoothed.row(row)[0] = loss.smoothed;
            nll.row(row)[0] = loss.nll;
        }
    });
    for (&smoothed, &nll) in smoothed.values().iter().zip(nll.values()) {
        losses.push(TokenLoss { smoothed, nll });
    }
}

/// Returns one token's loss, and turns its `logits` into `scale` times their gradient.
///
/// The wanted distribution gives `1 - smoothing` to the target, and spreads `smoothing` over the
/// whole vocabulary. The gradient is the softmax minus that distribution.
#[inline(always)]
fn cross_entropy_of_row(
    simd: impl Simd,
    logits: &mut [f32],
    target: usize,
    smoothing: f32,
    scale: f32,
) -> TokenLoss {
    let (loss, denominator) = exponentiate_row(simd, logits, target, smoothing);
    let softmax_factor = scale / denominator;
    let uniform_share = scale * smoothing / logits.len() as f32;
    for term in logits.iter_mut() {
        *term = *term * softmax_factor - uniform_share;
    }
    logits[target] -= scale * (1.0 - smoothing);
    loss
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
