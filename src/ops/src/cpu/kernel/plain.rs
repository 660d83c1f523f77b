//! One word at a time: the path for any CPU, and the last few columns of every other.

use super::tile::{self, Strip, Vector};
use super::{Kernel, Precision};

pub fn kernel(precision: Precision) -> Kernel {
    // SAFETY: plain code needs no feature, and the strip is the caller's to vouch for.
    let run: unsafe fn(&Strip) = unsafe {
        match precision {
            Precision::F32 => |strip| tile::run::<f32, 8>(strip, f32_step, f32_step),
            Precision::Bf16 => |strip| tile::run::<f32, 8>(strip, bf16_step, bf16_step),
            Precision::Int8 => |strip| tile::run::<f32, 8>(strip, int8_step, int8_step),
        }
    };
    Kernel {
        run,
        panel: 8,
        weight_limit: 127.0,
    }
}

#[inline(always)]
pub fn f32_step(sum: f32, left: f32, right: f32) -> f32 {
    sum + left * right
}

#[inline(always)]
pub fn bf16_step(sum: f32, left: f32, right: f32) -> f32 {
    let high = |word: f32| f32::from_bits(word.to_bits() & 0xffff_0000);
    let low = |word: f32| f32::from_bits(word.to_bits() << 16);
    sum + high(left) * high(right) + low(left) * low(right)
}

/// The left bytes are unsigned, and the right ones signed.
#[inline(always)]
pub fn int8_step(sum: f32, left: f32, right: f32) -> f32 {
    let bytes = left.to_le_bytes().into_iter().zip(right.to_le_bytes());
    let products: i32 = bytes
        .map(|(left, right)| i32::from(left) * i32::from(right as i8))
        .sum();
    f32::from_bits(sum.to_bits().wrapping_add_signed(products))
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
