//! A linear layer, with its bias and its activation fused into the matmul.

use super::kernel::Start;
use super::matmul::{Finish, Matmul};
use super::memory::Matrix;
use super::packing::PackedRows;
use super::path::vectorised;
use super::view::ViewMut;
use super::{Cpu, activation};
use crate::{Activation, InputGradient, Linear, Weights};

/// The rows that a thread takes at a time in [`activate`].
const TASK_ROWS: usize = 32;

/// Maps `[tokens, inputs]` to `[tokens, outputs]`.
pub fn forward(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    layer: Linear,
    input: &Matrix,
    activation: Option<Activation>,
) -> Matrix {
    let mut output = cpu.pool.matrix(input.rows, layer.weight.rows);
    let weight = weights.operand(layer.weight);
    let bias = Start::Bias(&weights.values[layer.bias.range()]);
    let finish = activation.map_or(Finish::Keep, Finish::Activate);
    Matmul::new(input.view(), weight, bias, finish).write(cpu, output.view_mut());
    output
}

/// Returns the activation of each value in a new matrix.
pub fn activate(cpu: &Cpu, activation: Activation, input: &Matrix) -> Matrix {
    let mut output = cpu.pool.matrix(input.rows, input.columns);
    let task = |first_row: usize, [mut output]: [ViewMut; 1]| {
        for row in 0..output.rows() {
            let values = output.row(row);
            values.copy_from_slice(input.view().row(first_row + row));
            vectorised!(cpu.path, |_| activation::apply(activation, values));
        }
    };
    cpu.threads.by_rows([output.view_mut()], TASK_ROWS, task);
    output
}

/// Adds to the gradients of the weight and the bias, and returns that of the input.
///
/// `input` is `[tokens, inputs]`, and `d_output` is `[tokens, outputs]`.
pub fn backward(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    gradients: &mut [f32],
    layer: Linear,
    input: &Matrix,
    d_output: &Matrix,
    d_input: InputGradient<Matrix>,
) -> Matrix {
    let (before_bias, from_bias) = gradients.split_at_mut(layer.bias.offset);
    let d_weight = ViewMut::new(&mut before_bias[layer.weight.range()], layer.weight.columns);
    let d_bias = &mut from_bias[..layer.bias.columns];
    let packed_input = PackedRows::new(cpu, input.view());
    Matmul::transposed(d_output.view(), packed_input.operand())
        .write_with_sums(cpu, d_weight, d_bias);
    // This hands its buffer back to the pool, for the matrices below.
    drop(packed_input);

    let finish = match d_input {
        InputGradient::ThroughActivation { activation, at } => Finish::ThroughActivation {
            activation,
            at: at.view(),
        },
        InputGradient::New | InputGradient::AddedTo(_) => Finish::Keep,
    };
    let (mut d_input, start) = match d_input {
        InputGradient::AddedTo(earlier) => (earlier, Start::Output),
        _ => (cpu.pool.matrix(input.rows, input.columns), Start::Zero),
    };
    let weight = PackedRows::new(cpu, weights.view(layer.weight));
    Matmul::new(d_output.view(), weight.operand(), start, finish).write(cpu, d_input.view_mut());
    d_input
}
