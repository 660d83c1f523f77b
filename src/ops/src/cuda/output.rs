//! The output layer. Logits are made, used and dropped a chunk of rows at a time, so they never fill the memory.

use pipe_contract::Result;

use super::Cuda;
use super::device::{Address, Argument, Element, arguments};
use super::launch::{Grid, View};
use super::memory::Matrix;
use crate::{Candidate, Choice, Loss, Slot, Weights};

/// Enough to fill any card with one product.
const CHUNK_ROWS: usize = 4096;

/// Gives `work` each chunk's first row, its rows of `hidden`, and their f32 logits.
fn by_chunks(
    cuda: &Cuda,
    (weights, table): (&Weights<Cuda>, Slot),
    hidden: &Matrix,
    mut work: impl FnMut(usize, View, View) -> Result<()>,
) -> Result<()> {
    // Rows start at multiples of 128 bytes whatever the vocabulary's size, so cuBLAS may use its aligned kernels.
    let stride = table.rows.next_multiple_of(64);
    let most = (cuda.total_bytes / 64 / (4 * stride)).clamp(1, CHUNK_ROWS);
    let chunk_rows = hidden.rows.div_ceil(hidden.rows.div_ceil(most));
    let logits = Matrix::new(&cuda.pool, Element::F32, chunk_rows, stride)?;
    for first in (0..hidden.rows).step_by(chunk_rows) {
        let rows = chunk_rows.min(hidden.rows - first);
        let part = hidden.slot(Slot { offset: first * hidden.columns, rows, columns: hidden.columns });
        let logits = View { shape: [rows, table.rows], ..logits.view() };
        cuda.product(logits, part, weights.view(table).transposed(), false)?;
        work(first, part, logits)?;
    }
    Ok(())
}

/// Where the gradients of `scale` times the loss go.
pub struct Backward<'a> {
    pub gradients: &'a mut Matrix,
    pub d_hidden: &'a mut Matrix,
    pub scale: f32,
}

/// `[tokens, 2]`: the smoothed and the plain loss.
pub fn loss(
    cuda: &Cuda,
    weights: &Weights<Cuda>,
    loss: Loss,
    hidden: &Matrix,
    backward: Option<Backward>,
) -> Result<Matrix> {
    assert!(loss.targets.len() == hidden.rows && loss.targets.iter().all(|id| (*id as usize) < loss.table.rows));
    let (losses, targets) = (Matrix::new(&cuda.pool, Element::F32, hidden.rows, 2)?, cuda.pool.upload(loss.targets)?);
    by_chunks(cuda, (weights, loss.table), hidden, |first, part, logits| {
        let [rows, size] = logits.shape;
        let d_logits = backward.as_ref().map(|_| cuda.activations(rows, logits.stride)).transpose()?;
        let arguments = arguments![
            losses.at(2 * first),
            d_logits.as_ref().map_or(Address::NULL, Matrix::start),
            logits.address,
            targets.address.after(4 * first),
            size,
            logits.stride,
            loss.smoothing,
            backward.as_ref().map_or(0.0, |backward| backward.scale),
        ];
        cuda.launch("cross_entropy", Grid::of([rows, 1, 1]), arguments)?;
        let Some((d_logits, backward)) = d_logits.as_ref().zip(backward.as_ref()) else { return Ok(()) };
        let d_logits = View { shape: logits.shape, ..d_logits.view() };
        let d_part = View { address: backward.d_hidden.at(first * hidden.columns), ..part };
        cuda.product(d_part, d_logits, weights.view(loss.table), false)?;
        cuda.product(backward.gradients.slot(loss.table), d_logits.transposed(), part, true)
    })?;
    Ok(losses)
}

/// Only the chosen tokens leave the card.
pub fn best_tokens(
    cuda: &Cuda,
    weights: &Weights<Cuda>,
    table: Slot,
    hidden: &Matrix,
    choice: Choice,
) -> Result<Vec<Candidate>> {
    let Choice { end, others, limit, banned } = choice;
    let (best, banned_ids) =
        (Matrix::new(&cuda.pool, Element::F32, hidden.rows, 2 * (1 + others))?, cuda.pool.upload(banned)?);
    let choice = Argument::record(arguments![banned_ids.address, banned.len(), end, others, limit.min(table.rows)]);
    by_chunks(cuda, (weights, table), hidden, |first, _, logits| {
        let arguments =
            arguments![best.at(first * best.columns), logits.address, table.rows, logits.stride, choice.clone()];
        cuda.launch("best_tokens", Grid::of([logits.shape[0], 1, 1]), arguments)
    })?;
    let pairs: Vec<[u32; 2]> = best.buffer.download(best.length() / 2)?;
    Ok(pairs.into_iter().map(|[token, bits]| Candidate { token, log_prob: f32::from_bits(bits) }).collect())
}
