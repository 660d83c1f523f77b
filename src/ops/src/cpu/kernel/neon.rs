//! NEON, as every 64-bit Arm has it.

use std::arch::aarch64::*;

use super::plain::{bf16_step, f32_step, int8_step};
use super::tile::{kernel, vector};
use super::{Kernel, Precision};

pub fn kernel(precision: Precision) -> Kernel {
    let run = match precision {
        Precision::F32 => neon_f32,
        Precision::Bf16 => neon_widened_bf16,
        Precision::Int8 => neon_int8,
    };
    Kernel {
        run,
        panel: 16,
        weight_limit: 63.0,
    }
}

vector!(
    float32x4_t,
    4,
    "neon",
    vdupq_n_f32,
    vld1q_f32,
    vst1q_f32,
    vaddq_f32
);

kernel!(
    neon_f32,
    "neon",
    [float32x4_t; 4],
    f32_step,
    |sum, left, right| vfmaq_f32(sum, left, right)
);

kernel!(
    neon_widened_bf16,
    "neon",
    [float32x4_t; 4],
    bf16_step,
    |sum, left, right| {
        let high = |words| {
            vreinterpretq_f32_u32(vandq_u32(
                vreinterpretq_u32_f32(words),
                vdupq_n_u32(0xffff_0000),
            ))
        };
        let low = |words| vreinterpretq_f32_u32(vshlq_n_u32::<16>(vreinterpretq_u32_f32(words)));
        vfmaq_f32(
            vfmaq_f32(sum, high(left), high(right)),
            low(left),
            low(right),
        )
    }
);

kernel!(
    neon_int8,
    "neon",
    [float32x4_t; 4],
    int8_step,
    |sum, left, right| {
        // `left` is one word four times over, so its low half serves for both.
        let left = vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(vreinterpretq_u8_f32(left))));
        let right = vreinterpretq_s8_f32(right);
        let pairs = vpaddq_s16(
            vmulq_s16(left, vmovl_s8(vget_low_s8(right))),
            vmulq_s16(left, vmovl_high_s8(right)),
        );
        vreinterpretq_f32_s32(vpadalq_s16(vreinterpretq_s32_f32(sum), pairs))
    }
);
