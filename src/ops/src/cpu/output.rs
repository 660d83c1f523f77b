//! The output layer's loss. Logits are made, used and dropped a chunk of rows at a time, so they never fill the memory.

use std::ops::Range;

use super::Cpu;
use super::kernel::Start;
use super::lanes;
use super::memory::Matrix;
use super::packing::PackedRows;
use super::path::vectorised;
use super::product::{Finish, Matmul};
use super::simd::Simd;
use super::view::{ViewMut, pieces};
use crate::{Loss, ParameterRange, TokenLoss, Weights};

/// Enough rows to pay for a pass over the table and its gradient.
const CHUNK_ROWS: usize = 384;

fn chunks(rows: usize) -> impl Iterator<Item = Range<usize>> {
    pieces(rows, rows.div_ceil(rows.div_ceil(CHUNK_ROWS)))
}

fn logits(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    table: ParameterRange,
    hidden: &Matrix,
    rows: Range<usize>,
) -> Matrix {
    let mut logits = cpu.pool.matrix(rows.len(), table.rows);
    Matmul::new(
        hidden.view().rows(rows),
        weights.operand(table),
        Start::Zero,
        Finish::Keep,
    )
    .write(cpu, logits.view_mut());
    logits
}

pub fn loss(cpu: &Cpu, weights: &Weights<Cpu>, loss: Loss, hidden: &Matrix) -> Vec<TokenLoss> {
    let mut losses = Vec::with_capacity(hidden.rows);
    for rows in chunks(hidden.rows) {
        let mut logits = logits(cpu, weights, loss.table, hidden, rows.clone());
        cross_entropy(
            cpu,
            Loss {
                targets: &loss.targets[rows],
                ..loss
            },
            1.0,
            &mut logits,
            &mut losses,
        );
    }
    losses
}

pub fn loss_backward(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    gradients: &mut [f32],
    loss: Loss,
    hidden: &Matrix,
    scale: f32,
) -> (Vec<TokenLoss>, Matrix) {
    let (mut losses, mut d_hidden) = (
        Vec::with_capacity(hidden.rows),
        cpu.pool.matrix(hidden.rows, hidden.columns),
    );
    let table = PackedRows::new(cpu, weights.view(loss.table));
    for rows in chunks(hidden.rows) {
        let mut d_logits = logits(cpu, weights, loss.table, hidden, rows.clone());
        cross_entropy(
            cpu,
            Loss {
                targets: &loss.targets[rows.clone()],
                ..loss
            },
            scale,
            &mut d_logits,
            &mut losses,
        );
        Matmul::new(d_logits.view(), table.operand(), Start::Zero, Finish::Keep).write(
            cpu,
            d_hidden.view_mut().block(rows.clone(), 0..hidden.columns),
        );
        Matmul::transposed(
            d_logits.view(),
            PackedRows::new(cpu, hidden.view().rows(rows)).operand(),
        )
        .write(
            cpu,
            ViewMut::new(&mut gradients[loss.table.range()], hidden.columns),
        );
    }
    (losses, d_hidden)
}

/// Adds each row's loss to `losses`, and turns the logits into `scale` times their gradient.
fn cross_entropy(
    cpu: &Cpu,
    loss: Loss,
    scale: f32,
    logits: &mut Matrix,
    losses: &mut Vec<TokenLoss>,
) {
    let mut results = [(); 2].map(|()| cpu.pool.matrix(logits.rows, 1));
    let [smoothed, nll] = results.each_mut().map(Matrix::view_mut);
    cpu.threads.by_rows(
        [logits.view_mut(), smoothed, nll],
        4,
        |first, [mut logits, mut smoothed, mut nll]| {
            for (row, target) in (0..logits.rows()).zip(&loss.targets[first..]) {
                let token = vectorised!(cpu.path, |simd| row_loss(
                    simd,
                    logits.row(row),
                    *target as usize,
                    loss.smoothing,
                    scale
                ));
                (smoothed.row(row)[0], nll.row(row)[0]) = (token.smoothed, token.nll);
            }
        },
    );
    let [smoothed, nll] = results.each_ref().map(Matrix::values);
    losses.extend(
        smoothed
            .iter()
            .zip(nll)
            .map(|(&smoothed, &nll)| TokenLoss { smoothed, nll }),
    );
}

#[inline(always)]
fn row_loss(
    simd: impl Simd,
    logits: &mut [f32],
    target: usize,
    smoothing: f32,
    scale: f32,
) -> TokenLoss {
    let size = logits.len() as f32;
    let (largest, mean, wanted) = (
        lanes::maximum(simd, logits),
        lanes::sum(simd, logits) / size,
        logits[target],
    );
    let total = lanes::exponentiate(simd, logits, largest);
    let (share, spread) = (scale / total, scale * smoothing / size);
    logits
        .iter_mut()
        .for_each(|value| *value = *value * share - spread);
    logits[target] -= scale * (1.0 - smoothing);
    let nll = largest - wanted + total.ln();
    TokenLoss {
        smoothed: (1.0 - smoothing) * nll + smoothing * (largest - mean + total.ln()),
        nll,
    }
}
