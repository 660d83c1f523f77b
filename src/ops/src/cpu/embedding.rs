//! Embeddings of words and positions, with their dropout.

use std::convert::Infallible;

use super::Cpu;
use super::memory::Matrix;
use super::path::vectorised;
use super::view::{View, ViewMut};
use crate::shapes::Lookup;
use crate::{Dropout, Embedding, PositionTable, Sentences, Weights};

const TASK_TOKENS: usize = 64;
/// A few words make up most of a text, so the backward pass needs spare tasks to balance its load.
const TASKS_PER_THREAD: usize = 8;

/// Returns `dropout(words[id] · scale + positions[position])`: `[tokens, width]`.
pub fn forward(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    tables: Embedding,
    text: &Sentences,
    dropout: Dropout,
) -> Matrix {
    let words = weights.view(tables.words);
    let width = tables.words.columns;
    let scale = tables.scale;
    let fixed_table;
    let positions = match tables.positions {
        PositionTable::Learned(learned) => weights.view(learned),
        PositionTable::Fixed(sinusoids) => {
            let keep_on_host = Ok::<_, Infallible>;
            Ok(fixed_table) = cpu
                .sinusoids
                .table(sinusoids, text.longest(), width, keep_on_host);
            View::new(&fixed_table, width)
        }
        PositionTable::None => {
            fixed_table = vec![0.0; width].into();
            View::new(&fixed_table, width)
        }
    };

    let mut output = cpu.pool.matrix(text.tokens(), width);
    let embed_rows = |first_token: usize, [mut output]: [ViewMut; 1]| {
        vectorised!(cpu.path, |_| {
            for row in 0..output.rows() {
                let token = first_token + row;
                let word = words.row(text.ids[token] as usize);
                // The last row of a learned table also serves all later positions.
                let position = (text.positions[token] as usize).min(positions.rows - 1);
                let position = positions.row(position);
                let mask = dropout.row(token);
                let columns = output.row(row).iter_mut().zip(word).zip(position);
                for (column, ((output, word), position)) in columns.enumerate() {
                    *output = (word * scale + position) * mask.factor(column);
                }
            }
        })
    };
    cpu.threads
        .by_rows([output.view_mut()], TASK_TOKENS, embed_rows);
    output
}

/// Adds each token's gradient to the row of the table that the token looked up.
///
/// Each task owns some rows of the table, and takes their tokens in order. So the sums do not
/// depend on the number of threads.
pub fn backward(
    cpu: &Cpu,
    gradients: &mut [f32],
    lookup: Lookup,
    dropout: Dropout,
    d_output: View,
) {
    let Lookup { table, rows, scale } = lookup;
    let add_to_rows = |first_row: usize, [mut d_table]: [ViewMut; 1]| {
        let own_rows = first_row..first_row + d_table.rows();
        vectorised!(cpu.path, |_| {
            for (token, &row) in rows.iter().enumerate() {
                let row = row as usize;
                if !own_rows.contains(&row) {
                    continue;
                }
                let mask = dropout.row(token);
                let totals = d_table.row(row - first_row);
                let columns = totals.iter_mut().zip(d_output.row(token));
                for (column, (total, gradient)) in columns.enumerate() {
                    *total += gradient * scale * mask.factor(column);
                }
            }
        })
    };
    let d_table = ViewMut::new(&mut gradients[table.range()], table.columns);
    let task_rows = table.rows.div_ceil(TASKS_PER_THREAD * cpu.threads.count());
    cpu.threads.by_rows([d_table], task_rows, add_to_rows);
}
