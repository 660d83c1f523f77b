//! Dropout, the residual connection and layer norm. Every matrix is `[tokens, width]`.

use pipe_messages::Result;

use super::Cuda;
use super::column_sums::{self, PartialSums, optional_span};
use super::device::{Argument, Element, arguments};
use super::launch::Grid;
use super::matrix::Matrix;
use super::span::Span;
use crate::{AddNormGradients, BranchEnd, Dropout, Norm, Normalised, Projected};

/// Returns `residual + dropout(branch)`.
pub fn add_dropped(
    cuda: &Cuda,
    parameters: &Matrix,
    residual: &Matrix,
    branch: &Projected<Matrix>,
    dropout: Dropout,
) -> Result<Matrix> {
    let rows = branch.values.rows();
    let width = branch.values.columns();
    let output = cuda.activations(rows, width)?;
    let no_sums = Span::NONE;
    let arguments = arguments![
        output.span(),
        no_sums,
        cuda.activations_at(residual, rows, width),
        cuda.activations_at(&branch.values, rows, width),
        parameters.optional_bias(branch.pending_bias.0, width),
        rows,
        width,
        cuda.dropout(dropout, rows)?,
    ];
    // SAFETY: every matrix is `[rows, width]`, a bias has `width` values, and the dropout covers
    // `rows` tokens.
    unsafe { cuda.launch("add_dropped", Grid::of_patches(rows, width), arguments) }?;
    Ok(output)
}

/// Returns the gradient of the branch, and adds to that of its bias. Dropout is its own backward
/// pass, so the same kernel serves.
pub fn add_dropped_backward(
    cuda: &Cuda,
    gradients: &mut Matrix,
    branch: BranchEnd,
    d_output: &Matrix,
) -> Result<Matrix> {
    let grid = Grid::of_patch_rows(d_output.rows());
    let bias_sums = PartialSums::optional(cuda, branch.pending_bias.0, &grid)?;
    let d_branch = drop_out(cuda, d_output, branch.dropout, &bias_sums)?;
    column_sums::finish(cuda, gradients, bias_sums)?;
    Ok(d_branch)
}

/// Returns `dropout(values)`. It also fills any `sums`, which must have a row for each row of patches.
pub fn drop_out(
    cuda: &Cuda,
    values: &Matrix,
    dropout: Dropout,
    sums: &Option<PartialSums>,
) -> Result<Matrix> {
    let rows = values.rows();
    let width = values.columns();
    let output = cuda.activations(rows, width)?;
    let [no_residual, no_bias] = [Span::NONE; 2];
    let arguments = arguments![
        output.span(),
        optional_span(sums, width),
        no_residual,
        cuda.activations_at(values, rows, width),
        no_bias,
        rows,
        width,
        cuda.dropout(dropout, rows)?,
    ];
    // SAFETY: both matrices are `[rows, width]`, each block has `width` sums, and the dropout covers
    // `rows` tokens.
    unsafe { cuda.launch("add_dropped", Grid::of_patches(rows, width), arguments) }?;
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
        inverse_deviations.span().of_scalars(),
        cuda.activations_at(input, rows, width),
        parameters.tensor(norm.gain),
        parameters.optional_bias(norm.bias, width),
        rows,
        width,
        norm.epsilon,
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
    let grid = Grid::of_patch_rows(d_output.rows());
    let sums = NormSums::new(cuda, norm, &grid)?;
    let values = cuda.activations_at(&normalised.values, d_output.rows(), width_of(norm));
    let deviations = &normalised.inverse_deviations;
    let arguments = arguments![sums.describe(cuda, parameters, &d_output, values, deviations)?];
    // SAFETY: `describe` has checked the arguments.
    unsafe { cuda.launch("layer_norm_backward", grid, arguments) }?;
    column_sums::finish(cuda, gradients, sums.into_sets())?;
    Ok(d_output)
}

/// Returns `layer_norm(residual + dropout(branch))`. The `branch` becomes the normalised values.
pub fn add_norm(
    cuda: &Cuda,
    parameters: &Matrix,
    norm: Norm,
    residual: &Matrix,
    branch: Projected<Matrix>,
    dropout: Dropout,
) -> Result<(Matrix, Normalised<Matrix>)> {
    let rows = branch.values.rows();
    let width = width_of(norm);
    let output = cuda.activations(rows, width)?;
    let inverse_deviations = Matrix::new(&cuda.pool, Element::F32, rows, 1)?;
    let arguments = arguments![
        output.span(),
        cuda.activations_at(&branch.values, rows, width).updated(),
        inverse_deviations.span().of_scalars(),
        cuda.activations_at(residual, rows, width),
        parameters.optional_bias(branch.pending_bias.0, width),
        parameters.tensor(norm.gain),
        parameters.optional_bias(norm.bias, width),
        rows,
        width,
        norm.epsilon,
        cuda.dropout(dropout, rows)?,
    ];
    // SAFETY: the matrices are `[rows, width]`, the gain and the biases have `width` values, and
    // there is a deviation and a dropout mask for each row.
    unsafe { cuda.launch("add_norm", Grid::warp_for_each(rows), arguments) }?;
    let normalised = Normalised {
        values: branch.values,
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
    branch: BranchEnd,
) -> Result<AddNormGradients<Matrix>> {
    let rows = d_output.rows();
    let width = width_of(norm);
    let grid = Grid::of_patch_rows(rows);
    let sums = NormSums::new(cuda, norm, &grid)?;
    let branch_sums = PartialSums::optional(cuda, branch.pending_bias.0, &grid)?;
    let values = cuda
        .activations_at(&normalised.values, rows, width)
        .updated();
    let deviations = &normalised.inverse_deviations;
    let arguments = arguments![
        sums.describe(cuda, parameters, &d_output, values, deviations)?,
        optional_span(&branch_sums, width),
        cuda.dropout(branch.dropout, rows)?,
    ];
    // SAFETY: `describe` has checked the norm's arguments, each block has `width` sums for the
    // branch, and there is a dropout mask for each row.
    unsafe { cuda.launch("add_norm_backward", grid, arguments) }?;
    let all_sums = sums.into_sets().chain(branch_sums);
    column_sums::finish(cuda, gradients, all_sums)?;
    Ok(AddNormGradients {
        d_residual: d_output,
        d_branch: normalised.values,
    })
}

fn width_of(norm: Norm) -> usize {
    norm.gain.range().len()
}

/// The partial sums for the gradients of a norm's parameters.
struct NormSums {
    norm: Norm,
    gain: PartialSums,
    bias: Option<PartialSums>,
}

impl NormSums {
    fn new(cuda: &Cuda, norm: Norm, grid: &Grid) -> Result<Self> {
        Ok(Self {
            norm,
            gain: PartialSums::new(cuda, norm.gain, grid)?,
            bias: PartialSums::optional(cuda, norm.bias, grid)?,
        })
    }

    fn into_sets(self) -> impl Iterator<Item = PartialSums> {
        std::iter::once(self.gain).chain(self.bias)
    }

    /// Returns the kernels' `NormBackward`, after checking that the gradient is as wide as the norm,
    /// and that each of its rows has a deviation. `values` must have its shape.
    fn describe(
        &self,
        cuda: &Cuda,
        parameters: &Matrix,
        d_output: &Matrix,
        values: Span,
        inverse_deviations: &Matrix,
    ) -> Result<Argument> {
        let rows = d_output.rows();
        let width = width_of(self.norm);
        Ok(Argument::record(arguments![
            cuda.activations_at(d_output, rows, width).updated(),
            values,
            inverse_deviations
                .span_of(Element::F32, 0..rows)
                .of_scalars(),
            parameters.tensor(self.norm.gain),
            self.gain.span(width),
            optional_span(&self.bias, width),
            rows,
            width,
        ]))
    }
}
