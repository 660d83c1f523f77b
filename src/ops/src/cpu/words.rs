//! Turns f32 values into the words that the kernel multiplies.

use super::Precision;
use super::lanes::{self, ROUNDER};
use super::simd::Simd;
use super::view::View;

impl Precision {
    /// How many values a word holds.
    pub(super) fn per_word(self) -> usize {
        match self {
            Self::F32 => 1,
            Self::Bf16 => 2,
            Self::Int8 => 4,
        }
    }
}

/// Rounds both to the nearest bf16, ties to even. `low` comes first along the summed dimension.
#[inline(always)]
fn bf16_pair(low: f32, high: f32) -> f32 {
    let rounded = |value: f32| {
        value
            .to_bits()
            .wrapping_add(0x7fff + (value.to_bits() >> 16 & 1))
    };
    f32::from_bits(rounded(high) & 0xffff_0000 | rounded(low) >> 16)
}

/// Pairs a row's neighbours.
#[inline(always)]
pub fn bf16_along(row: &[f32], words: &mut [f32]) {
    let (pairs, rest) = row.as_chunks::<2>();
    for (word, [low, high]) in words.iter_mut().zip(pairs) {
        *word = bf16_pair(*low, *high);
    }
    if let [last] = rest {
        words[pairs.len()] = bf16_pair(*last, 0.0);
    }
}

/// One row of words from a matrix that is summed down its columns. Int8 weights never come this way.
#[inline(always)]
pub fn across(precision: Precision, from: View, step: usize, words: &mut [f32]) {
    if precision == Precision::F32 {
        words
            .iter_mut()
            .zip(from.row(step))
            .for_each(|(word, value)| *word = *value);
    } else if 2 * step + 1 < from.rows {
        for ((word, low), high) in words
            .iter_mut()
            .zip(from.row(2 * step))
            .zip(from.row(2 * step + 1))
        {
            *word = bf16_pair(*low, *high);
        }
    } else {
        words
            .iter_mut()
            .zip(from.row(2 * step))
            .for_each(|(word, low)| *word = bf16_pair(*low, 0.0));
    }
}

/// Unsigned bytes over the row's own range, which doubles the resolution after a ReLU.
///
/// Returns the size of a step, and the byte that stands for zero.
#[inline(always)]
pub fn quantise_activations(simd: impl Simd, row: &[f32], words: &mut [f32]) -> [f32; 2] {
    let [below, above] = lanes::reach(simd, row);
    // One level is spare, since zero is rounded up to a whole one.
    let step = (above + below).max(1e-30) / 254.0;
    let zero = (below / step).ceil();
    to_bytes(row, step, zero, words);
    [step, zero]
}

/// Signed bytes up to `limit`. Returns the size of a step, and the sum of the bytes.
#[inline(always)]
pub fn quantise_weights(simd: impl Simd, row: &[f32], limit: f32, words: &mut [f32]) -> [f32; 2] {
    let step = lanes::reach(simd, row).into_iter().fold(1e-30, f32::max) / limit;
    to_bytes(row, step, 0.0, words);
    let sum: i32 = bytemuck::cast_slice::<f32, i8>(words)
        .iter()
        .map(|byte| i32::from(*byte))
        .sum();
    [step, sum as f32]
}

#[inline(always)]
fn to_bytes(row: &[f32], step: f32, zero: f32, words: &mut [f32]) {
    let (bytes, padding) = bytemuck::cast_slice_mut::<f32, u8>(words).split_at_mut(row.len());
    let scale = step.recip();
    for (byte, value) in bytes.iter_mut().zip(row) {
        *byte = (value * scale + (zero + ROUNDER)).to_bits() as u8;
    }
    padding.fill(0);
}
