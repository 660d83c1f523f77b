//! Dropout, the residual connection and layer norm.

use pipe_messages::Result;

use super::device::{Address, Element, arguments};
use super::launch::Grid;
use super::matrix::Matrix;
use super::{Cuda, column_sums};
use crate::{Dropout, Norm, Normalised};

pub fn add_dropped(
    cuda: &Cuda,
    residual: Option<&Matrix>,
    branch: &Matrix,
    dropout: Dropout,
) -> Result<Matrix> {
    let rows = branch.rows();
    let width = branch.columns();
    let output = cuda.activations(rows, width)?;
    let arguments = arguments![
        output.start(),
        residual.map_or(Address::NULL, |residual| cuda
            .activations_at(residual, rows, width)),
        cuda.activations_at(branch, rows, width),
        rows,
        width,
        cuda.dropout(dropout, rows)?,
    ];
    // SAFETY: every matrix is `[rows, width]`, and the dropout covers `rows` tokens.
    unsafe { cuda.launch("add_dropped", Grid::warp_for_each(rows), arguments) }?;
    Ok(output)
}

/// Works in place: the `branch` becomes the normalised values that the backward pass needs.
pub fn forward(
    cuda: &Cuda,
    parameters: &Matrix,
    norm: Norm,
    residual: &Matrix,
    branch: Matrix,
    dropout: Dropout,
) -> Result<(Matrix, Normalised<Matrix>)> {
    let rows = branch.rows();
    let width = norm.gain.range().len();
    assert_eq!(norm.bias.range().len(), width);
    let output = cuda.activations(rows, width)?;
    let inverse_deviations = Matrix::new(&cuda.pool, Element::F32, rows, 1)?;
    let arguments = arguments![
        output.start(),
        cuda.activations_at(&branch, rows, width),
        inverse_deviations.start(),
        cuda.activations_at(residual, rows, width),
        parameters.tensor(norm.gain),
        parameters.tensor(norm.bias),
        rows,
        width,
        Norm::EPSILON,
        cuda.dropout(dropout, rows)?,
    ];
    // SAFETY: the matrices are `[rows, width]`, the gain and bias have `width` values, and the rest one for each row.
    unsafe { cuda.launch("add_norm", Grid::warp_for_each(rows), arguments) }?;
    Ok((
        output,
        Normalised {
            values: branch,
            inverse_deviations,
        },
    ))
}

/// Works in place: `d_output` becomes the residual's gradient, and the normalised values the branch's.
pub fn backward(
    cuda: &Cuda,
    parameters: &Matrix,
    gradients: &mut Matrix,
    norm: Norm,
    normalised: Normalised<Matrix>,
    d_output: Matrix,
    dropout: Dropout,
) -> Result<(Matrix, Matrix)> {
    let Normalised {
        values,
        inverse_deviations,
    } = normalised;
    column_sums::add(cuda, gradients, norm.gain, &d_output, Some(&values))?;
    column_sums::add(cuda, gradients, norm.bias, &d_output, None)?;
    let rows = values.rows();
    let width = norm.gain.range().len();
    let arguments = arguments![
        cuda.activations_at(&d_output, rows, width),
        cuda.activations_at(&values, rows, width),
        inverse_deviations.address_of(Element::F32, 0..rows),
        parameters.tensor(norm.gain),
        rows,
        width,
        cuda.dropout(dropout, rows)?,
    ];
    // SAFETY: the matrices are `[rows, width]`, the gain has `width` values, and the rest one for each row.
    unsafe { cuda.launch("add_norm_backward", Grid::warp_for_each(rows), arguments) }?;
    Ok((d_output, values))
}
