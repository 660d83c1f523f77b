//! Sums over tokens, which are the gradients of biases and gains.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Element, arguments};
use super::launch::{Grid, THREADS};
use super::matrix::Matrix;
use super::span::Span;
use crate::ParameterRange;

/// The rows that one block sums.
const BLOCK_ROWS: usize = 128;

/// Adds the sum of each column of `values` to the tensor `sums` among the `gradients`.
///
/// If there are `factors`, it sums `values · factors`, value by value. Both are `[tokens, width]`,
/// and `sums` is `[1, width]`.
///
/// Blocks first sum some rows each, and a second launch adds up their results. So the order of the
/// sum is fixed, which it would not be with atomics.
pub fn add(
    cuda: &Cuda,
    gradients: &mut Matrix,
    sums: ParameterRange,
    values: &Matrix,
    factors: Option<&Matrix>,
) -> Result<()> {
    let width = sums.range().len();
    let partial_sums = sum_by_block(cuda, values, factors, width)?;
    add_rows(cuda, gradients, sums, &partial_sums)
}

/// Returns the f32 `[blocks, width]`, each row of which sums [`BLOCK_ROWS`] rows.
fn sum_by_block(
    cuda: &Cuda,
    values: &Matrix,
    factors: Option<&Matrix>,
    width: usize,
) -> Result<Matrix> {
    let rows = values.rows();
    let values = cuda.activations_at(values, rows, width);
    let factors = match factors {
        Some(factors) => cuda.activations_at(factors, rows, width),
        None => Span::NONE,
    };
    let blocks = rows.div_ceil(BLOCK_ROWS);
    let partial_sums = Matrix::new(&cuda.pool, Element::F32, blocks, width)?;

    let grid = Grid::of([blocks, width.div_ceil(THREADS), 1]);
    let accumulate = false;
    let arguments = arguments![
        partial_sums.span(),
        values,
        factors,
        rows,
        width,
        BLOCK_ROWS,
        accumulate,
    ];
    // SAFETY: the inputs are `[rows, width]`, and `partial_sums` has a row for each block.
    unsafe { cuda.launch("column_sums", grid, arguments) }?;
    Ok(partial_sums)
}

/// Adds all rows of the f32 `partial_sums` to the tensor `sums`, which is as wide as they are.
fn add_rows(
    cuda: &Cuda,
    gradients: &mut Matrix,
    sums: ParameterRange,
    partial_sums: &Matrix,
) -> Result<()> {
    let rows = partial_sums.rows();
    let width = partial_sums.columns();
    let grid = Grid::of([1, width.div_ceil(THREADS), 1]);
    let factors = Span::NONE;
    let block_rows = rows;
    let accumulate = true;
    let arguments = arguments![
        gradients.tensor(sums).updated(),
        partial_sums.span(),
        factors,
        rows,
        width,
        block_rows,
        accumulate,
    ];
    // SAFETY: one row of blocks reads the f32 `[rows, width]`, and writes `width` values.
    unsafe { cuda.launch_for(Element::F32, "column_sums", grid, arguments) }
}
