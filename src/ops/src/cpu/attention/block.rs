//! One head's attention for a block of neighbouring queries, forward and backward.
//!
//! Scores are kept as `[keys, queries]`, with one query in each SIMD lane. So the softmax runs down
//! the columns, and never has to add across lanes.

use std::ops::Range;

use crate::cpu::kernel::{Kernel, Left, Start, TRANSPOSE_BLOCK, transpose};
use crate::cpu::lanes::exp;
use crate::cpu::path::CpuPath;
use crate::cpu::simd::{Simd, WIDEST};
use crate::cpu::view::{View, ViewMut};
use crate::{Masks, RelativePositions};

/// One head's inputs for some neighbouring queries of a sentence.
pub struct Block<'a> {
    pub path: CpuPath,
    pub kernel: Kernel,
    pub head: usize,
    /// The positions of the queries in their sentence.
    pub rows: Range<usize>,
    /// `[queries, d_k]`
    pub queries: View<'a>,
    /// `[keys, d_k]`
    pub keys: View<'a>,
    /// `[keys, d_v]`
    pub values: View<'a>,
    /// The factor on every score.
    pub scale: f32,
    pub masks: Masks<'a>,
    pub relative_positions: Option<&'a RelativePositions>,
    /// All the model's parameters, among which the biases of the relative positions lie.
    pub parameters: &'a [f32],
    /// The row of the sentence's first token, among the queries of all sentences.
    pub sentence_start: usize,
    /// What the gradients of the keys and values are added to.
    pub key_gradients_start: Start<'a>,
}

/// Where the backward pass of a [`Block`] writes.
pub struct BlockGradients<'a> {
    /// `[queries, d_k]`
    pub d_queries: ViewMut<'a>,
    /// `[keys, d_k]`
    pub d_keys: ViewMut<'a>,
    /// `[keys, d_v]`
    pub d_values: ViewMut<'a>,
    /// Laid out as the table of relative positions. It is added to.
    pub d_positions: &'a mut [f32],
}

impl Block<'_> {
    /// Writes `dropout(softmax(queries · keysᵀ · scale)) · values` to `output`: `[queries, d_v]`.
    #[inline(always)]
    pub fn forward<S: Simd>(&self, simd: S, scratch: &mut [f32], output: ViewMut) {
        let width = self.padded_queries::<S>();
        let (weights, spare) = scratch.split_at_mut(self.keys.rows * width);
        self.compute_weights(simd, weights, spare);
        self.apply_dropout(weights, width);

        let weights = Left::columns_of(self.by_key(weights, width));
        self.kernel
            .multiply(weights, self.values, Start::Zero, output);
    }

    /// Recomputes the weights, and writes the gradients. `d_output` is `[queries, d_v]`.
    #[inline(always)]
    pub fn backward<S: Simd>(
        &self,
        simd: S,
        scratch: &mut [f32],
        d_output: View,
        gradients: BlockGradients,
    ) {
        let width = self.padded_queries::<S>();
        let (weights, rest) = scratch.split_at_mut(self.keys.rows * width);
        let (d_scores, spare) = rest.split_at_mut(self.keys.rows * width);
        self.compute_weights(simd, weights, spare);

        // Until the softmax's backward pass, `d_scores` holds the gradients of the weights.
        self.dot_products(width, self.values, d_output, d_scores, spare);
        self.apply_dropout(d_scores, width);
        self.softmax_backward(simd, weights, d_scores);
        self.apply_dropout(weights, width);

        let BlockGradients {
            d_queries,
            d_keys,
            d_values,
            d_positions,
        } = gradients;
        self.for_each_position_bias(width, |score, bias| {
            d_positions[bias] += d_scores[score];
        });
        let weights = self.by_key(weights, width);
        let d_scores = self.by_key(d_scores, width);
        let kernel = self.kernel;
        let start = self.key_gradients_start;
        kernel.multiply(Left::rows_of(weights), d_output, start, d_values);
        kernel.multiply(Left::rows_of(d_scores), self.queries, start, d_keys);
        let d_scores_by_query = Left::columns_of(d_scores);
        kernel.multiply(d_scores_by_query, self.keys, Start::Zero, d_queries);
    }

    /// Writes the softmax of the scores to `weights`, which is `[keys, padded queries]`.
    ///
    /// The columns of the padding hold unspecified values, which reach no result.
    #[inline(always)]
    fn compute_weights<S: Simd>(&self, simd: S, weights: &mut [f32], spare: &mut [f32]) {
        let width = self.padded_queries::<S>();
        self.dot_products(width, self.keys, self.queries, weights, spare);
        if let Some(positions) = self.relative_positions {
            // The softmax scales the scores, but must not scale their biases.
            let factor = self.scale.recip();
            let biases = &self.parameters[positions.table.range()];
            self.for_each_position_bias(width, |score, bias| {
                weights[score] += factor * biases[bias];
            });
        }
        if self.masks.causal {
            for key in self.rows.start + 1..self.keys.rows {
                let earlier_queries = key - self.rows.start;
                weights[key * width..][..earlier_queries].fill(f32::NEG_INFINITY);
            }
        }
        self.softmax(simd, weights);
    }

    /// Calls `work` with the index of each score in `[keys, width]` and that of its bias, if the
    /// attention has relative positions.
    #[inline(always)]
    fn for_each_position_bias(&self, width: usize, mut work: impl FnMut(usize, usize)) {
        let Some(positions) = self.relative_positions else {
            return;
        };
        for key in 0..self.keys.rows {
            for (column, query) in self.rows.clone().enumerate() {
                work(key * width + column, positions.index(self.head, query, key));
            }
        }
    }

    /// Replaces each column of `scores` by its softmax, a vector of columns at a time.
    #[inline(always)]
    fn softmax<S: Simd>(&self, simd: S, scores: &mut [f32]) {
        let width = self.padded_queries::<S>();
        let scale = simd.splat(self.scale);
        for column in (0..width).step_by(S::LANES) {
            // With the largest score subtracted, no exponential can overflow.
            let mut largest = simd.splat(f32::NEG_INFINITY);
            for at in self.column_indices(column, width) {
                largest = simd.max(largest, simd.load(&scores[at..]));
            }

            let mut sum = simd.splat(0.0);
            for at in self.column_indices(column, width) {
                let shifted = simd.sub(simd.load(&scores[at..]), largest);
                let term = exp(simd, simd.mul(shifted, scale));
                simd.store(&mut scores[at..], term);
                sum = simd.add(sum, term);
            }

            // `Simd` has no division, so the reciprocals are taken lane by lane.
            let mut reciprocals = [1.0; WIDEST];
            simd.store(&mut reciprocals, sum);
            for value in &mut reciprocals[..S::LANES] {
                *value = value.recip();
            }
            let inverse_sum = simd.load(&reciprocals);
            for at in self.column_indices(column, width) {
                let weight = simd.mul(simd.load(&scores[at..]), inverse_sum);
                simd.store(&mut scores[at..], weight);
            }
        }
    }

    /// Turns `gradients` from those of the `weights` into those of the unscaled scores:
    /// `d_score = scale · weight · (d_weight - Σ weight · d_weight)`.
    #[inline(always)]
    fn softmax_backward<S: Simd>(&self, simd: S, weights: &[f32], gradients: &mut [f32]) {
        let width = self.padded_queries::<S>();
        let scale = simd.splat(self.scale);
        for column in (0..width).step_by(S::LANES) {
            let mut mean = simd.splat(0.0);
            for at in self.column_indices(column, width) {
                let weight = simd.load(&weights[at..]);
                let d_weight = simd.load(&gradients[at..]);
                mean = simd.mul_add(weight, d_weight, mean);
            }
            for at in self.column_indices(column, width) {
                let scaled_weight = simd.mul(scale, simd.load(&weights[at..]));
                let centred = simd.sub(simd.load(&gradients[at..]), mean);
                simd.store(&mut gradients[at..], simd.mul(scaled_weight, centred));
            }
        }
    }

    /// Multiplies `values`, which is `[keys, width]`, by the dropout mask of the weights.
    #[inline(always)]
    fn apply_dropout(&self, values: &mut [f32], width: usize) {
        let dropout = self.masks.dropout;
        if !dropout.drops_any() {
            return;
        }
        for (column, query) in self.rows.clone().enumerate() {
            let mask = dropout.row(self.sentence_start + query);
            for (key, at) in self.column_indices(column, width).enumerate() {
                values[at] *= mask.of_key(self.head, key);
            }
        }
    }

    /// Writes `output[key][query] = per_key[key] · per_query[query]`, as `[keys, width]`.
    #[inline(always)]
    fn dot_products(
        &self,
        width: usize,
        per_key: View,
        per_query: View,
        output: &mut [f32],
        spare: &mut [f32],
    ) {
        let transposed = &mut spare[..per_query.columns * width];
        // Left-over values could be subnormal, which is slow even in lanes that are never read.
        transposed.fill(0.0);
        transpose(self.path, per_query, ViewMut::new(transposed, width));

        let left = Left::rows_of(per_key);
        let right = View::new(transposed, width);
        let output = ViewMut::new(output, width);
        self.kernel.multiply(left, right, Start::Zero, output);
    }

    /// Returns the number of queries, rounded up to whole vectors and to whole blocks of
    /// [`transpose`]. It is the width of the scores.
    #[inline(always)]
    fn padded_queries<S: Simd>(&self) -> usize {
        let multiple = S::LANES.max(TRANSPOSE_BLOCK);
        self.rows.len().next_multiple_of(multiple)
    }

    /// Returns the indices of one column of a matrix `[keys, width]`, from the top.
    #[inline(always)]
    fn column_indices(&self, column: usize, width: usize) -> impl Iterator<Item = usize> {
        (0..self.keys.rows).map(move |key| key * width + column)
    }

    /// Views `values` as `[keys, width]`. Unlike [`View::new`], it needs no division.
    #[inline(always)]
    fn by_key<'v>(&self, values: &'v [f32], width: usize) -> View<'v> {
        View {
            values,
            rows: self.keys.rows,
            columns: width,
            stride: width,
        }
    }
}
