use super::Cpu;
use super::lanes;
use super::path::vectorised;
use crate::Adam;

/// Fixed, since the norm is summed a task at a time.
const TASK_VALUES: usize = 1 << 15;

pub fn norm(cpu: &Cpu, values: &[f32]) -> f64 {
    let mut squares = cpu.pool.matrix(values.len().div_ceil(TASK_VALUES), 1);
    cpu.threads
        .by_rows([squares.view_mut()], 1, |task, [mut sum]| {
            let part = &values[task * TASK_VALUES..values.len().min((task + 1) * TASK_VALUES)];
            sum.row(0)[0] = vectorised!(cpu.path, |simd| lanes::dot(simd, part, part));
        });
    squares
        .values()
        .iter()
        .copied()
        .map(f64::from)
        .sum::<f64>()
        .sqrt()
}

/// `vectors` are a total, and the part that moves into it.
pub fn absorb(cpu: &Cpu, vectors: [&mut [f32]; 2]) {
    cpu.threads.divide(
        0..vectors[0].len().div_ceil(TASK_VALUES),
        vectors,
        &split,
        &|_, [total, part]| {
            vectorised!(cpu.path, |_| total
                .iter_mut()
                .zip(part)
                .for_each(|(total, part)| *total += std::mem::take(part)))
        },
    );
}

/// `vectors` are the values, the gradients and the two moments.
pub fn adam(cpu: &Cpu, step: Adam, norm: f64, vectors: [&mut [f32]; 4]) {
    let ((rate, root_factor), gradient_scale) = (step.factors(), step.gradient_scale(norm));
    let (tasks, kept_share) = (0..vectors[0].len().div_ceil(TASK_VALUES), step.kept_share());
    cpu.threads.divide(tasks, vectors, &split, &|_,
                                                 [
        values,
        gradients,
        means,
        squares,
    ]| {
        vectorised!(cpu.path, |_| {
            for (((value, gradient), mean), square) in
                values.iter_mut().zip(gradients).zip(means).zip(squares)
            {
                let scaled = flushed(std::mem::take(gradient) * gradient_scale, 1e-15);
                *mean = flushed(Adam::BETA_1 * *mean + (1.0 - Adam::BETA_1) * scaled, 1e-20);
                *square = flushed(
                    Adam::BETA_2 * *square + (1.0 - Adam::BETA_2) * scaled * scaled,
                    1e-35,
                );
                *value = *value * kept_share
                    - rate * *mean / (square.sqrt() * root_factor + Adam::EPSILON);
            }
        })
    });
}

fn split<const N: usize>(
    mut vectors: [&mut [f32]; N],
    first: usize,
    middle: usize,
) -> ([&mut [f32]; N], [&mut [f32]; N]) {
    let before = ..(middle - first) * TASK_VALUES;
    (
        vectors.each_mut().map(|vector| {
            vector
                .split_off_mut(before)
                .expect("a task lies within them")
        }),
        vectors,
    )
}

/// The moments of a dead unit decay into subnormal numbers, which are slow. Beside ε these are nothing.
#[inline(always)]
fn flushed(value: f32, floor: f32) -> f32 {
    if value.abs() < floor { 0.0 } else { value }
}
