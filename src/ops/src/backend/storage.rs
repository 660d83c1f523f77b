//! A back end's types of memory, and the copies between them and the host.

use std::borrow::Cow;

use pipe_messages::Result;

use crate::collective::Parts;
use crate::shapes::{ParameterRange, TokenLoss};

/// All parameters of a model.
pub struct Weights<B: Storage> {
    pub values: B::ParameterBuffer,
    /// The weight matrices in the form that matmuls read, which [`Storage::pack`] keeps up to date.
    pub packed: B::Packed,
}

impl<B: Storage> Weights<B> {
    /// Returns one tensor's values in the host's memory.
    pub fn read(&self, tensor: ParameterRange) -> Result<Vec<f32>> {
        let mut values = vec![0.0; tensor.range().len()];
        self.values.read_part(tensor.offset, &mut values)?;
        Ok(values)
    }
}

/// The gradients of all parameters, laid out as [`Weights::values`]. Backward passes add to them,
/// and Adam clears them.
pub type Gradients<B> = <B as Storage>::ParameterBuffer;

/// Holds tensors in a back end's memory.
pub trait Storage: Send + Sync + Sized {
    /// Activations or their gradients, with one row for each token.
    type Matrix: Send + Sync;
    /// One f32 for each parameter of a model: its value, its gradient or a moment of Adam.
    type ParameterBuffer: Parts + Send + Sync;
    /// What [`Self::pack`] makes of the weight matrices.
    type Packed: Default + Send + Sync;
    /// The loss of each token. It stays where it was computed until it is read, so that a GPU is
    /// not waited for.
    type Losses: Send;
    /// The tokens that each sentence of a batch may be translated with, as the output layer needs
    /// them.
    type Shortlists: Send + Sync;
    /// One number, which also stays where it was computed.
    type Scalar: Send;

    /// Returns a buffer of `length` values, which are zero except where `fill` writes to them.
    fn buffer(
        &self,
        length: usize,
        fill: impl FnOnce(&mut [f32]) -> Result<()>,
    ) -> Result<Self::ParameterBuffer>;

    /// Returns a buffer of `length` zeros.
    fn zeros(&self, length: usize) -> Result<Self::ParameterBuffer> {
        self.buffer(length, |_| Ok(()))
    }

    /// Returns a buffer's values in the host's memory.
    fn read_buffer<'a>(&self, buffer: &'a Self::ParameterBuffer) -> Result<Cow<'a, [f32]>>;

    /// Returns a matrix that holds the row-major `values`.
    fn matrix(&self, values: &[f32], columns: usize) -> Result<Self::Matrix>;

    /// Returns a matrix's values in row-major order.
    fn read_matrix(&self, matrix: &Self::Matrix) -> Result<Vec<f32>>;

    /// Waits for the losses, and returns one for each token.
    fn read_losses(&self, losses: Self::Losses) -> Result<Vec<TokenLoss>>;

    /// Waits for the number, and returns it.
    fn read_scalar(&self, scalar: &Self::Scalar) -> Result<f64>;

    /// Prepares the `matrices` among the weights for matmuls. It must be called for each
    /// matrix whose values have changed.
    fn pack(&self, weights: &mut Weights<Self>, matrices: &[ParameterRange]) -> Result<()>;
}
