//! Checks the inputs of an attention, and lays them out as `attention_inputs.cuh` has them.

use std::ops::Range;

use pipe_messages::Result;

use super::Cuda;
use super::device::{Argument, arguments};
use super::matrix::Matrix;
use super::memory::Buffer;
use super::span::Span;
use crate::{AttentionInputs, Heads, ParameterRange, RelativePositions};

/// The kernels' `Attention`, with the memory that it points to.
pub struct CheckedAttention<'a> {
    pub inputs: &'a AttentionInputs<'a, Matrix>,
    pub argument: Argument,
    _position_bias: PositionBias,
}

impl<'a> CheckedAttention<'a> {
    /// Checks that both texts have as many sentences, and that each matrix has a row for each token
    /// of its text.
    pub fn new(
        cuda: &Cuda,
        parameters: &Matrix,
        inputs: &'a AttentionInputs<'a, Matrix>,
    ) -> Result<Self> {
        let AttentionInputs {
            heads,
            projections,
            query_text,
            key_text,
            masks,
            relative_positions,
        } = *inputs;
        assert_eq!(query_text.count(), key_text.count());
        let queries = &projections.queries().values;
        let keys_values = &projections.keys_values().values;
        let query_columns = 0..heads.key_width();
        let key_value_columns = projections.key_value_columns(heads);
        let key_rows = key_text.tokens();
        let position_bias = PositionBias::new(cuda, parameters, heads, relative_positions)?;
        let argument = Argument::record(arguments![
            head_columns(cuda, heads, queries, query_text.tokens(), query_columns),
            head_columns(cuda, heads, keys_values, key_rows, key_value_columns),
            parameters.optional_bias(query_bias(inputs), heads.key_width()),
            parameters.optional_bias(value_bias(inputs), heads.value_width()),
            cuda.text(query_text)?.starts,
            cuda.text(key_text)?.starts,
            queries.columns(),
            keys_values.columns(),
            query_text.count(),
            heads.count,
            heads.d_k,
            heads.d_v,
            masks.causal,
            heads.scale(),
            cuda.dropout(masks.dropout, query_text.tokens())?,
            position_bias.argument.clone(),
        ]);
        Ok(Self {
            inputs,
            argument,
            _position_bias: position_bias,
        })
    }

    /// Returns the FLOPs of a kernel that multiplies `products_per_score` pairs of values for each
    /// query, key and head.
    pub fn flops(&self, products_per_score: usize) -> f64 {
        let inputs = self.inputs;
        let mut scores = 0;
        for sentence in 0..inputs.query_text.count() {
            let queries = inputs.query_text.rows(sentence).len();
            let keys = inputs.key_text.rows(sentence).len();
            scores += inputs.heads.count * queries * keys;
        }
        2.0 * scores as f64 * products_per_score as f64
    }
}

/// The memory that the kernels of a backward pass share, besides the attention's inputs.
#[derive(Clone, Copy)]
pub struct BackwardSpans {
    /// These two have the shapes of the inputs.
    pub d_queries: Span,
    pub d_keys_values: Span,
    /// Two f32 values for each query and head.
    pub statistics: Span,
    /// `[query tokens, value width]`
    pub d_output: Span,
}

/// The kernels' `PositionBias`, with the memory that it points to.
pub struct PositionBias {
    pub argument: Argument,
    _buckets: Option<Buffer>,
}

impl PositionBias {
    /// Uploads the bucket of each distance, after checking that the table has a column for each head.
    pub fn new(
        cuda: &Cuda,
        parameters: &Matrix,
        heads: Heads,
        positions: Option<&RelativePositions>,
    ) -> Result<Self> {
        let Some(positions) = positions else {
            return Ok(Self {
                argument: Argument::record(arguments![Span::NONE, Span::NONE, 0_usize]),
                _buckets: None,
            });
        };
        assert_eq!(positions.table.columns, heads.count);
        let buckets = cuda.pool.upload(&positions.buckets)?;
        let argument = Argument::record(arguments![
            parameters.tensor(positions.table).of_scalars(),
            buckets.start(),
            positions.buckets.len() / 2,
        ]);
        Ok(Self {
            argument,
            _buckets: Some(buckets),
        })
    }
}

/// Returns the bias that the kernels must add to the queries.
pub fn query_bias(inputs: &AttentionInputs<Matrix>) -> Option<ParameterRange> {
    let bias = inputs.projections.queries().pending_bias.0?;
    Some(bias.part(0..inputs.heads.key_width()))
}

/// Returns the bias that the kernels must add to the values.
pub fn value_bias(inputs: &AttentionInputs<Matrix>) -> Option<ParameterRange> {
    let bias = inputs.projections.keys_values().pending_bias.0?;
    let end = inputs.projections.key_value_columns(inputs.heads).end;
    Some(bias.part(end - inputs.heads.value_width()..end))
}

/// Returns the `columns` that the heads lie in, after checking that the matrix has `rows` rows of
/// activations.
pub fn head_columns(
    cuda: &Cuda,
    heads: Heads,
    matrix: &Matrix,
    rows: usize,
    columns: Range<usize>,
) -> Span {
    assert!(matrix.rows() == rows && matrix.element() == cuda.element);
    let span = matrix.span_of_columns(columns);
    span.in_parts_of(heads.d_k).in_parts_of(heads.d_v)
}
