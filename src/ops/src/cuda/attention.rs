//! Attention within whole sentences, and over the cache of a search.

use std::ops::Range;

use pipe_messages::Result;

use super::Cuda;
use super::column_sums::{self, PartialSums, optional_span};
use super::device::{Argument, Element, arguments};
use super::launch::Grid;
use super::matrix::Matrix;
use super::memory::Buffer;
use super::span::Span;
use crate::{
    AttentionInputs, CachedInputs, Heads, ParameterRange, Projected, QueriesKeysValues,
    RelativePositions, Sentences,
};

// These three must equal their namesakes in `attention_tiles.cuh`.
/// The threads of a block.
const TILE_THREADS: usize = 128;
/// The most tokens of a sentence that one block writes.
const TILE: usize = 32;
/// The most columns of a head that one block writes.
const SLICE: usize = 64;

/// Returns the context of each query, as `[query tokens, value width]`.
pub fn forward(
    cuda: &Cuda,
    parameters: &Matrix,
    inputs: &AttentionInputs<Matrix>,
) -> Result<Matrix> {
    let heads = inputs.heads;
    let output = cuda.activations(inputs.query_text.tokens(), heads.value_width())?;
    let tiling = Tiling::new(inputs.query_text, heads.count, heads.d_v);
    let grid = tiling.grid(inputs, heads.d_k + heads.d_v);
    let bias = PositionBias::new(cuda, parameters, heads, inputs.relative_positions)?;
    let arguments = arguments![
        output.span(),
        describe(cuda, parameters, inputs, &bias, &tiling)?
    ];
    // SAFETY: `describe` has checked the inputs, and the output has a row for each query.
    unsafe { cuda.launch("attention", grid, arguments) }?;
    Ok(output)
}

/// Returns the gradients of the inputs, given that of the output, `[query tokens, value width]`.
///
/// Without atomics, each gradient needs blocks that own its rows. So one kernel goes over the
/// queries and a second over the keys, with the softmax statistics that the first left.
pub fn backward(
    cuda: &Cuda,
    parameters: &Matrix,
    gradients: &mut Matrix,
    inputs: &AttentionInputs<Matrix>,
    d_output: &Matrix,
) -> Result<QueriesKeysValues<Matrix>> {
    let heads = inputs.heads;
    let projections = inputs.projections;
    let queries = inputs.query_text.tokens();
    let d_output = cuda.activations_at(d_output, queries, heads.value_width());
    let of_same_shape = |projected: &Projected<Matrix>| {
        cuda.activations(projected.values.rows(), projected.values.columns())
    };
    let d_inputs = projections.map(of_same_shape).transpose()?;
    let statistics = Matrix::new(&cuda.pool, Element::F32, queries, 2 * heads.count)?;
    let bias = PositionBias::new(cuda, parameters, heads, inputs.relative_positions)?;

    let tiling = Tiling::new(inputs.query_text, heads.count, heads.d_k);
    let grid = tiling.grid(inputs, 2 * heads.d_k + heads.d_v);
    let query_sums = PartialSums::optional(cuda, query_bias(inputs), &grid)?;
    let arguments = arguments![
        d_inputs.queries().span_of_columns(0..heads.key_width()),
        optional_span(&query_sums, heads.key_width()),
        statistics.span().of_scalars(),
        d_output,
        describe(cuda, parameters, inputs, &bias, &tiling)?,
    ];
    // SAFETY: `describe` has checked the inputs, the gradient has the shape of the queries, each
    // block has its sums, and there are two statistics for each query and head.
    unsafe { cuda.launch("attention_backward_queries", grid, arguments) }?;

    let tiling = Tiling::new(inputs.key_text, heads.count, heads.d_k.max(heads.d_v));
    let grid = tiling.grid(inputs, 2 * (heads.d_k + heads.d_v));
    let value_sums = PartialSums::optional(cuda, value_bias(inputs), &grid)?;
    let columns = projections.key_value_columns(heads);
    let arguments = arguments![
        d_inputs.keys_values().span_of_columns(columns),
        optional_span(&value_sums, heads.value_width()),
        statistics.span().of_scalars(),
        d_output,
        describe(cuda, parameters, inputs, &bias, &tiling)?,
    ];
    // SAFETY: the gradient has the shape of the keys and values, and the rest is as above.
    unsafe { cuda.launch("attention_backward_keys", grid, arguments) }?;

    let tiling = Tiling::new(inputs.query_text, heads.count, 1);
    let grid = tiling.grid(inputs, heads.d_k + heads.d_v);
    let table = inputs.relative_positions.map(|positions| positions.table);
    let position_sums = PartialSums::optional(cuda, table, &grid)?;
    if let Some(table) = table {
        assert!(table.rows <= TILE_THREADS);
        let arguments = arguments![
            optional_span(&position_sums, table.range().len()).of_scalars(),
            table.rows,
            statistics.span().of_scalars(),
            d_output,
            describe(cuda, parameters, inputs, &bias, &tiling)?,
        ];
        // SAFETY: each block along x has a sum for each value of the table, and the rest is as above.
        unsafe { cuda.launch("attention_backward_positions", grid, arguments) }?;
    }

    let all_sums = [query_sums, value_sums, position_sums];
    column_sums::finish(cuda, gradients, all_sums.into_iter().flatten())?;
    Ok(d_inputs)
}

/// The kernels' `PositionBias`, with the memory that it points to.
struct PositionBias {
    argument: Argument,
    _buckets: Option<Buffer>,
}

impl PositionBias {
    /// Uploads the bucket of each distance, after checking that the table has a column for each head.
    fn new(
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
fn query_bias(inputs: &AttentionInputs<Matrix>) -> Option<ParameterRange> {
    let bias = inputs.projections.queries().pending_bias.0?;
    Some(bias.part(0..inputs.heads.key_width()))
}

/// Returns the bias that the kernels must add to the values.
fn value_bias(inputs: &AttentionInputs<Matrix>) -> Option<ParameterRange> {
    let bias = inputs.projections.keys_values().pending_bias.0?;
    let end = inputs.projections.key_value_columns(inputs.heads).end;
    Some(bias.part(end - inputs.heads.value_width()..end))
}

/// How a kernel's result is shared among blocks: one for each tile of a sentence, head and slice.
struct Tiling {
    /// The tiles of the longest sentence. A shorter one leaves some of its blocks idle.
    tiles_per_sentence: usize,
    blocks: [usize; 3],
}

impl Tiling {
    /// Covers a result with a row for each token of `text`, and `head_columns` for each head.
    fn new(text: &Sentences, head_count: usize, head_columns: usize) -> Self {
        let lengths = (0..text.count()).map(|sentence| text.rows(sentence).len());
        let tiles_per_sentence = lengths.max().unwrap_or(0).div_ceil(TILE);
        let tiles = text.count() * tiles_per_sentence;
        Self {
            tiles_per_sentence,
            blocks: [tiles, head_count, head_columns.div_ceil(SLICE)],
        }
    }

    /// Returns the grid of a kernel that multiplies `products_per_score` pairs of values for each
    /// query, key and head.
    fn grid(&self, inputs: &AttentionInputs<Matrix>, products_per_score: usize) -> Grid {
        let mut scores = 0;
        for sentence in 0..inputs.query_text.count() {
            let queries = inputs.query_text.rows(sentence).len();
            let keys = inputs.key_text.rows(sentence).len();
            scores += inputs.heads.count * queries * keys;
        }
        Grid {
            blocks: self.blocks,
            threads: TILE_THREADS,
            flops: 2.0 * scores as f64 * products_per_score as f64,
        }
    }
}

/// Returns the kernels' `Attention`, after checking that both texts have as many sentences, and
/// that each matrix has a row for each token of its text.
fn describe(
    cuda: &Cuda,
    parameters: &Matrix,
    inputs: &AttentionInputs<Matrix>,
    bias: &PositionBias,
    tiling: &Tiling,
) -> Result<Argument> {
    let AttentionInputs {
        heads,
        query_text,
        key_text,
        masks,
        ..
    } = *inputs;
    assert_eq!(query_text.count(), key_text.count());
    let queries = &inputs.projections.queries().values;
    let keys_values = &inputs.projections.keys_values().values;
    let key_value_columns = inputs.projections.key_value_columns(heads);
    Ok(Argument::record(arguments![
        head_columns(
            cuda,
            heads,
            queries,
            query_text.tokens(),
            0..heads.key_width()
        ),
        head_columns(
            cuda,
            heads,
            keys_values,
            key_text.tokens(),
            key_value_columns
        ),
        parameters.optional_bias(query_bias(inputs), heads.key_width()),
        parameters.optional_bias(value_bias(inputs), heads.value_width()),
        cuda.text(query_text)?.starts,
        cuda.text(key_text)?.starts,
        queries.columns(),
        keys_values.columns(),
        heads.count,
        heads.d_k,
        heads.d_v,
        masks.causal,
        tiling.tiles_per_sentence,
        heads.scale(),
        cuda.dropout(masks.dropout, query_text.tokens())?,
        bias.argument.clone(),
    ]))
}

/// Returns the `columns` that the heads lie in, after checking that the matrix has `rows` rows of
/// activations.
fn head_columns(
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

/// Returns `cache` with some `columns` of `rows` below its own.
pub fn append(
    cuda: &Cuda,
    cache: Option<Matrix>,
    rows: &Matrix,
    columns: Range<usize>,
) -> Result<Matrix> {
    let width = columns.len();
    let mut cache = match cache {
        Some(cache) => cache,
        None => cuda.activations(0, width)?,
    };
    assert!(cache.columns() == width && cache.element() == cuda.element);
    assert_eq!(rows.element(), cuda.element);
    let arguments = arguments![
        cache.grow(rows.rows())?,
        rows.span_of_columns(columns),
        rows.rows(),
        width,
        rows.columns(),
    ];
    // SAFETY: the cache has grown by as many rows as are copied, and both have `width` columns.
    unsafe {
        cuda.launch(
            "copy_columns",
            Grid::of_patches(rows.rows(), width),
            arguments,
        )
    }?;
    Ok(cache)
}

/// Returns the attention of each query over its visible rows, as `[hypotheses, value width]`.
pub fn cached(cuda: &Cuda, parameters: &Matrix, inputs: &CachedInputs<Matrix>) -> Result<Matrix> {
    let CachedInputs {
        heads,
        queries,
        cache,
        visible,
        relative_positions,
    } = *inputs;
    let bias = PositionBias::new(cuda, parameters, heads, relative_positions)?;
    let rows = visible.ends.len();
    let highest_row = visible.rows.iter().max();
    assert!(highest_row.is_none_or(|&row| (row as usize) < cache.rows()));
    let output = cuda.activations(rows, heads.value_width())?;
    let visible = cuda.visible(visible)?;
    let row_blocks = Grid::warp_for_each(rows).blocks[0];
    let grid = Grid::of([row_blocks, heads.count, heads.d_v.div_ceil(SLICE)]);
    let arguments = arguments![
        output.span(),
        head_columns(cuda, heads, queries, rows, 0..heads.key_width()),
        cuda.activations_at(cache, cache.rows(), heads.key_width() + heads.value_width()),
        visible.starts,
        visible.rows,
        rows,
        queries.columns(),
        heads.count,
        heads.d_k,
        heads.d_v,
        heads.scale(),
        bias.argument.clone(),
    ];
    // SAFETY: each query has a row of the output, and a list of rows that all lie in the cache.
    unsafe { cuda.launch("cached_attention", grid, arguments) }?;
    Ok(output)
}
