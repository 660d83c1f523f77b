//! Work on the vectors of all parameters: rounding, sums, the norm and Adam.

use std::ops::Range;

use pipe_messages::Result;

use super::Cuda;
use super::device::{Argument, Element, arguments};
use super::launch::Grid;
use super::matrix::Matrix;
use crate::Adam;

/// The values whose norm one block computes.
const BLOCK_VALUES: usize = 1 << 15;

/// Writes f32 `values` in the type of activations.
pub fn round(cuda: &Cuda, rounded: &mut Matrix, values: &Matrix) -> Result<()> {
    let length = values.length();
    let arguments = arguments![
        rounded.address_of(cuda.element, 0..length),
        values.address_of(Element::F32, 0..length),
        length as u64,
    ];
    // SAFETY: both have `length` values of the kernel's types.
    unsafe {
        cuda.launch(
            "round_weights",
            Grid::thread_for_each_eight(length),
            arguments,
        )
    }
}

pub fn absorb(cuda: &Cuda, total: &mut Matrix, part: &mut Matrix) -> Result<()> {
    let length = total.length();
    let arguments = arguments![
        total.address_of(Element::F32, 0..length),
        part.address_of(Element::F32, 0..length),
        length as u64
    ];
    // SAFETY: both have `length` f32 values.
    unsafe { cuda.launch("absorb", Grid::thread_for_each_eight(length), arguments) }
}

pub fn norm(cuda: &Cuda, values: &Matrix) -> Result<Matrix> {
    let of_blocks = block_norms(cuda, values, BLOCK_VALUES)?;
    block_norms(cuda, &of_blocks, of_blocks.length())
}

/// Returns the norm of each run of `block_values` values.
fn block_norms(cuda: &Cuda, values: &Matrix, block_values: usize) -> Result<Matrix> {
    let length = values.length();
    let norms = Matrix::new(&cuda.pool, Element::F32, length.div_ceil(block_values), 1)?;
    let arguments = arguments![
        norms.start(),
        values.address_of(Element::F32, 0..length),
        length as u64,
        block_values as u64
    ];
    // SAFETY: the input has `length` f32 values, and the output one for each block.
    unsafe { cuda.launch("norms", Grid::block_for_each(norms.rows()), arguments) }?;
    Ok(norms)
}

/// `vectors` are the values, the gradients and the two moments.
pub fn adam(
    cuda: &Cuda,
    step: Adam,
    part: Range<usize>,
    norm: &Matrix,
    vectors: [&mut Matrix; 4],
) -> Result<()> {
    let (rate, root_factor) = step.factors();
    let clip_norm = step.clip_norm.map_or(f32::INFINITY, |most| most as f32);
    let step = Argument::record(arguments![
        rate,
        root_factor,
        Adam::BETA_1,
        Adam::BETA_2,
        Adam::EPSILON,
        clip_norm,
        step.kept_share(),
    ]);
    let [values, gradients, means, squares] =
        vectors.map(|vector| vector.address_of(Element::F32, part.clone()));
    let norm = norm.address_of(Element::F32, 0..1);
    let arguments = arguments![
        values,
        gradients,
        means,
        squares,
        norm,
        part.len() as u64,
        step
    ];
    // SAFETY: the part lies in all four f32 vectors, and the norm is one f32 value.
    unsafe { cuda.launch("adam", Grid::thread_for_each_eight(part.len()), arguments) }
}
