//! Attention within whole sentences, and over the cache of a search.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Argument, Element, arguments};
use super::launch::Grid;
use super::matrix::Matrix;
use crate::{Heads, Masks, Sentences, Visible};

// These three are as in `attention_tiles.cuh`.
const TILE_THREADS: usize = 128;
const TILE: usize = 32;
const SLICE: usize = 64;

#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub cuda: &'a Cuda,
    pub heads: Heads,
    pub queries: &'a Matrix,
    pub query_text: &'a Sentences,
    pub keys_values: &'a Matrix,
    pub key_text: &'a Sentences,
    pub masks: Masks<'a>,
}

impl Attention<'_> {
    pub fn forward(self) -> Result<Matrix> {
        let output = self
            .cuda
            .activations(self.query_text.tokens(), self.heads.value_width())?;
        // SAFETY: the output has a row of values for each query.
        unsafe {
            self.launch(
                "attention",
                self.query_text,
                self.heads.d_v,
                arguments![output.start()],
            )
        }?;
        Ok(output)
    }

    pub fn backward(self, d_output: &Matrix) -> Result<(Matrix, Matrix)> {
        let Self {
            cuda,
            heads,
            queries,
            keys_values,
            ..
        } = self;
        let d_output = cuda.activations_at(d_output, queries.rows(), heads.value_width());
        let d_queries = cuda.activations(queries.rows(), queries.columns())?;
        let d_keys_values = cuda.activations(keys_values.rows(), keys_values.columns())?;
        let statistics = Matrix::new(&cuda.pool, Element::F32, queries.rows(), 2 * heads.count)?;

        let arguments = arguments![d_queries.start(), statistics.start(), d_output];
        // SAFETY: the gradient has the queries' shape, and there are two statistics for each query and head.
        unsafe {
            self.launch(
                "attention_backward_queries",
                self.query_text,
                heads.d_k,
                arguments,
            )
        }?;

        let arguments = arguments![d_keys_values.start(), statistics.start(), d_output];
        // SAFETY: the gradient has the shape of the keys and values, and the rest is as above.
        unsafe {
            self.launch(
                "attention_backward_keys",
                self.key_text,
                heads.d_k.max(heads.d_v),
                arguments,
            )
        }?;
        Ok((d_queries, d_keys_values))
    }

    /// Launches a block for each tile of `text`, each head, and each slice of the `columns` that a head writes.
    ///
    /// # Safety
    /// `arguments` are those that the kernel takes before its `Attention`, and are valid for what it does with them.
    unsafe fn launch(
        self,
        kernel: &'static str,
        text: &Sentences,
        columns: usize,
        mut arguments: Vec<Argument>,
    ) -> Result<()> {
        let Self {
            cuda,
            heads,
            query_text,
            key_text,
            masks,
            ..
        } = self;
        assert_eq!(query_text.count(), key_text.count());
        let longest = (0..text.count())
            .map(|sentence| text.rows(sentence).len())
            .max()
            .unwrap_or(0);
        let tiles = longest.div_ceil(TILE);
        arguments.push(Argument::record(arguments![
            cuda.activations_at(self.queries, query_text.tokens(), heads.key_width()),
            cuda.activations_at(
                self.keys_values,
                key_text.tokens(),
                heads.key_width() + heads.value_width()
            ),
            cuda.text(query_text)?.starts,
            cuda.text(key_text)?.starts,
            heads.count,
            heads.d_k,
            heads.d_v,
            masks.causal,
            tiles,
            heads.scale(),
            cuda.dropout(masks.dropout, query_text.tokens())?,
        ]));
        let blocks = [text.count() * tiles, heads.count, columns.div_ceil(SLICE)];
        // SAFETY: both texts have as many sentences, and a row for each token. The caller vouches for the rest.
        unsafe {
            cuda.launch(
                kernel,
                Grid {
                    blocks,
                    threads: TILE_THREADS,
                },
                arguments,
            )
        }
    }
}

pub fn cached(
    cuda: &Cuda,
    heads: Heads,
    queries: &Matrix,
    cache: &Matrix,
    visible: &Visible,
) -> Result<Matrix> {
    let rows = visible.ends.len();
    assert!(
        visible
            .rows
            .iter()
            .max()
            .is_none_or(|last| (*last as usize) < cache.rows())
    );
    let output = cuda.activations(rows, heads.value_width())?;
    let visible = cuda.visible(visible)?;
    let grid = Grid::of([
        Grid::warp_for_each(rows).blocks[0],
        heads.count,
        heads.d_v.div_ceil(SLICE),
    ]);
    let arguments = arguments![
        output.start(),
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
    // SAFETY: each query has a list of visible rows, all of which lie in the cache, and a row of the output.
    unsafe { cuda.launch("cached_attention", grid, arguments) }?;
    Ok(output)
}
