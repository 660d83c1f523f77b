//! Arithmetic over a row, written so that the compiler turns it into vector code on every path.
//!
//! The order of each sum is spelled out, so all paths give the same bits.

use std::f32::consts::LOG2_E;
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

#[inline(always)]
pub fn lanewise<const LANES: usize>(value: impl Fn(usize) -> f32) -> [f32; LANES] {
    let mut lanes = [0.0; LANES];
    for (lane, slot) in lanes.iter_mut().enumerate() {
        *slot = value(lane);
    }
    // The barrier keeps the compiler from vectorising the loop around this one instead, with gathers.
    black_box(());
    lanes
}

/// Adding this to a small number leaves its nearest integer in the low bits.
pub const ROUNDER: f32 = (3 << 22) as f32;

/// `eˣ` for `x ≤ 0`, to within a millionth. NaN stays NaN.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Fitted to 2ᵗ between -1/2 and 1/2, highest power first. It is exact at 0.
    #[expect(clippy::approx_constant, reason = "the fit moves the last digits of ln 2")]
    const SERIES: [f32; 6] = [0.0013264727, 0.009671513, 0.055507336, 0.24022242, 0.693147, 1.0];
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let rest = x.mul_add(LOG2_E, ROUNDER - shifted);
    let series = SERIES[1..].iter().fold(SERIES[0], |sum, coefficient| sum.mul_add(rest, *coefficient));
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

/// [`exponentiate`] without storing the terms.
#[inline(always)]
pub fn sum_of_exponentials(row: &[f32], shift: f32) -> f32 {
    reduce::<SHORT>(
        (row, row),
        0.0,
        #[inline(always)]
        |value, _| exp(value - shift),
        |a, b| a + b,
    )
}

#[inline(always)]
pub fn add(total: &mut [f32], row: &[f32]) {
    total.iter_mut().zip(row).for_each(|(total, value)| *total += value);
}

#[inline(always)]
pub fn add_scaled(total: &mut [f32], scale: f32, row: &[f32]) {
    for (total, value) in total.iter_mut().zip(row) {
        *total = scale.mul_add(*value, *total);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_is_close_to_the_standard_one() {
        for step in 0..40_000 {
            let x = step as f32 * -0.001;
            assert!((f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs() < 2.5e-7 * (1.0 - f64::from(x) / 15.0), "{x}");
        }
        assert_eq!([exp(0.0), exp(-100.0), exp(f32::NEG_INFINITY)], [1.0, 0.0, 0.0]);
        assert!(exp(f32::NAN).is_nan());
    }
}
