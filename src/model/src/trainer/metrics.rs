//! The loss and the gradient norm of an update, which are read late so that the host need not wait
//! for a GPU.

use pipe_machine::Ranks;
use pipe_messages::Result;
use pipe_ops::{Backend, TokenLoss};

/// The metrics of one update. The losses are means over its target tokens.
#[derive(Clone, Copy)]
pub struct Measured {
    /// The label-smoothed loss with any penalty of R-Drop, which the training minimises.
    pub loss: f64,
    /// The negative log-likelihood, without smoothing.
    pub nll: f64,
    /// The Euclidean norm of the gradient, before any clipping.
    pub grad_norm: f64,
}

impl Measured {
    /// Returns whether the loss and the gradient are free of NaN and infinity.
    pub fn is_finite(&self) -> bool {
        (self.loss + self.grad_norm).is_finite()
    }
}

/// The metrics of one update, still on the device that computes them.
pub struct PendingMetrics<B: Backend> {
    /// The losses of each of this rank's micro-batches.
    pub losses: Vec<B::Losses>,
    /// How many tokens all ranks together predicted. With R-Drop, each token counts twice.
    pub predictions: usize,
    pub gradient_norm: B::Scalar,
}

impl<B: Backend> PendingMetrics<B> {
    /// Waits for the update, and returns its metrics. The losses are only this rank's share of the
    /// means.
    pub fn read(self, backend: &B) -> Result<Measured> {
        let mut losses: Vec<TokenLoss> = Vec::new();
        for micro_batch in self.losses {
            losses.extend(backend.read_losses(micro_batch)?);
        }
        let total_loss: f64 = losses.iter().map(|token| f64::from(token.smoothed)).sum();
        let total_nll: f64 = losses.iter().map(|token| f64::from(token.nll)).sum();
        Ok(Measured {
            loss: total_loss / self.predictions as f64,
            nll: total_nll / self.predictions as f64,
            grad_norm: backend.read_scalar(&self.gradient_norm)?,
        })
    }
}

/// Replaces this rank's share of each update's losses with their sum over all ranks.
///
/// The gradient norms need no sum, since each rank took the norm of the summed gradient.
pub fn sum_losses_over_ranks(updates: &mut [Measured], ranks: &dyn Ranks) {
    let shares = updates
        .iter()
        .flat_map(|update| [update.loss as f32, update.nll as f32])
        .collect();
    let sums = ranks.sum(shares);
    let (sums_by_update, _) = sums.as_chunks::<2>();
    for (update, &[loss, nll]) in updates.iter_mut().zip(sums_by_update) {
        update.loss = f64::from(loss);
        update.nll = f64::from(nll);
    }
}
