//! Attention within packed sentences.
//!
//! This file gives each sentence to a thread, and cuts it into blocks of queries for one head. The
//! arithmetic of a block is in [`block`].

mod block;

use super::kernel::{Kernel, Start};
use super::memory::{Matrix, with_scratch};
use super::path::vectorised;
use super::prefetch::prefetch;
use super::threads::split_rows;
use super::view::{View, ViewMut, pieces};
use super::{Cpu, Precision};
use crate::{
    AttentionInputs, Heads, Masks, Projected, QueriesKeysValues, RelativePositions, Sentences,
};
use block::{Block, BlockGradients};

/// The most queries in a block. It is a whole number of vectors on every CPU path.
const BLOCK_QUERIES: usize = 64;

/// The inputs of one attention. Each sentence of queries attends to the same sentence of keys.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    cpu: &'a Cpu,
    heads: Heads,
    projections: &'a QueriesKeysValues<Projected<Matrix>>,
    query_text: &'a Sentences,
    key_text: &'a Sentences,
    masks: Masks<'a>,
    relative_positions: Option<&'a RelativePositions>,
    parameters: &'a [f32],
}

impl<'a> Attention<'a> {
    pub fn new(cpu: &'a Cpu, parameters: &'a [f32], inputs: &AttentionInputs<'a, Matrix>) -> Self {
        Self {
            cpu,
            heads: inputs.heads,
            projections: inputs.projections,
            query_text: inputs.query_text,
            key_text: inputs.key_text,
            masks: inputs.masks,
            relative_positions: inputs.relative_positions,
            parameters,
        }
    }

    /// Returns the context of each query: `[query tokens, value width]`.
    pub fn forward(self) -> Matrix {
        let cpu = self.cpu;
        let text = self.query_text;
        let mut output = cpu.pool.matrix(text.tokens(), self.heads.value_width());
        cpu.threads.divide(
            0..text.count(),
            output.view_mut(),
            &|rows, first, middle| rows.split_rows(tokens_between(text, first, middle)),
            &|sentence, output| self.forward_sentence(sentence, output),
        );
        output
    }

    /// `output` is `[the sentence's queries, value width]`.
    fn forward_sentence(self, sentence: usize, mut output: ViewMut) {
        self.for_each_block(sentence, |block, scratch| {
            let columns = self.heads.context_columns(block.head);
            let output = output.block(block.rows.clone(), columns);
            vectorised!(self.cpu.path, |simd| block.forward(simd, scratch, output));
        });
    }

    /// Returns the gradients of the queries, keys and values, and adds to that of any relative
    /// positions.
    ///
    /// `d_output` is `[query tokens, value width]`.
    pub fn backward(self, gradients: &mut [f32], d_output: &Matrix) -> QueriesKeysValues<Matrix> {
        let Self {
            cpu,
            query_text,
            key_text,
            ..
        } = self;
        let mut d_inputs = self.projections.map(|projected| {
            let Matrix { rows, columns, .. } = projected.values;
            cpu.pool.matrix(rows, columns)
        });
        let [d_queries, d_keys_values] = match &mut d_inputs {
            QueriesKeysValues::Joint(all) => {
                all.view_mut().split_columns(self.heads.key_width()).into()
            }
            QueriesKeysValues::Separate {
                queries,
                keys_values,
            } => [queries.view_mut(), keys_values.view_mut()],
        };

        // Each sentence sums its own gradient of the relative positions, so no sum crosses threads.
        let table = self
            .relative_positions
            .map(|positions| positions.table.range());
        let table = table.unwrap_or(0..0);
        let mut d_positions = cpu.pool.matrix(query_text.count(), table.len() + 1);
        d_positions.values_mut().fill(0.0);
        let views = [d_queries, d_keys_values, d_positions.view_mut()];

        let split = |views, first, middle| {
            let query_rows = tokens_between(query_text, first, middle);
            let key_rows = tokens_between(key_text, first, middle);
            split_rows(views, [query_rows, key_rows, middle - first])
        };
        let work = |sentence, views: [ViewMut; 3]| {
            let [d_queries, d_keys_values, mut d_positions] = views;
            let d_output = d_output.view().rows(query_text.rows(sentence));
            self.backward_sentence(
                sentence,
                d_output,
                d_queries,
                d_keys_values,
                d_positions.row(0),
            );
        };
        let sentences = 0..query_text.count();
        cpu.threads.divide(sentences, views, &split, &work);

        // The scores' gradients were those of the dot products, which the biases are not scaled with.
        let factor = self.heads.scale().recip();
        for sentence in 0..query_text.count() {
            let sums = d_positions.view().row(sentence);
            for (total, sum) in gradients[table.clone()].iter_mut().zip(sums) {
                *total += factor * sum;
            }
        }
        d_inputs
    }

    /// All three matrices hold only the sentence's rows.
    fn backward_sentence(
        self,
        sentence: usize,
        d_output: View,
        mut d_queries: ViewMut,
        mut d_keys_values: ViewMut,
        d_positions: &mut [f32],
    ) {
        let heads = self.heads;
        self.for_each_block(sentence, |block, scratch| {
            let d_output = d_output.block(block.rows.clone(), heads.context_columns(block.head));
            let key_columns = heads.key_columns(block.head);
            let value_columns = heads.value_columns(block.head);

            // To borrow this head's keys and values at once, take the span of columns that covers
            // both, and cut out the other heads' columns between them.
            let span = key_columns.start..value_columns.end;
            let span = d_keys_values.block(0..block.keys.rows, span);
            let (d_keys, after_keys) = span.split_columns(heads.d_k);
            let (_, d_values) = after_keys.split_columns(value_columns.start - key_columns.end);

            let gradients = BlockGradients {
                d_queries: d_queries.block(block.rows.clone(), key_columns),
                d_keys,
                d_values,
                d_positions,
            };
            vectorised!(self.cpu.path, |simd| {
                block.backward(simd, scratch, d_output, gradients)
            });
        });
    }

    /// Asks for one head's share of a sentence's rows to be loaded, if there is such a sentence.
    ///
    /// A head reads a few lines of each row, which the CPU's own prefetcher does not foresee.
    fn prefetch_share(self, sentence: usize, head: usize) {
        if sentence >= self.query_text.count() {
            return;
        }
        let prefetch_rows = |matrix: &Matrix, text: &Sentences| {
            let rows = text.rows(sentence);
            let values = &matrix.values()[rows.start * matrix.columns..rows.end * matrix.columns];
            let mut shares = values.chunks(values.len().div_ceil(self.heads.count));
            prefetch(shares.nth(head).unwrap_or(&[]));
        };
        prefetch_rows(&self.projections.queries().values, self.query_text);
        if let QueriesKeysValues::Separate { keys_values, .. } = self.projections {
            prefetch_rows(&keys_values.values, self.key_text);
        }
    }

    /// Calls `work` with each block of the sentence, and with scratch space that is enough for it.
    ///
    /// The last queries come first. Even under a causal mask they see every key, so they can
    /// overwrite the gradients of all keys and values, which the other blocks then add to.
    fn for_each_block(self, sentence: usize, mut work: impl FnMut(&Block, &mut [f32])) {
        let heads = self.heads;
        let query_text = self.query_text;
        let queries = self.projections.queries().values.view();
        let queries = queries.rows(query_text.rows(sentence));
        let keys_values = self.projections.keys_values().values.view().block(
            self.key_text.rows(sentence),
            self.projections.key_value_columns(heads),
        );
        let kernel = Kernel::new(self.cpu.path, Precision::F32);

        // There is room for the weights, their gradients, and one transposed operand.
        let scratch_rows = 2 * keys_values.rows + heads.d_k.max(heads.d_v);
        with_scratch(scratch_rows * BLOCK_QUERIES, |scratch| {
            for from_end in pieces(queries.rows, BLOCK_QUERIES) {
                let rows = queries.rows - from_end.end..queries.rows - from_end.start;
                let visible_keys = if self.masks.causal {
                    rows.end
                } else {
                    keys_values.rows
                };
                let key_gradients_start = if from_end.start == 0 {
                    Start::Zero
                } else {
                    Start::Output
                };
                for head in 0..heads.count {
                    let block = Block {
                        path: self.cpu.path,
                        kernel,
                        head,
                        rows: rows.clone(),
                        queries: queries.block(rows.clone(), heads.key_columns(head)),
                        keys: keys_values.block(0..visible_keys, heads.key_columns(head)),
                        values: keys_values.block(0..visible_keys, heads.value_columns(head)),
                        scale: heads.scale(),
                        masks: self.masks,
                        relative_positions: self.relative_positions,
                        parameters: self.parameters,
                        sentence_start: query_text.start(sentence),
                        key_gradients_start,
                    };
                    if from_end.start == 0 {
                        self.prefetch_share(sentence + 1, head);
                    }
                    work(&block, scratch);
                }
            }
        });
    }
}

/// Returns the number of tokens in the sentences `first..end`.
fn tokens_between(text: &Sentences, first: usize, end: usize) -> usize {
    text.start(end) - text.start(first)
}
