//! Matrices on a GPU.
//!
//! Kernels take bare addresses. The methods that give those out first check the type and the
//! bounds, and the `unsafe` launches rely on that.

use std::ops::Range;
use std::sync::Arc;

use pipe_messages::Result;

use super::device::{Address, Element};
use super::memory::{Buffer, Pool};
use super::span::Span;
use crate::ParameterRange;
use crate::collective::Parts;

/// A row-major matrix with no gaps between its rows. A parameter buffer is one with one column.
///
/// Its invariant is that its buffer has room for all the rows.
pub struct Matrix {
    buffer: Buffer,
    element: Element,
    rows: usize,
    columns: usize,
}

impl Matrix {
    /// Returns a matrix whose values are unspecified.
    pub(super) fn new(
        pool: &Arc<Pool>,
        element: Element,
        rows: usize,
        columns: usize,
    ) -> Result<Self> {
        let buffer = pool.buffer(rows * columns * element.bytes())?;
        Ok(Self {
            buffer,
            element,
            rows,
            columns,
        })
    }

    /// Returns an f32 matrix that holds the row-major `values`.
    pub(super) fn upload(pool: &Arc<Pool>, values: &[f32], columns: usize) -> Result<Self> {
        Ok(Self {
            buffer: pool.upload(values)?,
            element: Element::F32,
            rows: values.len() / columns,
            columns,
        })
    }

    pub(super) fn element(&self) -> Element {
        self.element
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    pub(super) fn columns(&self) -> usize {
        self.columns
    }

    /// Returns the number of values.
    pub(super) fn length(&self) -> usize {
        self.rows * self.columns
    }

    /// Returns the whole matrix, for a kernel.
    pub(super) fn span(&self) -> Span {
        self.span_of(self.element, 0..self.length())
    }

    /// Returns the values in `range` for a kernel, after checking their type.
    pub(super) fn span_of(&self, element: Element, range: Range<usize>) -> Span {
        // A kernel takes a buffer of parameters as one long row.
        let row_length = if self.columns == 1 {
            range.len()
        } else {
            self.columns
        };
        let bytes = range.len() * element.bytes();
        Span::new(self.address_of(element, range), bytes, row_length)
    }

    /// Returns some `columns` of every row, for a kernel that is also told the stride.
    pub(super) fn span_of_columns(&self, columns: Range<usize>) -> Span {
        assert!(columns.end <= self.columns, "a matrix has the wrong shape");
        let address = self.address_of(self.element, columns.start..self.length());
        let bytes = self.rows * columns.len() * self.element.bytes();
        Span::new(address, bytes, self.columns).in_parts_of(columns.len())
    }

    /// Returns an address that is valid for the values in `range`, after checking their type.
    pub(super) fn address_of(&self, element: Element, range: Range<usize>) -> Address {
        assert_eq!(self.element, element, "a matrix has the wrong type");
        let bytes = self.byte_range(range);
        self.buffer.start().after(bytes.start)
    }

    /// Returns one f32 tensor in a buffer of parameters or gradients, for a kernel.
    pub(super) fn tensor(&self, tensor: ParameterRange) -> Span {
        let span = self.span_of(Element::F32, tensor.range());
        span.in_parts_of(tensor.columns)
    }

    /// Returns a bias among the parameters for a kernel, after checking that it has `width` values.
    pub(super) fn optional_bias(&self, bias: Option<ParameterRange>, width: usize) -> Span {
        let Some(bias) = bias else {
            return Span::NONE;
        };
        assert_eq!(bias.range().len(), width, "a bias has the wrong length");
        self.tensor(bias)
    }

    /// Returns the bytes that some values take, after checking that they lie within the matrix.
    fn byte_range(&self, values: Range<usize>) -> Range<usize> {
        assert!(
            values.start <= values.end && values.end <= self.length(),
            "a range passes the end of a matrix"
        );
        let value_bytes = self.element.bytes();
        values.start * value_bytes..values.end * value_bytes
    }

    /// Waits for all queued work, and returns the values as f32.
    pub(super) fn read(&self) -> Result<Vec<f32>> {
        match self.element {
            Element::F32 => self.buffer.download(self.length()),
            Element::Bf16 => {
                let stored: Vec<u16> = self.buffer.download(self.length())?;
                Ok(stored.into_iter().map(widen_bf16).collect())
            }
        }
    }

    /// Sets the values in `part` to zero.
    pub(super) fn clear(&mut self, part: Range<usize>) -> Result<()> {
        let bytes = self.byte_range(part);
        self.buffer.zero(bytes)
    }

    /// Copies `part` of `source` to the same place in this matrix.
    #[cfg(feature = "nccl")]
    pub(super) fn copy_part(&mut self, source: &Self, part: Range<usize>) -> Result<()> {
        assert_eq!(self.element, source.element);
        let bytes = self.byte_range(part);
        self.buffer.copy_from(bytes.start, &source.buffer, bytes)
    }

    /// Adds `rows` rows whose values are unspecified, and returns them for a kernel to fill.
    ///
    /// When its buffer is full, it takes twice the room.
    pub(super) fn grow(&mut self, rows: usize) -> Result<Span> {
        let own_length = self.length();
        let own_bytes = self.byte_range(0..own_length);
        let needed = (self.rows + rows) * self.columns * self.element.bytes();
        if needed > self.buffer.capacity() {
            let mut larger = self.buffer.pool().buffer(2 * needed)?;
            if own_length > 0 {
                larger.copy_from(0, &self.buffer, own_bytes)?;
            }
            self.buffer = larger;
        }
        self.rows += rows;
        Ok(self.span_of(self.element, own_length..self.length()))
    }
}

/// Returns the f32 with the same value. A bf16 is the upper half of it.
fn widen_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

impl Parts for Matrix {
    fn read_part(&self, start: usize, into: &mut [f32]) -> Result<()> {
        assert_eq!(self.element, Element::F32);
        let bytes = self.byte_range(start..start + into.len());
        let into = bytemuck::cast_slice_mut(into);
        self.buffer.read(bytes.start, into)
    }

    fn write_part(&mut self, start: usize, values: &[f32]) -> Result<()> {
        assert_eq!(self.element, Element::F32);
        let bytes = self.byte_range(start..start + values.len());
        self.buffer.write(bytes.start, bytemuck::cast_slice(values))
    }
}
