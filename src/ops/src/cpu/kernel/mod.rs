//! The matmul kernel: the innermost loop of `output = start + left · right`.
//!
//! `left` is `[rows, depth]`, and `right` is `[depth, columns]`. One call computes a *strip* of up
//! to six rows. It does so a *panel* of columns at a time, and keeps the sums of that *tile* in
//! registers through the whole depth.
//!
//! Operands are 32-bit *words* that hold one f32, two bf16 or four bytes, which are neighbours
//! along the depth. So the loop in [`tile`] serves every precision, and only the instruction that
//! multiplies two words differs.

#[cfg(target_arch = "aarch64")]
mod neon;
mod operands;
mod plain;
mod tile;
mod transpose;
#[cfg(test)]
mod wide;
#[cfg(target_arch = "x86_64")]
mod x86;

use super::Precision;
use super::path::{CpuPath, Instructions};
use super::prefetch::CACHE_LINE_BYTES;
use super::view::{View, ViewMut};
pub use operands::{Left, PANEL_ROWS, Right, Start};
use tile::{Addend, Strip};
pub use transpose::{TRANSPOSE_BLOCK, transpose};

/// The most rows that one call multiplies.
pub const STRIP: usize = 6;

/// The largest int8 weight, where products of bytes are summed in 32 bits.
const EIGHT_BIT_LIMIT: f32 = 127.0;
/// The largest int8 weight, where two products are first summed in 16 bits and must not overflow.
const SEVEN_BIT_LIMIT: f32 = 63.0;

/// The kernel for one CPU path and one precision.
#[derive(Clone, Copy)]
pub struct Kernel {
    /// It needs the instructions of the path that the kernel was made for.
    run: unsafe fn(&Strip),
    /// The number of columns in a panel, which is a power of two.
    pub panel: usize,
    /// The rows of a strip that it is fastest with, which are at most [`STRIP`].
    pub strip_rows: usize,
    /// The largest magnitude that an int8 weight may have.
    pub weight_limit: f32,
}

impl Kernel {
    /// Chooses the kernel for a path and a precision.
    pub fn new(path: CpuPath, precision: Precision) -> Self {
        match path.0 {
            Instructions::Plain => plain::kernel(precision),
            #[cfg(test)]
            Instructions::Wide => wide::kernel(precision),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => x86::avx2_kernel(precision),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 { vnni, bf16 } => x86::avx512_kernel(precision, vnni, bf16),
            #[cfg(target_arch = "aarch64")]
            Instructions::Neon => neon::kernel(precision),
        }
    }

    /// Computes `output = start + left · right` for any number of rows.
    ///
    /// It neither packs nor prefetches, so it suits operands that are already in the cache.
    #[inline(always)]
    pub fn multiply(self, left: Left, right: View, start: Start, mut output: ViewMut) {
        let right = Right {
            words: right.values,
            depth: right.rows,
            depth_stride: right.stride,
            panel_stride: self.panel,
        };
        let mut row = 0;
        while row < output.rows() {
            let end = output.rows().min(row + STRIP);
            let strip = output.block(row..end, 0..output.columns());
            self.strip(left.below(row), right, start, strip, &[]);
            row += STRIP;
        }
    }

    /// Computes `output = start + left · right` for at most [`STRIP`] rows, and meanwhile draws
    /// `prefetch` into the cache.
    ///
    /// In int8 each output holds the bits of an i32, and `start` must be [`Start::Zero`].
    #[inline(always)]
    pub fn strip(
        self,
        left: Left,
        right: Right,
        start: Start,
        mut output: ViewMut,
        prefetch: &[f32],
    ) {
        let rows = output.rows();
        let columns = output.columns();
        let depth = right.depth;
        assert!((1..=STRIP).contains(&rows) && columns > 0 && depth > 0);
        assert!(right.panel_stride >= self.panel);

        let last_left_word = (rows - 1) * left.row_stride + (depth - 1) * left.depth_stride;
        assert!(last_left_word < left.words.len());

        // The panel is a power of two, so a shift and a mask can replace a slow division.
        let last_panel = (columns - 1) >> self.panel.trailing_zeros();
        let last_column = (columns - 1) & (self.panel - 1);
        let last_right_word =
            last_panel * right.panel_stride + (depth - 1) * right.depth_stride + last_column;
        assert!(last_right_word < right.words.len());

        let (output, output_stride) = output.raw();
        let addend = match start {
            Start::Zero => None,
            Start::Bias(bias) => Some(Addend {
                first: bias[..columns].as_ptr(),
                row_stride: 0,
            }),
            Start::Output => Some(Addend {
                first: output.cast_const(),
                row_stride: output_stride,
            }),
        };

        // The loop prefetches at every step, to save a branch. With nothing to fetch, it is given
        // an address that is in the cache anyway.
        let (prefetch, prefetch_step) = if prefetch.is_empty() {
            (left.words, 0)
        } else {
            let steps = (last_panel + 1) * depth;
            let bytes_per_step = size_of_val(prefetch).div_ceil(steps);
            (prefetch, bytes_per_step.min(CACHE_LINE_BYTES))
        };

        let strip = Strip {
            left,
            right,
            rows,
            columns,
            addend,
            output,
            output_stride,
            prefetch: prefetch.as_ptr().cast(),
            prefetch_step,
        };
        // SAFETY: the assertions cover the last word that is read of each operand, the view has
        // sole use of the output, and `run` was chosen for a `CpuPath`, which this CPU has.
        unsafe { (self.run)(&strip) }
    }
}
