//! The three matmuls of a linear layer, by cuBLAS. Its bias is left to a kernel of ours.

use pipe_messages::Result;

use super::Cuda;
use super::matmul::Output;
use super::matrix::Matrix;
use crate::{Linear, Weights};

/// Maps `[tokens, inputs]` to `[tokens, outputs]`, without the bias.
pub fn product(
    cuda: &Cuda,
    weights: &Weights<Cuda>,
    layer: Linear,
    input: &Matrix,
) -> Result<Matrix> {
    let output = cuda.activations(input.rows(), layer.weight.rows)?;
    let weight = weights.view(layer.weight).transposed();
    cuda.matmul(output.view(), input.view(), weight, Output::Overwrite)?;
    Ok(output)
}

/// Adds to the gradient of the weight.
pub fn weight_backward(
    cuda: &Cuda,
    gradients: &mut Matrix,
    layer: Linear,
    input: &Matrix,
    d_output: &Matrix,
) -> Result<()> {
    let d_weight = gradients.view_slot(layer.weight);
    let transposed = d_output.view().transposed();
    cuda.matmul(d_weight, transposed, input.view(), Output::Accumulate)
}

/// Returns the gradient of the input, added to an `earlier` one if there is one.
pub fn input_backward(
    cuda: &Cuda,
    weights: &Weights<Cuda>,
    layer: Linear,
    d_output: &Matrix,
    earlier: Option<Matrix>,
) -> Result<Matrix> {
    let (d_input, mode) = match earlier {
        Some(earlier) => (earlier, Output::Accumulate),
        None => {
            let new = cuda.activations(d_output.rows(), layer.weight.columns)?;
            (new, Output::Overwrite)
        }
    };
    let weight = weights.view(layer.weight);
    cuda.matmul(d_input.view(), d_output.view(), weight, mode)?;
    Ok(d_input)
}
