//! The output layer's backward pass, without the gradients that are below rounding.
//!
//! Nearly all logits have a gradient far below the last bit that bf16 keeps of the target's. Simply
//! dropping those would bias the result, since together they hold much of the probability. So
//! [`rounding`] rounds each at random, to zero or to that last bit, which is right on average. A few
//! hundred are left of each row, and [`matmuls`] multiplies only those.

mod matmuls;
mod rounding;

use super::memory::{Buffer, Matrix};
use super::output::{CHUNK_ROWS, Chunk, exponentiate_row, for_each_chunk};
use super::path::vectorised;
use super::view::ViewMut;
use super::{Cpu, linear};
use crate::{Loss, StochasticRounding, TokenLoss, Weights};
use matmuls::ByWord;
use rounding::{Entry, RowGradient};

/// With a smaller vocabulary, too few gradients become zero for skipping them to pay.
pub const LEAST_VOCABULARY: usize = 2048;
const TASK_ROWS: usize = 8;

/// The losses and the rounded gradients of some neighbouring rows.
#[derive(Default)]
struct RoundedRows {
    first_row: usize,
    losses: Vec<TokenLoss>,
    entries: Vec<Entry>,
}

/// Does what [`super::output::loss_backward`] does, with the logits' gradients rounded.
pub fn loss_backward(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    gradients: Option<&mut Buffer>,
    loss: Loss,
    rounding: StochasticRounding,
    hidden: &Matrix,
    scale: f32,
) -> (Vec<TokenLoss>, Matrix) {
    let mut parts = Vec::new();
    // A narrow model has a small table, which costs less to read again than its logits do.
    let rows_for_width = (hidden.columns * 3 / 4).max(CHUNK_ROWS / 4);
    let chunk_rows = rows_for_width.min(Cpu::logit_rows(loss.layer.weight.rows));
    for_each_chunk(cpu, weights, loss, hidden, chunk_rows, |chunk| {
        parts.extend(round_chunk(cpu, chunk, loss, rounding));
    });
    parts.sort_by_key(|part| part.first_row);
    let losses = parts
        .iter()
        .flat_map(|part| &part.losses)
        .copied()
        .collect();
    let entries = parts.iter().flat_map(|part| &part.entries);
    let d_logits = ByWord::sort(entries, loss.layer.weight.rows, scale);

    let table = weights.view(loss.layer.weight);
    let mut d_table = None;
    if let Some(gradients) = gradients {
        let (d_weight, d_bias) = linear::gradients_of(loss.layer, gradients);
        d_logits.add_sums(d_bias);
        d_table = Some(d_weight);
    }
    let d_hidden = d_logits.backward(cpu, hidden.view(), table, d_table);
    (losses, d_hidden)
}

/// Uses up the logits of a chunk, and returns the results of its rows in order.
fn round_chunk(
    cpu: &Cpu,
    mut chunk: Chunk,
    loss: Loss,
    rounding: StochasticRounding,
) -> Vec<RoundedRows> {
    let first_row = chunk.rows.start;
    let penalty = &chunk.penalty;
    let logits = chunk.logits.view_mut();
    let task_count = logits.rows().div_ceil(TASK_ROWS);
    let mut parts = Vec::new();
    parts.resize_with(task_count, RoundedRows::default);

    let work = |task: usize, mut logits: ViewMut, part: &mut RoundedRows| {
        part.first_row = first_row + task * TASK_ROWS;
        for index in 0..logits.rows() {
            let row = part.first_row + index;
            let target = loss.targets[row] as usize;
            let terms = logits.row(index);
            vectorised!(cpu.path, |simd| {
                let (mut token_loss, denominator) =
                    exponentiate_row(simd, terms, target, loss.smoothing);
                if let Some(penalty) = penalty {
                    penalty.add_to(row - first_row, &mut token_loss, terms, denominator);
                }
                part.losses.push(token_loss);
                let gradient = RowGradient {
                    row: row as u32,
                    terms,
                    denominator,
                    target,
                    smoothing: loss.smoothing,
                };
                gradient.round(simd, rounding.row_key(row), &mut part.entries);
            });
        }
    };
    let whole = (logits, parts.as_mut_slice());
    cpu.threads.divide(
        0..task_count,
        whole,
        &split_tasks,
        &|task, (logits, parts)| work(task, logits, &mut parts[0]),
    );
    parts
}

/// The logits of some tasks, and the results that they fill.
type Tasks<'a> = (ViewMut<'a>, &'a mut [RoundedRows]);

fn split_tasks<'a>(tasks: Tasks<'a>, first: usize, middle: usize) -> (Tasks<'a>, Tasks<'a>) {
    let (logits, parts) = tasks;
    let (upper_logits, lower_logits) = logits.split_rows((middle - first) * TASK_ROWS);
    let (upper_parts, lower_parts) = parts.split_at_mut(middle - first);
    ((upper_logits, upper_parts), (lower_logits, lower_parts))
}
