use candle_core::{DType, Module, Tensor};
use rayon::prelude::*;

use super::{CandleResult as Result, accumulate, parameter};
use crate::shapes::Lookup;
use crate::sinusoids::sinusoids;
use crate::{Dropout, Embedding, InputGradient, Linear, Norm, Normalised, Sentences};

pub fn drop_out(values: &Tensor, dropout: Dropout) -> Result<Tensor> {
    if !dropout.drops_any() {
        return Ok(values.clone());
    }
    let mut factors = vec![0f32; values.elem_count()];
    factors
        .par_chunks_mut(values.dim(1)?)
        .enumerate()
        .for_each(|(row, factors)| {
            let mask = dropout.row(row);
            factors
                .iter_mut()
                .enumerate()
                .for_each(|(column, factor)| *factor = mask.factor(column));
        });
    values * Tensor::from_vec(factors, values.shape(), values.device())?
}

pub fn embed(
    parameters: &Tensor,
    tables: Embedding,
    text: &Sentences,
    dropout: Dropout,
) -> Result<Tensor> {
    let (width, device) = (tables.words.columns, parameters.device());
    let look_up = |table, rows: &[u32]| {
        candle_nn::Embedding::new(table, width).forward(&Tensor::new(rows, device)?)
    };
    let mut sum = match tables.positions {
        Some(_) => Tensor::zeros((text.tokens(), width), DType::F32, device)?,
        None => look_up(
            Tensor::from_vec(sinusoids(text.longest(), width), ((), width), device)?,
            &text.positions,
        )?,
    };
    for Lookup { table, rows, scale } in tables.lookups(text) {
        sum = (sum + look_up(parameter(parameters, table)?, &rows)? * f64::from(scale))?;
    }
    drop_out(&sum, dropout)
}

pub fn embed_backward(
    gradients: &Tensor,
    tables: Embedding,
    text: &Sentences,
    dropout: Dropout,
    d_output: &Tensor,
) -> Result<()> {
    let d_sum = drop_out(d_output, dropout)?;
    tables
        .lookups(text)
        .try_for_each(|Lookup { table, rows, scale }| {
            let (rows, d_rows) = (
                Tensor::new(rows, gradients.device())?,
                (&d_sum * f64::from(scale))?,
            );
            accumulate(
                gradients,
                table,
                &parameter(gradients, table)?
                    .zeros_like()?
                    .index_add(&rows, &d_rows, 0)?,
            )
        })
}

pub fn linear(parameters: &Tensor, layer: Linear, input: &Tensor, relu: bool) -> Result<Tensor> {
    let (weight, bias) = (
        parameter(parameters, layer.weight)?,
        parameter(parameters, layer.bias)?,
    );
    let output = candle_nn::Linear::new(weight, Some(bias)).forward(input)?;
    if relu { output.relu() } else { Ok(output) }
}

pub fn linear_backward(
    parameters: &Tensor,
    gradients: &Tensor,
    layer: Linear,
    input: &Tensor,
    d_output: &Tensor,
    d_input: InputGradient<Tensor>,
) -> Result<Tensor> {
    accumulate(gradients, layer.weight, &d_output.t()?.matmul(input)?)?;
    accumulate(gradients, layer.bias, &d_output.sum_keepdim(0)?)?;
    let gradient = d_output.matmul(&parameter(parameters, layer.weight)?)?;
    match d_input {
        InputGradient::New => Ok(gradient),
        InputGradient::ThroughRelu => gradient * input.gt(0f32)?.to_dtype(DType::F32)?,
        InputGradient::AddedTo(earlier) => earlier + gradient,
    }
}

pub fn add_norm(
    parameters: &Tensor,
    norm: Norm,
    residual: &Tensor,
    branch: &Tensor,
    dropout: Dropout,
) -> Result<(Tensor, Normalised<Tensor>)> {
    let sum = (residual + drop_out(branch, dropout)?)?;
    let centred = sum.broadcast_sub(&sum.mean_keepdim(1)?)?;
    let inverse_deviations = (centred.sqr()?.mean_keepdim(1)? + f64::from(Norm::EPSILON))?
        .sqrt()?
        .recip()?;
    let values = centred.broadcast_mul(&inverse_deviations)?;
    let scaled = values.broadcast_mul(&parameter(parameters, norm.gain)?)?;
    Ok((
        scaled.broadcast_add(&parameter(parameters, norm.bias)?)?,
        Normalised {
            values,
            inverse_deviations,
        },
    ))
}

pub fn add_norm_backward(
    parameters: &Tensor,
    gradients: &Tensor,
    norm: Norm,
    Normalised {
        values,
        inverse_deviations,
    }: &Normalised<Tensor>,
    d_output: &Tensor,
    dropout: Dropout,
) -> Result<(Tensor, Tensor)> {
    accumulate(gradients, norm.gain, &(d_output * values)?.sum_keepdim(0)?)?;
    accumulate(gradients, norm.bias, &d_output.sum_keepdim(0)?)?;
    let d_values = d_output.broadcast_mul(&parameter(parameters, norm.gain)?)?;
    let along_values = values.broadcast_mul(&(&d_values * values)?.mean_keepdim(1)?)?;
    let d_sum = (d_values.broadcast_sub(&d_values.mean_keepdim(1)?)? - along_values)?
        .broadcast_mul(inverse_deviations)?;
    let d_branch = drop_out(&d_sum, dropout)?;
    Ok((d_sum, d_branch))
}
