//! The CUDA back end's memory. Everything is a matrix on the GPU, and each read waits for it.

use std::borrow::Cow;

use pipe_messages::Result;

use crate::cuda::device::Element;
use crate::cuda::matrix::Matrix;
use crate::cuda::shortlists::Shortlists;
use crate::cuda::{Cuda, optimiser};
use crate::{ParameterRange, Storage, TokenLoss, Weights};

impl Storage for Cuda {
    type Matrix = Matrix;
    /// An f32 `[parameters, 1]`.
    type ParameterBuffer = Matrix;
    /// In bf16, a rounded copy of all parameters. In f32, matmuls read the parameters themselves.
    type Packed = Option<Matrix>;
    /// An f32 `[tokens, 2]`, with the smoothed loss and the negative log-probability.
    type Losses = Matrix;
    type Shortlists = Shortlists;
    /// An f32 `[1, 1]`.
    type Scalar = Matrix;

    fn buffer(&self, length: usize, fill: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<Matrix> {
        let mut values = vec![0.0; length];
        fill(&mut values)?;
        self.upload(&values, 1)
    }

    fn zeros(&self, length: usize) -> Result<Matrix> {
        let mut buffer = Matrix::new(&self.pool, Element::F32, length, 1)?;
        buffer.clear(0..length)?;
        Ok(buffer)
    }

    fn read_buffer<'a>(&self, buffer: &'a Matrix) -> Result<Cow<'a, [f32]>> {
        Ok(Cow::Owned(buffer.read()?))
    }

    fn matrix(&self, values: &[f32], columns: usize) -> Result<Matrix> {
        let exact = self.upload(values, columns)?;
        if self.element == Element::F32 {
            return Ok(exact);
        }
        let mut rounded = self.activations(exact.rows(), columns)?;
        optimiser::round(self, &mut rounded, &exact)?;
        Ok(rounded)
    }

    fn read_matrix(&self, matrix: &Matrix) -> Result<Vec<f32>> {
        matrix.read()
    }

    fn read_losses(&self, losses: Matrix) -> Result<Vec<TokenLoss>> {
        let values = losses.read()?;
        let (rows, _) = values.as_chunks();
        let token_loss = |&[smoothed, nll]: &[f32; 2]| TokenLoss { smoothed, nll };
        Ok(rows.iter().map(token_loss).collect())
    }

    fn read_scalar(&self, scalar: &Matrix) -> Result<f64> {
        Ok(scalar.read()?[0].into())
    }

    fn pack(&self, weights: &mut Weights<Self>, _matrices: &[ParameterRange]) -> Result<()> {
        if self.element == Element::Bf16 && weights.packed.is_none() {
            weights.packed = Some(self.activations(weights.values.rows(), 1)?);
        }
        if let Some(rounded) = &mut weights.packed {
            optimiser::round(self, rounded, &weights.values)?;
        }
        Ok(())
    }
}
