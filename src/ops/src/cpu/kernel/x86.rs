//! The matmul kernels for AVX2 and AVX-512.
//!
//! A tile of six rows takes 12 of AVX2's 16 registers, or 24 of AVX-512's 32, which leaves room for
//! the operands.

use std::arch::x86_64::{
    __m256, __m512, __m512bh, _mm256_add_epi32, _mm256_add_ps, _mm256_and_ps, _mm256_castps_si256,
    _mm256_castsi256_ps, _mm256_fmadd_ps, _mm256_loadu_ps, _mm256_madd_epi16, _mm256_maddubs_epi16,
    _mm256_set1_epi16, _mm256_set1_epi32, _mm256_set1_ps, _mm256_slli_epi32, _mm256_storeu_ps,
    _mm512_add_epi32, _mm512_add_ps, _mm512_and_ps, _mm512_castps_si512, _mm512_castsi512_ps,
    _mm512_dpbf16_ps, _mm512_dpbusd_epi32, _mm512_fmadd_ps, _mm512_loadu_ps, _mm512_madd_epi16,
    _mm512_maddubs_epi16, _mm512_set1_epi16, _mm512_set1_epi32, _mm512_set1_ps, _mm512_slli_epi32,
    _mm512_storeu_ps,
};

use super::plain::{bf16_step, f32_step, int8_step};
use super::tile::{define_kernel, implement_vector};
use super::{EIGHT_BIT_LIMIT, Kernel, SEVEN_BIT_LIMIT, STRIP};
use crate::cpu::Precision;

/// The mask of a word's high bf16. With its low half cleared, a word is that value as an f32.
const HIGH_HALF: i32 = -1 << 16;

/// Returns the AVX2 kernel for a precision.
pub fn avx2_kernel(precision: Precision) -> Kernel {
    let run = match precision {
        Precision::F32 => avx2_f32,
        Precision::Bf16 => avx2_widened_bf16,
        Precision::Int8 => avx2_int8,
    };
    // A step in int8 needs two more registers, so the sums of six rows would spill.
    let strip_rows = if precision == Precision::Int8 {
        4
    } else {
        STRIP
    };
    Kernel {
        run,
        panel: 16,
        strip_rows,
        weight_limit: SEVEN_BIT_LIMIT,
    }
}

/// Returns the AVX-512 kernel for a precision, given which extensions the CPU has.
pub fn avx512_kernel(precision: Precision, has_vnni: bool, has_bf16: bool) -> Kernel {
    let run = match precision {
        Precision::F32 => avx512_f32,
        Precision::Bf16 if has_bf16 => avx512_bf16,
        Precision::Bf16 => avx512_widened_bf16,
        Precision::Int8 if has_vnni => avx512_vnni,
        Precision::Int8 => avx512_int8,
    };
    let weight_limit = if has_vnni {
        EIGHT_BIT_LIMIT
    } else {
        SEVEN_BIT_LIMIT
    };
    Kernel {
        run,
        panel: 64,
        strip_rows: STRIP,
        weight_limit,
    }
}

implement_vector! {
    register: __m256,
    lanes: 8,
    features: "avx",
    splat: _mm256_set1_ps,
    load: _mm256_loadu_ps,
    store: _mm256_storeu_ps,
    add: _mm256_add_ps,
}

define_kernel! {
    name: avx2_f32,
    features: "avx2,fma",
    panel: [__m256; 2],
    scalar_step: f32_step,
    step: |sum, left, right| _mm256_fmadd_ps(left, right, sum),
}

define_kernel! {
    name: avx2_widened_bf16,
    features: "avx2,fma",
    panel: [__m256; 2],
    scalar_step: bf16_step,
    step: |sum, left, right| {
        let high = |words| _mm256_and_ps(words, _mm256_castsi256_ps(_mm256_set1_epi32(HIGH_HALF)));
        let low = |words| _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_castps_si256(words)));
        let sum = _mm256_fmadd_ps(high(left), high(right), sum);
        _mm256_fmadd_ps(low(left), low(right), sum)
    },
}

define_kernel! {
    name: avx2_int8,
    features: "avx2,fma",
    panel: [__m256; 2],
    scalar_step: int8_step,
    step: |sum, left, right| {
        let left = _mm256_castps_si256(left);
        let right = _mm256_castps_si256(right);
        let sums_of_two = _mm256_maddubs_epi16(left, right);
        let sums_of_four = _mm256_madd_epi16(sums_of_two, _mm256_set1_epi16(1));
        _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(sum), sums_of_four))
    },
}

implement_vector! {
    register: __m512,
    lanes: 16,
    features: "avx512f",
    splat: _mm512_set1_ps,
    load: _mm512_loadu_ps,
    store: _mm512_storeu_ps,
    add: _mm512_add_ps,
}

define_kernel! {
    name: avx512_f32,
    features: "avx512f",
    panel: [__m512; 4],
    scalar_step: f32_step,
    step: |sum, left, right| _mm512_fmadd_ps(left, right, sum),
}

define_kernel! {
    name: avx512_bf16,
    features: "avx512f,avx512bf16",
    panel: [__m512; 4],
    scalar_step: bf16_step,
    step: |sum, left, right| _mm512_dpbf16_ps(sum, as_bf16(left), as_bf16(right)),
}

#[inline(always)]
fn as_bf16(words: __m512) -> __m512bh {
    // SAFETY: both types are 64 bytes in which every pattern of bits is valid.
    unsafe { std::mem::transmute(words) }
}

define_kernel! {
    name: avx512_widened_bf16,
    features: "avx512f,avx512dq",
    panel: [__m512; 4],
    scalar_step: bf16_step,
    step: |sum, left, right| {
        let high = |words| _mm512_and_ps(words, _mm512_castsi512_ps(_mm512_set1_epi32(HIGH_HALF)));
        let low = |words| _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_castps_si512(words)));
        let sum = _mm512_fmadd_ps(high(left), high(right), sum);
        _mm512_fmadd_ps(low(left), low(right), sum)
    },
}

define_kernel! {
    name: avx512_vnni,
    features: "avx512f,avx512vnni",
    panel: [__m512; 4],
    scalar_step: int8_step,
    step: |sum, left, right| {
        let sum = _mm512_castps_si512(sum);
        let left = _mm512_castps_si512(left);
        let right = _mm512_castps_si512(right);
        _mm512_castsi512_ps(_mm512_dpbusd_epi32(sum, left, right))
    },
}

define_kernel! {
    name: avx512_int8,
    features: "avx512f,avx512bw",
    panel: [__m512; 4],
    scalar_step: int8_step,
    step: |sum, left, right| {
        let left = _mm512_castps_si512(left);
        let right = _mm512_castps_si512(right);
        let sums_of_two = _mm512_maddubs_epi16(left, right);
        let sums_of_four = _mm512_madd_epi16(sums_of_two, _mm512_set1_epi16(1));
        _mm512_castsi512_ps(_mm512_add_epi32(_mm512_castps_si512(sum), sums_of_four))
    },
}
