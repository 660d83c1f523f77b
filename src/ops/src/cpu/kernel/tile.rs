//! The matmul kernel's loops, generic over the register type and the instruction that multiplies.

use std::hint::black_box;

use super::operands::{Left, PANEL_ROWS, Right};
use crate::cpu::prefetch::{CACHE_LINE_BYTES, CACHE_LINE_WORDS, prefetch_line};

/// The steps of the depth that an unrolled loop takes at a time.
const UNROLLED: usize = 4;

/// The operands of one call.
///
/// Its invariant, which [`super::Kernel::strip`] checks, is that they all cover `rows`, `columns`
/// and `right.depth`, and that `rows` is between 1 and 6.
pub struct Strip<'a> {
    pub left: Left<'a>,
    pub right: Right<'a>,
    pub rows: usize,
    pub columns: usize,
    pub addend: Option<Addend>,
    pub output: *mut f32,
    pub output_stride: usize,
    /// The first address to prefetch. It is never read, so any address will do.
    pub prefetch: *const u8,
    /// The bytes by which the prefetched address advances at each step of the depth.
    pub prefetch_step: usize,
}

/// The values `[rows, columns]` that are added to the finished sums.
#[derive(Clone, Copy)]
pub struct Addend {
    pub first: *const f32,
    /// It is zero for a bias, which every row shares.
    pub row_stride: usize,
}

/// A register of 32-bit words.
///
/// Each method may only be called on a CPU that has the register, and each address must be valid
/// for `LANES` words. It needs no more alignment than one word does.
pub trait Vector: Copy {
    const LANES: usize;
    unsafe fn splat(word: f32) -> Self;
    unsafe fn load(from: *const f32) -> Self;
    unsafe fn store(self, to: *mut f32);
    /// Adds the lanes as f32.
    unsafe fn add(self, other: Self) -> Self;
}

/// Multiplies a strip, in panels that are `VECTORS` registers wide.
///
/// `step(sum, left, right)` returns `sum + left · right`, and `scalar_step` does that for one word.
///
/// # Safety
/// The CPU has `V` and the instructions of `step`, and the invariant of [`Strip`] holds.
#[inline(always)]
pub unsafe fn multiply_strip<V: Vector, const VECTORS: usize>(
    strip: &Strip,
    step: impl Fn(V, V, V) -> V + Copy,
    scalar_step: impl Fn(f32, f32, f32) -> f32 + Copy,
) {
    // SAFETY: the caller's promise is passed on, and `ROWS` is the strip's own number of rows.
    unsafe {
        match strip.rows {
            1 => multiply_panels::<V, 1, VECTORS>(strip, step, scalar_step),
            2 => multiply_panels::<V, 2, VECTORS>(strip, step, scalar_step),
            3 => multiply_panels::<V, 3, VECTORS>(strip, step, scalar_step),
            4 => multiply_panels::<V, 4, VECTORS>(strip, step, scalar_step),
            5 => multiply_panels::<V, 5, VECTORS>(strip, step, scalar_step),
            _ => multiply_panels::<V, 6, VECTORS>(strip, step, scalar_step),
        }
    }
}

/// Where the next tile of a strip begins.
#[derive(Clone, Copy)]
struct Cursor<const ROWS: usize> {
    /// The first word of each row of the left operand.
    left_rows: [*const f32; ROWS],
    /// The right operand's first word in this column.
    right: *const f32,
    column: usize,
    prefetch: *const u8,
}

/// # Safety
/// As for [`multiply_strip`], and the strip has `ROWS` rows.
#[inline(always)]
unsafe fn multiply_panels<V: Vector, const ROWS: usize, const VECTORS: usize>(
    strip: &Strip,
    step: impl Fn(V, V, V) -> V + Copy,
    scalar_step: impl Fn(f32, f32, f32) -> f32 + Copy,
) {
    let left = strip.left.words.as_ptr();
    let left_rows = std::array::from_fn(|row| left.wrapping_add(row * strip.left.row_stride));
    let mut at = Cursor::<ROWS> {
        // Hide how the rows are related, so that the compiler indexes them all with one offset.
        // Otherwise it walks from row to row, which costs five additions at each step.
        left_rows: black_box(left_rows),
        right: strip.right.words.as_ptr(),
        column: 0,
        prefetch: strip.prefetch,
    };

    while strip.columns - at.column >= VECTORS * V::LANES {
        // SAFETY: a whole panel of columns is left, and the cursor is at its first word.
        at.column += unsafe { multiply_tile::<V, ROWS, VECTORS>(strip, at, step) };
        at.right = at.right.wrapping_add(strip.right.panel_stride);
        let prefetched_bytes = strip.prefetch_step * strip.right.depth;
        at.prefetch = at.prefetch.wrapping_add(prefetched_bytes);
    }

    // A last, partial panel is done in ever narrower tiles.
    while at.column < strip.columns {
        let remaining = strip.columns - at.column;
        // SAFETY: each tile is at most as wide as the remaining columns, which lie in one panel.
        let done = unsafe {
            if VECTORS > 2 && remaining >= 2 * V::LANES {
                multiply_tile::<V, ROWS, 2>(strip, at, step)
            } else if remaining >= V::LANES {
                multiply_tile::<V, ROWS, 1>(strip, at, step)
            } else {
                multiply_tile::<f32, ROWS, 1>(strip, at, scalar_step)
            }
        };
        at.column += done;
        at.right = at.right.wrapping_add(done);
    }
}

/// Computes one tile, whose `ROWS × VECTORS` sums stay in registers through the whole depth.
/// Returns its number of columns.
///
/// # Safety
/// As for [`multiply_panels`], and the tile's columns lie within the strip and within one panel.
#[inline(always)]
#[expect(
    clippy::needless_range_loop,
    reason = "constant index loops unroll into named registers"
)]
unsafe fn multiply_tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
    strip: &Strip,
    at: Cursor<ROWS>,
    step: impl Fn(V, V, V) -> V + Copy,
) -> usize {
    let column = at.column;

    // The output then arrives in the cache while the sums are computed.
    for row in 0..ROWS {
        for line in 0..(VECTORS * V::LANES).div_ceil(CACHE_LINE_WORDS) {
            let offset = row * strip.output_stride + column + line * CACHE_LINE_WORDS;
            prefetch_line(strip.output.wrapping_add(offset).cast());
        }
    }

    // SAFETY: the CPU has `V`. Rows stay below `ROWS`, steps below the depth, and columns within
    // the tile, all of which the strip's operands cover.
    unsafe {
        let sums = Sums::<V, ROWS, VECTORS>::new(strip, at);
        // With a constant stride, the steps of an unrolled loop share their additions. Only AVX2's
        // small tiles gain from that: a step is so short that those additions hold it up.
        let unrolls = V::LANES == 8 && UNROLLED * strip.prefetch_step <= CACHE_LINE_BYTES;
        let mut sums = match strip.left.depth_stride {
            1 if unrolls => sums.finish::<UNROLLED>(1, step),
            PANEL_ROWS if unrolls => sums.finish::<UNROLLED>(PANEL_ROWS, step),
            stride => sums.finish::<1>(stride, step),
        };

        if let Some(addend) = strip.addend {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let offset = row * addend.row_stride + column + vector * V::LANES;
                    sums[row][vector] = sums[row][vector].add(V::load(addend.first.add(offset)));
                }
            }
        }

        for row in 0..ROWS {
            for vector in 0..VECTORS {
                let offset = row * strip.output_stride + column + vector * V::LANES;
                sums[row][vector].store(strip.output.add(offset));
            }
        }
    }
    VECTORS * V::LANES
}

/// The sums of a tile, and how far along the depth they have come.
struct Sums<'a, V, const ROWS: usize, const VECTORS: usize> {
    values: [[V; VECTORS]; ROWS],
    strip: &'a Strip<'a>,
    at: Cursor<ROWS>,
    /// The distance from the first word of each left row to its next one.
    left_offset: usize,
}

#[expect(
    clippy::needless_range_loop,
    reason = "constant index loops unroll into named registers"
)]
impl<'a, V: Vector, const ROWS: usize, const VECTORS: usize> Sums<'a, V, ROWS, VECTORS> {
    /// # Safety
    /// The CPU has `V`.
    #[inline(always)]
    unsafe fn new(strip: &'a Strip<'a>, at: Cursor<ROWS>) -> Self {
        Self {
            // SAFETY: the caller vouches for the CPU.
            values: [[unsafe { V::splat(0.0) }; VECTORS]; ROWS],
            strip,
            at,
            left_offset: 0,
        }
    }

    /// Goes through the whole depth, `STEPS` at a time, and returns the sums.
    ///
    /// # Safety
    /// As for [`multiply_tile`], and `left_stride` is the left operand's depth stride.
    #[inline(always)]
    unsafe fn finish<const STEPS: usize>(
        mut self,
        left_stride: usize,
        step: impl Fn(V, V, V) -> V + Copy,
    ) -> [[V; VECTORS]; ROWS] {
        let depth = self.strip.right.depth;
        // SAFETY: both loops together take exactly as many steps as the depth has.
        unsafe {
            for _ in 0..depth / STEPS {
                self.advance::<STEPS>(left_stride, step);
            }
            for _ in 0..depth % STEPS {
                self.advance::<1>(left_stride, step);
            }
        }
        self.values
    }

    /// Takes `STEPS` steps of the depth, with one prefetch.
    ///
    /// # Safety
    /// As for [`Self::finish`], and the depth has that many steps left.
    #[inline(always)]
    unsafe fn advance<const STEPS: usize>(
        &mut self,
        left_stride: usize,
        step: impl Fn(V, V, V) -> V,
    ) {
        let at = &mut self.at;
        prefetch_line(at.prefetch);
        at.prefetch = at.prefetch.wrapping_add(STEPS * self.strip.prefetch_step);
        for _ in 0..STEPS {
            // SAFETY: the CPU has `V`, and the operands cover this step of the tile.
            unsafe {
                let mut right_words = [V::splat(0.0); VECTORS];
                for vector in 0..VECTORS {
                    right_words[vector] = V::load(at.right.add(vector * V::LANES));
                }
                for row in 0..ROWS {
                    let left_word = V::splat(*at.left_rows[row].add(self.left_offset));
                    for vector in 0..VECTORS {
                        let sum = &mut self.values[row][vector];
                        *sum = step(*sum, left_word, right_words[vector]);
                    }
                }
            }
            self.left_offset += left_stride;
            at.right = at.right.wrapping_add(self.strip.right.depth_stride);
        }
    }
}

/// Implements [`Vector`] for a register, from its four instructions.
macro_rules! implement_vector {
    (
        register: $register:ty,
        lanes: $lanes:literal,
        features: $features:literal,
        splat: $splat:ident,
        load: $load:ident,
        store: $store:ident,
        add: $add:ident,
    ) => {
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
                // SAFETY: the caller passes the address of `LANES` words, at any alignment.
                unsafe { $load(from) }
            }

            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn store(self, to: *mut f32) {
                // SAFETY: the caller passes the address of `LANES` words, at any alignment.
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

/// Defines a function that is [`multiply_strip`] for one register type and one `step`, compiled
/// with the CPU features that they need. `panel` gives the registers in one row of a tile.
///
/// The function may only be called on a CPU with those features, and with a valid [`Strip`].
macro_rules! define_kernel {
    (
        name: $name:ident,
        features: $features:literal,
        panel: [$register:ty; $vectors:literal],
        scalar_step: $scalar_step:ident,
        step: $step:expr,
    ) => {
        #[target_feature(enable = $features)]
        unsafe fn $name(strip: &super::tile::Strip) {
            let step = $step;
            // SAFETY: this function's features cover the register and the step, and the caller
            // vouches for the strip.
            unsafe { super::tile::multiply_strip::<$register, $vectors>(strip, step, $scalar_step) }
        }
    };
}
pub(super) use {define_kernel, implement_vector};
