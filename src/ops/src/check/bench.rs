//! What a case needs to run on any back end: seeded inputs, and a way to read results back.

use std::cmp::Ordering;
use std::fmt::Debug;

use pipe_hash::Random;
use pipe_messages::Result;

use crate::{Backend, ParameterRange, Projected, Weights};

/// A piece of work that runs on any back end and returns all that it computed.
pub(crate) trait Case: Debug {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>>;
}

/// One result of a case.
#[derive(PartialEq)]
pub(crate) struct Finding {
    /// The kernel that is most likely at fault if the values are wrong.
    pub kernel: &'static str,
    pub values: Vec<f32>,
    /// Whether a value may have been rounded to bf16 on the way. Otherwise back ends may differ
    /// only in the order of their f32 sums.
    pub rounded: bool,
}

/// The back end that a case runs on.
pub(crate) struct Bench<'a, B> {
    pub backend: &'a B,
    /// Whether activations and weights are drawn so that bf16 holds them exactly.
    pub coarse: bool,
}

impl<B: Backend> Bench<'_, B> {
    /// Draws normal values with a standard deviation of `scale`.
    pub fn draw(&self, seed: u64, length: usize, scale: f32) -> Vec<f32> {
        let mut values = random(seed, length);
        for value in &mut values {
            *value *= scale;
            if self.coarse {
                *value = nearest_bf16(*value);
            }
        }
        values
    }

    /// Draws a `[rows, columns]` matrix of standard normal values.
    pub fn matrix(&self, seed: u64, rows: usize, columns: usize) -> Result<B::Matrix> {
        let values = self.draw(seed, rows * columns, 1.0);
        self.backend.matrix(&values, columns)
    }

    /// Copies values into a parameter buffer of the back end.
    pub fn buffer(&self, values: &[f32]) -> Result<B::ParameterBuffer> {
        self.backend.buffer(values.len(), |buffer| {
            buffer.copy_from_slice(values);
            Ok(())
        })
    }

    /// Makes weights of `values`, and packs those `matrices` for matmuls.
    pub fn weights(&self, values: &[f32], matrices: &[ParameterRange]) -> Result<Weights<B>> {
        let mut weights = Weights {
            values: self.buffer(values)?,
            packed: Default::default(),
        };
        self.backend.pack(&mut weights, matrices)?;
        Ok(weights)
    }

    /// Reads back the output of a linear layer, with any bias that is pending.
    pub fn found_projected(
        &self,
        kernel: &'static str,
        weights: &Weights<B>,
        projected: &Projected<B::Matrix>,
    ) -> Result<Finding> {
        Ok(Finding {
            kernel,
            values: projected.read(self.backend, weights)?,
            rounded: true,
        })
    }

    /// Reads back a matrix that `kernel` computed.
    pub fn found(&self, kernel: &'static str, matrix: &B::Matrix) -> Result<Finding> {
        Ok(Finding {
            kernel,
            values: self.backend.read_matrix(matrix)?,
            rounded: true,
        })
    }

    /// Reads back the part of a parameter buffer that `kernel` computed.
    pub fn found_in(
        &self,
        kernel: &'static str,
        buffer: &B::ParameterBuffer,
        location: ParameterRange,
        rounded: bool,
    ) -> Result<Finding> {
        let whole_buffer = self.backend.read_buffer(buffer)?;
        Ok(Finding {
            kernel,
            values: whole_buffer[location.range()].to_vec(),
            rounded,
        })
    }
}

/// Draws standard normal values.
pub(crate) fn random(seed: u64, length: usize) -> Vec<f32> {
    let mut stream = Random::keyed(&[seed]);
    (0..length).map(|_| stream.normal() as f32).collect()
}

/// The typical size of the values. It has a floor, so that a tolerance is never zero.
pub(crate) fn root_mean_square(values: &[f32]) -> f32 {
    let sum_of_squares: f32 = values.iter().map(|value| value * value).sum();
    let mean_square = sum_of_squares / values.len() as f32;
    mean_square.sqrt().max(1e-3)
}

/// Rounds by comparing distances, so that it shares no trick with the kernels that it checks.
fn nearest_bf16(value: f32) -> f32 {
    let towards_zero = f32::from_bits(value.to_bits() & 0xffff_0000);
    let away_from_zero = f32::from_bits(towards_zero.to_bits() + 0x1_0000);
    let distance_towards = (value - towards_zero).abs();
    let distance_away = (away_from_zero - value).abs();
    let towards_zero_is_even = towards_zero.to_bits() & 0x1_0000 == 0;
    match distance_towards.total_cmp(&distance_away) {
        Ordering::Less => towards_zero,
        Ordering::Equal if towards_zero_is_even => towards_zero,
        Ordering::Equal | Ordering::Greater => away_from_zero,
    }
}
