//! A linear layer, with its bias and its activation fused into the matmul.

use super::kernel::Start;
use super::matmul::{Finish, Matmul};
use super::memory::Matrix;
use super::packing::PackedRows;
use super::path::vectorised;
use super::view::{View, ViewMut};
use super::{Cpu, activation, add_norm, gate};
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
    let bias = weights.bias(layer);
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
    if block.gated {
        let output = forward(cpu, weights, block.layer, input, None);
        let values = gate::forward(cpu, block.activation, &output);
        return Activated {
            values: drop_out(cpu, values, block.dropout),
            saved: (mode == Mode::Training).then_some(output),
        };
    }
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
    input: View,
    d_output: View,
) {
    let (d_weight, d_bias) = gradients_of(layer, gradients);
    let packed_input = PackedRows::new(cpu, input);
    Matmul::transposed(d_output, packed_input.operand()).write_with_sums(cpu, d_weight, d_bias);
}

/// Returns the gradients of a layer's weight and of its bias. Without a bias, the second is empty.
pub fn gradients_of(layer: Linear, gradients: &mut [f32]) -> (ViewMut<'_>, &mut [f32]) {
    let weight_end = layer.weight.range().end;
    let (up_to_weight, after_weight) = gradients.split_at_mut(weight_end);
    let d_weight = ViewMut::new(
        &mut up_to_weight[layer.weight.range()],
        layer.weight.columns,
    );
    let d_bias = match layer.bias {
        Some(bias) => &mut after_weight[bias.offset - weight_end..][..bias.columns],
        None => &mut [],
    };
    (d_weight, d_bias)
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
    let saved = activated.saved.as_ref().unwrap_or(&activated.values);
    if block.gated {
        let d_activated = input_backward(cpu, weights, next, d_next, None);
        let d_gated = drop_out(cpu, d_activated, block.dropout);
        return gate::backward(cpu, block.activation, saved, &d_gated);
    }
    // The dropout mask and the derivative each multiply a value by a factor, so they commute. Taking
    // the derivative first lets it be fused with the matmul.
    let finish = Finish::ThroughActivation {
        activation: block.activation,
        at: saved.view(),
    };
    let mut gradient = cpu.pool.matrix(d_next.rows, next.weight.columns);
    let weight = PackedRows::new(cpu, weights.view(next.weight));
    let matmul = Matmul::new(d_next.view(), weight.operand(), Start::Zero, finish);
    matmul.write(cpu, gradient.view_mut());
    drop_out(cpu, gradient, block.dropout)
}
