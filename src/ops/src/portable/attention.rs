//! Attention as batched matmuls, over sentences that are padded to one length.

use candle_core::{D, Device, Result, Tensor};

use super::tensors::{accumulate, parameter};
use crate::{
    AttentionInputs, CachedInputs, Dropout, Heads, ParameterRange, QueriesKeysValues,
    RelativePositions, Sentences,
};

/// For each sentence, its rows in a packed matrix.
struct SentenceRows(Vec<Vec<u32>>);

impl SentenceRows {
    fn of(text: &Sentences) -> Self {
        let rows_of = |sentence| text.rows(sentence).map(|row| row as u32).collect();
        Self((0..text.count()).map(rows_of).collect())
    }

    fn count(&self) -> usize {
        self.0.len()
    }

    fn longest(&self) -> usize {
        self.0.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// Maps `[tokens, heads · width]` to `[sentences, heads, longest, width]`, with zeros as
    /// padding.
    fn pad(&self, packed: &Tensor, heads: usize) -> Result<Tensor> {
        let longest = self.longest();
        let zero_row = packed.dim(0)? as u32;
        let with_zero_row = packed.pad_with_zeros(0, 0, 1)?.contiguous()?;
        let mut selected = Vec::with_capacity(self.count() * longest);
        for rows in &self.0 {
            selected.extend_from_slice(rows);
            selected.extend(std::iter::repeat_n(zero_row, longest - rows.len()));
        }
        with_zero_row
            .index_select(&Tensor::new(selected, packed.device())?, 0)?
            .reshape((self.count(), longest, heads, ()))?
            .transpose(1, 2)?
            .contiguous()
    }

    /// Maps `[sentences, heads, longest, width]` back to `[tokens, heads · width]`.
    fn unpad(&self, padded: &Tensor) -> Result<Tensor> {
        let longest = self.longest();
        let mut selected = Vec::new();
        for (sentence, rows) in self.0.iter().enumerate() {
            let start = (sentence * longest) as u32;
            selected.extend(start..start + rows.len() as u32);
        }
        padded
            .transpose(1, 2)?
            .reshape((self.count() * longest, ()))?
            .index_select(&Tensor::new(selected, padded.device())?, 0)
    }
}

/// Which rows are the queries and the keys of each sentence.
struct Pairing {
    query_rows: SentenceRows,
    key_rows: SentenceRows,
    /// Whether a query sees only the keys up to its own position.
    causal: bool,
    /// Whether each sentence has one query, which stands at the position of its last key.
    is_decoding_step: bool,
}

/// Which value of a table of relative positions is added to each score.
struct PositionBias {
    table: ParameterRange,
    /// `[sentences · heads · queries · keys]`
    indices: Tensor,
}

impl Pairing {
    fn position_bias(
        &self,
        positions: &RelativePositions,
        device: &Device,
    ) -> Result<PositionBias> {
        let queries = self.query_rows.longest();
        let keys = self.key_rows.longest();
        let mut indices = Vec::new();
        for rows in &self.key_rows.0 {
            let first_query = if self.is_decoding_step {
                rows.len() - 1
            } else {
                0
            };
            for head in 0..positions.table.columns {
                for query in first_query..first_query + queries {
                    indices.extend((0..keys).map(|key| positions.index(head, query, key) as u32));
                }
            }
        }
        Ok(PositionBias {
            table: positions.table,
            indices: Tensor::new(indices, device)?,
        })
    }

    /// Returns `[sentences, 1, queries, keys]`: negative infinity where a query may not see a key,
    /// and else zero.
    fn additive_mask(&self, device: &Device) -> Result<Tensor> {
        let queries = self.query_rows.longest();
        let keys = self.key_rows.longest();
        let mut mask = Vec::with_capacity(self.key_rows.count() * queries * keys);
        for rows in &self.key_rows.0 {
            for query in 0..queries {
                for key in 0..keys {
                    let is_padding = key >= rows.len();
                    let is_hidden = is_padding || (self.causal && key > query);
                    mask.push(if is_hidden { f32::NEG_INFINITY } else { 0.0 });
                }
            }
        }
        Tensor::from_vec(mask, (self.key_rows.count(), 1, queries, keys), device)
    }
}

/// An attention's padded inputs and its weights, which both directions start from.
pub struct PaddedAttention {
    heads: Heads,
    pairing: Pairing,
    /// `[sentences, heads, queries, d_k]`
    queries: Tensor,
    /// `[sentences, heads, keys, d_k]`
    keys: Tensor,
    /// `[sentences, heads, keys, d_v]`
    values: Tensor,
    /// `[sentences, heads, queries, keys]`
    weights: Tensor,
    /// What dropout multiplies each weight by, if it drops any.
    dropout_factors: Option<Tensor>,
    position_bias: Option<PositionBias>,
}

impl PaddedAttention {
    /// Computes the weights of an attention over whole sentences.
    pub fn of_sentences(parameters: &Tensor, inputs: &AttentionInputs<Tensor>) -> Result<Self> {
        let pairing = Pairing {
            query_rows: SentenceRows::of(inputs.query_text),
            key_rows: SentenceRows::of(inputs.key_text),
            causal: inputs.masks.causal,
            is_decoding_step: false,
        };
        let projections = inputs.projections;
        let queries = &projections.queries().values;
        let columns = projections.key_value_columns(inputs.heads);
        let keys_values = &projections.keys_values().values;
        let keys_values = keys_values.narrow(1, columns.start, columns.len())?;
        let mut attention = Self::new(
            parameters,
            inputs.heads,
            queries,
            &keys_values,
            pairing,
            inputs.relative_positions,
        )?;
        let dropout = inputs.masks.dropout;
        if dropout.drops_any() {
            attention.dropout_factors = Some(attention.draw_dropout_factors(dropout)?);
        }
        Ok(attention)
    }

    /// Computes the weights of a decoding step, in which each query counts as a sentence of one
    /// token.
    pub fn of_cache(parameters: &Tensor, inputs: &CachedInputs<Tensor>) -> Result<Self> {
        let CachedInputs {
            heads,
            queries,
            cache,
            visible,
            relative_positions,
        } = *inputs;
        let mut query_rows = Vec::new();
        let mut key_rows = Vec::new();
        for query in 0..queries.dim(0)? {
            query_rows.push(vec![query as u32]);
            key_rows.push(visible.rows(query).to_vec());
        }
        let pairing = Pairing {
            query_rows: SentenceRows(query_rows),
            key_rows: SentenceRows(key_rows),
            causal: false,
            is_decoding_step: true,
        };
        Self::new(
            parameters,
            heads,
            queries,
            cache,
            pairing,
            relative_positions,
        )
    }

    fn new(
        parameters: &Tensor,
        heads: Heads,
        queries: &Tensor,
        keys_values: &Tensor,
        pairing: Pairing,
        relative_positions: Option<&RelativePositions>,
    ) -> Result<Self> {
        let packed_keys = keys_values.narrow(1, 0, heads.key_width())?;
        let packed_values = keys_values.narrow(1, heads.key_width(), heads.value_width())?;
        let packed_queries = queries.narrow(1, 0, heads.key_width())?;
        let queries = pairing.query_rows.pad(&packed_queries, heads.count)?;
        let keys = pairing.key_rows.pad(&packed_keys, heads.count)?;
        let values = pairing.key_rows.pad(&packed_values, heads.count)?;

        let mask = pairing.additive_mask(queries.device())?;
        let mut scores =
            (queries.matmul(&keys.t()?)? * f64::from(heads.scale()))?.broadcast_add(&mask)?;
        let mut position_bias = None;
        if let Some(positions) = relative_positions {
            let bias = pairing.position_bias(positions, queries.device())?;
            let table = parameter(parameters, bias.table)?.flatten_all()?;
            let values = table.index_select(&bias.indices, 0)?;
            scores = (values.reshape(scores.shape())? + scores)?;
            position_bias = Some(bias);
        }
        let weights = candle_nn::ops::softmax(&scores, D::Minus1)?;
        Ok(Self {
            heads,
            pairing,
            queries,
            keys,
            values,
            weights,
            dropout_factors: None,
            position_bias,
        })
    }

    /// Returns a factor for each weight. Those of padding queries are zero.
    fn draw_dropout_factors(&self, dropout: Dropout) -> Result<Tensor> {
        let (_, _, queries, keys) = self.weights.dims4()?;
        let mut factors = Vec::new();
        for rows in &self.pairing.query_rows.0 {
            for head in 0..self.heads.count {
                for &row in rows {
                    let mask = dropout.row(row as usize);
                    factors.extend((0..keys).map(|key| mask.of_key(head, key)));
                }
                factors.extend(std::iter::repeat_n(0.0, (queries - rows.len()) * keys));
            }
        }
        Tensor::from_vec(factors, self.weights.shape(), self.weights.device())
    }

    /// Applies dropout to the weights, or to their gradient.
    fn drop_out(&self, weights: &Tensor) -> Result<Tensor> {
        match &self.dropout_factors {
            Some(factors) => weights * factors,
            None => Ok(weights.clone()),
        }
    }

    /// Returns `[query tokens, value width]`.
    pub fn forward(&self) -> Result<Tensor> {
        let output = self.drop_out(&self.weights)?.matmul(&self.values)?;
        self.pairing.query_rows.unpad(&output)
    }

    /// Returns the gradients of the `inputs`, given that of the output, `[query tokens, value
    /// width]`.
    pub fn backward<T>(
        &self,
        gradients: &Tensor,
        inputs: &QueriesKeysValues<T>,
        d_output: &Tensor,
    ) -> Result<QueriesKeysValues<Tensor>> {
        let query_rows = &self.pairing.query_rows;
        let key_rows = &self.pairing.key_rows;
        let d_output = query_rows.pad(d_output, self.heads.count)?;
        let d_weights = self.drop_out(&d_output.matmul(&self.values.t()?)?)?;

        // Through the softmax: each weight times its gradient's distance from the weighted mean of
        // the row's gradients.
        let weighted_means = (&d_weights * &self.weights)?.sum_keepdim(D::Minus1)?;
        let centred = d_weights.broadcast_sub(&weighted_means)?;
        let d_biased_scores = (centred * &self.weights)?;
        if let Some(PositionBias { table, indices }) = &self.position_bias {
            let zeros = parameter(gradients, *table)?.flatten_all()?.zeros_like()?;
            let sums = zeros.index_add(indices, &d_biased_scores.flatten_all()?, 0)?;
            accumulate(
                gradients,
                *table,
                &sums.reshape((table.rows, table.columns))?,
            )?;
        }
        let d_scores = (d_biased_scores * f64::from(self.heads.scale()))?;

        let d_keys = key_rows.unpad(&d_scores.t()?.matmul(&self.queries)?)?;
        let d_values = key_rows.unpad(&self.drop_out(&self.weights)?.t()?.matmul(&d_output)?)?;
        let d_queries = query_rows.unpad(&d_scores.matmul(&self.keys)?)?;
        let side_by_side = |parts: &[Tensor]| Tensor::cat(parts, 1)?.contiguous();
        Ok(match inputs {
            QueriesKeysValues::Joint(_) => {
                QueriesKeysValues::Joint(side_by_side(&[d_queries, d_keys, d_values])?)
            }
            QueriesKeysValues::Separate { .. } => QueriesKeysValues::Separate {
                queries: d_queries,
                keys_values: side_by_side(&[d_keys, d_values])?,
            },
        })
    }
}
