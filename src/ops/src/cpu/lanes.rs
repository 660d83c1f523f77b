//! Arithmetic over a row.

use std::f32::consts::LOG2_E;

use super::simd::{Simd, WIDEST};

/// Adding this to a small number leaves its nearest integer in the low bits.
pub const ROUNDER: f32 = (3 << 22) as f32;

/// Folds the vectors of one or two rows into four running totals, which hides each step's latency, and joins those.
///
/// A last short vector is filled up with `padding`. It is a macro since a closure might be compiled without the
/// caller's instructions.
macro_rules! fold {
    ($simd:ident, $start:expr, $join:ident, $padding:expr,
     |$total:ident, $($value:ident in $row:ident),+| $step:expr) => {{
        let (mut totals, mut done, length) = ([$simd.splat($start); 4], 0, [$($row.len()),+][0]);
        while length - done >= 4 * S::LANES {
            $(let $row = &$row[done..done + 4 * S::LANES];)+
            for (index, $total) in totals.iter_mut().enumerate() {
                $(let $value = $simd.load(&$row[index * S::LANES..]);)+
                *$total = { let $total = *$total; $step };
            }
            done += 4 * S::LANES;
        }
        let mut $total = $simd.$join($simd.$join(totals[0], totals[1]), $simd.$join(totals[2], totals[3]));
        while done < length {
            $(let $value = load_padded($simd, &$row[done..], $padding);)+
            $total = $step;
            done += S::LANES;
        }
        $total
    }};
}

#[inline(always)]
fn load_padded<S: Simd>(simd: S, values: &[f32], padding: f32) -> S::Vector {
    if values.len() >= S::LANES {
        return simd.load(values);
    }
    let mut whole = [padding; WIDEST];
    whole[..values.len()].copy_from_slice(values);
    simd.load(&whole)
}

#[inline(always)]
pub fn sum<S: Simd>(simd: S, row: &[f32]) -> f32 {
    simd.total(fold!(simd, 0.0, add, 0.0, |total, value in row| simd.add(total, value)))
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    simd.total(fold!(simd, 0.0, add, 0.0, |total, a in left, b in right| simd.mul_add(a, b, total)))
}

#[inline(always)]
pub fn squared_distance<S: Simd>(simd: S, row: &[f32], centre: f32) -> f32 {
    simd.total(fold!(simd, 0.0, add, centre, |total, value in row| {
        let distance = simd.sub(value, simd.splat(centre));
        simd.mul_add(distance, distance, total)
    }))
}

#[inline(always)]
pub fn maximum<S: Simd>(simd: S, row: &[f32]) -> f32 {
    simd.largest(fold!(simd, f32::NEG_INFINITY, max, f32::NEG_INFINITY, |total, value in row| simd.max(total, value)))
}

/// How far the row reaches below zero, and above it.
#[inline(always)]
pub fn reach<S: Simd>(simd: S, row: &[f32]) -> [f32; 2] {
    let below = fold!(simd, 0.0, max, 0.0, |total, value in row| simd.max(total, simd.sub(simd.splat(0.0), value)));
    [simd.largest(below), maximum(simd, row).max(0.0)]
}

/// `eˣ` for `x ≤ 0`, to a few millionths. NaN stays NaN.
///
/// It goes no lower than e⁻⁴⁰. Beside a softmax's largest term that is nothing, and the products of smaller values
/// would be subnormal, which is slow.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    // Fitted to 2ᵗ between -1/2 and 1/2, highest power first. It is exact at 0.
    #[expect(
        clippy::approx_constant,
        reason = "the fit moves the last digits of ln 2"
    )]
    const SERIES: [f32; 6] = [
        0.001_326_472_7,
        0.009_671_513,
        0.055_507_336,
        0.240_222_42,
        0.693_147,
        1.0,
    ];
    // 127 is the exponent's bias.
    let (twos, rounder) = (
        simd.mul(simd.max(simd.splat(-40.0), x), simd.splat(LOG2_E)),
        simd.splat(ROUNDER + 127.0),
    );
    let shifted = simd.add(twos, rounder);
    let (rest, mut series) = (
        simd.sub(twos, simd.sub(shifted, rounder)),
        simd.splat(SERIES[0]),
    );
    for coefficient in &SERIES[1..] {
        series = simd.mul_add(series, rest, simd.splat(*coefficient));
    }
    simd.mul(series, simd.low_bits_as_exponent(shifted))
}

/// The sum of `exp(value - shift)`, where no value exceeds `shift`.
#[inline(always)]
pub fn sum_of_exponentials<S: Simd>(simd: S, row: &[f32], shift: f32) -> f32 {
    let shift = simd.splat(shift);
    simd.total(
        fold!(simd, 0.0, add, f32::NEG_INFINITY, |total, value in row| {
            simd.add(total, exp(simd, simd.sub(value, shift)))
        }),
    )
}

/// [`sum_of_exponentials`] that also replaces each value by its term.
#[inline(always)]
pub fn exponentiate<S: Simd>(simd: S, row: &mut [f32], shift: f32) -> f32 {
    let (mut total, shift, mut vectors) = (
        simd.splat(0.0),
        simd.splat(shift),
        row.chunks_exact_mut(S::LANES),
    );
    for values in &mut vectors {
        let terms = exp(simd, simd.sub(simd.load(values), shift));
        simd.store(values, terms);
        total = simd.add(total, terms);
    }
    let rest = vectors.into_remainder();
    if !rest.is_empty() {
        let (terms, mut whole) = (
            exp(
                simd,
                simd.sub(load_padded(simd, rest, f32::NEG_INFINITY), shift),
            ),
            [0.0; WIDEST],
        );
        simd.store(&mut whole, terms);
        rest.copy_from_slice(&whole[..rest.len()]);
        total = simd.add(total, terms);
    }
    simd.total(total)
}

#[inline(always)]
pub fn add(total: &mut [f32], row: &[f32]) {
    total
        .iter_mut()
        .zip(row)
        .for_each(|(total, value)| *total += value);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CpuPath;
    use crate::cpu::path::vectorised;

    #[test]
    fn exp_is_close_to_the_standard_one_on_every_path() {
        let exponents: Vec<f32> = (0..40_003).map(|step| step as f32 * -0.000_999).collect();
        for path in CpuPath::available() {
            let (mut found, mut edges) = (exponents.clone(), [0.0, f32::NEG_INFINITY, f32::NAN]);
            vectorised!(path, |simd| [
                exponentiate(simd, &mut found, 0.0),
                exponentiate(simd, &mut edges, 0.0)
            ]);
            for (x, found) in exponents.iter().map(|x| f64::from(*x)).zip(found) {
                assert!(
                    (f64::from(found) / x.exp() - 1.0).abs() < 3e-7 * (1.0 - x / 4.0),
                    "{path:?} at {x}"
                );
            }
            assert!(
                edges[0] == 1.0 && edges[1] < 1e-17 && edges[2].is_nan(),
                "{path:?}: {edges:?}"
            );
        }
    }
}
