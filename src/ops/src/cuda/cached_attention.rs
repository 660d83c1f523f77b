//! Attention over the cache of a search.

use std::ops::Range;

use pipe_messages::Result;

use super::Cuda;
use super::attention::SLICE;
use super::attention_inputs::{PositionBias, head_columns};
use super::device::arguments;
use super::launch::Grid;
use super::matrix::Matrix;
use crate::CachedInputs;

/// The heads that one warp takes. It must equal its namesake in `cached_attention.cuh`.
const WARP_HEADS: usize = 4;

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
pub fn attend(cuda: &Cuda, parameters: &Matrix, inputs: &CachedInputs<Matrix>) -> Result<Matrix> {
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
    let head_groups = heads.count.div_ceil(WARP_HEADS);
    let grid = Grid::of([row_blocks, head_groups, heads.d_v.div_ceil(SLICE)]);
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
