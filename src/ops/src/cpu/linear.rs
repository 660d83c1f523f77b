//! A linear layer, with its bias and its activation fused into the matmul.

use super::kernel::Start;
use super::matmul::{Finish, Matmul};
use super::memory::Matrix;
use super::packing::PackedRows;
use super::path::vectorised;
use super::view::ViewMut;
use super::{Cpu, activation, add_norm};
use crate::{Activated, ActivatedLinear, Activation, Dropout, Linear, Mode, Weights};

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

/// Applies a layer, its activation and its dropout.
pub fn activated(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    block: ActivatedLinear,
    input: &Matrix,
    mode: Mode,
) -> Activated<Matrix> {
    if mode == Mode::Training && block.activation.backward_needs_input() {
        let output = forward(cpu, weights, block.layer, input, None);
        let values = activate(cpu, block.activation, &output);
        return Activated {
            values: drop_out(cpu, values, block.dropout),
            saved: Some(output),
        };
    }
    let values = forward(cpu, weights, block.layer, input, Some(block.activation));
    Activated {
        values: drop_out(cpu, values, block.dropout),
        saved: None,
    }
}

/// Returns the activation of each value in a new matrix.
fn activate(cpu: &Cpu, activation: Activation, input: &Matrix) -> Matrix {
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

fn drop_out(cpu: &Cpu, values: Matrix, dropout: Dropout) -> Matrix {
    if !dropout.drops_any() {
        return values;
    }
    add_norm::add_dropped(cpu, None, &values, dropout)
}

/// Adds to the gradients of the weight and the bias.
///
/// `input` is `[tokens, inputs]`, and `d_output` is `[tokens, outputs]`.
pub fn weight_backward(
    cpu: &Cpu,
    gradients: &mut [f32],
    layer: Linear,
    input: &Matrix,
    d_output: &Matrix,
) {
    let (before_bias, from_bias) = gradients.split_at_mut(layer.bias.offset);
    let d_weight = ViewMut::new(&mut before_bias[layer.weight.range()], layer.weight.columns);
    let d_bias = &mut from_bias[..layer.bias.columns];
    let packed_input = PackedRows::new(cpu, input.view());
    Matmul::transposed(d_output.view(), packed_input.operand())
        .write_with_sums(cpu, d_weight, d_bias);
}

/// Returns the gradient of the input, added to an `earlier` one if there is one.
pub fn input_backward(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    layer: Linear,
    d_output: &Matrix,
    earlier: Option<Matrix>,
) -> Matrix {
    let (mut d_input, start) = match earlier {
        Some(earlier) => (earlier, Start::Output),
        None => (
            cpu.pool.matrix(d_output.rows, layer.weight.columns),
            Start::Zero,
        ),
    };
    let weight = PackedRows::new(cpu, weights.view(layer.weight));
    let matmul = Matmul::new(d_output.view(), weight.operand(), start, Finish::Keep);
    matmul.write(cpu, d_input.view_mut());
    d_input
}

/// Returns the gradient of the output of `block.layer`, given that of the `next` layer.
pub fn activation_backward(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    block: ActivatedLinear,
    activated: &Activated<Matrix>,
    next: Linear,
    d_next: &Matrix,
) -> Matrix {
    // The dropout mask and the derivative each multiply a value by a factor, so they commute. Taking
    // the derivative first lets it be fused with the matmul.
    let finish = Finish::ThroughActivation {
        activation: block.activation,
        at: activated.saved.as_ref().unwrap_or(&activated.values).view(),
    };
    let mut gradient = cpu.pool.matrix(d_next.rows, next.weight.columns);
    let weight = PackedRows::new(cpu, weights.view(next.weight));
    let matmul = Matmul::new(d_next.view(), weight.operand(), Start::Zero, finish);
    matmul.write(cpu, gradient.view_mut());
    drop_out(cpu, gradient, block.dropout)
}
