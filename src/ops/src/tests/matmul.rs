//! The CPU's matmuls in each precision.

use pipe_messages::Result;

use super::comparison::{F32_TOLERANCE, Inputs, check_f32, check_paths, reference};
use crate::check::cases::LinearCase;
use crate::check::{Bench, Case, Finding, random};
use crate::{Backend, Linear, ParameterRange, Precision};

#[test]
fn f32_matmuls_match_candle() {
    for shape in LinearCase::SHAPES {
        check_f32(LinearCase {
            shape,
            backward: true,
        });
    }
}

#[test]
fn bf16_matmuls_are_f32_sums_of_rounded_operands() {
    let bf16 = Precision::Bf16;
    for shape in LinearCase::SHAPES {
        let case = LinearCase {
            shape,
            backward: true,
        };
        let expected = reference(&case, Inputs::ExactInBf16);
        check_paths(&case, bf16, Inputs::ExactInBf16, &expected, F32_TOLERANCE);

        // The kernels must round their operands as the test does. Only the forward pass can show
        // this, since a bias's gradient is summed before any rounding.
        let forward = LinearCase {
            shape,
            backward: false,
        };
        let expected = reference(&forward, Inputs::ExactInBf16);
        check_paths(&forward, bf16, Inputs::AnyF32, &expected, F32_TOLERANCE);
    }
}

#[test]
fn int8_matmuls_are_near_the_exact_ones() {
    for shape in LinearCase::SHAPES {
        let case = LinearCase {
            shape,
            backward: false,
        };
        let expected = reference(&case, Inputs::AnyF32);
        check_paths(&case, Precision::Int8, Inputs::AnyF32, &expected, 0.12);
    }
}

/// A matmul whose operands quantise without loss, at the extremes that would saturate a 16-bit sum.
#[derive(Debug)]
struct ExtremeOperands {
    /// The numbers of tokens, inputs and outputs.
    shape: [usize; 3],
}

impl Case for ExtremeOperands {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let [tokens, inputs, outputs] = self.shape;
        let weight = ParameterRange {
            offset: 0,
            rows: outputs,
            columns: inputs,
        };
        let bias = ParameterRange {
            offset: weight.range().end,
            rows: 1,
            columns: outputs,
        };

        let mut signs = random(1, bias.range().end);
        for value in &mut signs {
            *value = value.signum();
        }
        let mut input = random(2, tokens * inputs);
        for value in &mut input {
            *value = if *value > -1.0 { 3.0 } else { 0.0 };
        }

        let weights = bench.weights(&signs, &[weight])?;
        let input = bench.backend.matrix(&input, inputs)?;
        let layer = Linear {
            weight,
            bias: Some(bias),
        };
        let output = bench.backend.linear(&weights, layer, &input)?;
        Ok(vec![bench.found("matmul", &output)?])
    }
}

#[test]
fn int8_sums_are_exact() {
    for shape in LinearCase::SHAPES {
        let case = ExtremeOperands { shape };
        let expected = reference(&case, Inputs::AnyF32);
        check_paths(&case, Precision::Int8, Inputs::AnyF32, &expected, 1e-5);
    }
}
