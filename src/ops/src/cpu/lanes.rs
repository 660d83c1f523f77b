//! Sums, maxima and exponentials of a row of values, computed in SIMD lanes.

use std::f32::consts::LOG2_E;

use super::simd::{Simd, WIDEST};
use super::view::View;

/// 1.5 · 2²³. An f32 of this size has no bits for a fraction, so adding a small number to it leaves
/// the integer nearest to that number in the low bits.
pub const ROUNDER: f32 = (3 << 22) as f32;

/// Folds one row, or two of the same length, into a vector of totals.
///
/// `|total, value in row| step` gives the next total for each vector `value` of `row`. The main
/// loop keeps four totals, which hides the latency of a step. They begin at `start`, and the method
/// `join` of [`Simd`] merges them. A last, short vector is filled up with `padding`.
///
/// It is a macro because a closure might be compiled without the caller's instruction set. The
/// caller's [`Simd`] type must be called `S`.
macro_rules! fold {
    (
        $simd:ident, start: $start:expr, join: $join:ident, padding: $padding:expr,
        |$total:ident, $($value:ident in $row:ident),+| $step:expr
    ) => {{
        let length = [$($row.len()),+][0];
        let mut done = 0;

        let mut totals = [$simd.splat($start); 4];
        while length - done >= 4 * S::LANES {
            $(let $row = &$row[done..done + 4 * S::LANES];)+
            for (index, running_total) in totals.iter_mut().enumerate() {
                $(let $value = $simd.load(&$row[index * S::LANES..]);)+
                let $total = *running_total;
                *running_total = $step;
            }
            done += 4 * S::LANES;
        }

        let first_half = $simd.$join(totals[0], totals[1]);
        let second_half = $simd.$join(totals[2], totals[3]);
        let mut $total = $simd.$join(first_half, second_half);
        while done < length {
            $(let $value = load_padded($simd, &$row[done..], $padding);)+
            $total = $step;
            done += S::LANES;
        }
        $total
    }};
}

/// Loads the first vector of `values`. If they are too few, `padding` fills the other lanes.
#[inline(always)]
fn load_padded<S: Simd>(simd: S, values: &[f32], padding: f32) -> S::Vector {
    if values.len() >= S::LANES {
        return simd.load(values);
    }
    let mut padded = [padding; WIDEST];
    padded[..values.len()].copy_from_slice(values);
    simd.load(&padded)
}

/// Returns the sum of the row.
#[inline(always)]
pub fn sum<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let sums = fold! {
        simd, start: 0.0, join: add, padding: 0.0,
        |total, value in row| simd.add(total, value)
    };
    simd.total(sums)
}

/// Returns the dot product of two rows of the same length.
#[inline(always)]
pub fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    let sums = fold! {
        simd, start: 0.0, join: add, padding: 0.0,
        |total, a in left, b in right| simd.mul_add(a, b, total)
    };
    simd.total(sums)
}

/// Returns the sum of `(value - centre)²` over the row.
#[inline(always)]
pub fn squared_distance<S: Simd>(simd: S, row: &[f32], centre: f32) -> f32 {
    let sums = fold! {
        simd, start: 0.0, join: add, padding: centre,
        |total, value in row| {
            let distance = simd.sub(value, simd.splat(centre));
            simd.mul_add(distance, distance, total)
        }
    };
    simd.total(sums)
}

/// Returns the largest value of the row, or -∞ if it is empty.
#[inline(always)]
pub fn maximum<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let maxima = fold! {
        simd, start: f32::NEG_INFINITY, join: max, padding: f32::NEG_INFINITY,
        |largest, value in row| simd.max(largest, value)
    };
    simd.largest(maxima)
}

/// How far a row's values reach to either side of zero. Neither distance is negative.
pub struct Magnitudes {
    pub below_zero: f32,
    pub above_zero: f32,
}

/// Returns the largest magnitudes among the row's negative values, and among its positive ones.
#[inline(always)]
pub fn largest_magnitudes<S: Simd>(simd: S, row: &[f32]) -> Magnitudes {
    let negated_maxima = fold! {
        simd, start: 0.0, join: max, padding: 0.0,
        |largest, value in row| simd.max(largest, simd.sub(simd.splat(0.0), value))
    };
    Magnitudes {
        below_zero: simd.largest(negated_maxima),
        above_zero: maximum(simd, row).max(0.0),
    }
}

/// Returns `eˣ` for `x ≤ 0`, with a relative error of a few millionths. NaN stays NaN.
///
/// It goes no lower than e⁻⁴⁰. Beside a softmax's largest term that is negligible, and the products
/// of smaller values would be subnormal, which is slow.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    const LOWEST_INPUT: f32 = -40.0;
    /// What an f32 adds to its exponent before storing it.
    const EXPONENT_BIAS: f32 = 127.0;
    /// A polynomial fitted to 2ᵗ between -1/2 and 1/2, highest power first. It is exact at 0.
    #[expect(
        clippy::approx_constant,
        reason = "the fit moves the last digits of ln 2"
    )]
    const COEFFICIENTS: [f32; 6] = [
        0.001_326_472_7,
        0.009_671_513,
        0.055_507_336,
        0.240_222_42,
        0.693_147,
        1.0,
    ];

    // eˣ = 2^power, and the power is split into the nearest integer and a fraction.
    let clamped = simd.max(simd.splat(LOWEST_INPUT), x);
    let power = simd.mul(clamped, simd.splat(LOG2_E));
    let rounder = simd.splat(ROUNDER + EXPONENT_BIAS);
    let exponent_in_low_bits = simd.add(power, rounder);
    let integer = simd.sub(exponent_in_low_bits, rounder);
    let fraction = simd.sub(power, integer);

    let mut two_to_fraction = simd.splat(COEFFICIENTS[0]);
    for coefficient in &COEFFICIENTS[1..] {
        two_to_fraction = simd.mul_add(two_to_fraction, fraction, simd.splat(*coefficient));
    }
    let two_to_integer = simd.low_bits_as_exponent(exponent_in_low_bits);
    simd.mul(two_to_fraction, two_to_integer)
}

/// Returns the sum of `exp(value - shift)` over the row. No value may exceed `shift`.
#[inline(always)]
pub fn sum_of_exponentials<S: Simd>(simd: S, row: &[f32], shift: f32) -> f32 {
    let shift = simd.splat(shift);
    let sums = fold! {
        simd, start: 0.0, join: add, padding: f32::NEG_INFINITY,
        |total, value in row| simd.add(total, exp(simd, simd.sub(value, shift)))
    };
    simd.total(sums)
}

/// Replaces each value by `exp(value - shift)`, and returns their sum. No value may exceed `shift`.
#[inline(always)]
pub fn exponentiate<S: Simd>(simd: S, row: &mut [f32], shift: f32) -> f32 {
    let shift = simd.splat(shift);
    let mut sums = simd.splat(0.0);

    let mut vectors = row.chunks_exact_mut(S::LANES);
    for values in &mut vectors {
        let terms = exp(simd, simd.sub(simd.load(values), shift));
        simd.store(values, terms);
        sums = simd.add(sums, terms);
    }

    let remainder = vectors.into_remainder();
    if !remainder.is_empty() {
        let values = load_padded(simd, remainder, f32::NEG_INFINITY);
        let terms = exp(simd, simd.sub(values, shift));
        let mut padded = [0.0; WIDEST];
        simd.store(&mut padded, terms);
        remainder.copy_from_slice(&padded[..remainder.len()]);
        sums = simd.add(sums, terms);
    }
    simd.total(sums)
}

/// Adds each value of `row` to the matching one of `totals`.
#[inline(always)]
pub fn add(totals: &mut [f32], row: &[f32]) {
    for (total, value) in totals.iter_mut().zip(row) {
        *total += value;
    }
}

/// Adds the sum of each column of `block` to the matching one of `totals`, row after row.
#[inline(always)]
pub fn add_columns<S: Simd>(simd: S, totals: &mut [f32], block: View) {
    const VECTORS: usize = 4;
    let mut column = 0;
    while column + VECTORS * S::LANES <= block.columns {
        let mut sums = [simd.splat(0.0); VECTORS];
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum = simd.load(&totals[column + vector * S::LANES..]);
        }
        for row in 0..block.rows {
            let values = &block.row(row)[column..][..VECTORS * S::LANES];
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = simd.add(*sum, simd.load(&values[vector * S::LANES..]));
            }
        }
        for sum in sums {
            simd.store(&mut totals[column..], sum);
            column += S::LANES;
        }
    }
    if column < block.columns {
        for row in 0..block.rows {
            add(&mut totals[column..], &block.row(row)[column..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CpuPath;
    use crate::cpu::path::vectorised;

    fn exponentials(path: CpuPath, exponents: &[f32]) -> Vec<f32> {
        let mut values = exponents.to_vec();
        vectorised!(path, |simd| exponentiate(simd, &mut values, 0.0));
        values
    }

    #[test]
    fn exp_is_close_to_the_standard_one_on_every_path() {
        let exponents: Vec<f32> = (0..40_003).map(|step| step as f32 * -0.000_999).collect();
        for path in CpuPath::available() {
            for (&x, found) in exponents.iter().zip(exponentials(path, &exponents)) {
                let x = f64::from(x);
                let relative_error = (f64::from(found) / x.exp() - 1.0).abs();
                assert!(relative_error < 3e-7 * (1.0 - x / 4.0), "{path:?} at {x}");
            }

            let edges = exponentials(path, &[0.0, f32::NEG_INFINITY, f32::NAN]);
            assert_eq!(edges[0], 1.0, "{path:?}");
            assert!(edges[1] < 1e-17, "{path:?}: {edges:?}");
            assert!(edges[2].is_nan(), "{path:?}: {edges:?}");
        }
    }
}
