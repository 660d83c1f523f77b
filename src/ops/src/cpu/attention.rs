//! Attention within packed sentences.
//!
//! Scores are kept as `[keys, queries]`, a block of queries in the lanes of a vector. So the softmax runs down the
//! columns, and never has to add across lanes.

use std::ops::Range;

use super::kernel::{Kernel, Left, Start, transpose};
use super::lanes::exp;
use super::memory::{Matrix, with_scratch};
use super::path::{CpuPath, vectorised};
use super::simd::{Simd, WIDEST};
use super::threads::split_rows;
use super::view::{View, ViewMut, pieces};
use super::{Cpu, Precision};
use crate::{Heads, Masks, Sentences};

/// The most queries of a block: whole vectors on every path.
const BLOCK_QUERIES: usize = 64;

#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub cpu: &'a Cpu,
    pub heads: Heads,
    pub queries: (&'a Matrix, &'a Sentences),
    pub keys_values: (&'a Matrix, &'a Sentences),
    pub masks: Masks<'a>,
}

impl<'a> Attention<'a> {
    pub fn forward(self) -> Matrix {
        let (cpu, text) = (self.cpu, self.queries.1);
        let mut output = cpu.pool.matrix(text.tokens(), self.heads.value_width());
        let split =
            |rows, first, middle| ViewMut::split_rows(rows, text.start(middle) - text.start(first));
        cpu.threads.divide(
            0..text.count(),
            output.view_mut(),
            &split,
            &|sentence, mut output| {
                self.for_each_block(sentence, |block, head, scratch| {
                    let output = output.block(block.rows.clone(), self.heads.context_columns(head));
                    vectorised!(cpu.path, |simd| block.forward(simd, scratch, output));
                });
            },
        );
        output
    }

    pub fn backward(self, d_output: &Matrix) -> (Matrix, Matrix) {
        let (cpu, heads, texts) = (self.cpu, self.heads, [self.queries.1, self.keys_values.1]);
        let mut d_queries = cpu.pool.matrix(texts[0].tokens(), heads.key_width());
        let mut d_keys_values = cpu
            .pool
            .matrix(texts[1].tokens(), heads.key_width() + heads.value_width());
        let whole = [d_queries.view_mut(), d_keys_values.view_mut()];
        let split = |views, first, middle| {
            split_rows(
                views,
                texts.map(|text| text.start(middle) - text.start(first)),
            )
        };
        cpu.threads
            .divide(0..texts[0].count(), whole, &split, &|sentence,
                                                          [
                mut d_queries,
                mut d_keys_values,
            ]| {
                let d_output = d_output.view().rows(texts[0].rows(sentence));
                self.for_each_block(sentence, |block, head, scratch| {
                    let d_output = d_output.block(block.rows.clone(), heads.context_columns(head));
                    let d_queries = d_queries.block(block.rows.clone(), heads.key_columns(head));
                    let both = d_keys_values.block(
                        0..block.keys.rows,
                        heads.key_columns(head).start..heads.value_columns(head).end,
                    );
                    let (d_keys, rest) = both.split_columns(heads.d_k);
                    let gap = rest.columns() - heads.d_v;
                    let gradients = [d_queries, d_keys, rest.split_columns(gap).1];
                    vectorised!(cpu.path, |simd| block
                        .backward(simd, scratch, d_output, gradients));
                });
            });
        (d_queries, d_keys_values)
    }

    /// The last queries come first: they see every key, so their gradients start the sums.
    fn for_each_block(self, sentence: usize, mut work: impl FnMut(&Block, usize, &mut [f32])) {
        let queries = self.queries.0.view().rows(self.queries.1.rows(sentence));
        let keys_values = self
            .keys_values
            .0
            .view()
            .rows(self.keys_values.1.rows(sentence));
        let (heads, kernel) = (self.heads, Kernel::new(self.cpu.path, Precision::F32));
        with_scratch(
            (2 * keys_values.rows + heads.d_k.max(heads.d_v)) * BLOCK_QUERIES,
            |scratch| {
                for from_end in pieces(queries.rows, BLOCK_QUERIES) {
                    let rows = queries.rows - from_end.end..queries.rows - from_end.start;
                    let seen = 0..if self.masks.causal {
                        rows.end
                    } else {
                        keys_values.rows
                    };
                    for head in 0..heads.count {
                        let block = Block {
                            path: self.cpu.path,
                            kernel,
                            queries: queries.block(rows.clone(), heads.key_columns(head)),
                            keys: keys_values.block(seen.clone(), heads.key_columns(head)),
                            values: keys_values.block(seen.clone(), heads.value_columns(head)),
                            rows: rows.clone(),
                            scale: heads.scale(),
                            masks: self.masks,
                            head,
                            first_token: self.queries.1.start(sentence),
                            start: if from_end.start == 0 {
                                Start::Zero
                            } else {
                                Start::Output
                            },
                        };
                        work(&block, head, scratch);
                    }
                }
            },
        );
    }
}

/// One head's work for some neighbouring queries of a sentence.
struct Block<'a> {
    path: CpuPath,
    kernel: Kernel,
    /// `[rows, d_k]`
    queries: View<'a>,
    /// `[keys, d_k]`
    keys: View<'a>,
    /// `[keys, d_v]`
    values: View<'a>,
    rows: Range<usize>,
    scale: f32,
    masks: Masks<'a>,
    head: usize,
    /// The sentence's, among all queries.
    first_token: usize,
    /// What the gradients of keys and values are added to.
    start: Start<'a>,
}

impl Block<'_> {
    /// The queries, padded to whole vectors and to the blocks of a transposition.
    #[inline(always)]
    fn lanes<S: Simd>(&self) -> usize {
        self.rows.len().next_multiple_of(S::LANES.max(8))
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, scratch: &mut [f32], output: ViewMut) {
        let lanes = self.lanes::<S>();
        let (weights, spare) = scratch.split_at_mut(self.keys.rows * lanes);
        self.weights(simd, weights, spare);
        self.drop_out(weights, lanes);
        self.kernel.multiply(
            Left::columns_of(self.by_key(weights, lanes)),
            self.values,
            Start::Zero,
            output,
        );
    }

    #[inline(always)]
    fn backward<S: Simd>(
        &self,
        simd: S,
        scratch: &mut [f32],
        d_output: View,
        gradients: [ViewMut; 3],
    ) {
        let ([d_queries, d_keys, d_values], lanes) = (gradients, self.lanes::<S>());
        let (weights, rest) = scratch.split_at_mut(self.keys.rows * lanes);
        let (d_scores, spare) = rest.split_at_mut(self.keys.rows * lanes);
        self.weights(simd, weights, spare);
        self.dot_products(lanes, self.values, d_output, d_scores, spare);
        self.drop_out(d_scores, lanes);
        for first in (0..lanes).step_by(S::LANES) {
            let mut mean = simd.splat(0.0);
            for at in self.down(first, lanes) {
                mean = simd.mul_add(simd.load(&weights[at..]), simd.load(&d_scores[at..]), mean);
            }
            for at in self.down(first, lanes) {
                let scaled = simd.mul(simd.splat(self.scale), simd.load(&weights[at..]));
                let d_score = simd.mul(scaled, simd.sub(simd.load(&d_scores[at..]), mean));
                simd.store(&mut d_scores[at..], d_score);
            }
        }
        self.drop_out(weights, lanes);
        self.kernel.multiply(
            Left::rows_of(self.by_key(weights, lanes)),
            d_output,
            self.start,
            d_values,
        );
        let d_scores = self.by_key(d_scores, lanes);
        self.kernel
            .multiply(Left::rows_of(d_scores), self.queries, self.start, d_keys);
        self.kernel.multiply(
            Left::columns_of(d_scores),
            self.keys,
            Start::Zero,
            d_queries,
        );
    }

    /// The softmax of the scores: `[keys, lanes]`. Lanes beyond the queries hold anything, and are never read.
    #[inline(always)]
    fn weights<S: Simd>(&self, simd: S, weights: &mut [f32], spare: &mut [f32]) {
        let lanes = self.lanes::<S>();
        self.dot_products(lanes, self.keys, self.queries, weights, spare);
        let future = (self.rows.start..self.keys.rows)
            .enumerate()
            .skip(1)
            .filter(|_| self.masks.causal);
        for (first_seeing, key) in future {
            weights[key * lanes..][..first_seeing].fill(f32::NEG_INFINITY);
        }
        for first in (0..lanes).step_by(S::LANES) {
            let (mut largest, mut sum, mut shares) = (
                simd.splat(f32::NEG_INFINITY),
                simd.splat(0.0),
                [1.0; WIDEST],
            );
            for at in self.down(first, lanes) {
                largest = simd.max(largest, simd.load(&weights[at..]));
            }
            for at in self.down(first, lanes) {
                let term = exp(
                    simd,
                    simd.mul(
                        simd.sub(simd.load(&weights[at..]), largest),
                        simd.splat(self.scale),
                    ),
                );
                simd.store(&mut weights[at..], term);
                sum = simd.add(sum, term);
            }
            simd.store(&mut shares, sum);
            shares[..S::LANES]
                .iter_mut()
                .for_each(|share| *share = share.recip());
            for at in self.down(first, lanes) {
                let weight = simd.mul(simd.load(&weights[at..]), simd.load(&shares));
                simd.store(&mut weights[at..], weight);
            }
        }
    }

    /// `values` is `[keys, lanes]`.
    #[inline(always)]
    fn drop_out(&self, values: &mut [f32], lanes: usize) {
        for (lane, query) in self
            .rows
            .clone()
            .enumerate()
            .filter(|_| self.masks.dropout.drops_any())
        {
            let mask = self.masks.dropout.row(self.first_token + query);
            self.down(lane, lanes)
                .enumerate()
                .for_each(|(key, at)| values[at] *= mask.of_key(self.head, key));
        }
    }

    /// The places of one lane in `[keys, lanes]`.
    #[inline(always)]
    fn down(&self, lane: usize, lanes: usize) -> impl Iterator<Item = usize> {
        (0..self.keys.rows).map(move |key| key * lanes + lane)
    }

    #[inline(always)]
    fn by_key<'v>(&self, values: &'v [f32], lanes: usize) -> View<'v> {
        View {
            values,
            rows: self.keys.rows,
            columns: lanes,
            stride: lanes,
        }
    }

    /// `products[key][query] = per_key[key] · per_query[query]`
    #[inline(always)]
    fn dot_products(
        &self,
        lanes: usize,
        per_key: View,
        per_query: View,
        products: &mut [f32],
        spare: &mut [f32],
    ) {
        let transposed = &mut spare[..per_query.columns * lanes];
        // Left-over words could be subnormal, which is slow even in lanes that nobody reads.
        transposed.fill(0.0);
        transpose(self.path, per_query, ViewMut::new(transposed, lanes));
        let products = ViewMut::new(products, lanes);
        self.kernel.multiply(
            Left::rows_of(per_key),
            View::new(transposed, lanes),
            Start::Zero,
            products,
        );
    }
}
