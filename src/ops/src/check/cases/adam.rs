//! The check of Adam.

use pipe_messages::Result;

use super::inputs::tensor_at;
use crate::check::{Bench, Case, Finding, random};
use crate::{AdamBuffers, Backend, OptimiserStep};

/// The sum of two gradients, and three updates of which the last two are clipped.
#[derive(Debug)]
pub struct AdamCase {
    /// The number of parameters.
    pub length: usize,
}

impl AdamCase {
    pub const LENGTHS: [usize; 2] = [70_001, 70_000];
    pub const CLIP_NORM: f64 = 300.0;
    pub const WEIGHT_DECAY: f64 = 0.5;
    pub const BETAS: [f32; 2] = [0.8, 0.95];
    pub const EPSILON: f32 = 0.01;

    /// Returns the gradients of an update. Their norm is about 265 times its number.
    pub fn gradients(&self, update: u64) -> Vec<f32> {
        let mut gradients = random(update, self.length);
        for gradient in &mut gradients {
            *gradient *= update as f32;
        }
        gradients
    }
}

impl Case for AdamCase {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let backend = bench.backend;
        let whole = tensor_at(0, 1, self.length);
        let mut findings = Vec::new();

        let mut total = bench.buffer(&self.gradients(1))?;
        let mut addend = bench.buffer(&self.gradients(2))?;
        backend.absorb(&mut total, &mut addend)?;
        findings.push(bench.found_in("absorb", &total, whole, false)?);
        findings.push(bench.found_in("absorb", &addend, whole, false)?);

        let zeros = || backend.zeros(self.length);
        let mut values = zeros()?;
        let mut means = zeros()?;
        let mut squares = zeros()?;
        for update in 1..=3 {
            let mut gradients = bench.buffer(&self.gradients(update))?;
            let norm = backend.norm(&gradients)?;
            let step = OptimiserStep {
                clip_norm: Some(Self::CLIP_NORM),
                weight_decay: Self::WEIGHT_DECAY,
                betas: Self::BETAS,
                epsilon: Self::EPSILON,
                ..OptimiserStep::adam(0.1, update)
            };
            // Frozen parameters cut a step into parts, which may start at any offset.
            for (part, first_moment) in [(0..13, 3), (13..16, 0), (16..self.length, 16)] {
                let buffers = AdamBuffers {
                    values: &mut values,
                    gradients: &mut gradients,
                    means: &mut means,
                    squares: &mut squares,
                    first_moment,
                };
                backend.adam(step, part, &norm, buffers)?;
            }
            findings.push(Finding {
                kernel: "norms",
                values: vec![backend.read_scalar(&norm)? as f32],
                rounded: false,
            });
            findings.push(bench.found_in("adam", &gradients, whole, false)?);
            findings.push(bench.found_in("adam", &values, whole, false)?);
        }
        Ok(findings)
    }
}
