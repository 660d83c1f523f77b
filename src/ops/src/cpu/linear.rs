use super::Cpu;
use super::kernel::Start;
use super::memory::Matrix;
use super::packing::{Operand, PackedRows};
use super::product::{Finish, Matmul};
use super::view::{View, ViewMut};
use crate::{InputGradient, Linear, ParameterRange, Weights};

impl Weights<Cpu> {
    pub(super) fn view(&self, slot: ParameterRange) -> View<'_> {
        View::new(&self.values[slot.range()], slot.columns)
    }

    pub(super) fn operand(&self, slot: ParameterRange) -> Operand<'_> {
        self.packed[&slot.offset].operand()
    }
}

pub fn forward(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    layer: Linear,
    input: &Matrix,
    relu: bool,
) -> Matrix {
    let mut output = cpu.pool.matrix(input.rows, layer.weight.rows);
    let bias = Start::Bias(&weights.values[layer.bias.range()]);
    let finish = if relu { Finish::Relu } else { Finish::Keep };
    Matmul::new(input.view(), weights.operand(layer.weight), bias, finish)
        .write(cpu, output.view_mut());
    output
}

pub fn backward(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    gradients: &mut [f32],
    layer: Linear,
    (input, d_output): (&Matrix, &Matrix),
    d_input: InputGradient<Matrix>,
) -> Matrix {
    let (before_bias, from_bias) = gradients.split_at_mut(layer.bias.offset);
    let d_weight = ViewMut::new(&mut before_bias[layer.weight.range()], layer.weight.columns);
    let d_bias = &mut from_bias[..layer.bias.columns];
    Matmul::transposed(
        d_output.view(),
        PackedRows::new(cpu, input.view()).operand(),
    )
    .write_with_sums(cpu, d_weight, d_bias);

    let fresh = || cpu.pool.matrix(input.rows, input.columns);
    let (mut d_input, start, finish) = match d_input {
        InputGradient::New => (fresh(), Start::Zero, Finish::Keep),
        InputGradient::ThroughRelu => (fresh(), Start::Zero, Finish::Gate(input.view())),
        InputGradient::AddedTo(earlier) => (earlier, Start::Output, Finish::Keep),
    };
    let weight = PackedRows::new(cpu, weights.view(layer.weight));
    Matmul::new(d_output.view(), weight.operand(), start, finish).write(cpu, d_input.view_mut());
    d_input
}
