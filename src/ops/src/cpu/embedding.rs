use std::convert::Infallible;

use super::Cpu;
use super::memory::Matrix;
use super::path::vectorised;
use super::view::{View, ViewMut};
use crate::shapes::Lookup;
use crate::{Dropout, Embedding, Sentences, Weights};

pub fn forward(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    tables: Embedding,
    text: &Sentences,
    dropout: Dropout,
) -> Matrix {
    let (table, width, scale) = (
        weights.view(tables.words),
        tables.words.columns,
        tables.scale(),
    );
    let Ok(sinusoids) = cpu
        .sinusoids
        .table(text.longest(), width, Ok::<_, Infallible>);
    let positions = tables
        .positions
        .map_or(View::new(&sinusoids, width), |learned| {
            weights.view(learned)
        });
    let mut output = cpu.pool.matrix(text.tokens(), width);
    cpu.threads
        .by_rows([output.view_mut()], 64, |first, [mut output]| {
            vectorised!(cpu.path, |_| {
                for (row, token) in (0..output.rows()).zip(first..) {
                    let (word, mask) = (table.row(text.ids[token] as usize), dropout.row(token));
                    let position =
                        positions.row((text.positions[token] as usize).min(positions.rows - 1));
                    for (column, ((output, word), position)) in output
                        .row(row)
                        .iter_mut()
                        .zip(word)
                        .zip(position)
                        .enumerate()
                    {
                        *output = (word * scale + position) * mask.factor(column);
                    }
                }
            })
        });
    output
}

pub fn backward(
    cpu: &Cpu,
    gradients: &mut [f32],
    tables: Embedding,
    text: &Sentences,
    dropout: Dropout,
    d_output: View,
) {
    tables
        .lookups(text)
        .for_each(|lookup| scatter(cpu, gradients, lookup, dropout, d_output));
}

/// Each task owns some rows of the table and takes its tokens in order, so sums do not depend on the threads.
fn scatter(
    cpu: &Cpu,
    gradients: &mut [f32],
    Lookup { table, rows, scale }: Lookup,
    dropout: Dropout,
    d_output: View,
) {
    let d_table = ViewMut::new(&mut gradients[table.range()], table.columns);
    cpu.threads.by_rows(
        [d_table],
        table.rows.div_ceil(8 * cpu.threads.count()),
        |first, [mut d_table]| {
            vectorised!(cpu.path, |_| {
                for (token, id) in rows.iter().enumerate() {
                    let Some(row) = (*id as usize)
                        .checked_sub(first)
                        .filter(|row| *row < d_table.rows())
                    else {
                        continue;
                    };
                    let mask = dropout.row(token);
                    for (column, (total, gradient)) in d_table
                        .row(row)
                        .iter_mut()
                        .zip(d_output.row(token))
                        .enumerate()
                    {
                        *total += gradient * scale * mask.factor(column);
                    }
                }
            })
        },
    );
}
