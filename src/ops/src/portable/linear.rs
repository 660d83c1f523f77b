//! A linear layer.

use candle_core::{Module, Result, Tensor};

use super::activation::{apply, derivative};
use super::add_norm::drop_out;
use super::tensors::{accumulate, parameter};
use crate::{Activated, ActivatedLinear, Linear};

/// Maps `[tokens, inputs]` to `[tokens, outputs]`.
pub fn forward(parameters: &Tensor, layer: Linear, input: &Tensor) -> Result<Tensor> {
    let weight = parameter(parameters, layer.weight)?;
    let bias = parameter(parameters, layer.bias)?;
    candle_nn::Linear::new(weight, Some(bias)).forward(input)
}

/// Adds to the gradients of the weight and the bias.
pub fn weight_backward(
    gradients: &Tensor,
    layer: Linear,
    input: &Tensor,
    d_output: &Tensor,
) -> Result<()> {
    accumulate(gradients, layer.weight, &d_output.t()?.matmul(input)?)?;
    accumulate(gradients, layer.bias, &d_output.sum_keepdim(0)?)
}

/// Returns the gradient of the input, added to an `earlier` one if there is one.
pub fn input_backward(
    parameters: &Tensor,
    layer: Linear,
    d_output: &Tensor,
    earlier: Option<Tensor>,
) -> Result<Tensor> {
    let gradient = d_output.matmul(&parameter(parameters, layer.weight)?)?;
    match earlier {
        Some(earlier) => earlier + gradient,
        None => Ok(gradient),
    }
}

/// Applies a layer, its activation and its dropout, and saves the activation's input.
pub fn activated(
    parameters: &Tensor,
    block: ActivatedLinear,
    input: &Tensor,
) -> Result<Activated<Tensor>> {
    let output = forward(parameters, block.layer, input)?;
    Ok(Activated {
        values: drop_out(&apply(block.activation, &output)?, block.dropout)?,
        saved: Some(output),
    })
}

/// Takes the gradient of the `activated` values back to the output of the layer.
pub fn activation_backward(
    block: ActivatedLinear,
    activated: &Activated<Tensor>,
    d_activated: &Tensor,
) -> Result<Tensor> {
    let input = activated.saved.as_ref().expect("the input is always saved");
    drop_out(d_activated, block.dropout)? * derivative(block.activation, input)?
}
