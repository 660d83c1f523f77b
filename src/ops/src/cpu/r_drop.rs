//! R-Drop's penalty on the difference between two predictions of the same token.
//!
//! Let `p` and `q` be the two softmaxes, and `gap` the first's logits less the second's. The penalty
//! is `KL(p ‖ q) + KL(q ‖ p)`. For the first's logits, its gradient is
//! `p · (gap - mean of gap under p) + p - q`.

use super::memory::Matrix;
use super::path::vectorised;
use super::simd::Simd;
use super::{Cpu, lanes};
use crate::TokenLoss;

const TASK_ROWS: usize = 4;

/// What R-Drop adds to the losses of some rows, and to the gradients of their logits.
pub struct Penalty {
    /// `[rows, 1]`
    losses: Matrix,
    /// `[rows, vocabulary]`
    d_logits: Matrix,
}

impl Penalty {
    /// Returns the penalties of two matrices of `logits`, whose rows predict the same tokens.
    pub fn of_both(cpu: &Cpu, logits: [&Matrix; 2], alpha: f32) -> [Self; 2] {
        let [mut first, mut second] = logits.map(|logits| Self {
            losses: cpu.pool.matrix(logits.rows, 1),
            d_logits: cpu.pool.matrix(logits.rows, logits.columns),
        });
        let views = [
            first.losses.view_mut(),
            second.losses.view_mut(),
            first.d_logits.view_mut(),
            second.d_logits.view_mut(),
        ];
        cpu.threads.by_rows(views, TASK_ROWS, |first_row, views| {
            let [
                mut first_losses,
                mut second_losses,
                mut d_first,
                mut d_second,
            ] = views;
            for row in 0..d_first.rows() {
                let logits = logits.map(|logits| logits.view().row(first_row + row));
                let d_logits = [d_first.row(row), d_second.row(row)];
                let [first_loss, second_loss] = vectorised!(cpu.path, |simd| {
                    penalise_token(simd, logits, d_logits, alpha / 2.0)
                });
                first_losses.row(row)[0] = first_loss;
                second_losses.row(row)[0] = second_loss;
            }
        });
        [first, second]
    }

    /// Adds one row's penalty to its `loss`, and its gradient to the softmax, which is
    /// `terms / denominator`. The cross-entropy's gradient is that softmax less the target, so it
    /// will hold the penalty's too.
    #[inline(always)]
    pub fn add_to(&self, row: usize, loss: &mut TokenLoss, terms: &mut [f32], denominator: f32) {
        loss.smoothed += self.losses.values()[row];
        for (term, gradient) in terms.iter_mut().zip(self.d_logits.view().row(row)) {
            *term += gradient * denominator;
        }
    }
}

/// Returns `weight` times each prediction's divergence from the other, and writes the gradients of
/// their sum.
#[inline(always)]
fn penalise_token(
    simd: impl Simd,
    [first, second]: [&[f32]; 2],
    [d_first, d_second]: [&mut [f32]; 2],
    weight: f32,
) -> [f32; 2] {
    // The gradients' rows hold the terms of the softmaxes until they are overwritten.
    let of_first = Softmax::new(simd, first, second, d_first);
    let of_second = Softmax::new(simd, second, first, d_second);

    let logits = first.iter().zip(second);
    let gradients = d_first.iter_mut().zip(d_second);
    for ((first, second), (d_first, d_second)) in logits.zip(gradients) {
        let gap = first - second;
        let p = *d_first * of_first.factor;
        let q = *d_second * of_second.factor;
        *d_first = weight * (p * (gap - of_first.mean_gap) + p - q);
        *d_second = weight * (q * (-gap - of_second.mean_gap) + q - p);
    }

    let log_sum_gap = of_first.log_sum - of_second.log_sum;
    [
        weight * (of_first.mean_gap - log_sum_gap),
        weight * (of_second.mean_gap + log_sum_gap),
    ]
}

/// What the penalty needs to know of one prediction.
struct Softmax {
    /// It turns a term into a probability.
    factor: f32,
    /// The logarithm of the sum of `exp(logit)`.
    log_sum: f32,
    /// The expected value of its logit less the other prediction's.
    mean_gap: f32,
}

impl Softmax {
    /// Writes the `terms` of the softmax of `logits`.
    #[inline(always)]
    fn new(simd: impl Simd, logits: &[f32], other_logits: &[f32], terms: &mut [f32]) -> Self {
        terms.copy_from_slice(logits);
        let largest = lanes::maximum(simd, logits);
        let denominator = lanes::exponentiate(simd, terms, largest);
        let total_gap = lanes::dot(simd, terms, logits) - lanes::dot(simd, terms, other_logits);
        Self {
            factor: denominator.recip(),
            log_sum: largest + denominator.ln(),
            mean_gap: total_gap / denominator,
        }
    }
}
