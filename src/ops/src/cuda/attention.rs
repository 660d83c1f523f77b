//! Attention within whole sentences, and over the cache of a search.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Argument, Element, arguments};
use super::launch::Grid;
use super::matrix::Matrix;
use crate::{AttentionGradients, AttentionInputs, Heads, Sentences, Visible};

// These three must equal their namesakes in `attention_tiles.cuh`.
/// The threads of a block.
const TILE_THREADS: usize = 128;
/// The most tokens of a sentence that one block writes.
const TILE: usize = 32;
/// The most columns of a head that one block writes.
const SLICE: usize = 64;

/// Returns the context of each query, as `[query tokens, value width]`.
pub fn forward(cuda: &Cuda, inputs: &AttentionInputs<Matrix>) -> Result<Matrix> {
    let heads = inputs.heads;
    let output = cuda.activations(inputs.query_text.tokens(), heads.value_width())?;
    let tiling = Tiling::new(inputs.query_text, heads.count, heads.d_v);
    let grid = tiling.grid(inputs, heads.d_k + heads.d_v);
    let arguments = arguments![output.span(), describe(cuda, inputs, &tiling)?];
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
    inputs: &AttentionInputs<Matrix>,
    d_output: &Matrix,
) -> Result<AttentionGradients<Matrix>> {
    let AttentionInputs {
        heads,
        queries,
        keys_values,
        ..
    } = *inputs;
    let d_output = cuda.activations_at(d_output, queries.rows(), heads.value_width());
    let d_queries = cuda.activations(queries.rows(), queries.columns())?;
    let d_keys_values = cuda.activations(keys_values.rows(), keys_values.columns())?;
    let statistics = Matrix::new(&cuda.pool, Element::F32, queries.rows(), 2 * heads.count)?;

    let tiling = Tiling::new(inputs.query_text, heads.count, heads.d_k);
    let grid = tiling.grid(inputs, 2 * heads.d_k + heads.d_v);
    let attention = describe(cuda, inputs, &tiling)?;
    let arguments = arguments![d_queries.span(), statistics.span(), d_output, attention];
    // SAFETY: `describe` has checked the inputs, the gradient has the shape of the queries, and
    // there are two statistics for each query and head.
    unsafe { cuda.launch("attention_backward_queries", grid, arguments) }?;

    let tiling = Tiling::new(inputs.key_text, heads.count, heads.d_k.max(heads.d_v));
    let grid = tiling.grid(inputs, 2 * (heads.d_k + heads.d_v));
    let attention = describe(cuda, inputs, &tiling)?;
    let arguments = arguments![d_keys_values.span(), statistics.span(), d_output, attention];
    // SAFETY: the gradient has the shape of the keys and values, and the rest is as above.
    unsafe { cuda.launch("attention_backward_keys", grid, arguments) }?;
    Ok(AttentionGradients {
        d_queries,
        d_keys_values,
    })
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
fn describe(cuda: &Cuda, inputs: &AttentionInputs<Matrix>, tiling: &Tiling) -> Result<Argument> {
    let AttentionInputs {
        heads,
        query_text,
        key_text,
        masks,
        ..
    } = *inputs;
    assert_eq!(query_text.count(), key_text.count());
    let both_widths = heads.key_width() + heads.value_width();
    Ok(Argument::record(arguments![
        cuda.activations_at(inputs.queries, query_text.tokens(), heads.key_width()),
        cuda.activations_at(inputs.keys_values, key_text.tokens(), both_widths),
        cuda.text(query_text)?.starts,
        cuda.text(key_text)?.starts,
        heads.count,
        heads.d_k,
        heads.d_v,
        masks.causal,
        tiling.tiles_per_sentence,
        heads.scale(),
        cuda.dropout(masks.dropout, query_text.tokens())?,
    ]))
}

/// Returns the attention of each query over its visible rows, as `[hypotheses, value width]`.
///
/// `queries` is `[hypotheses, key width]`, and `cache` is `[tokens, key width + value width]`.
pub fn cached(
    cuda: &Cuda,
    heads: Heads,
    queries: &Matrix,
    cache: &Matrix,
    visible: &Visible,
) -> Result<Matrix> {
    let rows = visible.ends.len();
    let highest_row = visible.rows.iter().max();
    assert!(highest_row.is_none_or(|&row| (row as usize) < cache.rows()));
    let output = cuda.activations(rows, heads.value_width())?;
    let visible = cuda.visible(visible)?;
    let row_blocks = Grid::warp_for_each(rows).blocks[0];
    let grid = Grid::of([row_blocks, heads.count, heads.d_v.div_ceil(SLICE)]);
    let arguments = arguments![
        output.span(),
        cuda.activations_at(queries, rows, heads.key_width()),
        cuda.activations_at(cache, cache.rows(), heads.key_width() + heads.value_width()),
        visible.starts,
        visible.rows,
        rows,
        heads.count,
        heads.d_k,
        heads.d_v,
        heads.scale(),
    ];
    // SAFETY: each query has a row of the output, and a list of rows that all lie in the cache.
    unsafe { cuda.launch("cached_attention", grid, arguments) }?;
    Ok(output)
}
