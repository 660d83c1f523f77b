//! Dropout, the residual connection and layer norm. Every matrix is `[tokens, width]`.

use pipe_messages::Result;

use super::device::{Element, arguments};
use super::launch::Grid;
use super::matrix::Matrix;
use super::span::Span;
use super::{Cuda, column_sums};
use crate::{AddNormGradients, Dropout, Norm, Normalised};

/// Returns `residual + dropout(branch)`.
pub fn add_dropped(
    cuda: &Cuda,
    residual: Option<&Matrix>,
    branch: &Matrix,
    dropout: Dropout,
) -> Result<Matrix> {
    let rows = branch.rows();
    let width = branch.columns();
    let output = cuda.activations(rows, width)?;
    let residual = match residual {
        Some(residual) => cuda.activations_at(residual, rows, width),
        None => Span::NONE,
    };
    let arguments = arguments![
        output.span(),
        residual,
        cuda.activations_at(branch, rows, width),
        rows,
        width,
        cuda.dropout(dropout, rows)?,
    ];
    // SAFETY: every matrix is `[rows, width]`, and the dropout covers `rows` tokens.
    unsafe { cuda.launch("add_dropped", Grid::warp_for_each(rows), arguments) }?;
    Ok(output)
}

/// Returns the layer norm of each row, and what the backward pass needs.
pub fn layer_norm(
    cuda: &Cuda,
    parameters: &Matrix,
    norm: Norm,
    input: &Matrix,
) -> Result<(Matrix, Normalised<Matrix>)> {
    let rows = input.rows();
    let width = width_of(norm);
    let output = cuda.activations(rows, width)?;
    let values = cuda.activations(rows, width)?;
    let inverse_deviations = Matrix::new(&cuda.pool, Element::F32, rows, 1)?;
    let arguments = arguments![
        output.span(),
        values.span(),
        inverse_deviations.span(),
        cuda.activations_at(input, rows, width),
        parameters.tensor(norm.gain),
        parameters.tensor(norm.bias),
        rows,
        width,
        Norm::EPSILON,
    ];
    // SAFETY: the matrices are `[rows, width]`, the gain and the bias have `width` values, and
    // there is a deviation for each row.
    unsafe { cuda.launch("layer_norm", Grid::warp_for_each(rows), arguments) }?;
    Ok((
        output,
        Normalised {
            values,
            inverse_deviations,
        },
    ))
}

/// Adds to the gradients of the gain and the bias, and turns `d_output` into that of the input.
pub fn layer_norm_backward(
    cuda: &Cuda,
    parameters: &Matrix,
    gradients: &mut Matrix,
    norm: Norm,
    normalised: Normalised<Matrix>,
    d_output: Matrix,
) -> Result<Matrix> {
    add_parameter_gradients(cuda, gradients, norm, &normalised.values, &d_output)?;
    let rows = d_output.rows();
    let width = width_of(norm);
    let arguments = arguments![
        cuda.activations_at(&d_output, rows, width).updated(),
        cuda.activations_at(&normalised.values, rows, width),
        normalised.inverse_deviations.span_of(Element::F32, 0..rows),
        parameters.tensor(norm.gain),
        rows,
        width,
    ];
    // SAFETY: the matrices are `[rows, width]`, the gain has `width` values, and there is a
    // deviation for each row.
    unsafe { cuda.launch("layer_norm_backward", Grid::warp_for_each(rows), arguments) }?;
    Ok(d_output)
}

/// Returns `layer_norm(residual + dropout(branch))`. The `branch` becomes the normalised values.
pub fn add_norm(
    cuda: &Cuda,
    parameters: &Matrix,
    norm: Norm,
    residual: &Matrix,
    branch: Matrix,
    dropout: Dropout,
) -> Result<(Matrix, Normalised<Matrix>)> {
    let rows = branch.rows();
    let width = width_of(norm);
    let output = cuda.activations(rows, width)?;
    let inverse_deviations = Matrix::new(&cuda.pool, Element::F32, rows, 1)?;
    let arguments = arguments![
        output.span(),
        cuda.activations_at(&branch, rows, width).updated(),
        inverse_deviations.span(),
        cuda.activations_at(residual, rows, width),
        parameters.tensor(norm.gain),
        parameters.tensor(norm.bias),
        rows,
        width,
        Norm::EPSILON,
        cuda.dropout(dropout, rows)?,
    ];
    // SAFETY: the matrices are `[rows, width]`, the gain and the bias have `width` values, and
    // there is a deviation and a dropout mask for each row.
    unsafe { cuda.launch("add_norm", Grid::warp_for_each(rows), arguments) }?;
    let normalised = Normalised {
        values: branch,
        inverse_deviations,
    };
    Ok((output, normalised))
}

/// Works in place: `d_output` becomes the residual's gradient, and the normalised values the
/// branch's.
pub fn add_norm_backward(
    cuda: &Cuda,
    parameters: &Matrix,
    gradients: &mut Matrix,
    norm: Norm,
    normalised: Normalised<Matrix>,
    d_output: Matrix,
    dropout: Dropout,
) -> Result<AddNormGradients<Matrix>> {
    add_parameter_gradients(cuda, gradients, norm, &normalised.values, &d_output)?;
    let rows = d_output.rows();
    let width = width_of(norm);
    let arguments = arguments![
        cuda.activations_at(&d_output, rows, width).updated(),
        cuda.activations_at(&normalised.values, rows, width)
            .updated(),
        normalised.inverse_deviations.span_of(Element::F32, 0..rows),
        parameters.tensor(norm.gain),
        rows,
        width,
        cuda.dropout(dropout, rows)?,
    ];
    // SAFETY: the matrices are `[rows, width]`, the gain has `width` values, and there is a
    // deviation and a dropout mask for each row.
    unsafe { cuda.launch("add_norm_backward", Grid::warp_for_each(rows), arguments) }?;
    Ok(AddNormGradients {
        d_residual: d_output,
        d_branch: normalised.values,
    })
}

/// Returns the length of the gain, after checking that the bias is as long.
fn width_of(norm: Norm) -> usize {
    let width = norm.gain.range().len();
    assert_eq!(norm.bias.range().len(), width);
    width
}

fn add_parameter_gradients(
    cuda: &Cuda,
    gradients: &mut Matrix,
    norm: Norm,
    normalised_values: &Matrix,
    d_output: &Matrix,
) -> Result<()> {
    column_sums::add(
        cuda,
        gradients,
        norm.gain,
        d_output,
        Some(normalised_values),
    )?;
    column_sums::add(cuda, gradients, norm.bias, d_output, None)
}
