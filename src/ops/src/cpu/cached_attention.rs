//! Attention in decoding: one new query for each hypothesis, over cached keys and values.

use super::memory::{Matrix, with_scratch};
use super::path::vectorised;
use super::prefetch::prefetch;
use super::simd::{Plain, Simd, WIDEST};
use super::view::View;
use super::{Cpu, lanes};
use crate::{CachedInputs, Heads, RelativePositions, Visible};

const TASK_ROWS: usize = 8;

/// Returns the context of each query: `[queries, value width]`.
pub fn forward(cpu: &Cpu, parameters: &[f32], inputs: &CachedInputs<Matrix>) -> Matrix {
    let CachedInputs {
        heads,
        queries,
        cache,
        visible,
        relative_positions,
    } = *inputs;
    let mut output = cpu.pool.matrix(queries.rows, heads.value_width());
    let queries = queries.view().block(0..queries.rows, 0..heads.key_width());
    let cache = cache.view();
    let scale = heads.scale();
    let views = [output.view_mut()];
    cpu.threads
        .by_rows(views, TASK_ROWS, |first, [mut output]| {
            for row in 0..output.rows() {
                let query = Query {
                    heads,
                    scale,
                    values: queries.row(first + row),
                    cache,
                    visible: visible.rows(first + row),
                    relative_positions,
                    parameters,
                };
                prefetch_next(cache, visible, first + row);
                query.attend(cpu, output.row(row));
            }
        });
    output
}

/// Asks for the rows that the query after `query` sees to be loaded, since they lie scattered.
///
/// Neighbouring hypotheses share most of their rows, and those are in the cache already.
#[inline(always)]
fn prefetch_next(cache: View, visible: &Visible, query: usize) {
    if query + 1 >= visible.ends.len() {
        return;
    }
    let own_rows = visible.rows(query);
    for (position, row) in visible.rows(query + 1).iter().enumerate() {
        if own_rows.get(position) != Some(row) {
            prefetch(cache.row(*row as usize));
        }
    }
}

/// One hypothesis's query, and what it attends to.
#[derive(Clone, Copy)]
struct Query<'a> {
    heads: Heads,
    /// The factor on every score.
    scale: f32,
    /// `[key width]`
    values: &'a [f32],
    /// `[tokens, key width + value width]`
    cache: View<'a>,
    /// The rows of the cache that the query sees.
    visible: &'a [u32],
    relative_positions: Option<&'a RelativePositions>,
    parameters: &'a [f32],
}

impl Query<'_> {
    /// Writes the context of every head to `output`, which is `[value width]`.
    #[inline(always)]
    fn attend(self, cpu: &Cpu, output: &mut [f32]) {
        with_scratch(self.heads.count * self.padded_keys(), |scores| {
            vectorised!(cpu.path, |simd| {
                // The usual sizes are passed as constants, so that their loops are unrolled.
                match self.heads.d_k {
                    32 => self.score(simd, 32, scores),
                    64 => self.score(simd, 64, scores),
                    d_k => self.score(simd, d_k, scores),
                }
                self.add_position_biases(scores);
                self.sum_values(simd, scores, output);
            })
        });
    }

    /// Returns the number of visible keys, rounded up to whole vectors.
    #[inline(always)]
    fn padded_keys(self) -> usize {
        self.visible.len().next_multiple_of(WIDEST)
    }

    /// Fills `scores`, which is `[heads, padded keys]`. The padding gets -∞.
    ///
    /// The heads are the inner loop, so that each cached key is read from end to end.
    #[inline(always)]
    fn score<S: Simd>(self, simd: S, d_k: usize, scores: &mut [f32]) {
        let padded_keys = self.padded_keys();
        let vector_columns = d_k / S::LANES * S::LANES;
        scores.fill(f32::NEG_INFINITY);
        for (index, row) in self.visible.iter().enumerate() {
            let queries = self.values.chunks_exact(d_k);
            let keys = self.cache.row(*row as usize).chunks_exact(d_k);
            for (head, (query, key)) in queries.zip(keys).enumerate() {
                let mut sums = simd.splat(0.0);
                for column in (0..vector_columns).step_by(S::LANES) {
                    let query = simd.load(&query[column..]);
                    let key = simd.load(&key[column..]);
                    sums = simd.mul_add(query, key, sums);
                }
                let mut dot_product = simd.total(sums);
                for column in vector_columns..d_k {
                    dot_product += query[column] * key[column];
                }
                scores[head * padded_keys + index] = dot_product * self.scale;
            }
        }
    }

    /// Adds the biases of any relative positions to `scores`, which is `[heads, padded keys]`.
    #[inline(always)]
    fn add_position_biases(self, scores: &mut [f32]) {
        let Some(positions) = self.relative_positions else {
            return;
        };
        let table = &self.parameters[positions.table.range()];
        let own_position = self.visible.len() - 1;
        for key in 0..=own_position {
            let biases = &table[positions.index(0, own_position, key)..];
            let by_head = scores[key..].iter_mut().step_by(self.padded_keys());
            for (score, bias) in by_head.zip(biases) {
                *score += bias;
            }
        }
    }

    /// Sums each head's visible values into `output`, weighted by the softmax of its `scores`.
    #[inline(always)]
    fn sum_values<S: Simd>(self, simd: S, scores: &mut [f32], output: &mut [f32]) {
        let Self { heads, cache, .. } = self;
        let scores_by_head = scores.chunks_exact_mut(self.padded_keys());
        let output_by_head = output.chunks_exact_mut(heads.d_v);
        for (head, (scores, output)) in scores_by_head.zip(output_by_head).enumerate() {
            let largest = lanes::maximum(simd, scores);
            let denominator = lanes::exponentiate(simd, scores, largest);
            let sum = WeightedSum {
                values: cache.block(0..cache.rows, heads.value_columns(head)),
                visible: self.visible,
                weights: scores,
                factor: denominator.recip(),
            };
            // Wide steps keep more sums in flight. Narrower ones finish what they leave.
            let done = sum.write::<S, 4>(simd, 0, output);
            let done = sum.write::<S, 2>(simd, done, output);
            let done = sum.write::<S, 1>(simd, done, output);
            sum.write::<Plain, 1>(Plain, done, output);
        }
    }
}

/// `factor · Σ weights[i] · values[visible[i]]`, for one head.
struct WeightedSum<'a> {
    /// `[tokens, d_v]`
    values: View<'a>,
    visible: &'a [u32],
    weights: &'a [f32],
    factor: f32,
}

impl WeightedSum<'_> {
    /// Fills `output` from `column` on, `VECTORS` vectors at a time, for as long as that many fit.
    /// Returns the first column that is left.
    #[inline(always)]
    fn write<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        mut column: usize,
        output: &mut [f32],
    ) -> usize {
        while column + VECTORS * S::LANES <= output.len() {
            let mut sums = [simd.splat(0.0); VECTORS];
            for (row, weight) in self.visible.iter().zip(self.weights) {
                let start = *row as usize * self.values.stride + column;
                let values = &self.values.values[start..][..VECTORS * S::LANES];
                let weight = simd.splat(*weight);
                for (vector, sum) in sums.iter_mut().enumerate() {
                    let value = simd.load(&values[vector * S::LANES..]);
                    *sum = simd.mul_add(weight, value, *sum);
                }
            }
            for sum in sums {
                let context = simd.mul(sum, simd.splat(self.factor));
                simd.store(&mut output[column..], context);
                column += S::LANES;
            }
        }
        column
    }
}
