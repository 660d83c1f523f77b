//! Embeddings of words and positions.

use pipe_messages::Result;

use super::Cuda;
use super::device::arguments;
use super::launch::{Grid, THREADS};
use super::matrix::Matrix;
use super::span::Span;
use crate::shapes::Lookup;
use crate::{Dropout, Embedding, ParameterRange, PositionTable, Sentences};

/// Returns the embedding of each token, as `[tokens, width]`.
pub fn forward(
    cuda: &Cuda,
    parameters: &Matrix,
    tables: Embedding,
    text: &Sentences,
    dropout: Dropout,
) -> Result<Matrix> {
    assert!(text.ids.iter().all(|id| (*id as usize) < tables.words.rows));
    let rows = text.tokens();
    let width = tables.words.columns;
    let output = cuda.activations(rows, width)?;
    let fixed_table;
    let (positions, position_count) = match tables.positions {
        PositionTable::Learned(learned) => {
            assert!(learned.columns == width && learned.rows > 0);
            (rows_of(parameters, learned, text.longest()), learned.rows)
        }
        PositionTable::None => (Span::NONE, 1),
        PositionTable::Fixed(sinusoids) => {
            let upload = |values: Vec<f32>| cuda.pool.upload(&values);
            fixed_table = cuda
                .sinusoids
                .table(sinusoids, text.longest(), width, upload)?;
            let bytes = text.longest() * width * size_of::<f32>();
            (Span::new(fixed_table.start(), bytes, width), text.longest())
        }
    };
    let arguments = arguments![
        output.span(),
        rows_of(parameters, tables.words, rows),
        cuda.text(text)?.ids,
        positions,
        position_count,
        rows,
        width,
        tables.scale,
        cuda.dropout(dropout, rows)?,
    ];
    // SAFETY: every id is a row of the table, and the kernel clamps positions to `position_count`.
    unsafe { cuda.launch("embed", Grid::warp_for_each(rows), arguments) }?;
    Ok(output)
}

/// Adds each row of `d_output`, which is `[tokens, width]`, to the gradients of the rows that its
/// token looked up.
pub fn backward(
    cuda: &Cuda,
    gradients: &mut Matrix,
    lookup: Lookup,
    dropout: Dropout,
    d_output: &Matrix,
) -> Result<()> {
    let Lookup { table, rows, scale } = lookup;
    let groups = Groups::by_table_row(&rows);
    let highest_row = groups.table_rows.last();
    assert!(highest_row.is_none_or(|&row| (row as usize) < table.rows));
    let group_count = groups.table_rows.len();

    // The three lists go up in one copy.
    let words = [groups.table_rows, groups.starts, groups.tokens].concat();
    let lists = cuda.pool.upload(&words)?;
    let table_rows = lists.start();
    let starts = table_rows.after(size_of::<u32>() * group_count);
    let tokens = starts.after(size_of::<u32>() * (group_count + 1));
    let arguments = arguments![
        rows_of(gradients, table, group_count).updated(),
        cuda.activations_at(d_output, rows.len(), table.columns),
        table_rows,
        starts,
        tokens,
        table.columns,
        scale,
        cuda.dropout(dropout, rows.len())?,
    ];
    let grid = Grid::of([group_count, table.columns.div_ceil(THREADS), 1]);
    // SAFETY: each group names a row of the table, and each of its tokens a row of `d_output`.
    unsafe { cuda.launch("embed_backward", grid, arguments) }
}

/// Returns a table for a kernel that touches only `count` of its rows.
fn rows_of(buffer: &Matrix, table: ParameterRange, count: usize) -> Span {
    let bytes = count * table.columns * size_of::<f32>();
    buffer.tensor(table).with_traffic(bytes)
}

/// Tokens grouped by their row of a table, so that one block owns each row's gradient and needs no
/// atomics.
struct Groups {
    /// Each group's row of the table, in ascending order.
    table_rows: Vec<u32>,
    /// Where each group starts in `tokens`, and where the last one ends.
    starts: Vec<u32>,
    tokens: Vec<u32>,
}

impl Groups {
    /// Groups the tokens, given each one's row of the table. A group keeps its tokens in order.
    fn by_table_row(rows: &[u32]) -> Self {
        // The row and the token share one integer, which sorts faster than a pair.
        let key_of = |(token, &row): (usize, &u32)| u64::from(row) << 32 | token as u64;
        let row_of = |key: u64| (key >> 32) as u32;
        let token_of = |key: u64| key as u32;
        let mut keys: Vec<u64> = rows.iter().enumerate().map(key_of).collect();
        keys.sort_unstable();

        let mut table_rows = Vec::new();
        let mut starts = vec![0];
        let mut end = 0;
        for group in keys.chunk_by(|&one, &other| row_of(one) == row_of(other)) {
            end += group.len() as u32;
            starts.push(end);
            table_rows.push(row_of(group[0]));
        }
        Self {
            table_rows,
            starts,
            tokens: keys.into_iter().map(token_of).collect(),
        }
    }
}
