//! The check of the operations that work row by row: embeddings, dropout and layer norm.

use pipe_messages::Result;

use super::inputs::{LENGTHS, bias_of, push_shifting_layer, sentences, tensor_after, tensor_at};
use crate::check::{Bench, Case, Finding, random};
use crate::{
    Backend, BranchEnd, Dropout, Embedding, Linear, Norm, ParameterRange, PositionTable, Projected,
    Sentences, SinusoidLayout, Sinusoids, Weights,
};

const VOCABULARY: usize = 11;
/// The rows of the learned table of positions. Some sentences are longer.
const POSITIONS: usize = 20;

/// The row-wise operations of a model of one width.
#[derive(Debug)]
pub struct EmbedAndNorm {
    pub width: usize,
}

impl EmbedAndNorm {
    pub const WIDTHS: [usize; 5] = [33, 264, 7, 520, 130];
}

impl Case for EmbedAndNorm {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let inputs = Inputs::new(bench, self.width)?;
        let mut findings = inputs.run_embeddings()?;
        findings.extend(inputs.run_add_dropped()?);
        let layer_norm = Norm {
            gain: inputs.gain,
            bias: Some(inputs.bias),
            epsilon: 1e-5,
        };
        let rms_norm = Norm {
            bias: None,
            epsilon: 0.1,
            ..layer_norm
        };
        for norm in [layer_norm, rms_norm] {
            findings.extend(inputs.run_add_norm(norm)?);
            findings.extend(inputs.run_layer_norm(norm)?);
        }
        Ok(findings)
    }
}

/// A text, and the parameters that its rows meet.
struct Inputs<'a, B: Backend> {
    bench: Bench<'a, B>,
    text: Sentences,
    weights: Weights<B>,
    words: ParameterRange,
    gain: ParameterRange,
    bias: ParameterRange,
    positions: ParameterRange,
    /// The layer that ends a branch. It is the last of the parameters.
    branch_layer: Linear,
}

impl<'a, B: Backend> Inputs<'a, B> {
    fn new(bench: Bench<'a, B>, width: usize) -> Result<Self> {
        let words = tensor_at(0, VOCABULARY, width);
        let gain = tensor_after(words, 1, width);
        let bias = tensor_after(gain, 1, width);
        let positions = tensor_after(bias, POSITIONS, width);
        let mut values = random(1, positions.range().end);
        let branch_layer = push_shifting_layer(&mut values, &random(9, width));
        let weights = bench.weights(&values, &[branch_layer.weight])?;
        Ok(Self {
            bench,
            text: sentences(&LENGTHS, VOCABULARY),
            weights,
            words,
            gain,
            bias,
            positions,
            branch_layer,
        })
    }

    /// Returns a random `[tokens, width]`.
    fn matrix(&self, seed: u64) -> Result<B::Matrix> {
        self.bench
            .matrix(seed, self.text.tokens(), self.words.columns)
    }

    /// Returns gradients that are not zero, since a backward pass must add to them.
    fn gradients(&self) -> Result<B::ParameterBuffer> {
        self.bench
            .buffer(&random(2, bias_of(self.branch_layer).range().end))
    }

    fn dropout(&self, site: u64) -> Dropout<'_> {
        Dropout::new(0.25, 1, 2, site, &self.text)
    }

    /// Returns the output of a branch, whose bias may be pending.
    fn branch(&self) -> Result<Projected<B::Matrix>> {
        let backend = self.bench.backend;
        backend.project(&self.weights, self.branch_layer, &self.matrix(3)?)
    }

    /// Completes the backward pass of the branch, and reads its bias's gradient.
    fn branch_bias_gradient(
        &self,
        kernel: &'static str,
        gradients: &mut B::ParameterBuffer,
        d_branch: &B::Matrix,
    ) -> Result<Finding> {
        let layer = self.branch_layer;
        let backend = self.bench.backend;
        backend.weight_backward(gradients, layer, &self.matrix(3)?, d_branch)?;
        self.bench.found_in(kernel, gradients, bias_of(layer), true)
    }

    fn run_embeddings(&self) -> Result<Vec<Finding>> {
        let Self {
            bench,
            text,
            weights,
            ..
        } = self;
        let dropout = self.dropout(0);
        let learned = Embedding {
            words: self.words,
            scale: (self.words.columns as f32).sqrt(),
            positions: PositionTable::Learned(self.positions),
        };
        let sinusoids = Sinusoids {
            layout: SinusoidLayout::Interleaved,
            offset: 0,
        };

        let mut findings = Vec::new();
        for positions in [
            learned.positions,
            PositionTable::Fixed(sinusoids),
            PositionTable::None,
        ] {
            let tables = Embedding {
                positions,
                ..learned
            };
            let output = bench.backend.embed(weights, tables, text, dropout)?;
            findings.push(bench.found("embed", &output)?);
        }
        let mut gradients = self.gradients()?;
        let d_output = self.matrix(6)?;
        for lookup in learned.lookups(text) {
            bench
                .backend
                .embed_backward(&mut gradients, lookup, dropout, &d_output)?;
        }
        for table in [self.positions, self.words] {
            findings.push(bench.found_in("embed_backward", &gradients, table, false)?);
        }
        Ok(findings)
    }

    fn run_add_dropped(&self) -> Result<Vec<Finding>> {
        let backend = self.bench.backend;
        let residual = self.matrix(5)?;
        let branch = self.branch()?;
        let dropout = self.dropout(1);
        let output = backend.add_dropped(&self.weights, &residual, &branch, dropout)?;

        let scaled = backend.scale_and_drop(&residual, 0.25, Dropout::none(&self.text))?;

        let mut gradients = self.gradients()?;
        let end = BranchEnd {
            pending_bias: branch.pending_bias(),
            dropout,
        };
        let d_branch = backend.add_dropped_backward(&mut gradients, end, &self.matrix(4)?)?;
        Ok(vec![
            self.bench.found("add_dropped", &output)?,
            self.bench.found("add_dropped", &d_branch)?,
            self.bench.found("add_dropped", &scaled)?,
            self.branch_bias_gradient("add_dropped", &mut gradients, &d_branch)?,
        ])
    }

    fn run_add_norm(&self, norm: Norm) -> Result<Vec<Finding>> {
        let Self { bench, weights, .. } = self;
        let backend = bench.backend;
        let dropout = self.dropout(1);
        let residual = self.matrix(5)?;
        let branch = self.branch()?;
        let end = BranchEnd {
            pending_bias: branch.pending_bias(),
            dropout,
        };
        let (output, normalised) = backend.add_norm(weights, norm, &residual, branch, dropout)?;

        let mut gradients = self.gradients()?;
        let d_output = self.matrix(4)?;
        let d_inputs =
            backend.add_norm_backward(weights, &mut gradients, norm, normalised, d_output, end)?;
        Ok(vec![
            bench.found("add_norm", &output)?,
            bench.found("add_norm_backward", &d_inputs.d_residual)?,
            bench.found("add_norm_backward", &d_inputs.d_branch)?,
            self.branch_bias_gradient("add_norm_backward", &mut gradients, &d_inputs.d_branch)?,
            bench.found_in("add_column_sums", &gradients, norm.gain, true)?,
            bench.found_in("add_column_sums", &gradients, self.bias, false)?,
        ])
    }

    fn run_layer_norm(&self, norm: Norm) -> Result<Vec<Finding>> {
        let Self { bench, weights, .. } = self;
        let backend = bench.backend;
        let (output, normalised) = backend.layer_norm(weights, norm, &self.matrix(7)?)?;

        let mut gradients = self.gradients()?;
        let d_output = self.matrix(8)?;
        let d_input =
            backend.layer_norm_backward(weights, &mut gradients, norm, normalised, d_output)?;
        Ok(vec![
            bench.found("layer_norm", &output)?,
            bench.found("layer_norm_backward", &d_input)?,
            bench.found_in("add_column_sums", &gradients, norm.gain, true)?,
            bench.found_in("add_column_sums", &gradients, self.bias, false)?,
        ])
    }
}
