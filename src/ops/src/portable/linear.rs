//! A linear layer.

use candle_core::{Module, Result, Tensor};

use super::activation::{apply, derivative};
use super::tensors::{accumulate, parameter};
use crate::{Activation, InputGradient, Linear};

/// Maps `[tokens, inputs]` to `[tokens, outputs]`.
pub fn forward(
    parameters: &Tensor,
    layer: Linear,
    input: &Tensor,
    activation: Option<Activation>,
) -> Result<Tensor> {
    let weight = parameter(parameters, layer.weight)?;
    let bias = parameter(parameters, layer.bias)?;
    let output = candle_nn::Linear::new(weight, Some(bias)).forward(input)?;
    match activation {
        Some(activation) => apply(activation, &output),
        None => Ok(output),
    }
}

/// Adds to the gradients of the weight and the bias, and returns that of the input.
pub fn backward(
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
        InputGradient::AddedTo(earlier) => earlier + gradient,
        InputGradient::ThroughActivation { activation, at } => {
            gradient * derivative(activation, at)?
        }
    }
}
