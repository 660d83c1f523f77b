//! Work on whole parameter buffers: rounding, sums of gradients, the gradient's norm, and Adam.

use std::ops::Range;

use pipe_messages::Result;

use super::Cuda;
use super::device::{Argument, Element, arguments};
use super::launch::Grid;
use super::matrix::Matrix;
use crate::OptimiserStep;

/// The values whose norm one block computes.
const BLOCK_VALUES: usize = 1 << 15;

/// Writes the f32 `values` to `rounded`, in the type of activations.
pub fn round(cuda: &Cuda, rounded: &mut Matrix, values: &Matrix) -> Result<()> {
    let length = values.length();
    let grid = Grid::thread_for_each_eight(length);
    let arguments = arguments![
        rounded.span_of(cuda.element, 0..length),
        values.span_of(Element::F32, 0..length),
        length as u64,
    ];
    // SAFETY: both have `length` values of the kernel's types.
    unsafe { cuda.launch("round_weights", grid, arguments) }
}

/// Adds `addend` to `total`, and clears `addend`.
pub fn absorb(cuda: &Cuda, total: &mut Matrix, addend: &mut Matrix) -> Result<()> {
    let length = total.length();
    let grid = Grid::thread_for_each_eight(length);
    let arguments = arguments![
        total.span_of(Element::F32, 0..length).updated(),
        addend.span_of(Element::F32, 0..length).updated(),
        length as u64,
    ];
    // SAFETY: both have `length` f32 values.
    unsafe { cuda.launch("absorb", grid, arguments) }
}

/// Returns the Euclidean norm of a `part` of `values`, as a matrix `[1, 1]` that stays on the GPU.
pub fn norm(cuda: &Cuda, values: &Matrix, part: Range<usize>) -> Result<Matrix> {
    // The norm of the blocks' norms is that of all the values.
    let partial_norms = block_norms(cuda, values, part, BLOCK_VALUES)?;
    let count = partial_norms.length();
    block_norms(cuda, &partial_norms, 0..count, count)
}

/// Returns `[blocks, 1]`: the norm of each run of `block_values` values in `part`.
fn block_norms(
    cuda: &Cuda,
    values: &Matrix,
    part: Range<usize>,
    block_values: usize,
) -> Result<Matrix> {
    let length = part.len();
    let blocks = length.div_ceil(block_values);
    let norms = Matrix::new(&cuda.pool, Element::F32, blocks, 1)?;
    let arguments = arguments![
        norms.span().of_scalars(),
        values.span_of(Element::F32, part),
        length as u64,
        block_values as u64,
    ];
    // SAFETY: the input has `length` f32 values, and the output one for each block.
    unsafe { cuda.launch("norms", Grid::block_for_each(blocks), arguments) }?;
    Ok(norms)
}

/// Takes one step of AdamW for the values in `part`, and clears their gradients.
///
/// `norm` is that of the whole gradient. The `buffers` are the values, their gradients, and the
/// running means of the gradients and of their squares. Those of the part lie in `moments`.
pub fn adam(
    cuda: &Cuda,
    step: OptimiserStep,
    part: Range<usize>,
    moments: Range<usize>,
    norm: &Matrix,
    buffers: [&mut Matrix; 4],
) -> Result<()> {
    let [values, gradients, means, squares] = buffers;
    assert_eq!(moments.len(), part.len());
    let grid = Grid::thread_for_each_eight(part.len());
    let arguments = arguments![
        values.span_of(Element::F32, part.clone()).updated(),
        gradients.span_of(Element::F32, part.clone()).updated(),
        means.span_of(Element::F32, moments.clone()).updated(),
        squares.span_of(Element::F32, moments).updated(),
        norm.span_of(Element::F32, 0..1).of_scalars(),
        part.len() as u64,
        adam_argument(step)?,
    ];
    // SAFETY: all four f32 buffers have as many values as the part, and the norm is one f32 value.
    unsafe { cuda.launch("adam", grid, arguments) }
}

/// Returns the norm at which a kernel clips the gradient. It is infinite if nothing is clipped.
pub fn clip_norm(step: OptimiserStep) -> f32 {
    step.clip_norm.map_or(f32::INFINITY, |limit| limit as f32)
}

/// Lays a step out as `Adam` in `optimiser.cuh`.
fn adam_argument(step: OptimiserStep) -> Result<Argument> {
    let (rate, root_factor) = step.factors();
    let [beta_1, beta_2] = step.betas;
    Ok(Argument::record(arguments![
        rate,
        root_factor,
        beta_1,
        beta_2,
        step.epsilon,
        clip_norm(step),
        step.kept_share(),
    ]))
}
