//! A linear layer: a matmul by cuBLAS, and one kernel for its bias and its activation.

use pipe_messages::Result;

use super::device::arguments;
use super::launch::Grid;
use super::matmul::Output;
use super::matrix::Matrix;
use super::{Cuda, activation, column_sums};
use crate::{Activation, InputGradient, Linear, Weights};

/// Maps `[tokens, inputs]` to `[tokens, outputs]`.
pub fn forward(
    cuda: &Cuda,
    weights: &Weights<Cuda>,
    layer: Linear,
    input: &Matrix,
    activation: Option<Activation>,
) -> Result<Matrix> {
    let rows = input.rows();
    let columns = layer.bias.range().len();
    let output = cuda.activations(rows, columns)?;
    let weight = weights.view(layer.weight).transposed();
    cuda.matmul(output.view(), input.view(), weight, Output::Overwrite)?;

    let arguments = arguments![
        output.span().updated(),
        weights.values.tensor(layer.bias),
        rows,
        columns,
        activation::number(activation),
    ];
    // SAFETY: the output is `[rows, columns]`, and the bias has `columns` values.
    unsafe { cuda.launch("add_bias", Grid::warp_for_each(rows), arguments) }?;
    Ok(output)
}

/// Adds to the gradients of the weight and the bias, and returns that of the input.
///
/// `input` is `[tokens, inputs]`, and `d_output` is `[tokens, outputs]`.
pub fn backward(
    cuda: &Cuda,
    weights: &Weights<Cuda>,
    gradients: &mut Matrix,
    layer: Linear,
    input: &Matrix,
    d_output: &Matrix,
    d_input: InputGradient<Matrix>,
) -> Result<Matrix> {
    let d_weight = gradients.view_slot(layer.weight);
    let d_output_transposed = d_output.view().transposed();
    cuda.matmul(
        d_weight,
        d_output_transposed,
        input.view(),
        Output::Accumulate,
    )?;
    column_sums::add(cuda, gradients, layer.bias, d_output, None)?;

    let weight = weights.view(layer.weight);
    if let InputGradient::AddedTo(earlier) = d_input {
        cuda.matmul(earlier.view(), d_output.view(), weight, Output::Accumulate)?;
        return Ok(earlier);
    }
    let mut gradient = cuda.activations(input.rows(), input.columns())?;
    cuda.matmul(gradient.view(), d_output.view(), weight, Output::Overwrite)?;
    if let InputGradient::ThroughActivation { activation, at } = d_input {
        activation::backward(cuda, activation, at, &mut gradient)?;
    }
    Ok(gradient)
}
