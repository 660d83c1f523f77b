//! Muon's step in stock candle.

use candle_core::{DType, Result, Tensor};

use crate::optimiser_step::muon::{ITERATIONS, LEAST_NORM, MOMENTUM, POLYNOMIAL};
use crate::{MuonBuffers, MuonMatrix, OptimiserStep, ParameterRange};

/// Changes one matrix and its momentum. `norm` is that of the whole gradient.
pub fn step(
    step: OptimiserStep,
    matrix: MuonMatrix,
    norm: f64,
    buffers: &mut MuonBuffers<Tensor>,
) -> Result<()> {
    let ParameterRange {
        offset,
        rows,
        columns,
    } = matrix.location;
    let length = rows * columns;
    let gradient = buffers.gradients.narrow(0, offset, length)?;
    let clipped = (gradient * f64::from(step.gradient_scale(norm)))?;
    let old_momentum = buffers.momenta.narrow(0, matrix.first_moment, length)?;
    let momentum = ((old_momentum * f64::from(MOMENTUM))? + &clipped)?;
    let nesterov = ((&momentum * f64::from(MOMENTUM))? + &clipped)?;

    let direction = orthogonalise(nesterov.reshape((rows, columns))?)?;
    let change = (direction.flatten_all()? * f64::from(step.muon_rate(matrix.location)))?;
    let decayed = (buffers.values.narrow(0, offset, length)? * f64::from(step.kept_share()))?;
    buffers.values.slice_set(&(decayed - change)?, 0, offset)?;
    buffers.momenta.slice_set(&momentum, 0, matrix.first_moment)
}

/// Returns a matrix with the same singular vectors, whose singular values are near 1.
fn orthogonalise(matrix: Tensor) -> Result<Tensor> {
    let (rows, columns) = matrix.dims2()?;
    // The Gram matrix of the shorter side is the smaller one.
    if rows < columns {
        return orthogonalise(matrix.t()?.contiguous()?)?.t();
    }
    let squares = matrix.to_dtype(DType::F64)?.sqr()?.sum_all()?;
    let norm = squares.to_scalar::<f64>()?.sqrt();
    let mut current = (matrix / norm.max(LEAST_NORM.into()))?;
    let [a, b, c] = POLYNOMIAL.map(f64::from);
    for _ in 0..ITERATIONS {
        let gram = current.t()?.matmul(&current)?;
        let higher_terms = ((&gram * b)? + gram.matmul(&gram)? * c)?;
        current = ((&current * a)? + current.matmul(&higher_terms)?)?;
    }
    Ok(current)
}
