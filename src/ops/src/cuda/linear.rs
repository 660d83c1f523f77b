use pipe_contract::Result;

use super::Cuda;
use super::device::arguments;
use super::launch::Grid;
use super::memory::Matrix;
use crate::{InputGradient, Linear, Weights};

pub fn forward(cuda: &Cuda, weights: &Weights<Cuda>, layer: Linear, input: &Matrix, relu: bool) -> Result<Matrix> {
    let (output, bias) = (cuda.activations(input.rows, layer.weight.rows)?, weights.values.at(layer.bias.offset));
    cuda.product(output.view(), input.view(), weights.view(layer.weight).transposed(), false)?;
    let arguments = arguments![output.start(), bias, output.rows, output.columns, relu];
    cuda.launch("add_bias", Grid::warp_for_each(output.rows), arguments).map(|()| output)
}

pub fn backward(
    cuda: &Cuda,
    weights: &Weights<Cuda>,
    gradients: &mut Matrix,
    layer: Linear,
    (input, d_output): (&Matrix, &Matrix),
    d_input: InputGradient<Matrix>,
) -> Result<Matrix> {
    cuda.product(gradients.slot(layer.weight), d_output.view().transposed(), input.view(), true)?;
    cuda.add_column_sums(gradients.at(layer.bias.offset), d_output, None)?;
    let through_relu = matches!(d_input, InputGradient::ThroughRelu);
    let (d_input, accumulate) = match d_input {
        InputGradient::AddedTo(earlier) => (earlier, true),
        _ => (cuda.activations(input.rows, input.columns)?, false),
    };
    cuda.product(d_input.view(), d_output.view(), weights.view(layer.weight), accumulate)?;
    if through_relu {
        let arguments = arguments![d_input.start(), input.start(), input.length() as u64];
        cuda.launch("relu_backward", Grid::thread_for_each_eight(input.length()), arguments)?;
    }
    Ok(d_input)
}
