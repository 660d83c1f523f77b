//! Attention for one new token of each hypothesis.

use super::memory::{Matrix, with_scratch};
use super::path::vectorised;
use super::simd::{Plain, Simd, WIDEST};
use super::view::View;
use super::{Cpu, lanes};
use crate::{Heads, Visible};

pub fn forward(
    cpu: &Cpu,
    heads: Heads,
    queries: &Matrix,
    cache: &Matrix,
    visible: &Visible,
) -> Matrix {
    let mut output = cpu.pool.matrix(queries.rows, heads.value_width());
    let (queries, cache, scale) = (queries.view(), cache.view(), heads.scale());
    cpu.threads
        .by_rows([output.view_mut()], 8, |first, [mut output]| {
            for row in 0..output.rows() {
                let (query, seen, output) = (
                    queries.row(first + row),
                    visible.rows(first + row),
                    output.row(row),
                );
                with_scratch(
                    heads.count * seen.len().next_multiple_of(WIDEST),
                    |scores| {
                        vectorised!(cpu.path, |simd| {
                            // The usual sizes get loops of a known length.
                            match heads.d_k {
                                32 => score(simd, (32, scale), query, cache, seen, scores),
                                64 => score(simd, (64, scale), query, cache, seen, scores),
                                d_k => score(simd, (d_k, scale), query, cache, seen, scores),
                            }
                            attend(simd, heads, cache, seen, scores, output);
                        })
                    },
                );
            }
        });
    output
}

/// Reads each cached key from end to end, for all heads at once. `scores` is `[heads, seen]`, padded to whole vectors.
#[inline(always)]
fn score<S: Simd>(
    simd: S,
    (d_k, scale): (usize, f32),
    query: &[f32],
    cache: View,
    seen: &[u32],
    scores: &mut [f32],
) {
    let padded = seen.len().next_multiple_of(WIDEST);
    scores.fill(f32::NEG_INFINITY);
    for (index, row) in seen.iter().enumerate() {
        let keys = cache.row(*row as usize).chunks_exact(d_k);
        for (head, (query, key)) in query.chunks_exact(d_k).zip(keys).enumerate() {
            let (mut sum, whole) = (simd.splat(0.0), d_k / S::LANES * S::LANES);
            for column in (0..whole).step_by(S::LANES) {
                sum = simd.mul_add(simd.load(&query[column..]), simd.load(&key[column..]), sum);
            }
            let product = (whole..d_k).fold(simd.total(sum), |sum, column| {
                sum + query[column] * key[column]
            });
            scores[head * padded + index] = product * scale;
        }
    }
}

#[inline(always)]
fn attend<S: Simd>(
    simd: S,
    heads: Heads,
    cache: View,
    seen: &[u32],
    scores: &mut [f32],
    output: &mut [f32],
) {
    let by_head = scores
        .chunks_exact_mut(seen.len().next_multiple_of(WIDEST))
        .zip(output.chunks_exact_mut(heads.d_v));
    for (head, (scores, output)) in by_head.enumerate() {
        let largest = lanes::maximum(simd, scores);
        let share = lanes::exponentiate(simd, scores, largest).recip();
        let mix = Mix {
            values: cache.block(0..cache.rows, heads.value_columns(head)),
            seen,
            weights: scores,
            share,
        };
        let done = mix.columns::<S, 4>(simd, 0, output);
        let done = mix.columns::<S, 2>(simd, done, output);
        let done = mix.columns::<S, 1>(simd, done, output);
        mix.columns::<Plain, 1>(Plain, done, output);
    }
}

/// The sum of one head's `seen` values by their `weights`, times `share`.
struct Mix<'a> {
    values: View<'a>,
    seen: &'a [u32],
    weights: &'a [f32],
    share: f32,
}

impl Mix<'_> {
    /// Fills the output from `column` on, `VECTORS` at a time, and returns where those no longer fit.
    #[inline(always)]
    fn columns<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        mut column: usize,
        output: &mut [f32],
    ) -> usize {
        while column + VECTORS * S::LANES <= output.len() {
            let mut sums = [simd.splat(0.0); VECTORS];
            for (row, weight) in self.seen.iter().zip(self.weights) {
                let values = &self.values.values[*row as usize * self.values.stride + column..]
                    [..VECTORS * S::LANES];
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum = simd.mul_add(
                        simd.splat(*weight),
                        simd.load(&values[vector * S::LANES..]),
                        *sum,
                    );
                }
            }
            for sum in sums {
                simd.store(&mut output[column..], simd.mul(sum, simd.splat(self.share)));
                column += S::LANES;
            }
        }
        column
    }
}
