//! The CUDA back end's optimiser.

use std::ops::Range;

use pipe_messages::Result;

use crate::cuda::matrix::Matrix;
use crate::cuda::{Cuda, muon, optimiser};
use crate::{AdamBuffers, MuonBuffers, MuonMatrix, OptimiserOps, OptimiserStep};

impl OptimiserOps for Cuda {
    fn clear(&self, buffer: &mut Matrix, part: Range<usize>) -> Result<()> {
        buffer.clear(part)
    }

    fn absorb(&self, total: &mut Matrix, addend: &mut Matrix) -> Result<()> {
        optimiser::absorb(self, total, addend)
    }

    fn norm(&self, buffer: &Matrix) -> Result<Matrix> {
        optimiser::norm(self, buffer, 0..buffer.length())
    }

    fn adam(
        &self,
        step: OptimiserStep,
        part: Range<usize>,
        norm: &Matrix,
        buffers: AdamBuffers<Matrix>,
    ) -> Result<()> {
        let AdamBuffers {
            values,
            gradients,
            means,
            squares,
            first_moment,
        } = buffers;
        let moments = first_moment..first_moment + part.len();
        optimiser::adam(
            self,
            step,
            part,
            moments,
            norm,
            [values, gradients, means, squares],
        )
    }

    fn muon(
        &self,
        step: OptimiserStep,
        matrices: &[MuonMatrix],
        norm: &Matrix,
        mut buffers: MuonBuffers<Matrix>,
    ) -> Result<()> {
        for &matrix in matrices {
            muon::step(self, step, matrix, norm, &mut buffers)?;
        }
        Ok(())
    }
}
