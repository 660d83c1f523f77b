//! Work on whole parameter buffers: the gradient's norm, sums of gradients, and Adam.

use super::Cpu;
use super::lanes;
use super::path::vectorised;
use super::view::ViewMut;
use crate::OptimiserStep;

/// The values in a task. The norm is summed task by task, so this must not depend on the threads.
const TASK_VALUES: usize = 1 << 15;

// The moments of a dead unit decay into subnormal numbers, which are slow. So values below these
// floors become zero. Beside Adam's ε they are negligible.
pub const GRADIENT_FLOOR: f32 = 1e-15;
const MEAN_FLOOR: f32 = 1e-20;
const SQUARE_FLOOR: f32 = 1e-35;

/// Returns the Euclidean norm of `values`.
pub fn norm(cpu: &Cpu, values: &[f32]) -> f64 {
    let mut task_sums = cpu.pool.matrix(values.len().div_ceil(TASK_VALUES), 1);
    let sum_squares = |task: usize, [mut sum]: [ViewMut; 1]| {
        let start = task * TASK_VALUES;
        let end = values.len().min(start + TASK_VALUES);
        let part = &values[start..end];
        sum.row(0)[0] = vectorised!(cpu.path, |simd| lanes::dot(simd, part, part));
    };
    cpu.threads.by_rows([task_sums.view_mut()], 1, sum_squares);
    let total: f64 = task_sums.values().iter().copied().map(f64::from).sum();
    total.sqrt()
}

/// Adds the second of the `buffers` to the first, and clears the second.
pub fn absorb(cpu: &Cpu, buffers: [&mut [f32]; 2]) {
    for_each_task(cpu, buffers, |[totals, parts]| {
        vectorised!(cpu.path, |_| {
            for (total, part) in totals.iter_mut().zip(parts) {
                *total += *part;
                *part = 0.0;
            }
        })
    });
}

/// Takes one step of AdamW, and clears the gradients. `norm` is that of the whole gradient.
///
/// The `buffers` are the values, their gradients, and the running means of the gradients and of
/// their squares.
pub fn adam(cpu: &Cpu, step: OptimiserStep, norm: f64, buffers: [&mut [f32]; 4]) {
    let [beta_1, beta_2] = step.betas;
    let (rate, root_factor) = step.factors();
    let clip_factor = step.gradient_scale(norm);
    let decay_factor = step.kept_share();
    for_each_task(cpu, buffers, |[values, gradients, means, squares]| {
        vectorised!(cpu.path, |_| {
            let parameters = values.iter_mut().zip(gradients);
            for (((value, gradient), mean), square) in parameters.zip(means).zip(squares) {
                let clipped = flush_to_zero(*gradient * clip_factor, GRADIENT_FLOOR);
                *gradient = 0.0;

                let new_mean = beta_1 * *mean + (1.0 - beta_1) * clipped;
                *mean = flush_to_zero(new_mean, MEAN_FLOOR);
                let new_square = beta_2 * *square + (1.0 - beta_2) * clipped * clipped;
                *square = flush_to_zero(new_square, SQUARE_FLOOR);

                let denominator = square.sqrt() * root_factor + step.epsilon;
                *value = *value * decay_factor - rate * *mean / denominator;
            }
        })
    });
}

/// Returns zero for a value whose magnitude is below `floor`.
#[inline(always)]
pub fn flush_to_zero(value: f32, floor: f32) -> f32 {
    if value.abs() < floor { 0.0 } else { value }
}

/// Calls `work` in parallel, each time with the same [`TASK_VALUES`] values of every buffer.
fn for_each_task<const N: usize>(
    cpu: &Cpu,
    buffers: [&mut [f32]; N],
    work: impl Fn([&mut [f32]; N]) + Sync,
) {
    let tasks = 0..buffers[0].len().div_ceil(TASK_VALUES);
    let split = |buffers, first, middle| split_at(buffers, (middle - first) * TASK_VALUES);
    cpu.threads
        .divide(tasks, buffers, &split, &|_, buffers| work(buffers));
}

/// Splits every buffer before the value `at`.
fn split_at<const N: usize>(
    buffers: [&mut [f32]; N],
    at: usize,
) -> ([&mut [f32]; N], [&mut [f32]; N]) {
    let mut after = buffers;
    let before = after.each_mut().map(|buffer| {
        buffer
            .split_off_mut(..at)
            .expect("a task lies within the buffers")
    });
    (before, after)
}
