//! AVX2 and AVX-512.

use std::arch::x86_64::*;

use super::plain::{bf16_step, f32_step, int8_step};
use super::tile::{kernel, vector};
use super::{Kernel, Precision, View, ViewMut};

pub fn avx2_kernel(precision: Precision) -> Kernel {
    let run = match precision {
        Precision::F32 => avx2_f32,
        Precision::Bf16 => avx2_widened_bf16,
        Precision::Int8 => avx2_int8,
    };
    Kernel {
        run,
        panel: 16,
        weight_limit: 63.0,
    }
}

pub fn avx512_kernel(precision: Precision, vnni: bool, bf16: bool) -> Kernel {
    let run = match precision {
        Precision::F32 => avx512_f32,
        Precision::Bf16 if bf16 => avx512_bf16,
        Precision::Bf16 => avx512_widened_bf16,
        Precision::Int8 if vnni => avx512_vnni,
        Precision::Int8 => avx512_int8,
    };
    Kernel {
        run,
        panel: 64,
        weight_limit: if vnni { 127.0 } else { 63.0 },
    }
}

vector!(
    __m256,
    8,
    "avx",
    _mm256_set1_ps,
    _mm256_loadu_ps,
    _mm256_storeu_ps,
    _mm256_add_ps
);
vector!(
    __m512,
    16,
    "avx512f",
    _mm512_set1_ps,
    _mm512_loadu_ps,
    _mm512_storeu_ps,
    _mm512_add_ps
);

kernel!(
    avx2_f32,
    "avx2,fma",
    [__m256; 2],
    f32_step,
    |sum, left, right| _mm256_fmadd_ps(left, right, sum)
);

kernel!(
    avx2_widened_bf16,
    "avx2,fma",
    [__m256; 2],
    bf16_step,
    |sum, left, right| {
        let high = |words| _mm256_and_ps(words, _mm256_castsi256_ps(_mm256_set1_epi32(-1 << 16)));
        let low = |words| _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_castps_si256(words)));
        _mm256_fmadd_ps(
            low(left),
            low(right),
            _mm256_fmadd_ps(high(left), high(right), sum),
        )
    }
);

kernel!(
    avx2_int8,
    "avx2,fma",
    [__m256; 2],
    int8_step,
    |sum, left, right| {
        let pairs = _mm256_maddubs_epi16(_mm256_castps_si256(left), _mm256_castps_si256(right));
        _mm256_castsi256_ps(_mm256_add_epi32(
            _mm256_castps_si256(sum),
            _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)),
        ))
    }
);

kernel!(
    avx512_f32,
    "avx512f",
    [__m512; 4],
    f32_step,
    |sum, left, right| _mm512_fmadd_ps(left, right, sum)
);

kernel!(
    avx512_bf16,
    "avx512f,avx512bf16",
    [__m512; 4],
    bf16_step,
    |sum, left, right| { _mm512_dpbf16_ps(sum, as_bf16(left), as_bf16(right)) }
);

#[inline(always)]
fn as_bf16(words: __m512) -> __m512bh {
    // SAFETY: both are 64 bytes in which every pattern is valid.
    unsafe { std::mem::transmute(words) }
}

kernel!(
    avx512_widened_bf16,
    "avx512f,avx512dq",
    [__m512; 4],
    bf16_step,
    |sum, left, right| {
        let high = |words| _mm512_and_ps(words, _mm512_castsi512_ps(_mm512_set1_epi32(-1 << 16)));
        let low = |words| _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_castps_si512(words)));
        _mm512_fmadd_ps(
            low(left),
            low(right),
            _mm512_fmadd_ps(high(left), high(right), sum),
        )
    }
);

kernel!(
    avx512_vnni,
    "avx512f,avx512vnni",
    [__m512; 4],
    int8_step,
    |sum, left, right| {
        let [sum, left, right] = [
            _mm512_castps_si512(sum),
            _mm512_castps_si512(left),
            _mm512_castps_si512(right),
        ];
        _mm512_castsi512_ps(_mm512_dpbusd_epi32(sum, left, right))
    }
);

kernel!(
    avx512_int8,
    "avx512f,avx512bw",
    [__m512; 4],
    int8_step,
    |sum, left, right| {
        let pairs = _mm512_maddubs_epi16(_mm512_castps_si512(left), _mm512_castps_si512(right));
        _mm512_castsi512_ps(_mm512_add_epi32(
            _mm512_castps_si512(sum),
            _mm512_madd_epi16(pairs, _mm512_set1_epi16(1)),
        ))
    }
);

/// Transposes whole blocks of 8 × 8, and returns how many rows and columns of `from` that covered.
///
/// Where `to` has room, the last rows count as a whole block, filled up with copies of the very last.
#[target_feature(enable = "avx2")]
pub fn transpose_blocks(from: View, to: &mut ViewMut) -> (usize, usize) {
    let (rows, columns) = (
        from.rows.next_multiple_of(8).min(to.columns() / 8 * 8),
        from.columns / 8 * 8,
    );
    assert!(to.rows() >= columns);
    let (target, stride) = to.raw();
    for row in (0..rows).step_by(8) {
        let sources: [_; 8] =
            std::array::from_fn(|index| from.row((row + index).min(from.rows - 1)).as_ptr());
        for column in (0..columns).step_by(8) {
            // SAFETY: every source row has `columns` values, and `to` has `columns` rows of at least `rows` values.
            unsafe {
                for half in [0, 4] {
                    let pair = |index: usize| {
                        _mm256_loadu2_m128(
                            sources[index + 4].add(column + half),
                            sources[index].add(column + half),
                        )
                    };
                    let [a, b, c, d] = [pair(0), pair(1), pair(2), pair(3)];
                    let [ab_low, ab_high] = [_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b)];
                    let [cd_low, cd_high] = [_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d)];
                    let at = |offset: usize| target.add((column + half + offset) * stride + row);
                    _mm256_storeu_ps(at(0), _mm256_shuffle_ps::<0x44>(ab_low, cd_low));
                    _mm256_storeu_ps(at(1), _mm256_shuffle_ps::<0xee>(ab_low, cd_low));
                    _mm256_storeu_ps(at(2), _mm256_shuffle_ps::<0x44>(ab_high, cd_high));
                    _mm256_storeu_ps(at(3), _mm256_shuffle_ps::<0xee>(ab_high, cd_high));
                }
            }
        }
    }
    (rows, columns)
}
