//! Every operation in stock candle, for any of its devices. It is slow and plain, and the reference
//! for the others.
//!
//! The forward passes use only what candle's autograd can differentiate, which rules out its fused
//! layer norm and softmax. `backend/` implements the traits, and each of the other files holds an
//! operation.

mod activation;
mod add_norm;
mod attention;
mod backend;
mod embedding;
mod linear;
mod muon;
mod output;
mod tensors;

use candle_core::{Device, Tensor};
use pipe_messages::Result;

use crate::{Loss, Weights};
use tensors::candle;

/// The back end that runs on candle's own kernels.
#[derive(Clone)]
pub struct Portable {
    device: Device,
}

impl Portable {
    /// Returns the back end for the CPU.
    pub fn on_cpu() -> Self {
        Self::on(Device::Cpu)
    }

    pub(crate) fn on(device: Device) -> Self {
        Self { device }
    }

    /// Runs one of candle's own kernels, which fails if they cannot load on the device.
    pub(crate) fn run_a_kernel(&self) -> Result<()> {
        candle(|| Tensor::new(&[1f32], &self.device)?.exp()?.to_vec1::<f32>())?;
        Ok(())
    }

    /// Returns the sum of the smoothed losses of `hidden`, `[tokens, width]`, as a tensor for
    /// autograd to differentiate.
    pub fn total_loss(
        &self,
        weights: &Weights<Self>,
        loss: Loss,
        hidden: &Tensor,
    ) -> Result<Tensor> {
        candle(|| {
            let log_probs = output::log_probs(&weights.values, loss.layer, hidden)?;
            output::losses(&log_probs, loss)?.smoothed.sum_all()
        })
    }
}
