//! The portable back end's optimiser.

use std::ops::Range;

use candle_core::{D, DType, Tensor};
use pipe_messages::Result;

use crate::portable::tensors::candle;
use crate::portable::{Portable, muon};
use crate::{AdamBuffers, MuonBuffers, MuonMatrix, OptimiserOps, OptimiserStep};

impl OptimiserOps for Portable {
    fn clear(&self, buffer: &mut Tensor, part: Range<usize>) -> Result<()> {
        candle(|| {
            let zeros = Tensor::zeros(part.len(), buffer.dtype(), &self.device)?;
            buffer.slice_set(&zeros, 0, part.start)
        })
    }

    fn absorb(&self, total: &mut Tensor, addend: &mut Tensor) -> Result<()> {
        // Both are made before either is stored, so that a lack of memory changes neither.
        let sum = candle(|| total.add(addend))?;
        let zeros = candle(|| addend.zeros_like())?;
        *total = sum;
        *addend = zeros;
        Ok(())
    }

    fn norm(&self, buffer: &Tensor) -> Result<f64> {
        candle(|| {
            let squares = buffer.to_dtype(DType::F64)?.sqr()?;
            squares.sum(D::Minus1)?.sqrt()?.to_scalar()
        })
    }

    fn adam(
        &self,
        step: OptimiserStep,
        part: Range<usize>,
        norm: &f64,
        buffers: AdamBuffers<Tensor>,
    ) -> Result<()> {
        let AdamBuffers {
            values,
            gradients,
            means,
            squares,
            first_moment,
        } = buffers;
        let moments = first_moment..first_moment + part.len();
        let part_of = |buffer: &Tensor| buffer.narrow(0, part.start, part.len());
        let moments_of = |buffer: &Tensor| buffer.narrow(0, moments.start, moments.len());
        let [beta_1, beta_2] = step.betas;
        let (rate, root_factor) = step.factors();
        candle(|| {
            let clipped = (part_of(gradients)? * f64::from(step.gradient_scale(*norm)))?;
            let new_means = running_mean(moments_of(means)?, &clipped, beta_1)?;
            let new_squares = running_mean(moments_of(squares)?, &clipped.sqr()?, beta_2)?;
            let denominators = new_squares
                .sqrt()?
                .affine(root_factor.into(), step.epsilon.into())?;
            let changes = ((&new_means * f64::from(rate))? / denominators)?;
            let decayed = (part_of(values)? * f64::from(step.kept_share()))?;
            values.slice_set(&(decayed - changes)?, 0, part.start)?;
            means.slice_set(&new_means, 0, moments.start)?;
            squares.slice_set(&new_squares, 0, moments.start)
        })?;
        self.clear(gradients, part)
    }

    fn muon(
        &self,
        step: OptimiserStep,
        matrices: &[MuonMatrix],
        norm: &f64,
        mut buffers: MuonBuffers<Tensor>,
    ) -> Result<()> {
        for &matrix in matrices {
            candle(|| muon::step(step, matrix, *norm, &mut buffers))?;
            self.clear(buffers.gradients, matrix.location.range())?;
        }
        Ok(())
    }
}

/// Returns `beta · old + (1 - beta) · new`.
fn running_mean(old: Tensor, new: &Tensor, beta: f32) -> candle_core::Result<Tensor> {
    (old * f64::from(beta))? + new * f64::from(1.0 - beta)
}
