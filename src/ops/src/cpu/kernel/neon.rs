//! The matmul kernels for NEON. They use only instructions that every 64-bit Arm CPU has.

use std::arch::aarch64::{
    float32x4_t, vaddq_f32, vandq_u32, vdupq_n_f32, vdupq_n_u32, vfmaq_f32, vget_low_s8,
    vget_low_u8, vld1q_f32, vmovl_high_s8, vmovl_s8, vmovl_u8, vmulq_s16, vpadalq_s16, vpaddq_s16,
    vreinterpretq_f32_s32, vreinterpretq_f32_u32, vreinterpretq_s8_f32, vreinterpretq_s16_u16,
    vreinterpretq_s32_f32, vreinterpretq_u8_f32, vreinterpretq_u32_f32, vshlq_n_u32, vst1q_f32,
};

use super::plain::{bf16_step, f32_step, int8_step};
use super::tile::{define_kernel, implement_vector};
use super::{Kernel, SEVEN_BIT_LIMIT, STRIP};
use crate::cpu::Precision;

/// Returns the NEON kernel for a precision.
pub fn kernel(precision: Precision) -> Kernel {
    let run = match precision {
        Precision::F32 => neon_f32,
        Precision::Bf16 => neon_widened_bf16,
        Precision::Int8 => neon_int8,
    };
    Kernel {
        run,
        panel: 16,
        strip_rows: STRIP,
        weight_limit: SEVEN_BIT_LIMIT,
    }
}

implement_vector! {
    register: float32x4_t,
    lanes: 4,
    features: "neon",
    splat: vdupq_n_f32,
    load: vld1q_f32,
    store: vst1q_f32,
    add: vaddq_f32,
}

define_kernel! {
    name: neon_f32,
    features: "neon",
    panel: [float32x4_t; 4],
    scalar_step: f32_step,
    step: |sum, left, right| vfmaq_f32(sum, left, right),
}

define_kernel! {
    name: neon_widened_bf16,
    features: "neon",
    panel: [float32x4_t; 4],
    scalar_step: bf16_step,
    step: |sum, left, right| {
        let mask = vdupq_n_u32(0xffff_0000);
        let high = |words| vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(words), mask));
        let low = |words| vreinterpretq_f32_u32(vshlq_n_u32::<16>(vreinterpretq_u32_f32(words)));
        let sum = vfmaq_f32(sum, high(left), high(right));
        vfmaq_f32(sum, low(left), low(right))
    },
}

define_kernel! {
    name: neon_int8,
    features: "neon",
    panel: [float32x4_t; 4],
    scalar_step: int8_step,
    step: |sum, left, right| {
        // `left` is one word four times over, so its low half serves for both halves of `right`.
        let left_bytes = vget_low_u8(vreinterpretq_u8_f32(left));
        let left = vreinterpretq_s16_u16(vmovl_u8(left_bytes));
        let right_bytes = vreinterpretq_s8_f32(right);
        let low_products = vmulq_s16(left, vmovl_s8(vget_low_s8(right_bytes)));
        let high_products = vmulq_s16(left, vmovl_high_s8(right_bytes));
        let sums_of_two = vpaddq_s16(low_products, high_products);
        vreinterpretq_f32_s32(vpadalq_s16(vreinterpretq_s32_f32(sum), sums_of_two))
    },
}
