//! Borrowed blocks of row-major matrices.

use std::marker::PhantomData;
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct View<'a> {
    /// From the block's first value on.
    pub values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    pub stride: usize,
}

impl<'a> View<'a> {
    #[inline(always)]
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        Self {
            values,
            rows: values.len() / columns,
            columns,
            stride: columns,
        }
    }

    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [f32] {
        &self.values[row * self.stride..][..self.columns]
    }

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

    pub fn rows(self, rows: Range<usize>) -> Self {
        self.block(rows, 0..self.columns)
    }
}

/// Unlike a slice, it can be split between columns, so that threads can share a matrix either way.
///
/// It has sole use, for `'a`, of the `columns` values from `start + row * stride` on, for each of its rows.
pub struct ViewMut<'a> {
    start: *mut f32,
    rows: usize,
    columns: usize,
    stride: usize,
    borrowed: PhantomData<&'a mut [f32]>,
}

// SAFETY: it stands for a set of `&mut [f32]`, which are `Send`.
unsafe impl Send for ViewMut<'_> {}

impl<'a> ViewMut<'a> {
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

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The first value's address, and the distance between rows.
    #[inline(always)]
    pub fn raw(&mut self) -> (*mut f32, usize) {
        (self.start, self.stride)
    }

    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.rows);
        // SAFETY: the row is one of those that the view has sole use of, and the view stays borrowed.
        unsafe {
            std::slice::from_raw_parts_mut(self.start.wrapping_add(row * self.stride), self.columns)
        }
    }

    #[inline(always)]
    pub fn block(&mut self, rows: Range<usize>, columns: Range<usize>) -> ViewMut<'_> {
        self.part(rows, columns)
    }

    pub fn split_rows(self, at: usize) -> (Self, Self) {
        (
            self.part(0..at, 0..self.columns),
            self.part(at..self.rows, 0..self.columns),
        )
    }

    pub fn split_columns(self, at: usize) -> (Self, Self) {
        (
            self.part(0..self.rows, 0..at),
            self.part(0..self.rows, at..self.columns),
        )
    }

    /// Callers see to it that the parts which live at one time do not overlap.
    #[inline(always)]
    fn part(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let start = self
            .start
            .wrapping_add(rows.start * self.stride + columns.start);
        Self {
            start,
            rows: rows.len(),
            columns: columns.len(),
            stride: self.stride,
            borrowed: PhantomData,
        }
    }
}

/// `0..total` in pieces of `step`.
#[inline(always)]
pub fn pieces(total: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..total)
        .step_by(step)
        .map(move |start| start..total.min(start + step))
}
