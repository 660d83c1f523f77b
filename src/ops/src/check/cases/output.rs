//! The check of the output layer: its loss, its logits, and its best tokens.

use pipe_messages::Result;

use super::inputs::{sentences, tensor_after, tensor_at};
use crate::check::{Bench, Case, Finding};
use crate::{Backend, Choice, DecoderOutput, Linear, Loss, Shortlisted, TokenLists};

/// An output layer of one shape.
#[derive(Debug)]
pub struct OutputCase {
    /// The number of tokens, the size of the vocabulary, and the width.
    pub shape: [usize; 3],
}

impl OutputCase {
    pub const SHAPES: [[usize; 3]; 6] = [
        [3, 2881, 8],
        [9, 64, 16],
        [1, 5, 3],
        [800, 131, 10],
        [20, 1100, 270],
        // A GPU keeps fewer logits than this in its registers.
        [2, 41_003, 8],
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
        // Some shapes get a bias, and the others show that none is needed.
        let bias = tensor_after(following, 1, vocabulary);
        let layer = Linear {
            weight: table,
            bias: (tokens % 2 == 1).then_some(bias),
        };
        let last = layer.bias.unwrap_or(following);
        let values = bench.draw(1, last.range().end, (width as f32).sqrt().recip());
        let weights = bench.weights(&values, &[table])?;
        let mut gradients = bench.buffer(&values)?;
        let hidden = bench.matrix(2, tokens, width)?;
        let loss = Loss {
            layer,
            targets: &sentences(&[tokens], vocabulary).ids,
            smoothing: 0.1,
            rounding: None,
            r_drop: None,
        };

        let (training_losses, d_hidden) =
            backend.loss_backward(&weights, Some(&mut gradients), loss, &hidden, 0.5)?;
        let losses = backend.loss(&weights, loss, &hidden)?;
        let mut findings = vec![
            unrounded("cross_entropy", loss_values(backend, losses)?),
            Finding {
                kernel: "cross_entropy_backward",
                values: loss_values(backend, training_losses)?,
                rounded: true,
            },
            bench.found("cross_entropy_backward", &d_hidden)?,
            bench.found_in("cross_entropy_backward", &gradients, table, true)?,
            bench.found_in("cross_entropy_backward", &gradients, following, false)?,
            bench.found_in("cross_entropy_backward", &gradients, last, true)?,
        ];

        let mut output = DecoderOutput {
            weights: &weights,
            layer,
            hidden: &hidden,
            shortlisted: None,
        };
        findings.extend(run_search(backend, &output, "matmul")?);

        // One sentence has too few tokens to fill the best ones.
        let every = |step| (4..vocabulary as u32 - 1).step_by(step).collect();
        let lists = TokenLists {
            common: vec![2, 3],
            by_sentence: vec![every(2), Vec::new(), every(1), every(7)],
        };
        let lists = backend.shortlists(&weights, layer, &lists)?;
        let sentences: Vec<u32> = (0..tokens as u32).map(|row| row / 2 % 4).collect();
        output.shortlisted = Some(Shortlisted {
            lists: &lists,
            sentences: &sentences,
        });
        findings.extend(run_search(backend, &output, "keep_shortlist")?);
        Ok(findings)
    }
}

/// Returns both losses of each token, one token after another.
pub(super) fn loss_values<B: Backend>(backend: &B, losses: B::Losses) -> Result<Vec<f32>> {
    let mut values = Vec::new();
    for loss in backend.read_losses(losses)? {
        values.extend([loss.smoothed, loss.nll]);
    }
    Ok(values)
}

/// `logits_kernel` is the last kernel that writes to the logits.
fn run_search<B: Backend>(
    backend: &B,
    output: &DecoderOutput<B>,
    logits_kernel: &'static str,
) -> Result<[Finding; 3]> {
    let choice = Choice {
        end: 2,
        others: 6,
        limit: output.layer.weight.rows - 1,
        banned: &[0, 1],
    };
    // Fillers and unlisted tokens have negative infinity, from which no distance can be measured.
    let finite = |value: f32| value.clamp(-30.0, 30.0);
    let logits = backend.logits(output)?.into_iter().map(finite).collect();
    let mut tokens = Vec::new();
    let mut log_probs = Vec::new();
    for candidate in backend.best_tokens(output, choice)? {
        let is_filler = candidate.log_prob == f32::NEG_INFINITY;
        tokens.push(if is_filler {
            -1.0
        } else {
            candidate.token as f32
        });
        log_probs.push(finite(candidate.log_prob));
    }
    Ok([
        unrounded(logits_kernel, logits),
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
