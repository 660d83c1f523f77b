//! Arithmetic over a row, written so that the compiler turns it into vector code on every path.
//!
//! The order of each sum is spelled out, so all paths give the same bits.

use std::hint::black_box;

/// Lanes for a row as wide as a model. Vocabulary-wide rows use [`LONG`], to hide the latency of the additions.
pub const SHORT: usize = 16;
pub const LONG: usize = 64;

/// `join`s the `term` of each pair of values, in `LANES` running totals.
#[inline(always)]
pub fn reduce<const LANES: usize>(
    (left, right): (&[f32], &[f32]),
    start: f32,
    term: impl Fn(f32, f32) -> f32,
    join: impl Fn(f32, f32) -> f32,
) -> f32 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
    let mut totals = [start; LANES];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..LANES {
            totals[lane] = join(totals[lane], term(left[lane], right[lane]));
        }
    }
    let total = join_lanes(totals, &join);
    left_rest.iter().zip(right_rest).fold(total, |total, (left, right)| join(total, term(*left, *right)))
}

#[inline(always)]
fn join_lanes<const LANES: usize>(mut totals: [f32; LANES], join: impl Fn(f32, f32) -> f32) -> f32 {
    // Without this barrier the compiler narrows the caller's loop to suit the last steps of the tree.
    black_box(&mut totals);
    let mut width = LANES / 2;
    while width > 0 {
        for lane in 0..width {
            totals[lane] = join(totals[lane], totals[lane + width]);
        }
        width /= 2;
    }
    totals[0]
}

#[inline(always)]
pub fn sum<const LANES: usize>(row: &[f32]) -> f32 {
    reduce::<LANES>((row, row), 0.0, |value, _| value, |a, b| a + b)
}

#[inline(always)]
pub fn dot(left: &[f32], right: &[f32]) -> f32 {
    reduce::<SHORT>((left, right), 0.0, |a, b| a * b, |a, b| a + b)
}

#[inline(always)]
pub fn maximum<const LANES: usize>(row: &[f32]) -> f32 {
    reduce::<LANES>((row, row), f32::NEG_INFINITY, |value, _| value, larger)
}

/// One instruction, where `f32::max` takes three for the sake of NaN.
#[inline(always)]
pub fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// Adding this to a small number leaves its nearest integer in the low bits.
pub const ROUNDER: f32 = (3 << 22) as f32;

/// `eˣ` for `x ≤ 0`, to a few units in the last place. NaN stays NaN.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // ln 2 in two parts, the first of which multiplies a small integer exactly.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let twos = shifted - ROUNDER;
    let rest = x - twos * LN_2[0] - twos * LN_2[1];
    let series = 1.0 / 24.0 + rest * (1.0 / 120.0 + rest * (1.0 / 720.0));
    let series = 1.0 + rest * (1.0 + rest * (0.5 + rest * (1.0 / 6.0 + rest * series)));
    let power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    // Beside a softmax's largest term these are nothing, and their products would be subnormal, which is slow.
    if x < -40.0 { 0.0 } else { series * power }
}

/// Replaces each value by `exp(value - shift)`, and returns their sum.
#[inline(always)]
pub fn exponentiate<const LANES: usize>(row: &mut [f32], shift: f32) -> f32 {
    for value in row.iter_mut() {
        *value = exp(*value - shift);
    }
    sum::<LANES>(row)
}

#[inline(always)]
pub fn add_scaled(total: &mut [f32], scale: f32, row: &[f32]) {
    for (total, value) in total.iter_mut().zip(row) {
        *total += scale * value;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_is_close_to_the_standard_one() {
        for step in 0..40_000 {
            let x = step as f32 * -0.001;
            assert!((f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs() < 3e-7, "{x}");
        }
        assert_eq!([exp(0.0), exp(-100.0), exp(f32::NEG_INFINITY)], [1.0, 0.0, 0.0]);
        assert!(exp(f32::NAN).is_nan());
    }
}
