//! Rounds to bf16 with AVX-512's own instruction, which converts 32 values at once.
//!
//! It rounds as the portable code does, except that it takes subnormal values for zero. So does the
//! instruction that multiplies them.

use std::arch::x86_64::{
    __m512, __m512bh, __m512i, _mm512_castsi512_ps, _mm512_cvtne2ps_pbh, _mm512_loadu_ps,
    _mm512_loadu_si512, _mm512_mask_storeu_ps, _mm512_maskz_loadu_ps, _mm512_permutexvar_epi16,
    _mm512_setzero_ps, _mm512_storeu_ps,
};

use crate::cpu::prefetch::prefetch_ahead;
use crate::cpu::view::View;

const LANES: usize = 16;

/// Takes the two halves of a register of bf16 values in turn.
const INTERLEAVE: [u16; 2 * LANES] = {
    let mut order = [0; 2 * LANES];
    let mut index = 0;
    while index < 2 * LANES {
        order[index] = (index / 2 + index % 2 * LANES) as u16;
        index += 1;
    }
    order
};

/// Does what [`super::bf16_rows`] does.
#[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
pub fn rows(from: View, words: &mut [f32], stride: usize) {
    let row_words = from.columns.div_ceil(2);
    for row in 0..from.rows {
        let values = from.row(row);
        let target = &mut words[row * stride..][..row_words];
        for (pairs, target) in values.chunks(2 * LANES).zip(target.chunks_mut(LANES)) {
            let second_half = pairs.get(LANES..).unwrap_or(&[]);
            let rounded = round(load(pairs), load(second_half));
            store(target, _mm512_castsi512_ps(rounded));
        }
    }
}

/// Does what [`super::fill_panels`] does in bf16. The `width` is a multiple of 16.
#[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
pub fn fill_panels(from: View, width: usize, panel_words: usize, panels: &mut [f32]) {
    // SAFETY: the array has the 64 bytes that are read.
    let interleave = unsafe { _mm512_loadu_si512(INTERLEAVE.as_ptr().cast()) };
    for word_row in 0..from.rows.div_ceil(2) {
        prefetch_ahead(from, 2 * word_row);
        prefetch_ahead(from, 2 * word_row + 1);
        let lows = from.row(2 * word_row);
        let has_highs = 2 * word_row + 1 < from.rows;
        let highs = has_highs.then(|| from.row(2 * word_row + 1));
        for (panel, first_column) in (0..from.columns).step_by(width).enumerate() {
            let target = &mut panels[panel * panel_words + word_row * width..][..width];
            let columns = (first_column..from.columns).step_by(LANES);
            for (target, column) in target.as_chunks_mut::<LANES>().0.iter_mut().zip(columns) {
                let highs = highs.map_or(&[][..], |highs| &highs[column..]);
                let rounded = round(load(&lows[column..]), load(highs));
                let pairs = _mm512_permutexvar_epi16(interleave, rounded);
                store(target, _mm512_castsi512_ps(pairs));
            }
        }
    }
}

/// Returns the 16 values of `first` as bf16, followed by those of `second`.
#[inline]
#[target_feature(enable = "avx512f,avx512bf16")]
fn round(first: __m512, second: __m512) -> __m512i {
    let rounded = _mm512_cvtne2ps_pbh(second, first);
    // SAFETY: both types are 64 bytes in which every pattern of bits is valid.
    unsafe { std::mem::transmute::<__m512bh, __m512i>(rounded) }
}

/// Returns a bit for each of the first `length` lanes.
#[inline]
fn mask_of(length: usize) -> u16 {
    ((1_u32 << length.min(LANES)) - 1) as u16
}

/// Reads up to 16 values. The lanes beyond them are zero.
#[inline]
#[target_feature(enable = "avx512f")]
fn load(values: &[f32]) -> __m512 {
    if let Some(whole) = values.first_chunk::<LANES>() {
        // SAFETY: the array holds a whole vector.
        return unsafe { _mm512_loadu_ps(whole.as_ptr()) };
    }
    // An empty slice may point nowhere, and even a masked load from there is slow.
    if values.is_empty() {
        return _mm512_setzero_ps();
    }
    // SAFETY: the mask keeps the load within the slice.
    unsafe { _mm512_maskz_loadu_ps(mask_of(values.len()), values.as_ptr()) }
}

/// Writes as many lanes as `target` has room for.
#[inline]
#[target_feature(enable = "avx512f")]
fn store(target: &mut [f32], words: __m512) {
    if let Some(whole) = target.first_chunk_mut::<LANES>() {
        // SAFETY: the array holds a whole vector.
        return unsafe { _mm512_storeu_ps(whole.as_mut_ptr(), words) };
    }
    // SAFETY: the mask keeps the store within the slice.
    unsafe { _mm512_mask_storeu_ps(target.as_mut_ptr(), mask_of(target.len()), words) }
}
