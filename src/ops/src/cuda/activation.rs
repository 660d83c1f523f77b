//! Launches the kernels of `activation.cuh`, which serve every activation function.

use pipe_messages::Result;

use super::Cuda;
use super::device::arguments;
use super::launch::Grid;
use super::matrix::Matrix;
use crate::Activation;

/// Returns the number by which the kernels know an activation, or the lack of one.
pub fn number(activation: Option<Activation>) -> u32 {
    activation.map_or(0, |activation| activation as u32)
}

/// Returns the activation of each value in a new matrix.
pub fn forward(cuda: &Cuda, activation: Activation, input: &Matrix) -> Result<Matrix> {
    let output = cuda.activations(input.rows(), input.columns())?;
    let grid = Grid::thread_for_each_eight(input.length());
    let arguments = arguments![
        output.span(),
        cuda.activations_at(input, input.rows(), input.columns()),
        input.length() as u64,
        number(Some(activation)),
    ];
    // SAFETY: both matrices have the length that the kernel is given.
    unsafe { cuda.launch("activate", grid, arguments) }?;
    Ok(output)
}

/// Multiplies each value of `gradient` by the activation's derivative at the matching input.
pub fn backward(
    cuda: &Cuda,
    activation: Activation,
    inputs: &Matrix,
    gradient: &mut Matrix,
) -> Result<()> {
    let rows = gradient.rows();
    let columns = gradient.columns();
    let grid = Grid::thread_for_each_eight(gradient.length());
    let arguments = arguments![
        cuda.activations_at(gradient, rows, columns).updated(),
        cuda.activations_at(inputs, rows, columns),
        gradient.length() as u64,
        number(Some(activation)),
    ];
    // SAFETY: both matrices have the length that the kernel is given.
    unsafe { cuda.launch("activate_backward", grid, arguments) }
}
