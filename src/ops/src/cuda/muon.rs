//! Muon's step: the kernels of `muon.cuh` around cuBLAS's matmuls.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Element, arguments};
use super::launch::Grid;
use super::matmul::Output;
use super::matrix::Matrix;
use super::optimiser::{clip_norm, norm};
use crate::optimiser_step::muon::{ITERATIONS, LEAST_NORM, MOMENTUM, POLYNOMIAL};
use crate::{MuonBuffers, MuonMatrix, OptimiserStep, ParameterRange};

/// Changes one matrix and its momentum, and clears its gradient. `whole_norm` is that of the whole
/// gradient.
pub fn step(
    cuda: &Cuda,
    step: OptimiserStep,
    matrix: MuonMatrix,
    whole_norm: &Matrix,
    buffers: &mut MuonBuffers<Matrix>,
) -> Result<()> {
    let part = matrix.location.range();
    let grid = || Grid::thread_for_each_eight(part.len());
    let arguments = arguments![
        buffers
            .gradients
            .span_of(Element::F32, part.clone())
            .updated(),
        buffers
            .momenta
            .span_of(Element::F32, matrix.moments())
            .updated(),
        whole_norm.span_of(Element::F32, 0..1).of_scalars(),
        part.len() as u64,
        MOMENTUM,
        clip_norm(step),
    ];
    // SAFETY: both f32 buffers have as many values as the matrix, and the norm is one f32 value.
    unsafe { cuda.launch("muon_momentum", grid(), arguments) }?;

    let mut direction = normalised(cuda, buffers.gradients, matrix.location)?;
    for _ in 0..ITERATIONS {
        direction = newton_schulz_iteration(cuda, &direction)?;
    }

    let arguments = arguments![
        buffers.values.span_of(Element::F32, part.clone()).updated(),
        direction.span(),
        part.len() as u64,
        step.muon_rate(matrix.location),
        step.kept_share(),
    ];
    // SAFETY: the f32 values and the direction, which holds activations, have the same length.
    unsafe { cuda.launch("muon_step", grid(), arguments) }
}

/// Moves one matrix out of the `gradients`, and divides it by its norm.
fn normalised(cuda: &Cuda, gradients: &mut Matrix, location: ParameterRange) -> Result<Matrix> {
    let part = location.range();
    let own_norm = norm(cuda, gradients, part.clone())?;
    let normalised = cuda.activations(location.rows, location.columns)?;
    let grid = Grid::thread_for_each_eight(part.len());
    let arguments = arguments![
        normalised.span(),
        gradients.span_of(Element::F32, part.clone()).updated(),
        own_norm.span().of_scalars(),
        part.len() as u64,
        LEAST_NORM,
    ];
    // SAFETY: the output and the f32 gradients have the same length, and the norm is one f32 value.
    unsafe { cuda.launch("muon_normalise", grid, arguments) }?;
    Ok(normalised)
}

fn newton_schulz_iteration(cuda: &Cuda, matrix: &Matrix) -> Result<Matrix> {
    // The Gram matrix of the shorter side is the smaller one.
    let is_tall = matrix.rows() >= matrix.columns();
    let side = matrix.rows().min(matrix.columns());
    let tall = if is_tall {
        matrix.view()
    } else {
        matrix.view().transposed()
    };
    let gram = cuda.activations(side, side)?;
    cuda.matmul(gram.view(), tall.transposed(), tall, Output::Overwrite)?;
    let factor = polynomial(cuda, &gram)?;

    let next = cuda.activations(matrix.rows(), matrix.columns())?;
    if is_tall {
        cuda.matmul(next.view(), matrix.view(), factor.view(), Output::Overwrite)?;
    } else {
        cuda.matmul(next.view(), factor.view(), matrix.view(), Output::Overwrite)?;
    }
    Ok(next)
}

/// Returns `a·I + b·gram + c·gram²`.
fn polynomial(cuda: &Cuda, gram: &Matrix) -> Result<Matrix> {
    let side = gram.rows();
    let result = cuda.activations(side, side)?;
    cuda.matmul(result.view(), gram.view(), gram.view(), Output::Overwrite)?;
    let [a, b, c] = POLYNOMIAL;
    let grid = Grid::thread_for_each_eight(gram.length());
    let arguments = arguments![result.span().updated(), gram.span(), side as u64, a, b, c];
    // SAFETY: both hold activations, and are `[side, side]`.
    unsafe { cuda.launch("muon_polynomial", grid, arguments) }?;
    Ok(result)
}
