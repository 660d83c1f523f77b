use std::ops::Range;

use pipe_contract::Result;

use super::Cuda;
use super::device::{Argument, Element, arguments};
use super::launch::Grid;
use super::memory::Matrix;
use crate::Adam;

const BLOCK_VALUES: usize = 1 << 15;

/// Writes f32 `values` as activations are stored.
pub fn round(cuda: &Cuda, rounded: &mut Matrix, values: &Matrix) -> Result<()> {
    let arguments = arguments![rounded.start(), values.start(), values.length() as u64];
    cuda.launch("round_weights", Grid::thread_for_each_eight(values.length()), arguments)
}

pub fn absorb(cuda: &Cuda, total: &mut Matrix, part: &mut Matrix) -> Result<()> {
    let arguments = arguments![total.start(), part.start(), total.length() as u64];
    cuda.launch("absorb", Grid::thread_for_each_eight(total.length()), arguments)
}

pub fn norm(cuda: &Cuda, values: &Matrix) -> Result<Matrix> {
    let norms = |values: &Matrix, block_values: usize| {
        let results = Matrix::new(&cuda.pool, Element::F32, values.length().div_ceil(block_values), 1)?;
        let arguments = arguments![results.start(), values.start(), values.length() as u64, block_values as u64];
        cuda.launch("norms", Grid::of([results.rows, 1, 1]), arguments).map(|()| results)
    };
    let parts = norms(values, BLOCK_VALUES)?;
    norms(&parts, parts.rows)
}

/// `vectors` are the values, the gradients and the two moments.
pub fn adam(cuda: &Cuda, step: Adam, part: Range<usize>, norm: &Matrix, vectors: [&mut Matrix; 4]) -> Result<()> {
    let ((rate, root_factor), clip_norm) = (step.factors(), step.clip_norm.map_or(f32::INFINITY, |most| most as f32));
    let step = Argument::record(arguments![
        rate,
        root_factor,
        Adam::BETA_1,
        Adam::BETA_2,
        Adam::EPSILON,
        clip_norm,
        step.kept_share()
    ]);
    assert!(part.end <= vectors[0].length());
    let (length, [values, gradients, means, squares]) = (part.len(), vectors.map(|vector| vector.at(part.start)));
    let arguments = arguments![values, gradients, means, squares, norm.start(), length as u64, step];
    cuda.launch("adam", Grid::thread_for_each_eight(length), arguments)
}
