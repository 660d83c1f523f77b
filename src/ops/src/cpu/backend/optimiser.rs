//! The CPU back end's optimiser.

use std::ops::Range;

use pipe_messages::Result;

use crate::cpu::memory::Buffer;
use crate::cpu::{Cpu, muon, optimiser};
use crate::{AdamBuffers, MuonBuffers, MuonMatrix, OptimiserOps, OptimiserStep};

impl OptimiserOps for Cpu {
    fn clear(&self, buffer: &mut Buffer, part: Range<usize>) -> Result<()> {
        buffer[part].fill(0.0);
        Ok(())
    }

    fn absorb(&self, total: &mut Buffer, addend: &mut Buffer) -> Result<()> {
        optimiser::absorb(self, [total, addend]);
        Ok(())
    }

    fn norm(&self, buffer: &Buffer) -> Result<f64> {
        Ok(optimiser::norm(self, buffer))
    }

    fn adam(
        &self,
        step: OptimiserStep,
        part: Range<usize>,
        norm: &f64,
        buffers: AdamBuffers<Buffer>,
    ) -> Result<()> {
        let AdamBuffers {
            values,
            gradients,
            means,
            squares,
            first_moment,
        } = buffers;
        let moments = first_moment..first_moment + part.len();
        let parts = [
            &mut values[part.clone()],
            &mut gradients[part],
            &mut means[moments.clone()],
            &mut squares[moments],
        ];
        optimiser::adam(self, step, *norm, parts);
        Ok(())
    }

    fn muon(
        &self,
        step: OptimiserStep,
        matrices: &[MuonMatrix],
        norm: &f64,
        buffers: MuonBuffers<Buffer>,
    ) -> Result<()> {
        muon::step(self, step, matrices, *norm, buffers);
        Ok(())
    }
}
