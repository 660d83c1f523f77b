//! The gate of a gated feed-forward block: `activation(first half) · second half` of each row.

use super::memory::Matrix;
use super::path::vectorised;
use super::view::ViewMut;
use super::{Cpu, activation};
use crate::Activation;

const TASK_ROWS: usize = 32;

/// Maps `[tokens, 2 · width]` to `[tokens, width]`.
pub fn forward(cpu: &Cpu, function: Activation, input: &Matrix) -> Matrix {
    let width = input.columns / 2;
    let mut output = cpu.pool.matrix(input.rows, width);
    let task = |first_row: usize, [mut output]: [ViewMut; 1]| {
        vectorised!(cpu.path, |_| {
            for row in 0..output.rows() {
                let (first, second) = input.view().row(first_row + row).split_at(width);
                let values = output.row(row);
                values.copy_from_slice(first);
                activation::apply(function, values);
                multiply(values, second);
            }
        })
    };
    cpu.threads.by_rows([output.view_mut()], TASK_ROWS, task);
    output
}

/// Returns the gradient of the `input`, given that of the output.
pub fn backward(cpu: &Cpu, function: Activation, input: &Matrix, d_output: &Matrix) -> Matrix {
    let width = d_output.columns;
    let mut d_input = cpu.pool.matrix(input.rows, input.columns);
    let task = |first_row: usize, [mut d_input]: [ViewMut; 1]| {
        vectorised!(cpu.path, |_| {
            for row in 0..d_input.rows() {
                let (first, second) = input.view().row(first_row + row).split_at(width);
                let gradient = d_output.view().row(first_row + row);
                let (d_first, d_second) = d_input.row(row).split_at_mut(width);

                d_first.copy_from_slice(gradient);
                multiply(d_first, second);
                activation::backward(function, first, d_first);

                d_second.copy_from_slice(first);
                activation::apply(function, d_second);
                multiply(d_second, gradient);
            }
        })
    };
    cpu.threads.by_rows([d_input.view_mut()], TASK_ROWS, task);
    d_input
}

#[inline(always)]
fn multiply(values: &mut [f32], factors: &[f32]) {
    for (value, factor) in values.iter_mut().zip(factors) {
        *value *= factor;
    }
}
