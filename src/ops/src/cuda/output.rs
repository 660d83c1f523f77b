//! The output layer and its loss. Logits are made, used and dropped a chunk of rows at a time, to save memory.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Address, Element, arguments};
use super::launch::Grid;
use super::matmul::Output;
use super::matrix::Matrix;
use crate::{Loss, ParameterRange, Weights};

/// This many rows fill any GPU with one matmul.
const MOST_CHUNK_ROWS: usize = 4096;

/// Some rows of the output layer's input.
#[derive(Clone, Copy)]
pub struct Chunk {
    pub first: usize,
    pub rows: usize,
}

/// Room for the f32 logits of one chunk.
pub struct Logits {
    /// The size of the vocabulary.
    pub size: usize,
    /// `[chunk rows, stride]`. Values beyond `size` in a row mean nothing.
    pub matrix: Matrix,
}

impl Logits {
    /// Makes room for chunks of even size that cover `rows` rows.
    pub fn new(cuda: &Cuda, rows: usize, size: usize) -> Result<Self> {
        // Rows start at multiples of 128 bytes whatever the vocabulary's size, so cuBLAS may use its aligned kernels.
        let stride = size.next_multiple_of(64);
        let most_rows = (cuda.total_bytes / 64 / (4 * stride)).clamp(1, MOST_CHUNK_ROWS);
        let chunk_rows = rows.div_ceil(rows.div_ceil(most_rows));
        Ok(Self {
            size,
            matrix: Matrix::new(&cuda.pool, Element::F32, chunk_rows, stride)?,
        })
    }

    pub fn stride(&self) -> usize {
        self.matrix.columns()
    }

    pub fn chunks(&self, rows: usize) -> impl Iterator<Item = Chunk> + use<> {
        let chunk_rows = self.matrix.rows();
        (0..rows).step_by(chunk_rows).map(move |first| Chunk {
            first,
            rows: chunk_rows.min(rows - first),
        })
    }

    /// Returns an address that is valid for the chunk's rows of `stride` f32 values.
    pub fn address_of(&self, chunk: Chunk) -> Address {
        self.matrix
            .address_of(Element::F32, 0..chunk.rows * self.stride())
    }

    pub fn compute(
        &mut self,
        cuda: &Cuda,
        weights: &Weights<Cuda>,
        table: ParameterRange,
        hidden: &Matrix,
        chunk: Chunk,
    ) -> Result<()> {
        assert_eq!(table.rows, self.size);
        let table = padded(table, weights);
        let output = self
            .matrix
            .view_rows(0, chunk.rows)
            .first_columns(table.rows);
        let input = hidden.view_rows(chunk.first, chunk.rows);
        cuda.matmul(
            output,
            input,
            weights.view(table).transposed(),
            Output::Overwrite,
        )
    }
}

/// Extends the table to a multiple of eight rows, which cuBLAS's fastest kernels need.
///
/// The extra rows are whatever parameters follow the table. Their logits are never read, and the gradients of those
/// logits are zero, so they add nothing to any other gradient.
fn padded(table: ParameterRange, weights: &Weights<Cuda>) -> ParameterRange {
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

/// Where the gradients of `scale` times the loss go.
pub struct Backward<'a> {
    pub gradients: &'a mut Matrix,
    pub d_hidden: &'a mut Matrix,
    pub scale: f32,
}

/// Returns `[tokens, 2]`: the smoothed and the plain loss of each token.
pub fn loss(
    cuda: &Cuda,
    weights: &Weights<Cuda>,
    loss: Loss,
    hidden: &Matrix,
    backward: Option<Backward>,
) -> Result<Matrix> {
    let tokens = hidden.rows();
    assert!(
        loss.targets.len() == tokens
            && loss
                .targets
                .iter()
                .all(|id| (*id as usize) < loss.table.rows)
    );
    let losses = Matrix::new(&cuda.pool, Element::F32, tokens, 2)?;
    let targets = cuda.pool.upload(loss.targets)?;
    let mut logits = Logits::new(cuda, tokens, loss.table.rows)?;
    for chunk in logits.chunks(tokens) {
        logits.compute(cuda, weights, loss.table, hidden, chunk)?;
        let d_logits = backward
            .as_ref()
            .map(|_| cuda.activations(chunk.rows, logits.stride()))
            .transpose()?;
        let arguments = arguments![
            losses.address_of(
                Element::F32,
                2 * chunk.first..2 * (chunk.first + chunk.rows)
            ),
            d_logits.as_ref().map_or(Address::NULL, Matrix::start),
            logits.address_of(chunk),
            targets.start().after(size_of::<u32>() * chunk.first),
            logits.size,
            logits.stride(),
            loss.smoothing,
            backward.as_ref().map_or(0.0, |backward| backward.scale),
        ];
        // SAFETY: each row has two losses, a target within the vocabulary, and `stride` logits and gradients. The
        // stride is a multiple of eight, so the zeros that pad the gradients fit too.
        unsafe { cuda.launch("cross_entropy", Grid::block_for_each(chunk.rows), arguments) }?;

        if let (Some(d_logits), Some(backward)) = (&d_logits, &backward) {
            let table = padded(loss.table, weights);
            let d_logits = d_logits.view().first_columns(table.rows);
            let d_hidden = backward.d_hidden.view_rows(chunk.first, chunk.rows);
            cuda.matmul(d_hidden, d_logits, weights.view(table), Output::Overwrite)?;
            let input = hidden.view_rows(chunk.first, chunk.rows);
            cuda.matmul(
                backward.gradients.view_slot(table),
                d_logits.transposed(),
                input,
                Output::Accumulate,
            )?;
        }
    }
    Ok(losses)
}
