//! The portable back end's memory, which is all candle tensors.

use std::borrow::Cow;

use candle_core::Tensor;
use pipe_messages::Result;

use crate::portable::Portable;
use crate::portable::tensors::candle;
use crate::{ParameterRange, Storage, TokenLoss, Weights};

impl Storage for Portable {
    type Matrix = Tensor;
    type ParameterBuffer = Tensor;
    type Packed = ();
    type Losses = Vec<TokenLoss>;
    /// `[sentences, vocabulary]`: zero for a listed token, and negative infinity for any other.
    type Shortlists = Tensor;
    type Scalar = f64;

    fn buffer(&self, length: usize, fill: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<Tensor> {
        let mut values = vec![0.0; length];
        fill(&mut values)?;
        candle(|| Tensor::from_vec(values, length, &self.device))
    }

    fn read_buffer<'a>(&self, buffer: &'a Tensor) -> Result<Cow<'a, [f32]>> {
        candle(|| buffer.to_vec1().map(Cow::Owned))
    }

    fn matrix(&self, values: &[f32], columns: usize) -> Result<Tensor> {
        let shape = (values.len() / columns, columns);
        candle(|| Tensor::from_slice(values, shape, &self.device))
    }

    fn read_matrix(&self, matrix: &Tensor) -> Result<Vec<f32>> {
        candle(|| matrix.flatten_all()?.to_vec1())
    }

    fn read_losses(&self, losses: Vec<TokenLoss>) -> Result<Vec<TokenLoss>> {
        Ok(losses)
    }

    fn read_scalar(&self, scalar: &f64) -> Result<f64> {
        Ok(*scalar)
    }

    fn pack(&self, _weights: &mut Weights<Self>, _matrices: &[ParameterRange]) -> Result<()> {
        Ok(())
    }
}
