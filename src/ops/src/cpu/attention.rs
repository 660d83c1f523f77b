//! Attention within packed sentences.
//!
//! Scores are kept as `[keys, queries]`, a block of queries in the lanes of a vector. So the softmax runs down the
//! columns, and never has to add across lanes.

use std::ops::Range;

use super::kernel::{Kernel, Left, Start, transpose};
use super::lanes::{self, lanewise};
use super::memory::{Matrix, with_scratch};
use super::path::{CpuPath, vectorised};
use super::threads::split_rows;
use super::view::{View, ViewMut, pieces};
use super::{Cpu, Precision};
use crate::{Heads, Sentences};

/// Sentences up to this long take one block of narrow lanes.
const NARROW: usize = 16;
const WIDE: usize = 32;

#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub cpu: &'a Cpu,
    pub heads: Heads,
    pub queries: (&'a Matrix, &'a Sentences),
    pub keys_values: (&'a Matrix, &'a Sentences),
    pub causal: bool,
}

impl<'a> Attention<'a> {
    pub fn forward(self) -> Matrix {
        let (cpu, text) = (self.cpu, self.queries.1);
        let mut output = cpu.pool.matrix(text.tokens(), self.heads.value_width());
        let split = |rows, first, middle| ViewMut::split_rows(rows, text.start(middle) - text.start(first));
        cpu.threads.divide(0..text.count(), output.view_mut(), &split, &|sentence, mut output| {
            self.for_each_block(sentence, |block, head, scratch| {
                let output = output.block(block.rows.clone(), self.heads.context_columns(head));
                match block.lanes {
                    NARROW => vectorised!(cpu.path, block.forward::<NARROW>(scratch, output)),
                    _ => vectorised!(cpu.path, block.forward::<WIDE>(scratch, output)),
                }
            });
        });
        output
    }

    pub fn backward(self, d_output: &Matrix) -> (Matrix, Matrix) {
        let (cpu, heads, texts) = (self.cpu, self.heads, [self.queries.1, self.keys_values.1]);
        let mut d_queries = cpu.pool.matrix(texts[0].tokens(), heads.key_width());
        let mut d_keys_values = cpu.pool.matrix(texts[1].tokens(), heads.key_width() + heads.value_width());
        let whole = [d_queries.view_mut(), d_keys_values.view_mut()];
        let split = |views, first, middle| split_rows(views, texts.map(|text| text.start(middle) - text.start(first)));
        cpu.threads.divide(0..texts[0].count(), whole, &split, &|sentence, [mut d_queries, mut d_keys_values]| {
            let d_output = d_output.view().rows(texts[0].rows(sentence));
            self.for_each_block(sentence, |block, head, scratch| {
                let d_output = d_output.block(block.rows.clone(), heads.context_columns(head));
                let d_queries = d_queries.block(block.rows.clone(), heads.key_columns(head));
                let both = d_keys_values
                    .block(0..block.keys.rows, heads.key_columns(head).start..heads.value_columns(head).end);
                let (d_keys, rest) = both.split_columns(heads.d_k);
                let gap = rest.columns() - heads.d_v;
                let gradients = [d_queries, d_keys, rest.split_columns(gap).1];
                match block.lanes {
                    NARROW => vectorised!(cpu.path, block.backward::<NARROW>(scratch, d_output, gradients)),
                    _ => vectorised!(cpu.path, block.backward::<WIDE>(scratch, d_output, gradients)),
                }
            });
        });
        (d_queries, d_keys_values)
    }

    /// The last queries come first: they see every key, so their gradients start the sums.
    fn for_each_block(self, sentence: usize, mut work: impl FnMut(&Block, usize, &mut [f32])) {
        let queries = self.queries.0.view().rows(self.queries.1.rows(sentence));
        let keys_values = self.keys_values.0.view().rows(self.keys_values.1.rows(sentence));
        let (heads, kernel) = (self.heads, Kernel::new(self.cpu.path, Precision::F32));
        with_scratch((2 * keys_values.rows + heads.d_k.max(heads.d_v)) * WIDE, |scratch| {
            for from_end in pieces(queries.rows, WIDE) {
                let rows = queries.rows - from_end.end..queries.rows - from_end.start;
                let seen = 0..if self.causal { rows.end } else { keys_values.rows };
                for head in 0..heads.count {
                    let block = Block {
                        path: self.cpu.path,
                        kernel,
                        queries: queries.block(rows.clone(), heads.key_columns(head)),
                        keys: keys_values.block(seen.clone(), heads.key_columns(head)),
                        values: keys_values.block(seen.clone(), heads.value_columns(head)),
                        lanes: if rows.len() <= NARROW { NARROW } else { WIDE },
                        rows: rows.clone(),
                        scale: heads.scale(),
                        causal: self.causal,
                        start: if from_end.start == 0 { Start::Zero } else { Start::Output },
                    };
                    work(&block, head, scratch);
                }
            }
        });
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
    lanes: usize,
    scale: f32,
    causal: bool,
    /// What the gradients of keys and values are added to.
    start: Start<'a>,
}

impl Block<'_> {
    #[inline(always)]
    fn forward<const LANES: usize>(&self, scratch: &mut [f32], output: ViewMut) {
        let (weights, spare) = scratch.split_at_mut(self.keys.rows * LANES);
        self.weights::<LANES>(weights, spare);
        self.kernel.multiply(Left::columns_of(View::new(weights, LANES)), self.values, Start::Zero, output);
    }

    #[inline(always)]
    fn backward<const LANES: usize>(&self, scratch: &mut [f32], d_output: View, gradients: [ViewMut; 3]) {
        let [d_queries, d_keys, d_values] = gradients;
        let (weights, rest) = scratch.split_at_mut(self.keys.rows * LANES);
        let (d_scores, spare) = rest.split_at_mut(self.keys.rows * LANES);
        self.weights::<LANES>(weights, spare);
        self.kernel.multiply(Left::rows_of(View::new(weights, LANES)), d_output, self.start, d_values);

        self.dot_products::<LANES>(self.values, d_output, d_scores, spare);
        let (weights, d_weights) = (weights.as_chunks::<LANES>().0, d_scores.as_chunks_mut::<LANES>().0);
        let mut means = [0.0; LANES];
        for (weights, d_weights) in weights.iter().zip(d_weights.iter()) {
            means = lanewise(|lane| means[lane] + weights[lane] * d_weights[lane]);
        }
        for (weights, d_weights) in weights.iter().zip(d_weights) {
            *d_weights = lanewise(|lane| self.scale * weights[lane] * (d_weights[lane] - means[lane]));
        }
        let d_scores = View::new(d_scores, LANES);
        self.kernel.multiply(Left::rows_of(d_scores), self.queries, self.start, d_keys);
        self.kernel.multiply(Left::columns_of(d_scores), self.keys, Start::Zero, d_queries);
    }

    /// The softmax of the scores: `[keys, LANES]`. Lanes beyond the queries hold anything, and are never read.
    #[inline(always)]
    fn weights<const LANES: usize>(&self, weights: &mut [f32], spare: &mut [f32]) {
        self.dot_products::<LANES>(self.keys, self.queries, weights, spare);
        let weights = weights.as_chunks_mut::<LANES>().0;
        if self.causal {
            for (first_seeing, scores) in weights[self.rows.start..].iter_mut().enumerate() {
                *scores =
                    lanewise(|lane| if (lane as i32) < first_seeing as i32 { f32::NEG_INFINITY } else { scores[lane] });
            }
        }
        let (mut largest, mut sums) = ([f32::NEG_INFINITY; LANES], [0.0; LANES]);
        for scores in weights.iter() {
            largest = lanewise(|lane| lanes::larger(largest[lane], scores[lane]));
        }
        for scores in weights.iter_mut() {
            *scores = lanewise(|lane| lanes::exp((scores[lane] - largest[lane]) * self.scale));
            sums = lanewise(|lane| sums[lane] + scores[lane]);
        }
        let shares: [f32; LANES] = lanewise(|lane| sums[lane].recip());
        for weights in weights {
            *weights = lanewise(|lane| weights[lane] * shares[lane]);
        }
    }

    /// `products[key][query] = per_key[key] · per_query[query]`
    #[inline(always)]
    fn dot_products<const LANES: usize>(
        &self,
        per_key: View,
        per_query: View,
        products: &mut [f32],
        spare: &mut [f32],
    ) {
        let transposed = &mut spare[..per_query.columns * LANES];
        // Left-over words could be subnormal, which is slow even in lanes that nobody reads.
        transposed.fill(0.0);
        transpose(self.path, per_query, ViewMut::new(transposed, LANES));
        let products = ViewMut::new(products, LANES);
        self.kernel.multiply(Left::rows_of(per_key), View::new(transposed, LANES), Start::Zero, products);
    }
}
