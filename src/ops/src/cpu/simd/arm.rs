//! Vector arithmetic in NEON.

use std::arch::aarch64::{
    float32x4_t, vaddq_f32, vaddvq_f32, vaddvq_u32, vandq_u32, vcgtq_f32, vdupq_n_f32, vfmaq_f32,
    vld1q_f32, vld1q_u32, vmaxq_f32, vmaxvq_f32, vmulq_f32, vreinterpretq_f32_u32,
    vreinterpretq_u32_f32, vshlq_n_u32, vst1q_f32, vsubq_f32,
};

/// Proof that the CPU has NEON. Only [`with_neon`] makes one.
#[derive(Clone, Copy)]
pub struct Neon(());

/// Runs `work`, which is compiled with NEON if it is inlined here.
#[target_feature(enable = "neon")]
pub fn with_neon<R>(work: impl FnOnce(Neon) -> R) -> R {
    work(Neon(()))
}

type F32x4 = float32x4_t;

implement_simd! {
    impl Simd for Neon;
    vector: F32x4;
    lanes: 4;
    load: vld1q_f32;
    store: vst1q_f32;
    fn splat(value: f32) -> F32x4 = vdupq_n_f32(value);
    fn add(a: F32x4, b: F32x4) -> F32x4 = vaddq_f32(a, b);
    fn sub(a: F32x4, b: F32x4) -> F32x4 = vsubq_f32(a, b);
    fn mul(a: F32x4, b: F32x4) -> F32x4 = vmulq_f32(a, b);
    fn mul_add(a: F32x4, b: F32x4, c: F32x4) -> F32x4 = vfmaq_f32(c, a, b);
    fn max(a: F32x4, b: F32x4) -> F32x4 = vmaxq_f32(a, b);
    fn greater(a: F32x4, b: F32x4) -> u32 =
        vaddvq_u32(vandq_u32(vcgtq_f32(a, b), vld1q_u32([1, 2, 4, 8].as_ptr())));
    fn low_bits_as_exponent(a: F32x4) -> F32x4 =
        vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(a)));
    fn total(a: F32x4) -> f32 = vaddvq_f32(a);
    fn largest(a: F32x4) -> f32 = vmaxvq_f32(a);
}
