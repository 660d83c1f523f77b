//! Dropout, residual and layer norm in one pass over each row.

use super::Cpu;
use super::lanes;
use super::memory::Matrix;
use super::path::vectorised;
use super::simd::Simd;
use super::threads::split_rows;
use crate::dropout::RowMask;
use crate::{Dropout, Norm, Normalised};

/// Fixed, since the gradients of gain and bias are summed a task at a time.
const TASK_ROWS: usize = 32;

pub fn add_dropped(
    cpu: &Cpu,
    residual: Option<&Matrix>,
    branch: &Matrix,
    dropout: Dropout,
) -> Matrix {
    let mut output = cpu.pool.matrix(branch.rows, branch.columns);
    cpu.threads
        .by_rows([output.view_mut()], TASK_ROWS, |first, [mut output]| {
            vectorised!(cpu.path, |_| {
                for row in 0..output.rows() {
                    let (output, mask) = (output.row(row), dropout.row(first + row));
                    for (column, (output, value)) in output
                        .iter_mut()
                        .zip(branch.view().row(first + row))
                        .enumerate()
                    {
                        *output = value * mask.factor(column);
                    }
                    if let Some(residual) = residual {
                        lanes::add(output, residual.view().row(first + row));
                    }
                }
            })
        });
    output
}

pub fn forward(
    cpu: &Cpu,
    parameters: &[f32],
    norm: Norm,
    (residual, mut branch): (&Matrix, Matrix),
    dropout: Dropout,
) -> (Matrix, Normalised<Matrix>) {
    let (gain, bias) = (
        &parameters[norm.gain.range()],
        &parameters[norm.bias.range()],
    );
    let mut output = cpu.pool.matrix(branch.rows, branch.columns);
    let mut inverse_deviations = cpu.pool.matrix(branch.rows, 1);
    let (residual, views) = (
        residual.view(),
        [
            branch.view_mut(),
            output.view_mut(),
            inverse_deviations.view_mut(),
        ],
    );
    cpu.threads.by_rows(
        views,
        TASK_ROWS,
        |first, [mut values, mut output, mut inverse_deviations]| {
            vectorised!(cpu.path, |simd| {
                for row in 0..values.rows() {
                    let (values, mask) = (values.row(row), dropout.row(first + row));
                    for (column, (value, residual)) in
                        values.iter_mut().zip(residual.row(first + row)).enumerate()
                    {
                        *value = residual + *value * mask.factor(column);
                    }
                    inverse_deviations.row(row)[0] =
                        normalise(simd, values, gain, bias, output.row(row));
                }
            })
        },
    );
    (
        output,
        Normalised {
            values: branch,
            inverse_deviations,
        },
    )
}

#[inline(always)]
fn normalise(
    simd: impl Simd,
    values: &mut [f32],
    gain: &[f32],
    bias: &[f32],
    output: &mut [f32],
) -> f32 {
    let width = values.len() as f32;
    let mean = lanes::sum(simd, values) / width;
    // From centred values: the mean of squares less the squared mean would cancel.
    let squares = lanes::squared_distance(simd, values, mean);
    let inverse_deviation = (squares / width + Norm::EPSILON).sqrt().recip();
    for (((value, output), gain), bias) in values.iter_mut().zip(output).zip(gain).zip(bias) {
        *value = (*value - mean) * inverse_deviation;
        *output = *value * gain + bias;
    }
    inverse_deviation
}

/// Works in place: `d_output` becomes the residual's gradient, and the normalised values the branch's.
pub fn backward(
    cpu: &Cpu,
    (parameters, gradients): (&[f32], &mut [f32]),
    norm: Norm,
    Normalised {
        mut values,
        inverse_deviations,
    }: Normalised<Matrix>,
    mut d_output: Matrix,
    dropout: Dropout,
) -> (Matrix, Matrix) {
    let (gain, width, tasks) = (
        &parameters[norm.gain.range()],
        values.columns,
        values.rows.div_ceil(TASK_ROWS),
    );
    // One column more than it needs, so that this small matrix does not take an activation's buffer.
    let mut sums = cpu.pool.matrix(tasks, 2 * width + 1);
    let whole = [values.view_mut(), d_output.view_mut(), sums.view_mut()];
    let split = |views, first, middle| {
        split_rows(
            views,
            [TASK_ROWS, TASK_ROWS, 1].map(|rows| rows * (middle - first)),
        )
    };
    cpu.threads.divide(0..tasks, whole, &split, &|task,
                                                  [
        mut values,
        mut d_output,
        mut sums,
    ]| {
        sums.row(0).fill(0.0);
        let (d_gain, d_bias) = sums.row(0).split_at_mut(width);
        vectorised!(cpu.path, |simd| {
            for (row, token) in (0..values.rows()).zip(task * TASK_ROWS..) {
                let (values, gradient) = (values.row(row), d_output.row(row));
                through_gain(values, gain, gradient, d_gain, d_bias);
                through_norm(
                    simd,
                    values,
                    inverse_deviations.values()[token],
                    dropout.row(token),
                    gradient,
                );
            }
        })
    });
    for task in 0..tasks {
        let (d_gain, d_bias) = sums.view().row(task).split_at(width);
        lanes::add(&mut gradients[norm.gain.range()], d_gain);
        lanes::add(&mut gradients[norm.bias.range()], d_bias);
    }
    (d_output, values)
}

#[inline(always)]
fn through_gain(
    values: &[f32],
    gain: &[f32],
    gradient: &mut [f32],
    d_gain: &mut [f32],
    d_bias: &mut [f32],
) {
    for ((((gradient, value), gain), d_gain), d_bias) in gradient
        .iter_mut()
        .zip(values)
        .zip(gain)
        .zip(d_gain)
        .zip(d_bias)
    {
        *d_gain += *gradient * value;
        *d_bias += *gradient;
        *gradient *= gain;
    }
}

#[inline(always)]
fn through_norm(
    simd: impl Simd,
    values: &mut [f32],
    inverse_deviation: f32,
    mask: RowMask,
    gradient: &mut [f32],
) {
    let width = values.len() as f32;
    let (mean, slope) = (
        lanes::sum(simd, gradient) / width,
        lanes::dot(simd, gradient, values) / width,
    );
    for (column, (gradient, value)) in gradient.iter_mut().zip(values).enumerate() {
        *gradient = (*gradient - mean - *value * slope) * inverse_deviation;
        *value = *gradient * mask.factor(column);
    }
}
