//! Attention within whole sentences. The kernels here take heads of any width, and those of
//! `flash_attention` take over where they can.

use pipe_messages::Result;

use super::Cuda;
use super::attention_inputs::{BackwardSpans, CheckedAttention, query_bias, value_bias};
use super::column_sums::{self, PartialSums, optional_span};
use super::device::{Element, arguments};
use super::flash_attention::FlashAttention;
use super::launch::Grid;
use super::matrix::Matrix;
use crate::{AttentionInputs, Projected, QueriesKeysValues, Sentences};

// These three must equal their namesakes in `attention_tiles.cuh`.
/// The threads of a block.
const TILE_THREADS: usize = 128;
/// The most tokens of a sentence that one block writes.
const TILE: usize = 32;
/// The most columns of a head that one block writes.
pub const SLICE: usize = 64;

/// Returns the context of each query, as `[query tokens, value width]`.
pub fn forward(
    cuda: &Cuda,
    parameters: &Matrix,
    inputs: &AttentionInputs<Matrix>,
) -> Result<Matrix> {
    let heads = inputs.heads;
    let attention = CheckedAttention::new(cuda, parameters, inputs)?;
    if let Some(flash) = FlashAttention::if_it_fits(cuda, &attention) {
        return flash.forward();
    }
    let output = cuda.activations(inputs.query_text.tokens(), heads.value_width())?;
    let tiling = Tiling::new(inputs.query_text, heads.count, heads.d_v);
    let grid = tiling.grid(attention.flops(heads.d_k + heads.d_v));
    let arguments = arguments![
        output.span(),
        attention.argument.clone(),
        tiling.tiles_per_sentence,
    ];
    // SAFETY: the inputs have been checked, and the output has a row for each query.
    unsafe { cuda.launch("attention", grid, arguments) }?;
    Ok(output)
}

/// Returns the gradients of the inputs, given that of the output, `[query tokens, value width]`.
pub fn backward(
    cuda: &Cuda,
    parameters: &Matrix,
    gradients: &mut Matrix,
    inputs: &AttentionInputs<Matrix>,
    d_output: &Matrix,
) -> Result<QueriesKeysValues<Matrix>> {
    let heads = inputs.heads;
    let queries = inputs.query_text.tokens();
    let attention = CheckedAttention::new(cuda, parameters, inputs)?;
    let of_same_shape = |projected: &Projected<Matrix>| {
        cuda.activations(projected.values.rows(), projected.values.columns())
    };
    let d_inputs = inputs.projections.map(of_same_shape).transpose()?;
    let statistics = Matrix::new(&cuda.pool, Element::F32, queries, 2 * heads.count)?;
    let key_value_columns = inputs.projections.key_value_columns(heads);
    let spans = BackwardSpans {
        d_queries: d_inputs.queries().span_of_columns(0..heads.key_width()),
        d_keys_values: d_inputs.keys_values().span_of_columns(key_value_columns),
        statistics: statistics.span().of_scalars(),
        d_output: cuda.activations_at(d_output, queries, heads.value_width()),
    };

    // SAFETY: the spans have just been made or checked for this attention.
    let [query_sums, value_sums] = unsafe {
        match FlashAttention::if_it_fits(cuda, &attention) {
            Some(flash) => flash.backward(spans),
            None => inputs_backward(cuda, &attention, spans),
        }
    }?;
    // SAFETY: as above.
    let position_sums = unsafe { positions_backward(cuda, &attention, spans) }?;
    let all_sums = [query_sums, value_sums, position_sums];
    column_sums::finish(cuda, gradients, all_sums.into_iter().flatten())?;
    Ok(d_inputs)
}

/// Writes the gradients of the inputs and the statistics. Returns the sums for the biases of the
/// queries and of the values.
///
/// Without atomics, each gradient needs blocks that own its rows. So one kernel goes over the
/// queries and a second over the keys, with the statistics that the first left.
///
/// # Safety
/// The `spans` have the shapes that their fields state, for this `attention`.
unsafe fn inputs_backward(
    cuda: &Cuda,
    attention: &CheckedAttention,
    spans: BackwardSpans,
) -> Result<[Option<PartialSums>; 2]> {
    let inputs = attention.inputs;
    let heads = inputs.heads;
    let tiling = Tiling::new(inputs.query_text, heads.count, heads.d_k);
    let grid = tiling.grid(attention.flops(2 * heads.d_k + heads.d_v));
    let query_sums = PartialSums::optional(cuda, query_bias(inputs), &grid)?;
    let arguments = arguments![
        spans.d_queries,
        optional_span(&query_sums, heads.key_width()),
        spans.statistics,
        spans.d_output,
        attention.argument.clone(),
        tiling.tiles_per_sentence,
    ];
    // SAFETY: the inputs have been checked, the caller vouches for the spans, and each block has
    // its sums.
    unsafe { cuda.launch("attention_backward_queries", grid, arguments) }?;

    let tiling = Tiling::new(inputs.key_text, heads.count, heads.d_k.max(heads.d_v));
    let grid = tiling.grid(attention.flops(2 * (heads.d_k + heads.d_v)));
    let value_sums = PartialSums::optional(cuda, value_bias(inputs), &grid)?;
    let arguments = arguments![
        spans.d_keys_values,
        optional_span(&value_sums, heads.value_width()),
        spans.statistics,
        spans.d_output,
        attention.argument.clone(),
        tiling.tiles_per_sentence,
    ];
    // SAFETY: as above.
    unsafe { cuda.launch("attention_backward_keys", grid, arguments) }?;
    Ok([query_sums, value_sums])
}

/// Returns the sums for the table of relative positions, if there is one. It reads the statistics.
///
/// # Safety
/// As for [`inputs_backward`].
unsafe fn positions_backward(
    cuda: &Cuda,
    attention: &CheckedAttention,
    spans: BackwardSpans,
) -> Result<Option<PartialSums>> {
    let inputs = attention.inputs;
    let Some(positions) = inputs.relative_positions else {
        return Ok(None);
    };
    let heads = inputs.heads;
    let table = positions.table;
    assert!(table.rows <= TILE_THREADS);
    let tiling = Tiling::new(inputs.query_text, heads.count, 1);
    let grid = tiling.grid(attention.flops(heads.d_k + heads.d_v));
    let sums = PartialSums::new(cuda, table, &grid)?;
    let arguments = arguments![
        sums.span(table.range().len()).of_scalars(),
        table.rows,
        spans.statistics,
        spans.d_output,
        attention.argument.clone(),
        tiling.tiles_per_sentence,
    ];
    // SAFETY: the inputs have been checked, the caller vouches for the spans, and each block along x
    // has a sum for each value of the table.
    unsafe { cuda.launch("attention_backward_positions", grid, arguments) }?;
    Ok(Some(sums))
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
        let tiles_per_sentence = text.most_rows().div_ceil(TILE);
        let tiles = text.count() * tiles_per_sentence;
        Self {
            tiles_per_sentence,
            blocks: [tiles, head_count, head_columns.div_ceil(SLICE)],
        }
    }

    fn grid(&self, flops: f64) -> Grid {
        Grid {
            blocks: self.blocks,
            threads: TILE_THREADS,
            flops,
        }
    }
}
