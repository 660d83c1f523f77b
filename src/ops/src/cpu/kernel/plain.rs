//! The matmul kernel that takes one word at a time.
//!
//! It runs on any CPU. The other kernels also use its steps, for their last few columns.

use super::tile::{Strip, Vector, multiply_strip};
use super::{EIGHT_BIT_LIMIT, Kernel, STRIP};
use crate::cpu::Precision;

const PANEL: usize = 8;

/// Returns the scalar kernel for a precision.
pub fn kernel(precision: Precision) -> Kernel {
    // SAFETY: scalar code needs no CPU feature. The closures are only called as `unsafe fn`, whose
    // caller vouches for the strip.
    let run: unsafe fn(&Strip) = unsafe {
        match precision {
            Precision::F32 => |strip| multiply_strip::<f32, PANEL>(strip, f32_step, f32_step),
            Precision::Bf16 => |strip| multiply_strip::<f32, PANEL>(strip, bf16_step, bf16_step),
            Precision::Int8 => |strip| multiply_strip::<f32, PANEL>(strip, int8_step, int8_step),
        }
    };
    Kernel {
        run,
        panel: PANEL,
        strip_rows: STRIP,
        weight_limit: EIGHT_BIT_LIMIT,
    }
}

/// Returns `sum + left · right`.
#[inline(always)]
pub fn f32_step(sum: f32, left: f32, right: f32) -> f32 {
    sum + left * right
}

/// Adds the dot product of two words of two bf16 values to `sum`.
#[inline(always)]
pub fn bf16_step(sum: f32, left: f32, right: f32) -> f32 {
    let high = |word: f32| f32::from_bits(word.to_bits() & 0xffff_0000);
    let low = |word: f32| f32::from_bits(word.to_bits() << 16);
    sum + high(left) * high(right) + low(left) * low(right)
}

/// Adds the dot product of two words of four bytes to `sum`, which holds the bits of an i32.
///
/// The left bytes are unsigned, and the right ones signed.
#[inline(always)]
pub fn int8_step(sum: f32, left: f32, right: f32) -> f32 {
    let bytes = left.to_le_bytes().into_iter().zip(right.to_le_bytes());
    let dot_product: i32 = bytes
        .map(|(left, right)| i32::from(left) * i32::from(right as i8))
        .sum();
    f32::from_bits(sum.to_bits().wrapping_add_signed(dot_product))
}

impl Vector for f32 {
    const LANES: usize = 1;

    #[inline(always)]
    unsafe fn splat(word: f32) -> Self {
        word
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller passes the address of a word.
        unsafe { *from }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller passes the address of a word.
        unsafe { *to = self }
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        self + other
    }
}
