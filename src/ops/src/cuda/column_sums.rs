//! Sums over tokens, which are the gradients of biases and gains.
//!
//! The kernel that computes a gradient also sums it over the rows of each of its blocks. One more
//! launch adds up those partial sums in a fixed order, which atomics would not keep.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Argument, Element, arguments};
use super::launch::Grid;
use super::matrix::Matrix;
use super::span::Span;
use crate::ParameterRange;

/// The columns that one block adds up. It must equal its namesake in `column_sums.cuh`.
const SUM_COLUMNS: usize = 32;
/// How many gradients one launch can finish.
const SETS: usize = 3;

/// Room for the partial sums of one vector's gradient.
pub struct PartialSums {
    /// The bias or the gain, `[1, width]`.
    vector: ParameterRange,
    /// An f32 `[blocks, width]`.
    sums: Matrix,
}

impl PartialSums {
    /// Makes a row for each block along x of the `grid` that will write the sums.
    pub fn new(cuda: &Cuda, vector: ParameterRange, grid: &Grid) -> Result<Self> {
        Self::with_rows(cuda, vector, grid.blocks[0])
    }

    /// Makes room for `rows` partial sums of each value.
    pub fn with_rows(cuda: &Cuda, vector: ParameterRange, rows: usize) -> Result<Self> {
        let width = vector.range().len();
        let sums = Matrix::new(&cuda.pool, Element::F32, rows, width)?;
        Ok(Self { vector, sums })
    }

    /// Does what [`Self::new`] does, if there is a vector.
    pub fn optional(
        cuda: &Cuda,
        vector: Option<ParameterRange>,
        grid: &Grid,
    ) -> Result<Option<Self>> {
        vector
            .map(|vector| Self::new(cuda, vector, grid))
            .transpose()
    }

    /// Returns the sums for a kernel, after checking that they are `width` wide.
    pub fn span(&self, width: usize) -> Span {
        assert_eq!(self.sums.columns(), width, "a vector has the wrong length");
        self.sums.span()
    }

    /// Returns the kernel's `ColumnSums`.
    fn argument(&self, gradients: &Matrix) -> Result<Argument> {
        Ok(Argument::record(arguments![
            gradients.tensor(self.vector).updated(),
            self.sums.span(),
            self.sums.rows(),
            self.sums.columns(),
        ]))
    }
}

/// Returns sums that may be left out, for a kernel.
pub fn optional_span(sums: &Option<PartialSums>, width: usize) -> Span {
    sums.as_ref().map_or(Span::NONE, |sums| sums.span(width))
}

/// Adds each of up to three sets of partial sums to its vector's gradient, in one launch.
pub fn finish(
    cuda: &Cuda,
    gradients: &mut Matrix,
    sets: impl IntoIterator<Item = PartialSums>,
) -> Result<()> {
    let sets: Vec<PartialSums> = sets.into_iter().collect();
    assert!(sets.len() <= SETS);
    let Some(widest) = sets.iter().map(|set| set.sums.columns()).max() else {
        return Ok(());
    };
    let mut arguments = Vec::new();
    for set in &sets {
        arguments.push(set.argument(gradients)?);
    }
    let unused = Argument::record(arguments![Span::NONE, Span::NONE, 0_usize, 0_usize]);
    arguments.resize(SETS, unused);
    let grid = Grid::of([widest.div_ceil(SUM_COLUMNS), sets.len(), 1]);
    // SAFETY: each set's sums are as wide as its vector, and no block takes an unused set.
    unsafe { cuda.launch("add_column_sums", grid, arguments) }
}
