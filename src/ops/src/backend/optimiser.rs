//! The operations on whole buffers of parameters and gradients.

use std::ops::Range;

use pipe_messages::Result;

use super::storage::Storage;
use crate::{OptimiserStep, ParameterRange};

/// The buffers that a step of Adam changes.
pub struct AdamBuffers<'a, Buffer> {
    pub values: &'a mut Buffer,
    pub gradients: &'a mut Buffer,
    /// The running mean of the gradients, which is the first moment.
    pub means: &'a mut Buffer,
    /// The running mean of their squares, which is the second moment.
    pub squares: &'a mut Buffer,
    /// Where the moments of the step's first value lie. Frozen parameters have no moments.
    pub first_moment: usize,
}

/// The buffers that a step of Muon changes.
pub struct MuonBuffers<'a, Buffer> {
    pub values: &'a mut Buffer,
    pub gradients: &'a mut Buffer,
    /// The decaying sum of the gradients.
    pub momenta: &'a mut Buffer,
}

/// A weight matrix that Muon trains.
#[derive(Clone, Copy)]
pub struct MuonMatrix {
    /// Where it lies among the values and the gradients.
    pub location: ParameterRange,
    /// Where it starts among the momenta.
    pub first_moment: usize,
}

impl MuonMatrix {
    /// Returns where it lies among the momenta.
    pub fn moments(self) -> Range<usize> {
        self.first_moment..self.first_moment + self.location.range().len()
    }
}

/// The operations that turn gradients into an update of the weights.
pub trait OptimiserOps: Storage {
    /// Sets the values in `part` to zero.
    fn clear(&self, buffer: &mut Self::ParameterBuffer, part: Range<usize>) -> Result<()>;

    /// Adds `addend` to `total`, and clears `addend`.
    fn absorb(
        &self,
        total: &mut Self::ParameterBuffer,
        addend: &mut Self::ParameterBuffer,
    ) -> Result<()>;

    /// Returns the Euclidean norm of the whole buffer.
    fn norm(&self, buffer: &Self::ParameterBuffer) -> Result<Self::Scalar>;

    /// Takes one step for the values in `part`, and clears their gradients.
    ///
    /// `gradient_norm` is the [`Self::norm`] of all the gradients, by which they are clipped.
    fn adam(
        &self,
        step: OptimiserStep,
        part: Range<usize>,
        gradient_norm: &Self::Scalar,
        buffers: AdamBuffers<Self::ParameterBuffer>,
    ) -> Result<()>;

    /// Takes one step of Muon for the `matrices`, and clears their gradients. They must be in
    /// ascending order, in each of the buffers.
    fn muon(
        &self,
        step: OptimiserStep,
        matrices: &[MuonMatrix],
        gradient_norm: &Self::Scalar,
        buffers: MuonBuffers<Self::ParameterBuffer>,
    ) -> Result<()>;
}
