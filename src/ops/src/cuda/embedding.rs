use pipe_contract::Result;

use super::Cuda;
use super::device::arguments;
use super::launch::{Grid, THREADS};
use super::memory::Matrix;
use crate::shapes::Lookup;
use crate::{Dropout, Embedding, Sentences};

pub fn forward(
    cuda: &Cuda,
    parameters: &Matrix,
    tables: Embedding,
    text: &Sentences,
    dropout: Dropout,
) -> Result<Matrix> {
    assert!(text.ids.iter().all(|id| (*id as usize) < tables.words.rows));
    let (rows, width) = (text.tokens(), tables.words.columns);
    let output = cuda.activations(rows, width)?;
    let sinusoids = cuda.sinusoids.table(text.longest(), width, |values| cuda.pool.upload(&values))?;
    let (positions, position_count) = tables
        .positions
        .map_or((sinusoids.address, text.longest()), |learned| (parameters.at(learned.offset), learned.rows));
    let (words, ids) = (parameters.at(tables.words.offset), cuda.text(text)?.ids);
    let arguments = arguments![
        output.start(),
        words,
        ids,
        positions,
        position_count,
        rows,
        width,
        tables.scale(),
        cuda.dropout(dropout)?
    ];
    cuda.launch("embed", Grid::warp_for_each(rows), arguments).map(|()| output)
}

/// The tokens are grouped here by their row of each table, so that each row's gradient has one owner.
pub fn backward(
    cuda: &Cuda,
    gradients: &mut Matrix,
    tables: Embedding,
    text: &Sentences,
    dropout: Dropout,
    d_output: &Matrix,
) -> Result<()> {
    tables.lookups(text).try_for_each(|Lookup { table, rows, scale }| {
        let mut sorted: Vec<u64> = rows.iter().zip(0..).map(|(row, token)| u64::from(*row) << 32 | token).collect();
        sorted.sort_unstable();
        let (mut owned, mut starts) = (Vec::new(), vec![0]);
        for group in sorted.chunk_by(|a, b| a >> 32 == b >> 32) {
            starts.push(starts[owned.len()] + group.len() as u32);
            owned.push((group[0] >> 32) as u32);
        }
        let (groups, width, order) = (owned.len(), table.columns, sorted.iter().map(|key| *key as u32).collect());
        let lists = cuda.pool.upload(&[owned, starts, order].concat())?;
        let [owned, starts, order] = [0, groups, 2 * groups + 1].map(|words| lists.address.after(4 * words));
        let arguments = arguments![
            gradients.at(table.offset),
            d_output.start(),
            owned,
            starts,
            order,
            width,
            scale,
            cuda.dropout(dropout)?
        ];
        cuda.launch("embed_backward", Grid::of([groups, width.div_ceil(THREADS), 1]), arguments)
    })
}
