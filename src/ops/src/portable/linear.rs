//! A linear layer.

use candle_core::{Module, Result, Tensor};

use super::activation::{apply, derivative};
use super::add_norm::drop_out;
use super::tensors::{accumulate, parameter};
use crate::{Activated, ActivatedLinear, Linear};

/// Maps `[tokens, inputs]` to `[tokens, outputs]`.
pub fn forward(parameters: &Tensor, layer: Linear, input: &Tensor) -> Result<Tensor> {
    let weight = parameter(parameters, layer.weight)?;
    let bias = layer.bias.map(|bias| parameter(parameters, bias));
    candle_nn::Linear::new(weight, bias.transpose()?).forward(input)
}

/// Adds to the gradients of the weight and the bias.
pub fn weight_backward(
    gradients: &Tensor,
    layer: Linear,
    input: &Tensor,
    d_output: &Tensor,
) -> Result<()> {
    accumulate(gradients, layer.weight, &d_output.t()?.matmul(input)?)?;
    if let Some(bias) = layer.bias {
        accumulate(gradients, bias, &d_output.sum_keepdim(0)?)?;
    }
    Ok(())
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
    let values = if block.gated {
        let halves = output.chunk(2, 1)?;
        (apply(block.activation, &halves[0])? * &halves[1])?
    } else {
        apply(block.activation, &output)?
    };
    Ok(Activated {
        values: drop_out(&values, block.dropout)?,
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
    let d_values = drop_out(d_activated, block.dropout)?;
    if !block.gated {
        return d_values * derivative(block.activation, input)?;
    }
    let halves = input.chunk(2, 1)?;
    let d_first = ((&d_values * &halves[1])? * derivative(block.activation, &halves[0])?)?;
    let d_second = (d_values * apply(block.activation, &halves[0])?)?;
    Tensor::cat(&[d_first, d_second], 1)?.contiguous()
}
