//! Matmuls by cuBLAS. Their operands are views, whose bounds are checked when they are made.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Gemm, Operand, int};
use super::matrix::Matrix;
use crate::{ParameterRange, Weights};

/// A row-major block of a matrix, or that block's transpose.
///
/// Its invariant is that all its values lie within the matrix.
#[derive(Clone, Copy)]
pub struct View<'a> {
    matrix: &'a Matrix,
    /// The whole rows that the block lies in. Their length is the stride.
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
    /// Views the whole matrix.
    pub(super) fn view(&self) -> View<'_> {
        self.view_rows(0, self.rows())
    }

    /// Views `rows` whole rows, from the row `first` on.
    pub(super) fn view_rows(&self, first: usize, rows: usize) -> View<'_> {
        self.view_slot(ParameterRange {
            offset: first * self.columns(),
            rows,
            columns: self.columns(),
        })
    }

    /// Views one tensor in a buffer of parameters or gradients.
    pub(super) fn view_slot(&self, tensor: ParameterRange) -> View<'_> {
        assert!(
            tensor.range().end <= self.length(),
            "a view passes the end of its matrix"
        );
        View {
            matrix: self,
            stored: tensor,
            columns: tensor.columns,
            transposed: false,
        }
    }
}

impl Weights<Cuda> {
    /// Views a weight matrix in the precision that matmuls read.
    pub(super) fn view(&self, tensor: ParameterRange) -> View<'_> {
        let values = self.packed.as_ref().unwrap_or(&self.values);
        values.view_slot(tensor)
    }
}

impl View<'_> {
    /// Narrows the view to its first `columns` columns. It must not be transposed.
    pub fn first_columns(self, columns: usize) -> Self {
        assert!(!self.transposed && columns <= self.columns);
        Self { columns, ..self }
    }

    /// Returns the transpose, without moving any values.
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

    /// Describes the view to cuBLAS, which is column-major and so sees its transpose.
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
    /// Multiplies `left`, which is `[rows, depth]`, by `right`, which is `[depth, columns]`.
    ///
    /// cuBLAS sees each matrix as its transpose, so it is asked for `outputᵀ = rightᵀ · leftᵀ`.
    pub(super) fn matmul(&self, output: View, left: View, right: View, mode: Output) -> Result<()> {
        let [rows, columns] = output.shape();
        let [left_rows, depth] = left.shape();
        assert!(!output.transposed);
        assert_eq!(left_rows, rows);
        assert_eq!(right.shape(), [depth, columns]);

        let beta = match mode {
            Output::Overwrite => 0.0,
            Output::Accumulate => 1.0,
        };
        let gemm = Gemm {
            a: right.operand()?,
            b: left.operand()?,
            c: output.operand()?,
            m: int(columns)?,
            n: int(rows)?,
            k: int(depth)?,
            beta,
        };
        // SAFETY: each view lies in a live matrix, and the shapes agree.
        self.enqueue("matmul", |device| unsafe { device.gemm(&gemm) })
    }
}
