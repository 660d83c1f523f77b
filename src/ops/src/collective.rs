//! The all-reduce of gradients, which sums them over the ranks of a data-parallel training.

use std::ops::Range;
use std::sync::Arc;

use pipe_machine::Ranks;
use pipe_messages::Result;

/// Sums parts of a gradient over all ranks, while the backward pass goes on.
///
/// Every rank must start the same parts in the same order.
pub trait Collective<ParameterBuffer>: Send {
    /// Returns the name of the transport, which the training reports.
    fn name(&self) -> &'static str;

    /// Begins to sum a copy of `part`, so that the backward pass may go on, or even start again.
    fn start(&mut self, gradients: &ParameterBuffer, part: Range<usize>) -> Result<()>;

    /// Replaces each part that was started by its sum.
    fn finish(&mut self, gradients: &mut ParameterBuffer) -> Result<()>;
}

/// A parameter buffer that the host can read and write in parts.
pub trait Parts {
    /// Fills `into` with the values from the index `start` on.
    fn read_part(&self, start: usize, into: &mut [f32]) -> Result<()>;

    /// Overwrites the values from the index `start` on.
    fn write_part(&mut self, start: usize, values: &[f32]) -> Result<()>;
}

/// An all-reduce in the host's memory, which works with any back end.
pub struct ThroughHost {
    ranks: Arc<dyn Ranks>,
    /// Where each part that is being summed begins, oldest first.
    starts: Vec<usize>,
    /// The buffers of finished sums. They are reused, since fresh pages cost more than the sums.
    spare: Vec<Vec<f32>>,
}

impl ThroughHost {
    /// Returns an all-reduce over `ranks`.
    pub fn boxed<ParameterBuffer: Parts>(
        ranks: Arc<dyn Ranks>,
    ) -> Box<dyn Collective<ParameterBuffer>> {
        Box::new(Self {
            ranks,
            starts: Vec::new(),
            spare: Vec::new(),
        })
    }
}

impl<ParameterBuffer: Parts> Collective<ParameterBuffer> for ThroughHost {
    fn name(&self) -> &'static str {
        "host"
    }

    fn start(&mut self, gradients: &ParameterBuffer, part: Range<usize>) -> Result<()> {
        let mut copy = self.spare.pop().unwrap_or_default();
        copy.resize(part.len(), 0.0);
        gradients.read_part(part.start, &mut copy)?;
        self.ranks.start_sum(copy);
        self.starts.push(part.start);
        Ok(())
    }

    fn finish(&mut self, gradients: &mut ParameterBuffer) -> Result<()> {
        for start in self.starts.drain(..) {
            let sum = self.ranks.finish_sum();
            gradients.write_part(start, &sum)?;
            self.spare.push(sum);
        }
        Ok(())
    }
}
