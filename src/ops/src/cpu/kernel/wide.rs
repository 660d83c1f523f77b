//! AVX-512's tiles in plain code, so that they are tested on every machine.

use std::array::from_fn;

use super::plain::{bf16_step, f32_step, int8_step};
use super::tile::{self, Strip, Vector};
use super::{Kernel, Precision};
use crate::cpu::simd::wide::Sixteen;

pub fn kernel(precision: Precision) -> Kernel {
    let run = match precision {
        Precision::F32 => |strip: &Strip| run(strip, f32_step),
        Precision::Bf16 => |strip: &Strip| run(strip, bf16_step),
        Precision::Int8 => |strip: &Strip| run(strip, int8_step),
    };
    Kernel {
        run,
        panel: 64,
        weight_limit: 127.0,
    }
}

fn run(strip: &Strip, scalar: fn(f32, f32, f32) -> f32) {
    let step = |sum: Sixteen, left: Sixteen, right: Sixteen| {
        from_fn(|lane| scalar(sum[lane], left[lane], right[lane]))
    };
    // SAFETY: plain code needs no feature, and this is only called as a kernel, on a strip that was checked.
    unsafe { tile::run::<Sixteen, 4>(strip, step, scalar) }
}

impl Vector for Sixteen {
    const LANES: usize = 16;

    unsafe fn splat(word: f32) -> Self {
        [word; 16]
    }

    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller passes the address of 16 words.
        unsafe { *from.cast() }
    }

    unsafe fn store(self, to: *mut f32) {
        // SAFETY: as for `load`.
        unsafe { *to.cast() = self }
    }

    unsafe fn add(self, other: Self) -> Self {
        from_fn(|lane| self[lane] + other[lane])
    }
}
