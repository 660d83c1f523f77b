//! The check of a linear layer, and of every activation function.

use pipe_messages::Result;

use super::inputs::{sentences, tensor_after, tensor_at};
use crate::check::{Bench, Case, Finding, random};
use crate::{
    ActivatedLinear, Activation, Backend, BranchEnd, Dropout, Linear, Mode, Sentences, Weights,
};

/// The outputs of the layer that follows an activation.
const NEXT_OUTPUTS: usize = 24;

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

    /// Returns a layer that reads the output of [`Self::layer`]. It is the last of the parameters.
    fn next_layer(&self) -> Linear {
        let [_, _, outputs] = self.shape;
        let weight = tensor_after(self.layer().bias, NEXT_OUTPUTS, outputs);
        let bias = tensor_after(weight, 1, NEXT_OUTPUTS);
        Linear { weight, bias }
    }

    fn parameter_count(&self) -> usize {
        self.next_layer().bias.range().end
    }

    fn run_forward<B: Backend>(&self, inputs: &Inputs<B>) -> Result<Vec<Finding>> {
        let Inputs {
            bench,
            weights,
            input,
            ..
        } = inputs;
        let backend = bench.backend;
        let layer = self.layer();
        let projected = backend.project(weights, layer, input)?;
        let mut findings = vec![
            bench.found_projected("matmul", weights, &projected)?,
            bench.found("add_bias", &backend.linear(weights, layer, input)?)?,
        ];
        for &activation in Activation::ALL {
            let block = ActivatedLinear {
                layer,
                activation,
                dropout: Dropout::none(&inputs.text),
            };
            let activated = backend.activated_linear(weights, block, input, Mode::Inference)?;
            findings.push(bench.found("add_bias", &activated.values)?);
        }
        Ok(findings)
    }

    fn run_backward<B: Backend>(&self, inputs: &Inputs<B>) -> Result<Vec<Finding>> {
        let Inputs { bench, weights, .. } = inputs;
        let backend = bench.backend;
        let [tokens, width, outputs] = self.shape;
        let layer = self.layer();
        let d_output = bench.matrix(5, tokens, outputs)?;
        let mut findings = vec![bench.found("round_weights", &inputs.input)?];
        for earlier in [None, Some(bench.matrix(6, tokens, width)?)] {
            let d_input = backend.input_backward(weights, layer, &d_output, earlier)?;
            findings.push(bench.found("matmul_backward", &d_input)?);
        }

        // One of these two sums the bias's gradient, depending on the back end.
        let mut gradients = bench.buffer(&random(4, self.parameter_count()))?;
        let branch = BranchEnd {
            pending_bias: backend
                .project(weights, layer, &inputs.input)?
                .pending_bias(),
            dropout: Dropout::none(&inputs.text),
        };
        backend.add_dropped_backward(&mut gradients, branch, &d_output)?;
        backend.weight_backward(&mut gradients, layer, &inputs.input, &d_output)?;

        // This takes in the values before the weight, whose gradients must not change.
        let up_to_bias = tensor_at(0, 1, layer.bias.offset);
        findings.push(bench.found_in("matmul_backward", &gradients, up_to_bias, false)?);
        findings.push(bench.found_in("add_column_sums", &gradients, layer.bias, false)?);
        Ok(findings)
    }

    /// Runs a training's activation with dropout, forward and backward.
    fn run_activation<B: Backend>(
        &self,
        inputs: &Inputs<B>,
        activation: Activation,
    ) -> Result<Vec<Finding>> {
        let Inputs { bench, text, .. } = inputs;
        let backend = bench.backend;
        let [tokens, width, _] = self.shape;
        let layer = self.layer();
        let block = ActivatedLinear {
            layer,
            activation,
            dropout: Dropout::new(0.25, 1, 2, 3, text),
        };
        // Rounding must not move a sum across zero, where ReLU's derivative jumps. So each weight
        // is a whole number and each input a half, and the bias adds a quarter.
        let mut values = bench.draw(1, self.parameter_count(), 1.0);
        for weight in &mut values[layer.weight.range()] {
            *weight = (*weight / 3.0).round();
        }
        for shift in &mut values[layer.bias.range()] {
            *shift = shift.round() + 0.25;
        }
        let weights = &bench.weights(&values, &[layer.weight])?;
        let halves: Vec<f32> = random(3, tokens * width)
            .iter()
            .map(|value| value.signum() / 2.0)
            .collect();
        let input = &backend.matrix(&halves, width)?;

        let activated = backend.activated_linear(weights, block, input, Mode::Training)?;
        let mut gradients = bench.buffer(&random(4, self.parameter_count()))?;
        let d_next = &bench.matrix(7, tokens, NEXT_OUTPUTS)?;
        let next = self.next_layer();
        let d_output = backend.activation_backward(
            weights,
            &mut gradients,
            block,
            &activated,
            next,
            d_next,
        )?;
        backend.weight_backward(&mut gradients, layer, input, &d_output)?;
        Ok(vec![
            bench.found("add_bias", &activated.values)?,
            bench.found("activate_backward", &d_output)?,
            bench.found_in("activate_backward", &gradients, layer.bias, true)?,
        ])
    }
}

/// What every part of the case works on.
struct Inputs<'a, B: Backend> {
    bench: Bench<'a, B>,
    weights: Weights<B>,
    text: Sentences,
    /// `[tokens, inputs]`
    input: B::Matrix,
}

impl Case for LinearCase {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let [tokens, width, outputs] = self.shape;
        let layer = self.layer();
        let mut values = bench.draw(1, self.parameter_count(), 1.0);
        values[layer.bias.range()].copy_from_slice(&random(2, outputs));
        let inputs = Inputs {
            weights: bench.weights(&values, &[layer.weight])?,
            text: sentences(&[tokens], 1),
            input: bench.matrix(3, tokens, width)?,
            bench,
        };
        let mut findings = self.run_forward(&inputs)?;
        if self.backward {
            findings.extend(self.run_backward(&inputs)?);
            for &activation in Activation::ALL {
                findings.extend(self.run_activation(&inputs, activation)?);
            }
        }
        Ok(findings)
    }
}
