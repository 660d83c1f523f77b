//! Vector arithmetic in AVX2 and AVX-512.

use std::arch::x86_64::{
    __m256, __m512, _CMP_GT_OQ, _mm_add_ps, _mm_cvtss_f32, _mm_max_ps, _mm_movehdup_ps,
    _mm_movehl_ps, _mm256_add_ps, _mm256_castps_si256, _mm256_castps256_ps128, _mm256_castsi256_ps,
    _mm256_cmp_ps, _mm256_extractf128_ps, _mm256_fmadd_ps, _mm256_loadu_ps, _mm256_max_ps,
    _mm256_movemask_ps, _mm256_mul_ps, _mm256_set1_ps, _mm256_slli_epi32, _mm256_storeu_ps,
    _mm256_sub_ps, _mm512_add_ps, _mm512_castps_si512, _mm512_castsi512_ps, _mm512_cmp_ps_mask,
    _mm512_fmadd_ps, _mm512_loadu_ps, _mm512_max_ps, _mm512_mul_ps, _mm512_reduce_add_ps,
    _mm512_reduce_max_ps, _mm512_set1_ps, _mm512_slli_epi32, _mm512_storeu_ps, _mm512_sub_ps,
};

/// Proof that the CPU has AVX2 and FMA. Only [`with_avx2`] makes one.
#[derive(Clone, Copy)]
pub struct Avx2(());

/// Proof that the CPU has AVX-512. Only [`with_avx512`] makes one.
#[derive(Clone, Copy)]
pub struct Avx512(());

/// Runs `work`, which is compiled with AVX2 and FMA if it is inlined here.
#[target_feature(enable = "avx2,fma")]
pub fn with_avx2<R>(work: impl FnOnce(Avx2) -> R) -> R {
    work(Avx2(()))
}

/// Runs `work`, which is compiled with AVX-512 if it is inlined here.
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
pub fn with_avx512<R>(work: impl FnOnce(Avx512) -> R) -> R {
    work(Avx512(()))
}

/// Reduces eight lanes to one value, by joining the lower half with the upper three times.
macro_rules! reduce_eight_lanes {
    ($vector:expr, $join:ident) => {{
        let lower = _mm256_castps256_ps128($vector);
        let upper = _mm256_extractf128_ps::<1>($vector);
        let four = $join(lower, upper);
        let two = $join(four, _mm_movehl_ps(four, four));
        let one = $join(two, _mm_movehdup_ps(two));
        _mm_cvtss_f32(one)
    }};
}

implement_simd! {
    impl Simd for Avx2;
    vector: __m256;
    lanes: 8;
    load: _mm256_loadu_ps;
    store: _mm256_storeu_ps;
    fn splat(value: f32) -> __m256 = _mm256_set1_ps(value);
    fn add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
    fn sub(a: __m256, b: __m256) -> __m256 = _mm256_sub_ps(a, b);
    fn mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
    fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
    fn max(a: __m256, b: __m256) -> __m256 = _mm256_max_ps(a, b);
    fn greater(a: __m256, b: __m256) -> u32 =
        _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_GT_OQ>(a, b)) as u32;
    fn low_bits_as_exponent(a: __m256) -> __m256 =
        _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)));
    fn total(a: __m256) -> f32 = reduce_eight_lanes!(a, _mm_add_ps);
    fn largest(a: __m256) -> f32 = reduce_eight_lanes!(a, _mm_max_ps);
}

implement_simd! {
    impl Simd for Avx512;
    vector: __m512;
    lanes: 16;
    load: _mm512_loadu_ps;
    store: _mm512_storeu_ps;
    fn splat(value: f32) -> __m512 = _mm512_set1_ps(value);
    fn add(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
    fn sub(a: __m512, b: __m512) -> __m512 = _mm512_sub_ps(a, b);
    fn mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
    fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
    fn max(a: __m512, b: __m512) -> __m512 = _mm512_max_ps(a, b);
    fn greater(a: __m512, b: __m512) -> u32 = _mm512_cmp_ps_mask::<_CMP_GT_OQ>(a, b).into();
    fn low_bits_as_exponent(a: __m512) -> __m512 =
        _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)));
    fn total(a: __m512) -> f32 = _mm512_reduce_add_ps(a);
    fn largest(a: __m512) -> f32 = _mm512_reduce_max_ps(a);
}
