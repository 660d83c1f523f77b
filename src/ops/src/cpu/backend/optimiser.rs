//! The CPU back end's optimiser.

use std::ops::Range;

use pipe_messages::Result;

use crate::cpu::memory::Buffer;
use crate::cpu::{Cpu, optimiser};
use crate::{Adam, AdamBuffers, OptimiserOps};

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
        step: Adam,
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
}
