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

/// Subtracts each row's mean, unless the norm is an RMS norm.
fn centre(norm: Norm, values: &Tensor) -> Result<Tensor> {
    if !norm.centres() {
        return Ok(values.clone());
    }
    values.broadcast_sub(&values.mean_keepdim(1)?)
}

/// Returns the layer norm of each row, and what the backward pass needs.
pub fn layer_norm(
    parameters: &Tensor,
    norm: Norm,
    input: &Tensor,
) -> Result<(Tensor, Normalised<Tensor>)> {
    let centred = centre(norm, input)?;
    let variances = centred.sqr()?.mean_keepdim(1)?;
    let inverse_deviations = (variances + f64::from(norm.epsilon))?.sqrt()?.recip()?;
    let values = centred.broadcast_mul(&inverse_deviations)?;
    let mut output = values.broadcast_mul(&parameter(parameters, norm.gain)?)?;
    if let Some(bias) = norm.bias {
        output = output.broadcast_add(&parameter(parameters, bias)?)?;
    }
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
    if let Some(bias) = norm.bias {
        accumulate(gradients, bias, &d_output.sum_keepdim(0)?)?;
    }
    let d_values = d_output.broadcast_mul(&parameter(parameters, norm.gain)?)?;
    // The norm undoes any shift or scaling of a row, so the gradient loses its parts in those two
    // directions.
    let along_values = values.broadcast_mul(&(&d_values * values)?.mean_keepdim(1)?)?;
    let centred = centre(norm, &d_values)?;
    (centred - along_values)?.broadcast_mul(&normalised.inverse_deviations)
}
