//! The check of a linear layer, and of every activation function.

use pipe_messages::Result;

use super::inputs::{bias_of, sentences, tensor_after, tensor_at};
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
        [4, 17, 34],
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
        let bias = Some(tensor_after(weight, 1, outputs));
        Linear { weight, bias }
    }

    /// Returns a layer that reads the output of [`Self::layer`]. It is the last of the parameters.
    fn next_layer(&self) -> Linear {
        let [_, _, outputs] = self.shape;
        let weight = tensor_after(bias_of(self.layer()), NEXT_OUTPUTS, outputs);
        let bias = Some(tensor_after(weight, 1, NEXT_OUTPUTS));
        Linear { weight, bias }
    }

    fn parameter_count(&self) -> usize {
        bias_of(self.next_layer()).range().end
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
            bench.found(
                "matmul",
                &backend.linear(weights, Linear::unbiased(layer.weight), input)?,
            )?,
        ];
        for &activation in Activation::ALL {
            let block = ActivatedLinear {
                layer,
                activation,
                gated: false,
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
        let up_to_bias = tensor_at(0, 1, bias_of(layer).offset);
        findings.push(bench.found_in("matmul_backward", &gradients, up_to_bias, false)?);
        findings.push(bench.found_in("add_column_sums", &gradients, bias_of(layer), false)?);
        Ok(findings)
    }

    /// Runs a training's activation with dropout, forward and backward.
    fn run_activation<B: Backend>(
        &self,
        inputs: &Inputs<B>,
        activation: Activation,
        gated: bool,
    ) -> Result<Vec<Finding>> {
        let Inputs { bench, text, .. } = inputs;
        let backend = bench.backend;
        let [tokens, width, _] = self.shape;
        let layer = self.layer();
        let block = ActivatedLinear {
            layer,
            activation,
            gated,
            dropout: Dropout::new(0.25, 1, 2, 3, text),
        };
        // Rounding must not move a sum across zero, where ReLU's derivative jumps. So each weight
        // is a whole number and each input a half, and the bias adds a quarter.
        let mut values = bench.draw(1, self.parameter_count(), 1.0);
        for weight in &mut values[layer.weight.range()] {
            *weight = (*weight / 3.0).round();
        }
        for shift in &mut values[bias_of(layer).range()] {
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
        let mut next = self.next_layer();
        let mut kernels = ["add_bias", "activate_backward"];
        if gated {
            next.weight.columns /= 2;
            kernels = ["gate", "gate_backward"];
        }
        let [forward_kernel, backward_kernel] = kernels;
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
            bench.found(forward_kernel, &activated.values)?,
            bench.found(backward_kernel, &d_output)?,
            bench.found_in(backward_kernel, &gradients, bias_of(layer), true)?,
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
        values[bias_of(layer).range()].copy_from_slice(&random(2, outputs));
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
                findings.extend(self.run_activation(&inputs, activation, false)?);
                if outputs.is_multiple_of(2) {
                    findings.extend(self.run_activation(&inputs, activation, true)?);
                }
            }
        }
        Ok(findings)
    }
}
