//! A linear layer: a matmul, and kernels for its bias and ReLU.

use pipe_messages::Result;

use super::device::arguments;
use super::launch::Grid;
use super::matmul::Output;
use super::matrix::Matrix;
use super::{Cuda, column_sums};
use crate::{InputGradient, Linear, Weights};

pub fn forward(
    cuda: &Cuda,
    weights: &Weights<Cuda>,
    layer: Linear,
    input: &Matrix,
    relu: bool,
) -> Result<Matrix> {
    let rows = input.rows();
    let columns = layer.bias.range().len();
    let output = cuda.activations(rows, columns)?;
    cuda.matmul(
        output.view(),
        input.view(),
        weights.view(layer.weight).transposed(),
        Output::Overwrite,
    )?;
    let arguments = arguments![
        output.start(),
        weights.values.tensor(layer.bias),
        rows,
        columns,
        relu
    ];
    // SAFETY: the output is `[rows, columns]`, and the bias has `columns` values.
    unsafe { cuda.launch("add_bias", Grid::warp_for_each(rows), arguments) }?;
    Ok(output)
}

pub fn backward(
    cuda: &Cuda,
    weights: &Weights<Cuda>,
    gradients: &mut Matrix,
    layer: Linear,
    input: &Matrix,
    d_output: &Matrix,
    d_input: InputGradient<Matrix>,
) -> Result<Matrix> {
    cuda.matmul(
        gradients.view_slot(layer.weight),
        d_output.view().transposed(),
        input.view(),
        Output::Accumulate,
    )?;
    column_sums::add(cuda, gradients, layer.bias, d_output, None)?;
    let through_relu = matches!(d_input, InputGradient::ThroughRelu);
    let (mut d_input, mode) = match d_input {
        InputGradient::AddedTo(earlier) => (earlier, Output::Accumulate),
        _ => (
            cuda.activations(input.rows(), input.columns())?,
            Output::Overwrite,
        ),
    };
    cuda.matmul(
        d_input.view(),
        d_output.view(),
        weights.view(layer.weight),
        mode,
    )?;
    if through_relu {
        relu_backward(cuda, &mut d_input, input)?;
    }
    Ok(d_input)
}

fn relu_backward(cuda: &Cuda, gradient: &mut Matrix, activations: &Matrix) -> Result<()> {
    let rows = gradient.rows();
    let columns = gradient.columns();
    let arguments = arguments![
        cuda.activations_at(gradient, rows, columns),
        cuda.activations_at(activations, rows, columns),
        gradient.length() as u64,
    ];
    // SAFETY: both matrices have the length that the kernel is given.
    unsafe {
        cuda.launch(
            "relu_backward",
            Grid::thread_for_each_eight(gradient.length()),
            arguments,
        )
    }
}
