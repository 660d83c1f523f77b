//! The output layer's logits. To save memory, they are computed a chunk of rows at a time.

use pipe_messages::Result;

use super::Cuda;
use super::device::Element;
use super::matmul::{Output, View};
use super::matrix::Matrix;
use super::span::Span;
use crate::{Linear, ParameterRange, Storage, Weights};

/// The most bytes in one column of a chunk. So many rows fill any GPU with one matmul.
const MOST_COLUMN_BYTES: usize = 16 << 10;
/// A chunk's logits take at most the GPU's memory divided by this.
const MEMORY_DIVISOR: usize = 64;
/// The stride is a multiple of this. Rows then start at multiples of 128 bytes in both f32 and
/// bf16, whatever the size of the vocabulary, so cuBLAS may use its kernels for aligned matrices.
const STRIDE_MULTIPLE: usize = 64;

/// Some neighbouring rows of the output layer's input.
#[derive(Clone, Copy)]
pub struct Chunk {
    pub first: usize,
    pub rows: usize,
}

impl Chunk {
    /// Returns these rows of an f32 matrix that has all the rows.
    pub fn span_in(self, matrix: &Matrix) -> Span {
        let start = self.first * matrix.columns();
        let end = start + self.rows * matrix.columns();
        matrix.span_of(Element::F32, start..end).of_scalars()
    }
}

/// Room for the logits of one chunk.
pub struct Logits {
    /// The size of the vocabulary.
    pub vocabulary: usize,
    /// `[chunk rows, stride]`. In each row, the values beyond the vocabulary mean nothing.
    matrix: Matrix,
}

impl Logits {
    /// Makes room for one of the fewest chunks, all of about the same size, that cover `rows` rows.
    pub fn new(cuda: &Cuda, rows: usize, vocabulary: usize, element: Element) -> Result<Self> {
        let stride = stride_of(vocabulary);
        let row_bytes = stride * element.bytes();
        let most_bytes = cuda.total_bytes / MEMORY_DIVISOR;
        let most_rows = (most_bytes / row_bytes).clamp(1, MOST_COLUMN_BYTES / element.bytes());
        let chunk_count = rows.div_ceil(most_rows);
        let chunk_rows = rows.div_ceil(chunk_count);
        let matrix = Matrix::new(&cuda.pool, element, chunk_rows, stride)?;
        Ok(Self { vocabulary, matrix })
    }

    /// Returns the distance between the starts of two rows.
    pub fn stride(&self) -> usize {
        self.matrix.columns()
    }

    /// Cuts `rows` rows into chunks that fit.
    pub fn chunks(&self, rows: usize) -> impl Iterator<Item = Chunk> + use<> {
        let chunk_rows = self.matrix.rows();
        (0..rows).step_by(chunk_rows).map(move |first| Chunk {
            first,
            rows: chunk_rows.min(rows - first),
        })
    }

    /// Returns the chunk's rows of `stride` values, after checking their type.
    pub fn span(&self, chunk: Chunk, element: Element) -> Span {
        let length = chunk.rows * self.stride();
        self.matrix.span_of(element, 0..length)
    }

    /// Returns the chunk's rows of `stride` f32 values.
    pub fn f32_span(&self, chunk: Chunk) -> Span {
        self.span(chunk, Element::F32)
    }

    /// Views the first `columns` logits of each of the chunk's rows.
    pub fn view(&self, chunk: Chunk, columns: usize) -> View<'_> {
        self.matrix.view_rows(0, chunk.rows).first_columns(columns)
    }

    /// Waits for the chunk's logits, and returns them as `[rows, vocabulary]`.
    pub fn read(&self, chunk: Chunk) -> Result<Vec<f32>> {
        let padded = self.matrix.read()?;
        let rows = padded.chunks(self.stride()).take(chunk.rows);
        Ok(rows
            .flat_map(|row| &row[..self.vocabulary])
            .copied()
            .collect())
    }

    /// Computes the output `layer` for one chunk of `hidden`, which is `[rows, width]`.
    pub fn compute(
        &mut self,
        cuda: &Cuda,
        weights: &Weights<Cuda>,
        layer: Linear,
        hidden: &Matrix,
        chunk: Chunk,
    ) -> Result<()> {
        assert_eq!(layer.weight.rows, self.vocabulary);
        let table = padded_table(layer.weight, weights);
        let input = hidden.view_rows(chunk.first, chunk.rows);
        let transposed_table = weights.view(table).transposed();
        let output = self.view(chunk, table.rows);
        cuda.matmul(output, input, transposed_table, Output::Overwrite)?;
        let Some(bias) = layer.bias else {
            return Ok(());
        };
        let ones = column_of_ones(cuda, chunk)?;
        let output = self.view(chunk, self.vocabulary);
        cuda.matmul(output, ones.view(), weights.view(bias), Output::Accumulate)
    }
}

/// Returns `[chunk rows, 1]`. A matmul with it adds a bias to every row of logits or sums their
/// columns, for either type of logits. Few models have that bias, so it gets no kernel of its own.
pub fn column_of_ones(cuda: &Cuda, chunk: Chunk) -> Result<Matrix> {
    cuda.matrix(&vec![1.0; chunk.rows], 1)
}

/// Returns the distance between the starts of two rows of logits.
pub fn stride_of(vocabulary: usize) -> usize {
    vocabulary.next_multiple_of(STRIDE_MULTIPLE)
}

/// Extends the table to a multiple of eight rows, which cuBLAS's fastest kernels need.
///
/// The extra rows are whatever parameters follow the table; if there are too few, it stays as it
/// is. Their logits are never read, and the gradients of those logits are zero, so they add nothing
/// to any other gradient.
pub fn padded_table(table: ParameterRange, weights: &Weights<Cuda>) -> ParameterRange {
    let padded = ParameterRange {
        rows: table.rows.next_multiple_of(8),
        ..table
    };
    if padded.range().end <= weights.values.length() {
        padded
    } else {
        table
    }
}
