//! The matmul kernel with AVX-512's tiles in scalar code, so that they are tested on every machine.

use std::array::from_fn;

use super::plain::{bf16_step, f32_step, int8_step};
use super::tile::{Strip, Vector, multiply_strip};
use super::{EIGHT_BIT_LIMIT, Kernel, STRIP};
use crate::cpu::Precision;
use crate::cpu::simd::wide::F32x16;

/// Returns the kernel of the `wide` path for a precision.
pub fn kernel(precision: Precision) -> Kernel {
    let run = match precision {
        Precision::F32 => |strip: &Strip| run(strip, f32_step),
        Precision::Bf16 => |strip: &Strip| run(strip, bf16_step),
        Precision::Int8 => |strip: &Strip| run(strip, int8_step),
    };
    Kernel {
        run,
        panel: 64,
        strip_rows: STRIP,
        weight_limit: EIGHT_BIT_LIMIT,
    }
}

fn run(strip: &Strip, scalar_step: fn(f32, f32, f32) -> f32) {
    let step = |sum: F32x16, left: F32x16, right: F32x16| {
        from_fn(|lane| scalar_step(sum[lane], left[lane], right[lane]))
    };
    // SAFETY: scalar code needs no CPU feature, and this is only called through `Kernel::run`, with
    // a strip that has been checked.
    unsafe { multiply_strip::<F32x16, 4>(strip, step, scalar_step) }
}

impl Vector for F32x16 {
    const LANES: usize = 16;

    unsafe fn splat(word: f32) -> Self {
        [word; 16]
    }

    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller passes the address of 16 words.
        unsafe { *from.cast() }
    }

    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller passes the address of 16 words.
        unsafe { *to.cast() = self }
    }

    unsafe fn add(self, other: Self) -> Self {
        from_fn(|lane| self[lane] + other[lane])
    }
}
