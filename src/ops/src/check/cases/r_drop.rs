//! The check of the output layer's loss with R-Drop.

use pipe_messages::Result;

use super::inputs::{sentences, tensor_after, tensor_at};
use super::output::loss_values;
use crate::check::{Bench, Case, Finding};
use crate::{Backend, Linear, Loss};

const KERNEL: &str = "r_drop_backward";

/// An output layer of one shape.
#[derive(Debug)]
pub struct RDropCase {
    /// The number of tokens without their copies, the size of the vocabulary, and the width.
    pub shape: [usize; 3],
}

impl RDropCase {
    pub const SHAPES: [[usize; 3]; 4] = [[3, 2881, 8], [8, 64, 16], [1, 5, 3], [401, 131, 10]];
}

impl Case for RDropCase {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let backend = bench.backend;
        let [tokens, vocabulary, width] = self.shape;
        let table = tensor_at(0, vocabulary, width);
        let bias = tensor_after(table, 1, vocabulary);
        let values = bench.draw(1, bias.range().end, (width as f32).sqrt().recip());
        let weights = bench.weights(&values, &[table])?;
        let mut gradients = bench.buffer(&values)?;
        let hidden = bench.matrix(2, 2 * tokens, width)?;
        let loss = Loss {
            layer: Linear {
                weight: table,
                bias: Some(bias),
            },
            targets: &sentences(&[tokens], vocabulary).doubled().ids,
            smoothing: 0.1,
            rounding: None,
            r_drop: Some(3.0),
        };

        let (losses, d_hidden) =
            backend.loss_backward(&weights, Some(&mut gradients), loss, &hidden, 0.5)?;
        Ok(vec![
            Finding {
                kernel: KERNEL,
                values: loss_values(backend, losses)?,
                rounded: true,
            },
            bench.found(KERNEL, &d_hidden)?,
            bench.found_in(KERNEL, &gradients, table, true)?,
            bench.found_in(KERNEL, &gradients, bias, true)?,
        ])
    }
}
