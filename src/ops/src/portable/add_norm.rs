//! Dropout, the residual connection and layer norm. Every matrix is `[tokens, width]`.

use candle_core::{Result, Tensor};
use rayon::prelude::{IndexedParallelIterator, ParallelIterator, ParallelSliceMut};

use super::tensors::{accumulate, parameter};
use crate::{Dropout, Norm, Normalised};

/// Multiplies each value by its dropout mask.
pub fn drop_out(values: &Tensor, dropout: Dropout) -> Result<Tensor> {
    if !dropout.drops_any() {
        return Ok(values.clone());
    }
    let mut factors = vec![0f32; values.elem_count()];
    let rows = factors.par_chunks_mut(values.dim(1)?);
    rows.enumerate().for_each(|(row, factors)| {
        let mask = dropout.row(row);
        for (column, factor) in factors.iter_mut().enumerate() {
            *factor = mask.factor(column);
        }
    });
    values * Tensor::from_vec(factors, values.shape(), values.device())?
}

/// Returns the layer norm of each row, and what the backward pass needs.
pub fn layer_norm(
    parameters: &Tensor,
    norm: Norm,
    input: &Tensor,
) -> Result<(Tensor, Normalised<Tensor>)> {
    let centred = input.broadcast_sub(&input.mean_keepdim(1)?)?;
    let variances = centred.sqr()?.mean_keepdim(1)?;
    let inverse_deviations = (variances + f64::from(Norm::EPSILON))?.sqrt()?.recip()?;
    let values = centred.broadcast_mul(&inverse_deviations)?;
    let scaled = values.broadcast_mul(&parameter(parameters, norm.gain)?)?;
    let output = scaled.broadcast_add(&parameter(parameters, norm.bias)?)?;
    let normalised = Normalised {
        values,
        inverse_deviations,
    };
    Ok((output, normalised))
}

/// Adds to the gradients of the gain and the bias, and returns that of the input.
pub fn layer_norm_backward(
    parameters: &Tensor,
    gradients: &Tensor,
    norm: Norm,
    normalised: &Normalised<Tensor>,
    d_output: &Tensor,
) -> Result<Tensor> {
    let values = &normalised.values;
    accumulate(gradients, norm.gain, &(d_output * values)?.sum_keepdim(0)?)?;
    accumulate(gradients, norm.bias, &d_output.sum_keepdim(0)?)?;
    let d_values = d_output.broadcast_mul(&parameter(parameters, norm.gain)?)?;
    // The norm undoes any shift or scaling of a row, so the gradient loses its parts in those two
    // directions.
    let along_values = values.broadcast_mul(&(&d_values * values)?.mean_keepdim(1)?)?;
    let centred = d_values.broadcast_sub(&d_values.mean_keepdim(1)?)?;
    (centred - along_values)?.broadcast_mul(&normalised.inverse_deviations)
}
