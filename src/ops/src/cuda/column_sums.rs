//! Sums over tokens, which are the gradients of biases and gains.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Address, Element, arguments};
use super::launch::{Grid, THREADS};
use super::matrix::Matrix;
use crate::ParameterRange;

/// The rows that one block sums before the blocks' sums are added.
const BLOCK_ROWS: usize = 128;

/// Adds each column's sum of `values`, times `factors` if there are any, to the tensor `sums` of the gradients.
pub fn add(
    cuda: &Cuda,
    gradients: &mut Matrix,
    sums: ParameterRange,
    values: &Matrix,
    factors: Option<&Matrix>,
) -> Result<()> {
    let rows = values.rows();
    let columns = sums.range().len();
    let values = cuda.activations_at(values, rows, columns);
    let factors = factors.map_or(Address::NULL, |factors| {
        cuda.activations_at(factors, rows, columns)
    });
    let blocks = rows.div_ceil(BLOCK_ROWS);
    let partial_sums = Matrix::new(&cuda.pool, Element::F32, blocks, columns)?;

    let grid = Grid::of([blocks, columns.div_ceil(THREADS), 1]);
    let arguments = arguments![
        partial_sums.start(),
        values,
        factors,
        rows,
        columns,
        BLOCK_ROWS,
        false
    ];
    // SAFETY: the inputs are `[rows, columns]`, and `partial_sums` has a row for each block.
    unsafe { cuda.launch("column_sums", grid, arguments) }?;

    let grid = Grid::of([1, columns.div_ceil(THREADS), 1]);
    let arguments = arguments![
        gradients.tensor(sums),
        partial_sums.start(),
        Address::NULL,
        blocks,
        columns,
        blocks,
        true
    ];
    // SAFETY: one row of blocks reads the f32 `[blocks, columns]`, and writes a tensor of `columns` values.
    unsafe { cuda.launch_for(Element::F32, "column_sums", grid, arguments) }
}
