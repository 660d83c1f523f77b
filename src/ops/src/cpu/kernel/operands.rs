//! The operands of the matmul kernel. All strides are counted in words.

use crate::cpu::view::View;

/// The rows of a transposed left operand that are packed side by side. They make whole strips of the
/// kernel, and whole cache lines.
pub const PANEL_ROWS: usize = 48;

/// The left operand, `[rows, depth]`. It may be stored by rows or by columns.
#[derive(Clone, Copy)]
pub struct Left<'a> {
    pub words: &'a [f32],
    pub row_stride: usize,
    pub depth_stride: usize,
}

impl<'a> Left<'a> {
    /// Takes a view `[rows, depth]`.
    #[inline(always)]
    pub fn rows_of(view: View<'a>) -> Self {
        Self {
            words: view.values,
            row_stride: view.stride,
            depth_stride: 1,
        }
    }

    /// Takes the transpose of a view `[depth, rows]`.
    #[inline(always)]
    pub fn columns_of(view: View<'a>) -> Self {
        Self {
            words: view.values,
            row_stride: 1,
            depth_stride: view.stride,
        }
    }

    /// Returns the operand without its first `rows` rows.
    #[inline(always)]
    pub fn below(self, rows: usize) -> Self {
        Self {
            words: &self.words[rows * self.row_stride..],
            ..self
        }
    }
}

/// The right operand, `[depth, columns]`, cut into panels of the kernel's width.
#[derive(Clone, Copy)]
pub struct Right<'a> {
    pub words: &'a [f32],
    /// The depth, counted in words.
    pub depth: usize,
    /// The distance between two rows of one panel.
    pub depth_stride: usize,
    /// The distance between the starts of two panels.
    pub panel_stride: usize,
}

/// What a matmul's result is added to.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    /// One value for each column.
    Bias(&'a [f32]),
    /// The values that the output already holds.
    Output,
}
