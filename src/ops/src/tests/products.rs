use super::*;

/// Tokens, inputs and outputs around every edge: strips, vectors, panels, words, depth blocks and tasks.
const SHAPES: [[usize; 3]; 12] = [
    [1, 1, 1],
    [2, 3, 5],
    [3, 8, 16],
    [4, 17, 33],
    [5, 64, 48],
    [6, 31, 64],
    [7, 257, 65],
    [13, 515, 127],
    [50, 40, 600],
    [193, 130, 9],
    [530, 7, 261],
    [9, 1030, 200],
];

#[derive(Debug)]
struct LinearCase {
    shape: [usize; 3],
    backward: bool,
    /// Applied to every operand beforehand.
    round: fn(f32) -> f32,
}

impl Case for LinearCase {
    fn run<B: Backend>(&self, backend: &B) -> Result<Vec<Vec<f32>>> {
        let [tokens, inputs, outputs] = self.shape;
        let operand = |seed, length| random(seed, length).into_iter().map(self.round).collect::<Vec<_>>();
        let weight = Slot { offset: 3, rows: outputs, columns: inputs };
        let layer = Linear { weight, bias: Slot { offset: weight.range().end, rows: 1, columns: outputs } };
        let length = layer.bias.range().end;
        let values = [operand(1, layer.bias.offset), random(2, outputs)].concat();
        let weights = weights(backend, &values, &[weight])?;
        let input = backend.matrix(&operand(3, tokens * inputs), inputs)?;
        let mut results = Vec::new();
        for relu in [false, true] {
            results.push(backend.read_matrix(&backend.linear(&weights, layer, &input, relu)?)?);
        }
        if self.backward {
            let mut gradients = flat(backend, &random(4, length))?;
            let d_output = backend.matrix(&operand(5, tokens * outputs), outputs)?;
            let earlier = backend.matrix(&random(6, tokens * inputs), inputs)?;
            for d_input in [InputGradient::New, InputGradient::ThroughRelu, InputGradient::AddedTo(earlier)] {
                let d_input = backend.linear_backward(&weights, &mut gradients, layer, &input, &d_output, d_input)?;
                results.push(backend.read_matrix(&d_input)?);
            }
            results.push(backend.read_flat(&gradients)?.to_vec());
        }
        Ok(results)
    }
}

fn nearest_bf16(value: f32) -> f32 {
    let below = f32::from_bits(value.to_bits() & 0xffff_0000);
    let above = f32::from_bits(below.to_bits() + 0x1_0000);
    let to_even = if below.to_bits() & 0x1_0000 == 0 { below } else { above };
    match (value - below).abs().total_cmp(&(above - value).abs()) {
        std::cmp::Ordering::Less => below,
        std::cmp::Ordering::Equal => to_even,
        std::cmp::Ordering::Greater => above,
    }
}

#[test]
fn f32_products_match_candle() {
    for shape in SHAPES {
        check(LinearCase { shape, backward: true, round: |value| value });
    }
}

#[test]
fn bf16_products_are_f32_sums_of_rounded_operands() {
    for shape in SHAPES {
        let rounded = LinearCase { shape, backward: true, round: nearest_bf16 };
        let expected = rounded.run(&Portable::on_cpu()).unwrap();
        check_paths(&rounded, Precision::Bf16, &expected, 5e-5);
        // The engine must round as the test does. The bias's gradient, the last result, is summed unrounded.
        check_paths(
            &LinearCase { shape, backward: false, round: |value| value },
            Precision::Bf16,
            &expected[..2],
            5e-5,
        );
    }
}

#[test]
fn int8_products_are_near_the_exact_ones() {
    for shape in SHAPES {
        let case = LinearCase { shape, backward: false, round: |value| value };
        check_paths(&case, Precision::Int8, &case.run(&Portable::on_cpu()).unwrap(), 0.12);
    }
}

/// Operands that quantise without loss, at the extremes that would saturate a 16-bit sum.
#[derive(Debug)]
struct Extremes([usize; 3]);

impl Case for Extremes {
    fn run<B: Backend>(&self, backend: &B) -> Result<Vec<Vec<f32>>> {
        let [tokens, inputs, outputs] = self.0;
        let weight = Slot { offset: 0, rows: outputs, columns: inputs };
        let layer = Linear { weight, bias: Slot { offset: weight.range().end, rows: 1, columns: outputs } };
        let signs: Vec<f32> = random(1, layer.bias.range().end).into_iter().map(f32::signum).collect();
        let input: Vec<f32> = random(2, tokens * inputs).iter().map(|value| f32::from(*value > -1.0) * 3.0).collect();
        let output =
            backend.linear(&weights(backend, &signs, &[weight])?, layer, &backend.matrix(&input, inputs)?, false)?;
        Ok(vec![backend.read_matrix(&output)?])
    }
}

#[test]
fn int8_sums_are_exact() {
    for case in SHAPES.map(Extremes) {
        check_paths(&case, Precision::Int8, &case.run(&Portable::on_cpu()).unwrap(), 1e-5);
    }
}
