use pipe_contract::Result;

use super::Cuda;
use super::device::{Argument, Element, arguments};
use super::launch::Grid;
use super::memory::Matrix;
use crate::{Heads, Masks, Sentences, Visible};

/// As in `attention_tiles.cuh`.
const TILE_THREADS: usize = 128;
const TILE: usize = 32;
const SLICE: usize = 64;

#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub cuda: &'a Cuda,
    pub heads: Heads,
    pub queries: (&'a Matrix, &'a Sentences),
    pub keys_values: (&'a Matrix, &'a Sentences),
    pub masks: Masks<'a>,
}

impl Attention<'_> {
    pub fn forward(self) -> Result<Matrix> {
        let output = self.cuda.activations(self.queries.0.rows, self.heads.value_width())?;
        self.launch("attention", self.queries.1, self.heads.d_v, arguments![output.start()]).map(|()| output)
    }

    pub fn backward(self, d_output: &Matrix) -> Result<(Matrix, Matrix)> {
        let Self { cuda, heads, queries: (queries, query_text), keys_values: (keys_values, key_text), .. } = self;
        let d_queries = cuda.activations(queries.rows, queries.columns)?;
        let d_keys_values = cuda.activations(keys_values.rows, keys_values.columns)?;
        let statistics = Matrix::new(&cuda.pool, Element::F32, queries.rows, 2 * heads.count)?;
        let of_queries = arguments![d_queries.start(), statistics.start(), d_output.start()];
        self.launch("attention_backward_queries", query_text, heads.d_k, of_queries)?;
        let of_keys = arguments![d_keys_values.start(), statistics.start(), d_output.start()];
        self.launch("attention_backward_keys", key_text, heads.d_k.max(heads.d_v), of_keys)?;
        Ok((d_queries, d_keys_values))
    }

    /// With a block for each tile of `text`, head, and slice of the `columns` that a head writes.
    fn launch(
        self,
        kernel: &'static str,
        text: &Sentences,
        columns: usize,
        mut arguments: Vec<Argument>,
    ) -> Result<()> {
        let Self { cuda, heads, queries, keys_values, masks } = self;
        let tiles = (0..text.count()).map(|sentence| text.rows(sentence).len()).max().unwrap_or(0).div_ceil(TILE);
        arguments.push(Argument::record(arguments![
            queries.0.start(),
            keys_values.0.start(),
            cuda.text(queries.1)?.starts,
            cuda.text(keys_values.1)?.starts,
            heads.count,
            heads.d_k,
            heads.d_v,
            masks.causal,
            tiles,
            heads.scale(),
            cuda.dropout(masks.dropout)?,
        ]));
        let blocks = [text.count() * tiles, heads.count, columns.div_ceil(SLICE)];
        cuda.launch(kernel, Grid { blocks, threads: TILE_THREADS }, arguments)
    }
}

pub fn cached(cuda: &Cuda, heads: Heads, queries: &Matrix, cache: &Matrix, visible: &Visible) -> Result<Matrix> {
    let (output, [starts, rows]) = (cuda.activations(queries.rows, heads.value_width())?, cuda.visible(visible)?);
    let Heads { count, d_k, d_v, .. } = heads;
    let grid = Grid::of([Grid::warp_for_each(queries.rows).blocks[0], count, d_v.div_ceil(SLICE)]);
    let arguments = arguments![
        output.start(),
        queries.start(),
        cache.start(),
        starts,
        rows,
        queries.rows,
        count,
        d_k,
        d_v,
        heads.scale()
    ];
    cuda.launch("cached_attention", grid, arguments).map(|()| output)
}
