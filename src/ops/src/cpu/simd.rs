//! Vector arithmetic for the work between products. A value of a [`Simd`] type proves that the CPU can run it.
//!
//! The compiler vectorises plain loops over elements well, but sums and maxima only by luck, so those are spelled out.

/// The most lanes of any path.
pub const WIDEST: usize = 16;

pub trait Simd: Copy {
    type Vector: Copy;
    const LANES: usize;

    fn splat(self, value: f32) -> Self::Vector;
    /// The first `LANES` values.
    fn load(self, values: &[f32]) -> Self::Vector;
    fn store(self, values: &mut [f32], vector: Self::Vector);
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a · b + c`
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// NaN where `b` is.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Moves each lane's lowest bits up into its exponent.
    fn low_bits_as_exponent(self, a: Self::Vector) -> Self::Vector;
    fn total(self, a: Self::Vector) -> f32;
    fn largest(self, a: Self::Vector) -> f32;
}

#[derive(Clone, Copy)]
pub struct Plain;

/// Implements [`Simd`] from one expression for each operation.
macro_rules! simd {
    ($name:ty, $vector:ty, $lanes:literal, load $load:expr, store $store:expr,
     $($operation:ident($($argument:ident: $kind:ty),*) -> $result:ty = $body:expr;)*) => {
        #[allow(unused_unsafe, reason = "plain code needs none")]
        impl Simd for $name {
            type Vector = $vector;
            const LANES: usize = $lanes;

            #[inline(always)]
            fn load(self, values: &[f32]) -> $vector {
                // SAFETY: `self` proves the instruction, and the slice has a whole vector.
                unsafe { $load(values[..$lanes].as_ptr()) }
            }

            #[inline(always)]
            fn store(self, values: &mut [f32], vector: $vector) {
                // SAFETY: as for `load`.
                unsafe { $store(values[..$lanes].as_mut_ptr(), vector) }
            }

            $(
                #[inline(always)]
                fn $operation(self, $($argument: $kind),*) -> $result {
                    // SAFETY: `self` proves the instructions, which touch no memory.
                    unsafe { $body }
                }
            )*
        }
    };
}

simd! { Plain, f32, 1, load std::ptr::read, store std::ptr::write,
    splat(value: f32) -> f32 = value;
    add(a: f32, b: f32) -> f32 = a + b;
    sub(a: f32, b: f32) -> f32 = a - b;
    mul(a: f32, b: f32) -> f32 = a * b;
    mul_add(a: f32, b: f32, c: f32) -> f32 = a * b + c;
    max(a: f32, b: f32) -> f32 = if a > b { a } else { b };
    low_bits_as_exponent(a: f32) -> f32 = f32::from_bits(a.to_bits() << 23);
    total(a: f32) -> f32 = a;
    largest(a: f32) -> f32 = a;
}

#[cfg(target_arch = "x86_64")]
pub mod x86 {
    use std::arch::x86_64::*;

    use super::Simd;

    #[derive(Clone, Copy)]
    pub struct Avx2(());

    #[derive(Clone, Copy)]
    pub struct Avx512(());

    #[target_feature(enable = "avx2,fma")]
    pub fn with_avx2<R>(work: impl FnOnce(Avx2) -> R) -> R {
        work(Avx2(()))
    }

    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
    pub fn with_avx512<R>(work: impl FnOnce(Avx512) -> R) -> R {
        work(Avx512(()))
    }

    macro_rules! join_eight {
        ($vector:expr, $join:ident) => {{
            let four = $join(
                _mm256_castps256_ps128($vector),
                _mm256_extractf128_ps::<1>($vector),
            );
            let two = $join(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32($join(two, _mm_movehdup_ps(two)))
        }};
    }

    simd! { Avx2, __m256, 8, load _mm256_loadu_ps, store _mm256_storeu_ps,
        splat(value: f32) -> __m256 = _mm256_set1_ps(value);
        add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
        sub(a: __m256, b: __m256) -> __m256 = _mm256_sub_ps(a, b);
        mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
        max(a: __m256, b: __m256) -> __m256 = _mm256_max_ps(a, b);
        low_bits_as_exponent(a: __m256) -> __m256 =
            _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)));
        total(a: __m256) -> f32 = join_eight!(a, _mm_add_ps);
        largest(a: __m256) -> f32 = join_eight!(a, _mm_max_ps);
    }

    simd! { Avx512, __m512, 16, load _mm512_loadu_ps, store _mm512_storeu_ps,
        splat(value: f32) -> __m512 = _mm512_set1_ps(value);
        add(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
        sub(a: __m512, b: __m512) -> __m512 = _mm512_sub_ps(a, b);
        mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
        max(a: __m512, b: __m512) -> __m512 = _mm512_max_ps(a, b);
        low_bits_as_exponent(a: __m512) -> __m512 =
            _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)));
        total(a: __m512) -> f32 = _mm512_reduce_add_ps(a);
        largest(a: __m512) -> f32 = _mm512_reduce_max_ps(a);
    }
}

#[cfg(target_arch = "aarch64")]
pub mod arm {
    use std::arch::aarch64::*;

    use super::Simd;

    #[derive(Clone, Copy)]
    pub struct Neon(());

    #[target_feature(enable = "neon")]
    pub fn with_neon<R>(work: impl FnOnce(Neon) -> R) -> R {
        work(Neon(()))
    }

    type Four = float32x4_t;

    simd! { Neon, Four, 4, load vld1q_f32, store vst1q_f32,
        splat(value: f32) -> Four = vdupq_n_f32(value);
        add(a: Four, b: Four) -> Four = vaddq_f32(a, b);
        sub(a: Four, b: Four) -> Four = vsubq_f32(a, b);
        mul(a: Four, b: Four) -> Four = vmulq_f32(a, b);
        mul_add(a: Four, b: Four, c: Four) -> Four = vfmaq_f32(c, a, b);
        max(a: Four, b: Four) -> Four = vmaxq_f32(a, b);
        low_bits_as_exponent(a: Four) -> Four = vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(a)));
        total(a: Four) -> f32 = vaddvq_f32(a);
        largest(a: Four) -> f32 = vmaxvq_f32(a);
    }
}

/// AVX-512's shapes in plain code, so that they are tested on every machine.
#[cfg(test)]
pub mod wide {
    use std::array::from_fn;

    use super::Simd;

    #[derive(Clone, Copy)]
    pub struct Wide;

    pub type Sixteen = [f32; 16];

    simd! { Wide, Sixteen, 16, load |from: *const f32| *from.cast(), store |to: *mut f32, vector| *to.cast() = vector,
        splat(value: f32) -> Sixteen = [value; 16];
        add(a: Sixteen, b: Sixteen) -> Sixteen = from_fn(|lane| a[lane] + b[lane]);
        sub(a: Sixteen, b: Sixteen) -> Sixteen = from_fn(|lane| a[lane] - b[lane]);
        mul(a: Sixteen, b: Sixteen) -> Sixteen = from_fn(|lane| a[lane] * b[lane]);
        mul_add(a: Sixteen, b: Sixteen, c: Sixteen) -> Sixteen = from_fn(|lane| a[lane] * b[lane] + c[lane]);
        max(a: Sixteen, b: Sixteen) -> Sixteen = from_fn(|lane| if a[lane] > b[lane] { a[lane] } else { b[lane] });
        low_bits_as_exponent(a: Sixteen) -> Sixteen = a.map(|value| f32::from_bits(value.to_bits() << 23));
        total(a: Sixteen) -> f32 = a.iter().sum();
        largest(a: Sixteen) -> f32 = a.into_iter().fold(f32::NEG_INFINITY, f32::max);
    }
}
