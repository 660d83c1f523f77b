//! The product's loop, generic over the vector type and the multiplying instruction.

use std::hint::black_box;

use super::{Left, Right};

/// One call's operands. [`super::Kernel::strip`] has checked that they cover `rows`, `columns` and the depth.
pub struct Strip<'a> {
    pub left: Left<'a>,
    pub right: Right<'a>,
    pub rows: usize,
    pub columns: usize,
    /// The first value to add, and the distance between its rows.
    pub start: Option<(*const f32, usize)>,
    pub output: *mut f32,
    pub output_stride: usize,
    /// Only ever prefetched, `ahead_step` bytes further at each step of the depth.
    pub ahead: *const u8,
    pub ahead_step: usize,
}

/// A register of 32-bit words. Callers must run on a CPU that has it, and pass addresses of `LANES` words.
pub trait Vector: Copy {
    const LANES: usize;
    unsafe fn splat(word: f32) -> Self;
    unsafe fn load(from: *const f32) -> Self;
    unsafe fn store(self, to: *mut f32);
    unsafe fn add(self, other: Self) -> Self;
}

/// Multiplies a strip, in panels of `VECTORS` registers. `step` is `sum + left · right`, and `scalar` its plain twin.
///
/// # Safety
/// The CPU has `V` and the instructions of `step`, and the strip's operands are as [`Strip`] says.
#[inline(always)]
pub unsafe fn run<V: Vector, const VECTORS: usize>(
    strip: &Strip,
    step: impl Fn(V, V, V) -> V + Copy,
    scalar: impl Fn(f32, f32, f32) -> f32 + Copy,
) {
    // SAFETY: the caller's promise is passed on, with the strip's own number of rows.
    unsafe {
        match strip.rows {
            1 => panels::<V, 1, VECTORS>(strip, step, scalar),
            2 => panels::<V, 2, VECTORS>(strip, step, scalar),
            3 => panels::<V, 3, VECTORS>(strip, step, scalar),
            4 => panels::<V, 4, VECTORS>(strip, step, scalar),
            5 => panels::<V, 5, VECTORS>(strip, step, scalar),
            _ => panels::<V, 6, VECTORS>(strip, step, scalar),
        }
    }
}

#[inline(always)]
unsafe fn panels<V: Vector, const ROWS: usize, const VECTORS: usize>(
    strip: &Strip,
    step: impl Fn(V, V, V) -> V + Copy,
    scalar: impl Fn(f32, f32, f32) -> f32 + Copy,
) {
    // Hidden from the compiler, the rows share one offset. Else it walks from row to row, at five additions a step.
    let left: [_; ROWS] = black_box(std::array::from_fn(|row| {
        strip
            .left
            .words
            .as_ptr()
            .wrapping_add(row * strip.left.row_stride)
    }));
    let (mut column, mut right, mut ahead) = (0, strip.right.words.as_ptr(), strip.ahead);
    // SAFETY: each tile ends at or before `strip.columns`, and `right` is its first word within its panel.
    unsafe {
        while strip.columns - column >= VECTORS * V::LANES {
            tile::<V, ROWS, VECTORS>(strip, (left, right), column, ahead, step);
            column += VECTORS * V::LANES;
            right = right.wrapping_add(strip.right.panel_stride);
            ahead = ahead.wrapping_add(strip.ahead_step * strip.right.depth);
        }
        while column < strip.columns {
            let done = if VECTORS > 2 && strip.columns - column >= 2 * V::LANES {
                tile::<V, ROWS, 2>(strip, (left, right), column, ahead, step)
            } else if strip.columns - column >= V::LANES {
                tile::<V, ROWS, 1>(strip, (left, right), column, ahead, step)
            } else {
                tile::<f32, ROWS, 1>(strip, (left, right), column, ahead, scalar)
            };
            column += done;
            right = right.wrapping_add(done);
        }
    }
}

/// Keeps `ROWS × VECTORS` sums in registers through the whole depth. Returns the number of columns done.
#[inline(always)]
#[expect(
    clippy::needless_range_loop,
    reason = "constant index loops unroll into named registers"
)]
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
    strip: &Strip,
    (left, mut right): ([*const f32; ROWS], *const f32),
    column: usize,
    mut ahead: *const u8,
    step: impl Fn(V, V, V) -> V,
) -> usize {
    let mut offset = 0;
    // SAFETY: rows stay below `ROWS`, steps below the depth and columns within the tile, which the caller covers.
    unsafe {
        for row in 0..ROWS {
            for line in 0..(VECTORS * V::LANES).div_ceil(16) {
                prefetch(
                    strip
                        .output
                        .wrapping_add(row * strip.output_stride + column + line * 16)
                        .cast(),
                );
            }
        }
        let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
        for _ in 0..strip.right.depth {
            prefetch(ahead);
            let mut columns = [V::splat(0.0); VECTORS];
            for vector in 0..VECTORS {
                columns[vector] = V::load(right.add(vector * V::LANES));
            }
            for row in 0..ROWS {
                let word = V::splat(*left[row].add(offset));
                for vector in 0..VECTORS {
                    sums[row][vector] = step(sums[row][vector], word, columns[vector]);
                }
            }
            offset += strip.left.depth_stride;
            right = right.wrapping_add(strip.right.depth_stride);
            ahead = ahead.wrapping_add(strip.ahead_step);
        }
        if let Some((start, stride)) = strip.start {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let earlier = V::load(start.add(row * stride + column + vector * V::LANES));
                    sums[row][vector] = sums[row][vector].add(earlier);
                }
            }
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                sums[row][vector].store(
                    strip
                        .output
                        .add(row * strip.output_stride + column + vector * V::LANES),
                );
            }
        }
    }
    VECTORS * V::LANES
}

/// Asks for a line in the second-level cache.
#[inline(always)]
fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address, and every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}

/// Implements [`Vector`] from a register's four instructions.
macro_rules! vector {
    ($register:ty, $lanes:literal, $features:literal, $splat:ident, $load:ident, $store:ident, $add:ident) => {
        impl super::tile::Vector for $register {
            const LANES: usize = $lanes;

            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn splat(word: f32) -> Self {
                $splat(word)
            }

            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn load(from: *const f32) -> Self {
                // SAFETY: the caller passes the address of `LANES` words, which need no alignment.
                unsafe { $load(from) }
            }

            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn store(self, to: *mut f32) {
                // SAFETY: as for `load`.
                unsafe { $store(to, self) }
            }

            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn add(self, other: Self) -> Self {
                $add(self, other)
            }
        }
    };
}

/// Defines [`run`] for one register type and multiplying instruction, compiled with the features that they need.
macro_rules! kernel {
    ($name:ident, $features:literal, [$register:ty; $vectors:literal], $scalar:ident, $step:expr) => {
        #[target_feature(enable = $features)]
        unsafe fn $name(strip: &super::tile::Strip) {
            let step = $step;
            // SAFETY: this function's features cover the register and the step; the caller vouches for the strip.
            unsafe { super::tile::run::<$register, $vectors>(strip, step, $scalar) }
        }
    };
}
pub(super) use {kernel, vector};
