//! The check of the output layer: its loss, its logits, and its best tokens.

use pipe_messages::Result;

use super::inputs::{sentences, tensor_after, tensor_at};
use crate::check::{Bench, Case, Finding};
use crate::{Backend, Choice, Loss, ParameterRange, Weights};

/// An output layer of one shape.
#[derive(Debug)]
pub struct OutputCase {
    /// The number of tokens, the size of the vocabulary, and the width.
    pub shape: [usize; 3],
}

impl OutputCase {
    pub const SHAPES: [[usize; 3]; 5] = [
        [3, 2881, 8],
        [9, 64, 16],
        [1, 5, 3],
        [800, 131, 10],
        [20, 1100, 270],
    ];
}

impl Case for OutputCase {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let backend = bench.backend;
        let [tokens, vocabulary, width] = self.shape;
        let table = tensor_at(0, vocabulary, width);
        // A GPU reads the parameters after the table as padding, if there are enough of them. It
        // must leave their gradients alone.
        let following_rows = if tokens > 1 { 7 } else { 1 };
        let following = tensor_after(table, following_rows, width);
        let values = bench.draw(1, following.range().end, (width as f32).sqrt().recip());
        let weights = bench.weights(&values, &[table])?;
        let mut gradients = bench.buffer(&values)?;
        let hidden = bench.matrix(2, tokens, width)?;
        let loss = Loss {
            table,
            targets: &sentences(&[tokens], vocabulary).ids,
            smoothing: 0.1,
        };

        let (training_losses, d_hidden) =
            backend.loss_backward(&weights, &mut gradients, loss, &hidden, 0.5)?;
        let losses = backend.loss(&weights, loss, &hidden)?;
        let mut findings = vec![
            finding_of_losses(backend, training_losses)?,
            finding_of_losses(backend, losses)?,
            bench.found("cross_entropy", &d_hidden)?,
            bench.found_in("cross_entropy", &gradients, table, true)?,
            bench.found_in("cross_entropy", &gradients, following, false)?,
        ];
        findings.extend(run_search(backend, &weights, table, &hidden)?);
        Ok(findings)
    }
}

fn finding_of_losses<B: Backend>(backend: &B, losses: B::Losses) -> Result<Finding> {
    let mut values = Vec::new();
    for loss in backend.read_losses(losses)? {
        values.extend([loss.smoothed, loss.nll]);
    }
    Ok(unrounded("cross_entropy", values))
}

fn run_search<B: Backend>(
    backend: &B,
    weights: &Weights<B>,
    table: ParameterRange,
    hidden: &B::Matrix,
) -> Result<[Finding; 3]> {
    let choice = Choice {
        end: 2,
        others: 6,
        limit: table.rows - 1,
        banned: &[0, 1],
    };
    let logits = backend.logits(weights, table, hidden)?;
    let mut tokens = Vec::new();
    let mut log_probs = Vec::new();
    for candidate in backend.best_tokens(weights, table, hidden, choice)? {
        tokens.push(candidate.token as f32);
        // A filler has negative infinity, from which no distance can be measured.
        log_probs.push(candidate.log_prob.clamp(-30.0, 1.0));
    }
    Ok([
        unrounded("matmul", logits),
        unrounded("best_tokens", tokens),
        unrounded("best_tokens", log_probs),
    ])
}

fn unrounded(kernel: &'static str, values: Vec<f32>) -> Finding {
    Finding {
        kernel,
        values,
        rounded: false,
    }
}
