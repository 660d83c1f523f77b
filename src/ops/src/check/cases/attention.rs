//! The check of attention, over whole sentences and over a cache.

use pipe_messages::Result;

use super::inputs::{bias_of, push_shifting_layer, sentences, tensor_at};
use crate::check::{Bench, Case, Finding};
use crate::{
    AttentionInputs, Backend, CachedInputs, Dropout, Heads, Linear, Masks, QueriesKeysValues,
    RelativePositions, Visible,
};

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
        [5, 32, 32],
        [2, 16, 16],
        [1, 1, 1],
        [2, 16, 72],
        [1, 16, 64],
        [1, 32, 64],
        [1, 128, 128],
        [1, 512, 512],
    ];

    /// So many of the first [`Self::HEADS`] reach every version of a GPU's kernels.
    pub const SHORT_CHECK: usize = 4;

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

    fn heads(&self) -> Heads {
        let [count, d_k, d_v] = self.heads;
        Heads {
            count,
            d_k,
            d_v,
            scaled: true,
        }
    }

    /// Returns the widths of the projections. Only a causal attention is a self-attention here.
    fn widths(&self) -> QueriesKeysValues<usize> {
        let queries = self.heads().key_width();
        let keys_values = queries + self.heads().value_width();
        if self.causal {
            QueriesKeysValues::Joint(queries + keys_values)
        } else {
            QueriesKeysValues::Separate {
                queries,
                keys_values,
            }
        }
    }

    /// Appends a table to the `parameters`. Some sentences are longer than its longest distance.
    fn push_relative_positions<B: Backend>(
        &self,
        bench: &Bench<B>,
        parameters: &mut Vec<f32>,
    ) -> RelativePositions {
        let table = tensor_at(parameters.len(), 12, self.heads().count);
        parameters.extend(bench.draw(11, table.range().len(), 1.0));
        RelativePositions::new(table, 25, self.causal)
    }

    fn run_sentences<B: Backend>(&self, bench: &Bench<B>) -> Result<Vec<Finding>> {
        let backend = bench.backend;
        let heads = self.heads();
        let query_text = sentences(self.lengths, 1);
        let key_text = sentences(&self.key_lengths(), 1);
        let tokens = query_text.tokens();

        let mut values = Vec::new();
        let shifting_layer = |&width: &usize| {
            push_shifting_layer(&mut values, &on_grid(bench.draw(width as u64, width, 0.25)))
        };
        let layers = self.widths().map(shifting_layer);
        let positions = self.push_relative_positions(bench, &mut values);
        let matrices = [layers.queries().weight, layers.keys_values().weight];
        let weights = bench.weights(&values, &matrices)?;
        let input_of = |layer: &Linear| {
            let width = layer.weight.columns;
            let values = bench.draw(1 + width as u64, tokens * width, 1.0);
            backend.matrix(&on_grid(values), width)
        };
        let project = |layer: &Linear| backend.project(&weights, *layer, &input_of(layer)?);
        let projections = layers.map(project).transpose()?;
        let d_output = bench.matrix(0, tokens, heads.value_width())?;

        let mut findings = Vec::new();
        for (dropout_rate, relative_positions) in [(0.0, None), (0.25, Some(&positions))] {
            let inputs = AttentionInputs {
                heads,
                projections: &projections,
                query_text: &query_text,
                key_text: &key_text,
                masks: Masks {
                    causal: self.causal,
                    dropout: Dropout::new(dropout_rate, 1, 2, 3, &query_text),
                },
                relative_positions,
            };
            findings.push(bench.found("attention", &backend.attention(&weights, &inputs)?)?);

            let mut gradients = backend.zeros(values.len())?;
            let d_inputs =
                backend.attention_backward(&weights, &mut gradients, &inputs, &d_output)?;
            let mut parts = vec![(
                "attention_backward_keys",
                layers.keys_values(),
                d_inputs.keys_values(),
            )];
            if !self.causal {
                parts.push((
                    "attention_backward_queries",
                    layers.queries(),
                    d_inputs.queries(),
                ));
            }
            for (kernel, layer, d_input) in parts {
                // Unless the bias was pending, this is what sums its gradient.
                backend.weight_backward(&mut gradients, *layer, &input_of(layer)?, d_input)?;
                findings.push(bench.found(kernel, d_input)?);
                findings.push(bench.found_in(kernel, &gradients, bias_of(*layer), true)?);
            }
            let kernel = "attention_backward_positions";
            findings.push(bench.found_in(kernel, &gradients, positions.table, true)?);
        }
        Ok(findings)
    }

    fn run_cache<B: Backend>(&self, bench: &Bench<B>) -> Result<Vec<Finding>> {
        let backend = bench.backend;
        let heads = self.heads();
        let tokens = self.lengths.iter().sum();
        let widths = self.widths();
        let mut cache = None;
        for seed in [1, 2] {
            let rows = bench.matrix(seed, tokens, *widths.keys_values())?;
            cache = Some(backend.append(cache, &rows, widths.key_value_columns(heads))?);
        }
        let cache = cache.expect("rows have been appended");
        let queries = bench.matrix(3, tokens, *widths.queries())?;
        let visible = scattered_rows(tokens as u32, 2 * tokens as u32);
        let mut values = Vec::new();
        let positions = self.push_relative_positions(bench, &mut values);
        let inputs = CachedInputs {
            heads,
            queries: &queries,
            cache: &cache,
            visible: &visible,
            relative_positions: self.causal.then_some(&positions),
        };
        let output = backend.cached_attention(&bench.weights(&values, &[])?, &inputs)?;
        Ok(vec![
            bench.found("copy_columns", &cache)?,
            bench.found("cached_attention", &output)?,
        ])
    }
}

impl Case for AttentionCase {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let mut findings = self.run_sentences(&bench)?;
        findings.extend(self.run_cache(&bench)?);
        Ok(findings)
    }
}

/// Rounds values so coarsely that bf16 also holds the sum of two of them exactly.
fn on_grid(values: Vec<f32>) -> Vec<f32> {
    let nearest = |value: f32| (32.0 * value).round() / 32.0;
    values.into_iter().map(nearest).collect()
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
