//! Attention for one new token of each hypothesis.

use super::Cpu;
use super::lanes::{self, SHORT};
use super::memory::{Matrix, with_scratch};
use super::path::vectorised;
use super::view::View;
use crate::{Heads, Visible};

pub fn forward(cpu: &Cpu, heads: Heads, queries: &Matrix, cache: &Matrix, visible: &Visible) -> Matrix {
    let mut output = cpu.pool.matrix(queries.rows, heads.value_width());
    let (queries, cache) = (queries.view(), cache.view());
    cpu.threads.by_rows([output.view_mut()], 8, |first, [mut output]| {
        for row in 0..output.rows() {
            let (query, seen, output) = (queries.row(first + row), visible.rows(first + row), output.row(row));
            with_scratch(heads.count * seen.len().next_multiple_of(SHORT), |scores| {
                // The usual sizes get loops of a known length.
                match (heads.d_k, heads.d_v) {
                    (32, 32) => vectorised!(
                        cpu.path,
                        attend(Heads { d_k: 32, d_v: 32, ..heads }, query, cache, seen, scores, output)
                    ),
                    (64, 64) => vectorised!(
                        cpu.path,
                        attend(Heads { d_k: 64, d_v: 64, ..heads }, query, cache, seen, scores, output)
                    ),
                    _ => vectorised!(cpu.path, attend(heads, query, cache, seen, scores, output)),
                }
            });
        }
    });
    output
}

/// Reads each cached row from end to end, for all heads at once. `scores` is `[heads, seen]`, padded to whole vectors.
#[inline(always)]
fn attend(heads: Heads, query: &[f32], cache: View, seen: &[u32], scores: &mut [f32], output: &mut [f32]) {
    let (padded, scale) = (scores.len() / heads.count, heads.scale());
    scores.fill(f32::NEG_INFINITY);
    for (index, row) in seen.iter().enumerate() {
        let keys = cache.row(*row as usize).chunks_exact(heads.d_k);
        for (head, (query, key)) in query.chunks_exact(heads.d_k).zip(keys).enumerate() {
            scores[head * padded + index] = lanes::dot(query, key) * scale;
        }
    }
    for scores in scores.chunks_exact_mut(padded) {
        let largest = lanes::maximum::<SHORT>(scores);
        let share = lanes::exponentiate::<SHORT>(scores, largest).recip();
        scores.iter_mut().for_each(|score| *score *= share);
    }
    output.fill(0.0);
    for (index, row) in seen.iter().enumerate() {
        let values = cache.row(*row as usize)[heads.key_width()..].chunks_exact(heads.d_v);
        for (head, (output, value)) in output.chunks_exact_mut(heads.d_v).zip(values).enumerate() {
            lanes::add_scaled(output, scores[head * padded + index], value);
        }
    }
}
