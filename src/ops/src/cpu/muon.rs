//! Muon's step. A model has many matrices, so each thread takes whole ones.

use std::ops::Range;

use rayon::iter::{IntoParallelIterator, ParallelIterator};

use super::Cpu;
use super::kernel::Start;
use super::matmul::{Finish, Matmul};
use super::memory::{Buffer, Matrix};
use super::optimiser::{GRADIENT_FLOOR, flush_to_zero, norm};
use super::packing::PackedRows;
use super::path::vectorised;
use crate::optimiser_step::muon::{ITERATIONS, LEAST_NORM, MOMENTUM, POLYNOMIAL};
use crate::{Backend, MuonBuffers, MuonMatrix, OptimiserStep, ParameterRange};

/// The rows that are transposed at a time, so that each cache line of the result is written once.
const STRIP_ROWS: usize = 16;

/// One matrix's share of each buffer.
struct Task<'a> {
    location: ParameterRange,
    values: &'a mut [f32],
    gradients: &'a mut [f32],
    momenta: &'a mut [f32],
}

/// Hands out parts of a buffer, in ascending order.
struct Parts<'a> {
    rest: &'a mut [f32],
    /// Where `rest` starts in the buffer.
    offset: usize,
}

impl<'a> Parts<'a> {
    fn of(buffer: &'a mut [f32]) -> Self {
        Self {
            rest: buffer,
            offset: 0,
        }
    }

    fn take(&mut self, part: Range<usize>) -> &'a mut [f32] {
        let up_to_end = self.rest.split_off_mut(..part.end - self.offset);
        let up_to_end = up_to_end.expect("a matrix lies within the buffers");
        let start = part.start - self.offset;
        self.offset = part.end;
        &mut up_to_end[start..]
    }
}

/// Changes the `matrices` and their momenta, and clears their gradients. `norm` is that of the whole
/// gradient.
pub fn step(
    cpu: &Cpu,
    step: OptimiserStep,
    matrices: &[MuonMatrix],
    norm: f64,
    buffers: MuonBuffers<Buffer>,
) {
    let mut values = Parts::of(buffers.values);
    let mut gradients = Parts::of(buffers.gradients);
    let mut momenta = Parts::of(buffers.momenta);
    let mut tasks = Vec::new();
    for matrix in matrices {
        tasks.push(Task {
            location: matrix.location,
            values: values.take(matrix.location.range()),
            gradients: gradients.take(matrix.location.range()),
            momenta: momenta.take(matrix.moments()),
        });
    }
    let run = |task: Task| {
        let worker = cpu.worker(rayon::current_thread_index().unwrap_or(0));
        task.run(&worker, step, step.gradient_scale(norm));
    };
    cpu.threads.scope(|| tasks.into_par_iter().for_each(run));
}

impl Task<'_> {
    fn run(self, cpu: &Cpu, step: OptimiserStep, clip_factor: f32) {
        let mut nesterov = cpu.pool.matrix(self.location.rows, self.location.columns);
        vectorised!(cpu.path, |_| {
            let inputs = self.gradients.iter_mut().zip(self.momenta.iter_mut());
            for ((gradient, momentum), ahead) in inputs.zip(nesterov.values_mut()) {
                let clipped = *gradient * clip_factor;
                *gradient = 0.0;
                *momentum = flush_to_zero(MOMENTUM * *momentum + clipped, GRADIENT_FLOOR);
                *ahead = MOMENTUM * *momentum + clipped;
            }
        });

        let direction = orthogonalise(cpu, nesterov);
        let rate = step.muon_rate(self.location);
        let decay_factor = step.kept_share();
        vectorised!(cpu.path, |_| {
            for (value, change) in self.values.iter_mut().zip(direction.values()) {
                *value = *value * decay_factor - rate * change;
            }
        });
    }
}

/// Returns a matrix with the same singular vectors, whose singular values are near 1.
fn orthogonalise(cpu: &Cpu, mut matrix: Matrix) -> Matrix {
    // The Gram matrix of the shorter side is the smaller one.
    if matrix.rows < matrix.columns {
        let tall = orthogonalise(cpu, transposed(cpu, &matrix));
        return transposed(cpu, &tall);
    }
    let scale = (norm(cpu, matrix.values()) as f32).max(LEAST_NORM).recip();
    for value in matrix.values_mut() {
        *value *= scale;
    }
    for _ in 0..ITERATIONS {
        let factor = polynomial(cpu, &gram(cpu, &matrix));
        matrix = product(cpu, &matrix, &factor);
    }
    matrix
}

/// Returns `matrixᵀ · matrix`.
fn gram(cpu: &Cpu, matrix: &Matrix) -> Matrix {
    let mut gram = cpu.pool.matrix(matrix.columns, matrix.columns);
    gram.values_mut().fill(0.0);
    let packed = PackedRows::new(cpu, matrix.view());
    Matmul::transposed(matrix.view(), packed.operand()).write(cpu, gram.view_mut());
    gram
}

/// Returns `a·I + b·gram + c·gram²`.
fn polynomial(cpu: &Cpu, gram: &Matrix) -> Matrix {
    let [a, b, c] = POLYNOMIAL;
    let mut result = product(cpu, gram, gram);
    vectorised!(cpu.path, |_| {
        for (squared, linear) in result.values_mut().iter_mut().zip(gram.values()) {
            *squared = b * linear + c * *squared;
        }
    });
    for diagonal in result.values_mut().iter_mut().step_by(gram.columns + 1) {
        *diagonal += a;
    }
    result
}

fn product(cpu: &Cpu, left: &Matrix, right: &Matrix) -> Matrix {
    let mut product = cpu.pool.matrix(left.rows, right.columns);
    let packed = PackedRows::new(cpu, right.view());
    let matmul = Matmul::new(left.view(), packed.operand(), Start::Zero, Finish::Keep);
    matmul.write(cpu, product.view_mut());
    product
}

fn transposed(cpu: &Cpu, matrix: &Matrix) -> Matrix {
    let mut result = cpu.pool.matrix(matrix.columns, matrix.rows);
    let strips = matrix.values().chunks(STRIP_ROWS * matrix.columns);
    for (index, strip) in strips.enumerate() {
        for (column, new_row) in result.values_mut().chunks_mut(matrix.rows).enumerate() {
            let old_values = strip[column..].iter().step_by(matrix.columns);
            for (new, old) in new_row[index * STRIP_ROWS..].iter_mut().zip(old_values) {
                *new = *old;
            }
        }
    }
    result
}
