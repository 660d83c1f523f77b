//! The check of attention, over whole sentences and over a cache.

use pipe_messages::Result;

use super::inputs::sentences;
use crate::check::{Bench, Case, Finding};
use crate::{AttentionInputs, Backend, Dropout, Heads, Masks, Visible};

/// An attention with one shape of heads.
#[derive(Debug)]
pub struct AttentionCase {
    /// The number of heads, `d_k` and `d_v`.
    pub heads: [usize; 3],
    pub causal: bool,
    /// The lengths of the sentences of queries.
    pub lengths: &'static [usize],
}

impl AttentionCase {
    /// Odd shapes, and every `d_k` and `d_v` of the paper's Table 3.
    pub const HEADS: [[usize; 3]; 10] = [
        [3, 5, 7],
        [2, 64, 64],
        [1, 1, 1],
        [2, 16, 72],
        [2, 16, 16],
        [4, 32, 32],
        [1, 16, 64],
        [1, 32, 64],
        [1, 128, 128],
        [1, 512, 512],
    ];

    /// Returns the lengths of the sentences of keys, which have as many tokens as the queries.
    ///
    /// Unless the attention is causal, each sentence meets one of another length.
    fn key_lengths(&self) -> Vec<usize> {
        let mut lengths = self.lengths.to_vec();
        if !self.causal {
            lengths.rotate_left(2);
        }
        lengths
    }
}

impl Case for AttentionCase {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let backend = bench.backend;
        let [count, d_k, d_v] = self.heads;
        let heads = Heads {
            count,
            d_k,
            d_v,
            scaled: true,
        };
        let query_text = sentences(self.lengths, 1);
        let key_text = sentences(&self.key_lengths(), 1);
        let tokens = query_text.tokens();
        let both_widths = heads.key_width() + heads.value_width();
        let queries = bench.matrix(1, tokens, heads.key_width())?;
        let keys_values = bench.matrix(2, tokens, both_widths)?;
        let d_output = bench.matrix(3, tokens, heads.value_width())?;

        let mut findings = Vec::new();
        for dropout_rate in [0.0, 0.25] {
            let inputs = || AttentionInputs {
                heads,
                queries: &queries,
                query_text: &query_text,
                keys_values: &keys_values,
                key_text: &key_text,
                masks: Masks {
                    causal: self.causal,
                    dropout: Dropout::new(dropout_rate, 1, 2, 3, &query_text),
                },
            };
            let gradients = backend.attention_backward(inputs(), &d_output)?;
            let output = backend.attention(inputs())?;
            findings.push(bench.found("attention", &output)?);
            findings.push(bench.found("attention_backward_queries", &gradients.d_queries)?);
            findings.push(bench.found("attention_backward_keys", &gradients.d_keys_values)?);
        }

        let cache = backend.append(bench.matrix(4, tokens, both_widths)?, &keys_values)?;
        let visible = scattered_rows(tokens as u32, 2 * tokens as u32);
        let output = backend.cached_attention(heads, &queries, &cache, &visible)?;
        findings.push(bench.found("cached_attention", &output)?);
        Ok(findings)
    }
}

/// Gives each query from 1 to 40 rows of a cache that are not neighbours, as a beam's are not.
fn scattered_rows(queries: u32, cache_rows: u32) -> Visible {
    let mut visible = Visible::default();
    for query in 0..queries {
        let keys = 0..=query % 40;
        visible.push(keys.map(|key| (query + 5 * key) % cache_rows));
    }
    visible
}
