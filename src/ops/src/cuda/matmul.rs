//! Matrix multiplication by cuBLAS, on views whose type proves their bounds.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Gemm, Operand, int};
use super::matrix::Matrix;
use crate::{ParameterRange, Weights};

/// A row-major part of a matrix, or its transpose. Every value of it lies in that matrix.
#[derive(Clone, Copy)]
pub struct View<'a> {
    matrix: &'a Matrix,
    /// The rows as they are stored. Their length is the stride.
    stored: ParameterRange,
    /// How many values of each stored row belong to the view.
    columns: usize,
    transposed: bool,
}

/// What a matmul does with the values that its output already holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Overwrite,
    Accumulate,
}

impl Matrix {
    pub(super) fn view(&self) -> View<'_> {
        self.view_rows(0, self.rows())
    }

    pub(super) fn view_rows(&self, first: usize, rows: usize) -> View<'_> {
        self.view_slot(ParameterRange {
            offset: first * self.columns(),
            rows,
            columns: self.columns(),
        })
    }

    pub(super) fn view_slot(&self, slot: ParameterRange) -> View<'_> {
        assert!(
            slot.range().end <= self.length(),
            "a view passes the end of its matrix"
        );
        View {
            matrix: self,
            stored: slot,
            columns: slot.columns,
            transposed: false,
        }
    }
}

impl Weights<Cuda> {
    /// Returns a weight in the precision that matmuls read.
    pub(super) fn view(&self, slot: ParameterRange) -> View<'_> {
        self.packed.as_ref().unwrap_or(&self.values).view_slot(slot)
    }
}

impl View<'_> {
    pub fn first_columns(self, columns: usize) -> Self {
        assert!(!self.transposed && columns <= self.columns);
        Self { columns, ..self }
    }

    pub fn transposed(self) -> Self {
        Self {
            transposed: !self.transposed,
            ..self
        }
    }

    /// Returns the rows and columns, after any transposition.
    fn shape(self) -> [usize; 2] {
        if self.transposed {
            [self.columns, self.stored.rows]
        } else {
            [self.stored.rows, self.columns]
        }
    }

    /// cuBLAS is column-major, so it sees each of our matrices as its transpose.
    fn operand(self) -> Result<Operand> {
        let element = self.matrix.element();
        Ok(Operand {
            address: self.matrix.address_of(element, self.stored.range()),
            element,
            leading: int(self.stored.columns)?,
            transposed: self.transposed,
        })
    }
}

impl Cuda {
    /// Computes `left · right` into `output`. To cuBLAS that is `outputᵀ = rightᵀ · leftᵀ`.
    pub(super) fn matmul(&self, output: View, left: View, right: View, mode: Output) -> Result<()> {
        let [rows, columns] = output.shape();
        let depth = left.shape()[1];
        assert!(!output.transposed && left.shape()[0] == rows && right.shape() == [depth, columns]);
        let gemm = Gemm {
            a: right.operand()?,
            b: left.operand()?,
            c: output.operand()?,
            m: int(columns)?,
            n: int(rows)?,
            k: int(depth)?,
            beta: if mode == Output::Accumulate { 1.0 } else { 0.0 },
        };
        // SAFETY: each view lies in a live matrix, and the shapes agree.
        self.enqueue("product", |device| unsafe { device.gemm(&gemm) })
    }
}
