//! Attention within packed sentences.
//!
//! This file gives each sentence to a thread, and cuts it into blocks of queries for one head. The
//! arithmetic of a block is in [`block`].

mod block;

use super::kernel::{Kernel, Start};
use super::memory::{Matrix, with_scratch};
use super::path::vectorised;
use super::threads::split_rows;
use super::view::{View, ViewMut, pieces};
use super::{Cpu, Precision};
use crate::{Heads, Masks, Sentences};
use block::{Block, BlockGradients};

/// The most queries in a block. It is a whole number of vectors on every CPU path.
const BLOCK_QUERIES: usize = 64;

/// The inputs of one attention. Each sentence of queries attends to the same sentence of keys.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub cpu: &'a Cpu,
    pub heads: Heads,
    /// `[query tokens, key width]`, and the sentences that its rows form.
    pub queries: (&'a Matrix, &'a Sentences),
    /// `[key tokens, key width + value width]`, and the sentences that its rows form.
    pub keys_values: (&'a Matrix, &'a Sentences),
    pub masks: Masks<'a>,
}

impl Attention<'_> {
    /// Returns the context of each query: `[query tokens, value width]`.
    pub fn forward(self) -> Matrix {
        let cpu = self.cpu;
        let (_, text) = self.queries;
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

    /// Returns the gradient of the queries, and that of the keys and values.
    ///
    /// `d_output` is `[query tokens, value width]`.
    pub fn backward(self, d_output: &Matrix) -> (Matrix, Matrix) {
        let Self { cpu, heads, .. } = self;
        let (_, query_text) = self.queries;
        let (_, key_text) = self.keys_values;
        let both_widths = heads.key_width() + heads.value_width();
        let mut d_queries = cpu.pool.matrix(query_text.tokens(), heads.key_width());
        let mut d_keys_values = cpu.pool.matrix(key_text.tokens(), both_widths);

        let split = |views, first, middle| {
            let query_rows = tokens_between(query_text, first, middle);
            let key_rows = tokens_between(key_text, first, middle);
            split_rows(views, [query_rows, key_rows])
        };
        let work = |sentence, views: [ViewMut; 2]| {
            let [d_queries, d_keys_values] = views;
            let d_output = d_output.view().rows(query_text.rows(sentence));
            self.backward_sentence(sentence, d_output, d_queries, d_keys_values);
        };
        let sentences = 0..query_text.count();
        let views = [d_queries.view_mut(), d_keys_values.view_mut()];
        cpu.threads.divide(sentences, views, &split, &work);
        (d_queries, d_keys_values)
    }

    /// All three matrices hold only the sentence's rows.
    fn backward_sentence(
        self,
        sentence: usize,
        d_output: View,
        mut d_queries: ViewMut,
        mut d_keys_values: ViewMut,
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
            };
            vectorised!(self.cpu.path, |simd| {
                block.backward(simd, scratch, d_output, gradients)
            });
        });
    }

    /// Calls `work` with each block of the sentence, and with scratch space that is enough for it.
    ///
    /// The last queries come first. Even under a causal mask they see every key, so they can
    /// overwrite the gradients of all keys and values, which the other blocks then add to.
    fn for_each_block(self, sentence: usize, mut work: impl FnMut(&Block, &mut [f32])) {
        let heads = self.heads;
        let (queries, query_text) = self.queries;
        let (keys_values, key_text) = self.keys_values;
        let queries = queries.view().rows(query_text.rows(sentence));
        let keys_values = keys_values.view().rows(key_text.rows(sentence));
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
                        sentence_start: query_text.start(sentence),
                        key_gradients_start,
                    };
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
