//! The check of a linear layer, and of every activation function.

use pipe_messages::Result;

use super::inputs::{tensor_after, tensor_at};
use crate::check::{Bench, Case, Finding, random};
use crate::{Activation, Backend, InputGradient, Linear, Weights};

/// A linear layer of one shape.
#[derive(Debug)]
pub struct LinearCase {
    /// The numbers of tokens, inputs and outputs.
    pub shape: [usize; 3],
    /// Whether to run what only a training needs, which int8 lacks.
    pub backward: bool,
}

impl LinearCase {
    /// Shapes around every edge of the CPU's matmul: strips, vectors, panels, words, blocks and
    /// tasks.
    pub const SHAPES: [[usize; 3]; 14] = [
        [4, 17, 33],
        [136, 64, 96],
        [1, 1, 1],
        [2, 3, 5],
        [3, 8, 16],
        [5, 64, 48],
        [6, 31, 64],
        [7, 257, 65],
        [13, 515, 127],
        [50, 40, 600],
        [193, 130, 9],
        [530, 7, 261],
        [9, 1030, 200],
        [256, 256, 256],
    ];

    fn layer(&self) -> Linear {
        let [_, inputs, outputs] = self.shape;
        // An odd width also gets an address that is not aligned.
        let offset = if inputs.is_multiple_of(8) { 0 } else { 3 };
        let weight = tensor_at(offset, outputs, inputs);
        let bias = tensor_after(weight, 1, outputs);
        Linear { weight, bias }
    }

    fn weights_with_bias<B: Backend>(&self, bench: &Bench<B>, bias: &[f32]) -> Result<Weights<B>> {
        let layer = self.layer();
        let mut values = bench.draw(1, layer.bias.offset, 1.0);
        values.extend_from_slice(bias);
        bench.weights(&values, &[layer.weight])
    }

    fn run_forward<B: Backend>(
        &self,
        bench: &Bench<B>,
        weights: &Weights<B>,
        input: &B::Matrix,
    ) -> Result<Vec<Finding>> {
        let backend = bench.backend;
        let layer = self.layer();
        let mut findings = Vec::new();

        // With a bias of zeros, only the matmul can be at fault.
        let unbiased = self.weights_with_bias(bench, &vec![0.0; layer.bias.columns])?;
        let output = backend.linear(&unbiased, layer, input, None)?;
        findings.push(bench.found("matmul", &output)?);

        let output = backend.linear(weights, layer, input, None)?;
        findings.push(bench.found("add_bias", &output)?);
        for &activation in Activation::ALL {
            let output = backend.linear(weights, layer, input, Some(activation))?;
            findings.push(bench.found("add_bias", &output)?);
        }
        Ok(findings)
    }

    fn run_backward<B: Backend>(
        &self,
        bench: &Bench<B>,
        weights: &Weights<B>,
        input: &B::Matrix,
    ) -> Result<Vec<Finding>> {
        let backend = bench.backend;
        let [tokens, inputs, outputs] = self.shape;
        let layer = self.layer();
        let d_output = bench.matrix(5, tokens, outputs)?;
        let mut gradients = bench.buffer(&random(4, layer.bias.range().end))?;
        let mut backward = |kernel, d_input| {
            let d_input = backend.linear_backward(
                weights,
                &mut gradients,
                layer,
                input,
                &d_output,
                d_input,
            )?;
            bench.found(kernel, &d_input)
        };

        let mut findings = vec![bench.found("round_weights", input)?];
        findings.push(backward("matmul_backward", InputGradient::New)?);
        let earlier = bench.matrix(6, tokens, inputs)?;
        findings.push(backward(
            "matmul_backward",
            InputGradient::AddedTo(earlier),
        )?);
        let at = &bench.matrix(7, tokens, inputs)?;
        for &activation in Activation::ALL {
            findings.push(bench.found("activate", &backend.activate(activation, at)?)?);
            let through = InputGradient::ThroughActivation { activation, at };
            findings.push(backward("activate_backward", through)?);
        }

        // This takes in the values before the weight, whose gradients must not change.
        let up_to_bias = tensor_at(0, 1, layer.bias.offset);
        findings.push(bench.found_in("matmul_backward", &gradients, up_to_bias, false)?);
        findings.push(bench.found_in("column_sums", &gradients, layer.bias, false)?);
        Ok(findings)
    }
}

impl Case for LinearCase {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let [tokens, inputs, outputs] = self.shape;
        let weights = self.weights_with_bias(&bench, &random(2, outputs))?;
        let input = bench.matrix(3, tokens, inputs)?;
        let mut findings = self.run_forward(&bench, &weights, &input)?;
        if self.backward {
            findings.extend(self.run_backward(&bench, &weights, &input)?);
        }
        Ok(findings)
    }
}
