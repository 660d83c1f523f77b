//! Converts f32 values to the words that the matmul kernel multiplies.
//!
//! A word has 32 bits, and holds one f32, two bf16 or four bytes. Whatever it holds, its Rust type
//! is `f32`.

#[cfg(target_arch = "x86_64")]
mod native_bf16;

use std::hint::black_box;

use super::lanes::{self, ROUNDER};
use super::prefetch::prefetch_ahead;
use super::simd::Simd;
use super::view::View;
use super::{CpuPath, Precision};

/// The least range that is quantised, so that a row of zeros does not get a step of zero.
const SMALLEST_RANGE: f32 = 1e-30;

impl Precision {
    /// Returns how many values a word holds.
    pub(super) fn per_word(self) -> usize {
        match self {
            Self::F32 => 1,
            Self::Bf16 => 2,
            Self::Int8 => 4,
        }
    }
}

/// Returns bits whose high half is the bf16 nearest to `value`, with ties going to the even one.
#[inline(always)]
fn round_to_bf16(value: f32) -> u32 {
    let bits = value.to_bits();
    let is_odd = (bits >> 16) & 1;
    bits.wrapping_add(0x7fff + is_odd)
}

/// Rounds two values into one word. `low` comes first along the summed dimension.
#[inline(always)]
fn bf16_pair(low: f32, high: f32) -> f32 {
    let high_half = round_to_bf16(high) & 0xffff_0000;
    let low_half = round_to_bf16(low) >> 16;
    f32::from_bits(high_half | low_half)
}

/// Converts rows that are summed along their length to bf16, with two neighbours in each word.
///
/// In `words`, the rows start `stride` apart.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
#[inline(always)]
pub fn bf16_rows(path: CpuPath, from: View, words: &mut [f32], stride: usize) {
    #[cfg(target_arch = "x86_64")]
    if path.has_bf16() {
        // SAFETY: such a path exists only if the CPU has AVX-512 F, BW and BF16.
        return unsafe { native_bf16::rows(from, words, stride) };
    }
    for row in 0..from.rows {
        let words = &mut words[row * stride..];
        let (pairs, remainder) = from.row(row).as_chunks::<2>();
        for (word, [low, high]) in words.iter_mut().zip(pairs) {
            *word = bf16_pair(*low, *high);
        }
        if let [last] = remainder {
            words[pairs.len()] = bf16_pair(*last, 0.0);
        }
    }
}

/// Cuts `from`, which is `[depth, columns]` and is summed down its columns, into panels of `width`
/// columns. In `panels`, they start `panel_words` apart.
///
/// In bf16 each word takes its values from two neighbouring rows. `precision` is never int8.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
#[inline(always)]
pub fn fill_panels(
    path: CpuPath,
    precision: Precision,
    from: View,
    width: usize,
    panel_words: usize,
    panels: &mut [f32],
) {
    #[cfg(target_arch = "x86_64")]
    if precision == Precision::Bf16 && path.has_bf16() {
        // SAFETY: such a path exists only if the CPU has AVX-512 F, BW and BF16.
        return unsafe { native_bf16::fill_panels(from, width, panel_words, panels) };
    }
    for word_row in 0..from.rows.div_ceil(precision.per_word()) {
        for row in word_row * precision.per_word()..(word_row + 1) * precision.per_word() {
            prefetch_ahead(from, row);
        }
        for (panel, first_column) in (0..from.columns).step_by(width).enumerate() {
            let target = &mut panels[panel * panel_words + word_row * width..][..width];
            if precision == Precision::F32 {
                copy_start(&from.row(word_row)[first_column..], target);
            } else {
                bf16_across_rows(from, word_row, first_column, target);
            }
        }
    }
}

/// Copies as many values as both have. It goes in runs of a fixed length, since a call of `memcpy`
/// would take longer than so short a copy.
#[inline(always)]
fn copy_start(from: &[f32], to: &mut [f32]) {
    const RUN: usize = 8;
    if from.len() < to.len() || !to.len().is_multiple_of(RUN) {
        let length = from.len().min(to.len());
        return to[..length].copy_from_slice(&from[..length]);
    }
    for (to, from) in to
        .as_chunks_mut::<RUN>()
        .0
        .iter_mut()
        .zip(from.as_chunks().0)
    {
        // Hiding each run keeps the compiler from turning the loop back into that call.
        *black_box(to) = *from;
    }
}

/// Writes row number `word_row` of the words of `from`, from `first_column` on.
#[inline(always)]
fn bf16_across_rows(from: View, word_row: usize, first_column: usize, words: &mut [f32]) {
    let lows = &from.row(2 * word_row)[first_column..];
    if 2 * word_row + 1 < from.rows {
        let highs = &from.row(2 * word_row + 1)[first_column..];
        for ((word, low), high) in words.iter_mut().zip(lows).zip(highs) {
            *word = bf16_pair(*low, *high);
        }
    } else {
        for (word, low) in words.iter_mut().zip(lows) {
            *word = bf16_pair(*low, 0.0);
        }
    }
}

/// Quantises a row to unsigned bytes. Returns the size of a step, and the byte that means zero.
///
/// The bytes span the row's own range, which doubles the resolution after a ReLU.
#[inline(always)]
pub fn quantise_activations(simd: impl Simd, row: &[f32], words: &mut [f32]) -> [f32; 2] {
    let magnitudes = lanes::largest_magnitudes(simd, row);
    let range = magnitudes.above_zero + magnitudes.below_zero;
    // One of the 255 steps is spare, since the zero point is rounded up to a whole step.
    let step = range.max(SMALLEST_RANGE) / 254.0;
    let zero_point = (magnitudes.below_zero / step).ceil();
    to_bytes(row, step, zero_point, words);
    [step, zero_point]
}

/// What is needed to turn the integer sums of one row of weights back into f32.
pub struct WeightScale {
    /// The weight that the byte 1 stands for.
    pub step: f32,
    /// The sum of the row's bytes, with which the activations' zero point is taken out again.
    pub byte_sum: f32,
}

/// Quantises a row of weights to signed bytes between `-limit` and `limit`.
#[inline(always)]
pub fn quantise_weights(
    simd: impl Simd,
    row: &[f32],
    limit: f32,
    words: &mut [f32],
) -> WeightScale {
    let magnitudes = lanes::largest_magnitudes(simd, row);
    let largest = SMALLEST_RANGE
        .max(magnitudes.below_zero)
        .max(magnitudes.above_zero);
    let step = largest / limit;
    to_bytes(row, step, 0.0, words);

    let bytes: &[i8] = bytemuck::cast_slice(words);
    let byte_sum: i32 = bytes.iter().map(|byte| i32::from(*byte)).sum();
    WeightScale {
        step,
        byte_sum: byte_sum as f32,
    }
}

/// Writes `round(value / step + zero_point)` for each value, and zeros in any bytes that are left.
#[inline(always)]
fn to_bytes(row: &[f32], step: f32, zero_point: f32, words: &mut [f32]) {
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(words);
    let (bytes, padding) = bytes.split_at_mut(row.len());
    let scale = step.recip();
    let offset = zero_point + ROUNDER;
    for (byte, value) in bytes.iter_mut().zip(row) {
        let integer_in_low_bits = value * scale + offset;
        *byte = integer_in_low_bits.to_bits() as u8;
    }
    padding.fill(0);
}
