use super::*;

const SHAPES: [[usize; 3]; 14] = LinearCase::SHAPES;

#[test]
fn f32_products_match_candle() {
    SHAPES.into_iter().for_each(|shape| {
        check_f32(LinearCase {
            shape,
            backward: true,
        })
    });
}

#[test]
fn bf16_products_are_f32_sums_of_rounded_operands() {
    for shape in SHAPES {
        let case = LinearCase {
            shape,
            backward: true,
        };
        let expected = reference(&case, true);
        check_paths(&case, (Precision::Bf16, true), &expected, 5e-5);
        // The engine must round as the test does. A bias's gradient is summed unrounded, so this is only forward.
        let forward = LinearCase {
            shape,
            backward: false,
        };
        let expected = reference(&forward, true);
        check_paths(&forward, (Precision::Bf16, false), &expected, 5e-5);
    }
}

#[test]
fn int8_products_are_near_the_exact_ones() {
    for case in SHAPES.map(|shape| LinearCase {
        shape,
        backward: false,
    }) {
        check_paths(
            &case,
            (Precision::Int8, false),
            &reference(&case, false),
            0.12,
        );
    }
}

/// Operands that quantise without loss, at the extremes that would saturate a 16-bit sum.
#[derive(Debug)]
struct Extremes([usize; 3]);

impl Case for Extremes {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let (backend, [tokens, inputs, outputs]) = (bench.backend, self.0);
        let weight = ParameterRange {
            offset: 0,
            rows: outputs,
            columns: inputs,
        };
        let layer = Linear {
            weight,
            bias: ParameterRange {
                offset: weight.range().end,
                rows: 1,
                columns: outputs,
            },
        };
        let signs: Vec<f32> = random(1, layer.bias.range().end)
            .into_iter()
            .map(f32::signum)
            .collect();
        let input: Vec<f32> = random(2, tokens * inputs)
            .iter()
            .map(|value| f32::from(*value > -1.0) * 3.0)
            .collect();
        let output = backend.linear(
            &bench.weights(&signs, &[weight])?,
            layer,
            &backend.matrix(&input, inputs)?,
            None,
        )?;
        Ok(vec![bench.found("matmul", &output)?])
    }
}

#[test]
fn int8_sums_are_exact() {
    for case in SHAPES.map(Extremes) {
        check_paths(
            &case,
            (Precision::Int8, false),
            &reference(&case, false),
            1e-5,
        );
    }
}
