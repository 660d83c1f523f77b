//! Sums of gradients over the ranks of a training.

use std::ops::Range;
use std::sync::Arc;

use pipe_machine::Ranks;
use pipe_messages::Result;

/// Every rank starts the same parts in the same order.
pub trait Collective<ParameterBuffer>: Send {
    fn name(&self) -> &'static str;

    /// Begins to sum a copy of `part`, so that the backward pass may go on, or even start again.
    fn start(&mut self, gradients: &ParameterBuffer, part: Range<usize>) -> Result<()>;

    /// Replaces each part that was started by its sum.
    fn finish(&mut self, gradients: &mut ParameterBuffer) -> Result<()>;
}

/// A vector that the host can read and write in parts.
pub trait Parts {
    fn read_part(&self, start: usize, into: &mut [f32]) -> Result<()>;
    fn write_part(&mut self, start: usize, values: &[f32]) -> Result<()>;
}

/// Sums in the host's memory, which suits any back end.
pub struct ThroughHost {
    ranks: Arc<dyn Ranks>,
    starts: Vec<usize>,
    /// Reused, since fresh pages cost more than the sums.
    spare: Vec<Vec<f32>>,
}

impl ThroughHost {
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
