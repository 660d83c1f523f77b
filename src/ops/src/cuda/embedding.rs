use std::sync::{Arc, Mutex, PoisonError};

use pipe_contract::Result;

use super::Cuda;
use super::device::arguments;
use super::launch::{Grid, THREADS};
use super::memory::{Buffer, Matrix};
use crate::shapes::sinusoids;
use crate::{Dropout, Sentences, Slot};

/// The table of positions with its shape, made as far as it has been needed. The host makes it, so it has the CPU's bits.
#[derive(Default)]
pub struct Sinusoids(Mutex<Option<([usize; 2], Arc<Buffer>)>>);

impl Sinusoids {
    fn table(&self, cuda: &Cuda, positions: usize, width: usize) -> Result<Arc<Buffer>> {
        let mut made = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, table)) = made.as_ref().filter(|([rows, columns], _)| *rows >= positions && *columns == width) {
            return Ok(Arc::clone(table));
        }
        let rows = positions.next_power_of_two();
        Ok(Arc::clone(&made.insert(([rows, width], Arc::new(cuda.pool.upload(&sinusoids(rows, width))?))).1))
    }
}

pub fn forward(cuda: &Cuda, parameters: &Matrix, table: Slot, text: &Sentences, dropout: Dropout) -> Result<Matrix> {
    assert!(text.ids.iter().all(|id| (*id as usize) < table.rows));
    let (rows, width) = (text.tokens(), table.columns);
    let sinusoids = cuda.sinusoids.table(cuda, text.longest(), width)?;
    let (output, words, ids) = (cuda.activations(rows, width)?, parameters.at(table.offset), cuda.text(text)?.ids);
    let arguments = arguments![
        output.start(),
        words,
        sinusoids.address,
        ids,
        rows,
        width,
        (width as f32).sqrt(),
        cuda.dropout(dropout)?
    ];
    cuda.launch("embed", Grid::warp_for_each(rows), arguments).map(|()| output)
}

/// The rows are grouped by word here, so that each word's gradient has one owner.
pub fn backward(
    cuda: &Cuda,
    gradients: &mut Matrix,
    table: Slot,
    text: &Sentences,
    dropout: Dropout,
    d_output: &Matrix,
) -> Result<()> {
    let mut by_word: Vec<u64> = text.ids.iter().zip(0..).map(|(id, row)| u64::from(*id) << 32 | row).collect();
    by_word.sort_unstable();
    let mut starts = vec![0];
    for rows in by_word.chunk_by(|a, b| a >> 32 == b >> 32) {
        starts.push(starts[starts.len() - 1] + rows.len() as u32);
    }
    let (words, width) = (starts.len() - 1, table.columns);
    let tables =
        cuda.pool.upload(&starts.into_iter().chain(by_word.iter().map(|key| *key as u32)).collect::<Vec<_>>())?;
    let arguments = arguments![
        gradients.at(table.offset),
        d_output.start(),
        cuda.text(text)?.ids,
        tables.address,
        tables.address.after(4 * (words + 1)),
        width,
        (width as f32).sqrt(),
        cuda.dropout(dropout)?,
    ];
    cuda.launch("embed_backward", Grid::of([words, width.div_ceil(THREADS), 1]), arguments)
}
