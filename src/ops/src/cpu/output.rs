//! The output layer. Logits are made, used and dropped a chunk of rows at a time, so they never fill the memory.

use std::ops::Range;

use super::Cpu;
use super::kernel::Start;
use super::lanes::{self, LONG};
use super::memory::Matrix;
use super::packing::PackedRows;
use super::path::vectorised;
use super::product::{Finish, Product};
use super::view::{ViewMut, pieces};
use crate::{Candidate, Choice, Loss, Slot, TokenLoss, Weights};

/// Enough rows to pay for a pass over the table and its gradient.
const CHUNK_ROWS: usize = 384;

fn chunks(rows: usize) -> impl Iterator<Item = Range<usize>> {
    pieces(rows, rows.div_ceil(rows.div_ceil(CHUNK_ROWS)))
}

fn logits(cpu: &Cpu, weights: &Weights<Cpu>, table: Slot, hidden: &Matrix, rows: Range<usize>) -> Matrix {
    let mut logits = cpu.pool.matrix(rows.len(), table.rows);
    Product::new(hidden.view().rows(rows), weights.operand(table), Start::Zero, Finish::Keep)
        .write(cpu, logits.view_mut());
    logits
}

pub fn loss(cpu: &Cpu, weights: &Weights<Cpu>, loss: Loss, hidden: &Matrix) -> Vec<TokenLoss> {
    let mut losses = Vec::with_capacity(hidden.rows);
    for rows in chunks(hidden.rows) {
        let mut logits = logits(cpu, weights, loss.table, hidden, rows.clone());
        cross_entropy(cpu, Loss { targets: &loss.targets[rows], ..loss }, 1.0, &mut logits, &mut losses);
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
    let (mut losses, mut d_hidden) = (Vec::with_capacity(hidden.rows), cpu.pool.matrix(hidden.rows, hidden.columns));
    let table = PackedRows::new(cpu, weights.view(loss.table));
    for rows in chunks(hidden.rows) {
        let mut d_logits = logits(cpu, weights, loss.table, hidden, rows.clone());
        cross_entropy(cpu, Loss { targets: &loss.targets[rows.clone()], ..loss }, scale, &mut d_logits, &mut losses);
        Product::new(d_logits.view(), table.operand(), Start::Zero, Finish::Keep)
            .write(cpu, d_hidden.view_mut().block(rows.clone(), 0..hidden.columns));
        Product::transposed(d_logits.view(), PackedRows::new(cpu, hidden.view().rows(rows)).operand())
            .write(cpu, ViewMut::new(&mut gradients[loss.table.range()], hidden.columns));
    }
    (losses, d_hidden)
}

/// Adds each row's loss to `losses`, and turns the logits into `scale` times their gradient.
fn cross_entropy(cpu: &Cpu, loss: Loss, scale: f32, logits: &mut Matrix, losses: &mut Vec<TokenLoss>) {
    let mut results = [(); 2].map(|()| cpu.pool.matrix(logits.rows, 1));
    let [smoothed, nll] = results.each_mut().map(Matrix::view_mut);
    cpu.threads.by_rows([logits.view_mut(), smoothed, nll], 4, |first, [mut logits, mut smoothed, mut nll]| {
        for (row, target) in (0..logits.rows()).zip(&loss.targets[first..]) {
            let token = vectorised!(cpu.path, row_loss(logits.row(row), *target as usize, loss.smoothing, scale));
            (smoothed.row(row)[0], nll.row(row)[0]) = (token.smoothed, token.nll);
        }
    });
    let [smoothed, nll] = results.each_ref().map(Matrix::values);
    losses.extend(smoothed.iter().zip(nll).map(|(&smoothed, &nll)| TokenLoss { smoothed, nll }));
}

#[inline(always)]
fn row_loss(logits: &mut [f32], target: usize, smoothing: f32, scale: f32) -> TokenLoss {
    let size = logits.len() as f32;
    let (largest, mean, wanted) = (lanes::maximum::<LONG>(logits), lanes::sum::<LONG>(logits) / size, logits[target]);
    let total = lanes::exponentiate::<LONG>(logits, largest);
    let (share, spread) = (scale / total, scale * smoothing / size);
    logits.iter_mut().for_each(|value| *value = *value * share - spread);
    logits[target] -= scale * (1.0 - smoothing);
    let nll = largest - wanted + total.ln();
    TokenLoss { smoothed: (1.0 - smoothing) * nll + smoothing * (largest - mean + total.ln()), nll }
}

pub fn best_tokens(cpu: &Cpu, weights: &Weights<Cpu>, table: Slot, hidden: &Matrix, choice: Choice) -> Vec<Candidate> {
    let width = 1 + choice.others;
    let mut best = vec![Candidate { token: choice.end, log_prob: f32::NEG_INFINITY }; hidden.rows * width];
    for rows in chunks(hidden.rows) {
        let logits = logits(cpu, weights, table, hidden, rows.clone());
        let split = |best, first, middle| <[Candidate]>::split_at_mut(best, (middle - first) * width);
        cpu.threads.divide(0..rows.len(), &mut best[rows.start * width..rows.end * width], &split, &|row, best| {
            vectorised!(cpu.path, row_best(logits.view().row(row), choice, best));
        });
    }
    best
}

/// Keeps a short sorted list. Nearly every stretch of the row falls below its last entry, and is passed over whole.
#[inline(always)]
fn row_best(logits: &[f32], choice: Choice, best: &mut [Candidate]) {
    best[0].log_prob = logits[choice.end as usize];
    let others = &mut best[1..];
    let mut floor = f32::NEG_INFINITY;
    for (stretch, values) in logits[..choice.limit].chunks(LONG).enumerate() {
        if !values.iter().fold(false, |any, value| any | (*value > floor)) {
            continue;
        }
        for (token, &logit) in ((stretch * LONG) as u32..).zip(values) {
            if logit > floor && token != choice.end && !choice.banned.contains(&token) {
                let place = others.partition_point(|kept| kept.log_prob >= logit);
                others.copy_within(place..choice.others - 1, place + 1);
                others[place] = Candidate { token, log_prob: logit };
                floor = others[choice.others - 1].log_prob;
            }
        }
    }
    let largest = lanes::maximum::<LONG>(logits);
    let total = lanes::reduce::<LONG>(
        (logits, logits),
        0.0,
        #[inline(always)]
        |logit, _| lanes::exp(logit - largest),
        |a, b| a + b,
    );
    best.iter_mut().for_each(|candidate| candidate.log_prob = candidate.log_prob - largest - total.ln());
}
