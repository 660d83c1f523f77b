//! Dropout, the residual connection and layer norm. Every matrix is `[tokens, width]`.
//!
//! Each operation does all its work on a row while that row is in the cache.

use super::memory::Matrix;
use super::path::vectorised;
use super::simd::Simd;
use super::threads::split_rows;
use super::view::{View, ViewMut};
use super::{Cpu, lanes};
use crate::dropout::RowMask;
use crate::{AddNormGradients, Dropout, Norm, Normalised};

/// The rows that a thread takes at a time. The gradients of the gain and the bias are summed task
/// by task, so this must not depend on the number of threads.
const TASK_ROWS: usize = 32;

/// Returns `residual + dropout(branch)`.
pub fn add_dropped(
    cpu: &Cpu,
    residual: Option<&Matrix>,
    branch: &Matrix,
    dropout: Dropout,
) -> Matrix {
    let mut output = cpu.pool.matrix(branch.rows, branch.columns);
    let task = |first_token: usize, [mut output]: [ViewMut; 1]| {
        vectorised!(cpu.path, |_| {
            for row in 0..output.rows() {
                let token = first_token + row;
                let output = output.row(row);
                drop_out(branch.view().row(token), dropout.row(token), output);
                if let Some(residual) = residual {
                    lanes::add(output, residual.view().row(token));
                }
            }
        })
    };
    cpu.threads.by_rows([output.view_mut()], TASK_ROWS, task);
    output
}

#[inline(always)]
fn drop_out(values: &[f32], mask: RowMask, output: &mut [f32]) {
    for (column, (output, value)) in output.iter_mut().zip(values).enumerate() {
        *output = value * mask.factor(column);
    }
}

/// Returns the layer norm of each row, and what the backward pass needs.
pub fn layer_norm(
    cpu: &Cpu,
    parameters: &[f32],
    norm: Norm,
    input: &Matrix,
) -> (Matrix, Normalised<Matrix>) {
    let values = cpu.pool.matrix(input.rows, input.columns);
    normalise(
        cpu,
        parameters,
        norm,
        NormInput::Plain(input.view()),
        values,
    )
}

/// Returns `layer_norm(residual + dropout(branch))`. The `branch` becomes the normalised values.
pub fn add_norm(
    cpu: &Cpu,
    parameters: &[f32],
    norm: Norm,
    residual: &Matrix,
    branch: Matrix,
    dropout: Dropout,
) -> (Matrix, Normalised<Matrix>) {
    let residual = residual.view();
    normalise(
        cpu,
        parameters,
        norm,
        NormInput::Sum { residual, dropout },
        branch,
    )
}

/// Where the rows that a layer norm works on come from.
#[derive(Clone, Copy)]
enum NormInput<'a> {
    Plain(View<'a>),
    /// `residual + dropout(branch)`, where the matrix that is normalised starts as the branch.
    Sum {
        residual: View<'a>,
        dropout: Dropout<'a>,
    },
}

impl NormInput<'_> {
    /// Leaves one token's input in `values`.
    #[inline(always)]
    fn write_row(self, token: usize, values: &mut [f32]) {
        match self {
            Self::Plain(input) => values.copy_from_slice(input.row(token)),
            Self::Sum { residual, dropout } if !dropout.drops_any() => {
                lanes::add(values, residual.row(token));
            }
            Self::Sum { residual, dropout } => {
                let mask = dropout.row(token);
                let pairs = values.iter_mut().zip(residual.row(token));
                for (column, (value, residual)) in pairs.enumerate() {
                    *value = residual + *value * mask.factor(column);
                }
            }
        }
    }
}

/// Writes the `input` to `values`, normalises it there, and applies the gain and the bias.
fn normalise(
    cpu: &Cpu,
    parameters: &[f32],
    norm: Norm,
    input: NormInput,
    mut values: Matrix,
) -> (Matrix, Normalised<Matrix>) {
    let gain = &parameters[norm.gain.range()];
    let bias = norm.bias.map(|bias| &parameters[bias.range()]);
    let mut output = cpu.pool.matrix(values.rows, values.columns);
    let mut inverse_deviations = cpu.pool.matrix(values.rows, 1);

    let task = |first_token: usize, views: [ViewMut; 3]| {
        let [mut values, mut output, mut inverse_deviations] = views;
        vectorised!(cpu.path, |simd| {
            for row in 0..values.rows() {
                let values = values.row(row);
                input.write_row(first_token + row, values);
                let inverse_deviation =
                    normalise_row(simd, values, gain, bias, norm.epsilon, output.row(row));
                inverse_deviations.row(row)[0] = inverse_deviation;
            }
        })
    };
    let views = [
        values.view_mut(),
        output.view_mut(),
        inverse_deviations.view_mut(),
    ];
    cpu.threads.by_rows(views, TASK_ROWS, task);
    (
        output,
        Normalised {
            values,
            inverse_deviations,
        },
    )
}

/// Normalises `values` in place, fills `output`, and returns one over the standard deviation.
///
/// Without a `bias` it is an RMS norm, which takes the mean to be zero.
#[inline(always)]
fn normalise_row(
    simd: impl Simd,
    values: &mut [f32],
    gain: &[f32],
    bias: Option<&[f32]>,
    epsilon: f32,
    output: &mut [f32],
) -> f32 {
    let width = values.len();
    // Slices of one length let the compiler drop the loop's bounds checks.
    let gain = &gain[..width];
    let output = &mut output[..width];

    let mean = match bias {
        Some(_) => lanes::sum(simd, values) / width as f32,
        None => 0.0,
    };
    // The variance comes from centred values. The mean square less the squared mean would cancel.
    let variance = lanes::squared_distance(simd, values, mean) / width as f32;
    let inverse_deviation = (variance + epsilon).sqrt().recip();
    for column in 0..width {
        values[column] = (values[column] - mean) * inverse_deviation;
        output[column] = values[column] * gain[column];
    }
    if let Some(bias) = bias {
        lanes::add(output, bias);
    }
    inverse_deviation
}

/// Adds to the gradients of the gain and the bias, and turns `d_output` into that of the input.
pub fn layer_norm_backward(
    cpu: &Cpu,
    parameters: &[f32],
    gradients: &mut [f32],
    norm: Norm,
    mut normalised: Normalised<Matrix>,
    mut d_output: Matrix,
) -> Matrix {
    backward_in_place(
        cpu,
        parameters,
        gradients,
        norm,
        &mut normalised,
        &mut d_output,
        None,
    );
    d_output
}

/// Adds to the gradients of the gain and the bias, and returns those of the residual and the
/// branch.
pub fn add_norm_backward(
    cpu: &Cpu,
    parameters: &[f32],
    gradients: &mut [f32],
    norm: Norm,
    mut normalised: Normalised<Matrix>,
    mut d_output: Matrix,
    dropout: Dropout,
) -> AddNormGradients<Matrix> {
    backward_in_place(
        cpu,
        parameters,
        gradients,
        norm,
        &mut normalised,
        &mut d_output,
        Some(dropout),
    );
    AddNormGradients {
        d_residual: d_output,
        d_branch: normalised.values,
    }
}

/// Turns `d_output` into the gradient of the norm's input.
///
/// Given a `branch_dropout`, it also overwrites the normalised values with the branch's gradient.
fn backward_in_place(
    cpu: &Cpu,
    parameters: &[f32],
    gradients: &mut [f32],
    norm: Norm,
    normalised: &mut Normalised<Matrix>,
    d_output: &mut Matrix,
    branch_dropout: Option<Dropout>,
) {
    let gain = &parameters[norm.gain.range()];
    let inverse_deviations = normalised.inverse_deviations.values();
    let width = d_output.columns;
    let task_count = d_output.rows.div_ceil(TASK_ROWS);
    // Each task has a row for its sums. The pool sorts buffers by width, so a spare column keeps
    // this small matrix from taking an activation's buffer.
    let mut sums = cpu.pool.matrix(task_count, 2 * width + 1);

    let split = |views, first_task, middle_task| {
        let tasks = middle_task - first_task;
        split_rows(views, [tasks * TASK_ROWS, tasks * TASK_ROWS, tasks])
    };
    let work = |task: usize, views: [ViewMut; 3]| {
        let [mut values, mut d_output, mut sums] = views;
        sums.row(0).fill(0.0);
        let (d_gain, d_bias) = sums.row(0).split_at_mut(width);
        vectorised!(cpu.path, |simd| {
            for row in 0..values.rows() {
                let token = task * TASK_ROWS + row;
                let values = values.row(row);
                let gradient = d_output.row(row);
                through_gain_and_bias(values, gain, gradient, d_gain, d_bias);
                through_normalisation(simd, norm, values, inverse_deviations[token], gradient);
                if let Some(dropout) = branch_dropout {
                    drop_out(gradient, dropout.row(token), values);
                }
            }
        })
    };
    let views = [
        normalised.values.view_mut(),
        d_output.view_mut(),
        sums.view_mut(),
    ];
    cpu.threads.divide(0..task_count, views, &split, &work);

    for task in 0..task_count {
        let (d_gain, d_bias) = sums.view().row(task).split_at(width);
        lanes::add(&mut gradients[norm.gain.range()], d_gain);
        if let Some(bias) = norm.bias {
            lanes::add(&mut gradients[bias.range()], d_bias);
        }
    }
}

/// Adds one row's share to `d_gain` and `d_bias`, and makes `gradient` that of the normalised row.
#[inline(always)]
fn through_gain_and_bias(
    values: &[f32],
    gain: &[f32],
    gradient: &mut [f32],
    d_gain: &mut [f32],
    d_bias: &mut [f32],
) {
    let width = gradient.len();
    let values = &values[..width];
    let gain = &gain[..width];
    let d_gain = &mut d_gain[..width];
    let d_bias = &mut d_bias[..width];
    for column in 0..width {
        d_gain[column] += gradient[column] * values[column];
        d_bias[column] += gradient[column];
        gradient[column] *= gain[column];
    }
}

/// Turns the gradient of a normalised row into that of the norm's input.
///
/// The norm undoes any shift or scaling of a row, so the gradient loses its parts in those two
/// directions. An RMS norm undoes only the scaling.
#[inline(always)]
fn through_normalisation(
    simd: impl Simd,
    norm: Norm,
    values: &[f32],
    inverse_deviation: f32,
    gradient: &mut [f32],
) {
    let width = values.len() as f32;
    let mean = if norm.centres() {
        lanes::sum(simd, gradient) / width
    } else {
        0.0
    };
    let slope = lanes::dot(simd, gradient, values) / width;
    for (gradient, value) in gradient.iter_mut().zip(values) {
        *gradient = (*gradient - mean - value * slope) * inverse_deviation;
    }
}
