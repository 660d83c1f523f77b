//! The operations on whole buffers of parameters and gradients.

use std::ops::Range;

use pipe_messages::Result;

use super::storage::Storage;
use crate::adam::Adam;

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
        step: Adam,
        part: Range<usize>,
        gradient_norm: &Self::Scalar,
        buffers: AdamBuffers<Self::ParameterBuffer>,
    ) -> Result<()>;
}
