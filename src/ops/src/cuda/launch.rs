//! Grids, products and column sums: what every operation is made of.

use pipe_contract::Result;

use super::Cuda;
use super::device::{Address, Argument, Device, Element, Gemm, Launch, Operand, arguments, int};
use super::memory::Matrix;
use crate::{Slot, Weights};

/// As in the kernels.
pub const THREADS: usize = 256;
/// The rows that one block sums before the blocks' sums are added.
const SUMMED_ROWS: usize = 128;

pub struct Grid {
    pub blocks: [usize; 3],
    pub threads: usize,
}

impl Grid {
    pub fn of(blocks: [usize; 3]) -> Self {
        Self { blocks, threads: THREADS }
    }

    pub fn warp_for_each(rows: usize) -> Self {
        Self::of([rows.div_ceil(THREADS / 32), 1, 1])
    }

    pub fn thread_for_each_eight(values: usize) -> Self {
        Self::of([values.div_ceil(8 * THREADS), 1, 1])
    }
}

/// A row-major matrix in a product.
#[derive(Clone, Copy)]
pub struct View {
    pub address: Address,
    pub element: Element,
    /// After any transposition.
    pub shape: [usize; 2],
    pub stride: usize,
    pub transposed: bool,
}

impl View {
    pub fn transposed(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], transposed: !self.transposed, ..self }
    }

    /// cuBLAS is column-major, so it sees each of our matrices as its transpose.
    fn operand(self) -> Result<Operand> {
        Ok(Operand {
            address: self.address,
            element: self.element,
            leading: int(self.stride)?,
            transposed: self.transposed,
        })
    }
}

impl Matrix {
    pub(super) fn view(&self) -> View {
        self.slot(Slot { offset: 0, rows: self.rows, columns: self.columns })
    }

    pub(super) fn slot(&self, Slot { offset, rows, columns }: Slot) -> View {
        assert!(offset + rows * columns <= self.length());
        View {
            address: self.at(offset),
            element: self.element,
            shape: [rows, columns],
            stride: columns,
            transposed: false,
        }
    }
}

impl Weights<Cuda> {
    /// A weight in the form that products multiply.
    pub(super) fn view(&self, slot: Slot) -> View {
        self.packed.as_ref().unwrap_or(&self.values).slot(slot)
    }
}

impl Cuda {
    pub(super) fn launch(&self, kernel: &'static str, grid: Grid, arguments: Vec<Argument>) -> Result<()> {
        self.launch_for(self.element, kernel, grid, arguments)
    }

    fn launch_for(&self, element: Element, kernel: &'static str, grid: Grid, arguments: Vec<Argument>) -> Result<()> {
        // The limits of a model's shape keep the second and third below 65,536.
        let ([x, y, z], threads) = (grid.blocks.map(int), grid.threads as u32);
        let grid = [x?, y?, z?].map(|blocks| blocks as u32);
        let launch = Launch { kernel, element, grid, threads, arguments };
        self.queue(kernel, |device| device.launch(&launch))
    }

    fn queue(&self, name: &str, work: impl Fn(&dyn Device) -> Result<()>) -> Result<()> {
        self.pool.with_room(work)?;
        if self.waits_for_each { self.pool.device.wait(name) } else { Ok(()) }
    }

    /// `output = left · right`, or `+=` to accumulate. To cuBLAS that is `outputᵀ = rightᵀ · leftᵀ`.
    pub(super) fn product(&self, output: View, left: View, right: View, accumulate: bool) -> Result<()> {
        let ([rows, columns], depth) = (output.shape, left.shape[1]);
        assert!(left.shape[0] == rows && right.shape == [depth, columns]);
        let (a, b, c) = (right.operand()?, left.operand()?, output.operand()?);
        let gemm = Gemm { a, b, c, m: int(columns)?, n: int(rows)?, k: int(depth)?, beta: accumulate.into() };
        self.queue("product", |device| device.gemm(&gemm))
    }

    /// Adds each column's sum of `values`, times `factors` if there are any, to the f32 row at `sums`.
    pub(super) fn add_column_sums(&self, sums: Address, values: &Matrix, factors: Option<&Matrix>) -> Result<()> {
        let (&Matrix { rows, columns, .. }, factors) = (values, factors.map_or(Address::NULL, Matrix::start));
        let parts = Matrix::new(&self.pool, Element::F32, rows.div_ceil(SUMMED_ROWS), columns)?;
        let grid = |blocks| Grid::of([blocks, columns.div_ceil(THREADS), 1]);
        let by_block = arguments![parts.start(), values.start(), factors, rows, columns, SUMMED_ROWS, false];
        self.launch("column_sums", grid(parts.rows), by_block)?;
        let total = arguments![sums, parts.start(), Address::NULL, parts.rows, columns, parts.rows, true];
        self.launch_for(Element::F32, "column_sums", grid(1), total)
    }
}
