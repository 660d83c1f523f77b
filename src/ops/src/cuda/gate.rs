//! Launches the kernels of `gate.cuh`, for a gated feed-forward block.

use pipe_messages::Result;

use super::Cuda;
use super::column_sums::{self, PartialSums, optional_span};
use super::device::arguments;
use super::launch::Grid;
use super::matrix::Matrix;
use crate::{Activated, ActivatedLinear, Mode};

/// Finishes a gated `block`, given the result of its matmul, which a training saves.
pub fn forward(
    cuda: &Cuda,
    parameters: &Matrix,
    block: ActivatedLinear,
    product: Matrix,
    mode: Mode,
) -> Result<Activated<Matrix>> {
    let rows = product.rows();
    let width = product.columns() / 2;
    let values = cuda.activations(rows, width)?;
    let arguments = arguments![
        values.span(),
        cuda.activations_at(&product, rows, 2 * width),
        parameters.optional_bias(block.layer.bias, 2 * width),
        rows,
        width,
        block.activation as u32,
        cuda.dropout(block.dropout, rows)?,
    ];
    // SAFETY: the output is `[rows, width]`, the product and the bias are twice as wide, and the
    // dropout covers `rows` tokens.
    unsafe { cuda.launch("gate", Grid::of_patches(rows, width), arguments) }?;
    let saved = (mode == Mode::Training).then_some(product);
    Ok(Activated { values, saved })
}

/// Returns the gradient of the `block`'s matmul, and adds to that of its bias.
pub fn backward(
    cuda: &Cuda,
    parameters: &Matrix,
    gradients: &mut Matrix,
    block: ActivatedLinear,
    activated: &Activated<Matrix>,
    d_output: &Matrix,
) -> Result<Matrix> {
    let rows = d_output.rows();
    let width = d_output.columns();
    let product = activated.saved.as_ref();
    let product = product.expect("the forward pass was that of a training");
    let d_product = cuda.activations(rows, 2 * width)?;
    let grid = Grid::of_patches(rows, width);
    let sums_of = |half| {
        let bias = block.layer.bias.map(|bias| bias.part(half));
        PartialSums::optional(cuda, bias, &grid)
    };
    let first_sums = sums_of(0..width)?;
    let second_sums = sums_of(width..2 * width)?;
    let arguments = arguments![
        d_product.span(),
        optional_span(&first_sums, width),
        optional_span(&second_sums, width),
        cuda.activations_at(d_output, rows, width),
        cuda.activations_at(product, rows, 2 * width),
        parameters.optional_bias(block.layer.bias, 2 * width),
        rows,
        width,
        block.activation as u32,
        cuda.dropout(block.dropout, rows)?,
    ];
    // SAFETY: `d_output` is `[rows, width]`, the product, its gradient and the bias are twice as
    // wide, each block has `width` sums of each half, and the dropout covers `rows` tokens.
    unsafe { cuda.launch("gate_backward", grid, arguments) }?;
    column_sums::finish(cuda, gradients, first_sums.into_iter().chain(second_sums))?;
    Ok(d_product)
}
