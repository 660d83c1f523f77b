//! Borrowed blocks of row-major matrices.

use std::marker::PhantomData;
use std::ops::Range;

/// A block `[rows, columns]` of a row-major matrix.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// The matrix's values, from the block's first one on.
    pub values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    /// The distance between the starts of two neighbouring rows.
    pub stride: usize,
}

impl<'a> View<'a> {
    /// Views `values` as rows of `columns` values, with no gaps between them.
    #[inline(always)]
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        Self {
            values,
            rows: values.len() / columns,
            columns,
            stride: columns,
        }
    }

    /// Returns the values of one row.
    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [f32] {
        &self.values[row * self.stride..][..self.columns]
    }

    /// Returns a block of this block.
    #[inline(always)]
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let values = &self.values[rows.start * self.stride + columns.start..];
        Self {
            values,
            rows: rows.len(),
            columns: columns.len(),
            stride: self.stride,
        }
    }

    /// Returns some whole rows.
    pub fn rows(self, rows: Range<usize>) -> Self {
        self.block(rows, 0..self.columns)
    }
}

/// A mutable block of a row-major matrix. Unlike a slice it can be split between columns too, so
/// that threads can share a matrix either way.
///
/// Its invariant is that for `'a`, and for each of its rows, it has sole use of the `columns`
/// values from `start + row * stride` on.
pub struct ViewMut<'a> {
    start: *mut f32,
    rows: usize,
    columns: usize,
    stride: usize,
    borrowed: PhantomData<&'a mut [f32]>,
}

// SAFETY: a view stands for a set of `&mut [f32]`, which are `Send`.
unsafe impl Send for ViewMut<'_> {}

impl<'a> ViewMut<'a> {
    /// Views `values` as rows of `columns` values, with no gaps between them.
    #[inline(always)]
    pub fn new(values: &'a mut [f32], columns: usize) -> Self {
        let rows = values.len() / columns;
        Self {
            start: values.as_mut_ptr(),
            rows,
            columns,
            stride: columns,
            borrowed: PhantomData,
        }
    }

    /// Returns the number of rows.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Returns the number of columns.
    #[inline(always)]
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Returns the address of the first value, and the distance between rows.
    #[inline(always)]
    pub fn raw(&mut self) -> (*mut f32, usize) {
        (self.start, self.stride)
    }

    /// Returns the values of one row.
    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.rows);
        let start = self.start.wrapping_add(row * self.stride);
        // SAFETY: the view has sole use of this row, and stays borrowed while the slice lives.
        unsafe { std::slice::from_raw_parts_mut(start, self.columns) }
    }

    /// Borrows a block of this block.
    #[inline(always)]
    pub fn block(&mut self, rows: Range<usize>, columns: Range<usize>) -> ViewMut<'_> {
        self.part(rows, columns)
    }

    /// Returns the rows before `at`, and the rest.
    pub fn split_rows(mut self, at: usize) -> (Self, Self) {
        let above = self.split_off_top(at);
        (above, self)
    }

    /// Returns the rows before `at`, and keeps the rest.
    pub fn split_off_top(&mut self, at: usize) -> Self {
        let above = self.part(0..at, 0..self.columns);
        *self = self.part(at..self.rows, 0..self.columns);
        above
    }

    /// Returns the columns before `at`, and the rest.
    pub fn split_columns(self, at: usize) -> (Self, Self) {
        let left = self.part(0..self.rows, 0..at);
        let right = self.part(0..self.rows, at..self.columns);
        (left, right)
    }

    /// Returns a block without borrowing it. To keep the invariant, the caller must see to it that
    /// no two views that can be used at the same time overlap.
    #[inline(always)]
    fn part(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let offset = rows.start * self.stride + columns.start;
        Self {
            start: self.start.wrapping_add(offset),
            rows: rows.len(),
            columns: columns.len(),
            stride: self.stride,
            borrowed: PhantomData,
        }
    }
}

/// Cuts `0..total` into ranges of `step` indices. The last one may be shorter.
#[inline(always)]
pub fn pieces(total: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..total)
        .step_by(step)
        .map(move |start| start..total.min(start + step))
}
