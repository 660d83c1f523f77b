//! The innermost matrix product.
//!
//! Operands are 32-bit words that hold one f32, two bf16 or four bytes, neighbours along the summed dimension. So one
//! loop serves every precision, and only the instruction that multiplies two words differs.

#[cfg(target_arch = "aarch64")]
mod neon;
mod plain;
mod tile;
#[cfg(test)]
mod wide;
#[cfg(target_arch = "x86_64")]
mod x86;

use super::Precision;
use super::path::{CpuPath, Instructions};
use super::view::{View, ViewMut};
use tile::Strip;

/// The most rows that one call multiplies.
pub const STRIP: usize = 6;

/// `[rows, depth]`, in either order.
#[derive(Clone, Copy)]
pub struct Left<'a> {
    pub words: &'a [f32],
    pub row_stride: usize,
    pub depth_stride: usize,
}

impl<'a> Left<'a> {
    #[inline(always)]
    pub fn rows_of(view: View<'a>) -> Self {
        Self {
            words: view.values,
            row_stride: view.stride,
            depth_stride: 1,
        }
    }

    #[inline(always)]
    pub fn columns_of(view: View<'a>) -> Self {
        Self {
            words: view.values,
            row_stride: 1,
            depth_stride: view.stride,
        }
    }

    #[inline(always)]
    pub fn below(self, rows: usize) -> Self {
        Self {
            words: &self.words[rows * self.row_stride..],
            ..self
        }
    }
}

/// `[depth, columns]`, as panels of [`Kernel::panel`] columns.
#[derive(Clone, Copy)]
pub struct Right<'a> {
    pub words: &'a [f32],
    pub depth: usize,
    pub depth_stride: usize,
    pub panel_stride: usize,
}

/// What the products are added to.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    Bias(&'a [f32]),
    Output,
}

#[derive(Clone, Copy)]
pub struct Kernel {
    run: unsafe fn(&Strip),
    /// The columns whose sums fit in the registers.
    pub panel: usize,
    /// The largest int8 weight. Most paths add two byte products in 16 bits, which leaves weights 7.
    pub weight_limit: f32,
}

impl Kernel {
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

    /// A row-major matrix as it lies.
    #[inline(always)]
    pub fn unpacked<'a>(self, view: View<'a>) -> Right<'a> {
        Right {
            words: view.values,
            depth: view.rows,
            depth_stride: view.stride,
            panel_stride: self.panel,
        }
    }

    /// `output = start + left · right`, for at most [`STRIP`] rows. Meanwhile it draws `ahead` into the cache.
    ///
    /// With int8 the output is the bits of an i32, and `start` must be zero.
    #[inline(always)]
    pub fn strip(self, left: Left, right: Right, start: Start, mut output: ViewMut, ahead: &[f32]) {
        let (rows, columns, depth) = (output.rows(), output.columns(), right.depth);
        assert!(
            (1..=STRIP).contains(&rows)
                && columns > 0
                && depth > 0
                && right.panel_stride >= self.panel
        );
        assert!((rows - 1) * left.row_stride + (depth - 1) * left.depth_stride < left.words.len());
        let (last_panel, last_column) = (
            (columns - 1) >> self.panel.trailing_zeros(),
            (columns - 1) & (self.panel - 1),
        );
        assert!(
            last_panel * right.panel_stride + (depth - 1) * right.depth_stride + last_column
                < right.words.len()
        );
        let (output, output_stride) = output.raw();
        let start = match start {
            Start::Zero => None,
            Start::Bias(bias) => Some((bias[..columns].as_ptr(), 0)),
            Start::Output => Some((output.cast_const(), output_stride)),
        };
        let ahead_step = if ahead.is_empty() {
            0
        } else {
            size_of_val(ahead)
                .div_ceil((last_panel + 1) * depth)
                .min(64)
        };
        let ahead = if ahead.is_empty() { left.words } else { ahead }
            .as_ptr()
            .cast();
        let strip = Strip {
            left,
            right,
            rows,
            columns,
            start,
            output,
            output_stride,
            ahead,
            ahead_step,
        };
        // SAFETY: the assertions cover the last word that is read of each operand, the output is the view's own,
        // and `run` was chosen for a path that this machine has.
        unsafe { (self.run)(&strip) }
    }

    /// [`Self::strip`] for any number of rows of operands that are in the cache.
    #[inline(always)]
    pub fn multiply(self, left: Left, right: View, start: Start, mut output: ViewMut) {
        let mut row = 0;
        while row < output.rows() {
            let strip = output.block(row..output.rows().min(row + STRIP), 0..output.columns());
            self.strip(left.below(row), self.unpacked(right), start, strip, &[]);
            row += STRIP;
        }
    }
}

/// `to[column][row] = from[row][column]`. Where `to` is wider than that needs, the rest of it is unspecified.
pub fn transpose(path: CpuPath, from: View, mut to: ViewMut) {
    assert!(to.rows() == from.columns && to.columns() >= from.rows);
    let (rows_done, columns_done) = match path.0 {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: both paths have AVX2.
        Instructions::Avx2 | Instructions::Avx512 { .. } => unsafe {
            x86::transpose_blocks(from, &mut to)
        },
        _ => (0, 0),
    };
    let first_column = if rows_done >= from.rows {
        columns_done
    } else {
        0
    };
    for column in first_column..from.columns {
        let first_row = if column < columns_done { rows_done } else { 0 };
        for (row, target) in to.row(column)[..from.rows]
            .iter_mut()
            .enumerate()
            .skip(first_row)
        {
            *target = from.values[row * from.stride + column];
        }
    }
}
