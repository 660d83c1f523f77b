//! The fused, threaded CPU back end. From the bottom up: `kernel`, `packing` and `product`, then the operations.

mod add_norm;
mod attention;
mod best_tokens;
mod cached_attention;
mod embedding;
mod kernel;
mod lanes;
mod linear;
mod memory;
mod optimiser;
mod output;
mod packing;
mod path;
mod product;
mod simd;
mod threads;
mod view;
mod words;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use pipe_messages::Result;
use rayon::prelude::*;

use crate::sinusoids::Sinusoids;
use crate::*;
use attention::Attention;
use memory::{Buffer, Matrix, Pool};
use packing::PackedWeight;
pub use path::CpuPath;
use threads::Threads;

/// What matrix products multiply. Their sums, and all other work, are f32 or exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    F32,
    Bf16,
    /// For decoding only.
    Int8,
}

pub struct Cpu {
    path: CpuPath,
    precision: Precision,
    threads: Threads,
    pool: Pool,
    /// One for each thread.
    worker_pools: Arc<[Pool]>,
    sinusoids: Arc<Sinusoids<Vec<f32>>>,
}

impl Cpu {
    pub fn new(path: CpuPath, precision: Precision, threads: usize) -> Result<Self> {
        let (pool, worker_pools) = (
            Pool::default(),
            (0..threads.max(1)).map(|_| Pool::default()).collect(),
        );
        Ok(Self {
            path,
            precision,
            threads: Threads::new(threads)?,
            pool,
            worker_pools,
            sinusoids: Arc::default(),
        })
    }

    /// How many buffers it has asked the system for.
    pub fn allocations(&self) -> usize {
        self.worker_pools
            .iter()
            .chain([&self.pool])
            .map(Pool::allocations)
            .sum()
    }
}

impl Backend for Cpu {
    type Matrix = Matrix;
    type ParameterBuffer = Buffer;
    /// By the weight's offset.
    type Packed = BTreeMap<usize, PackedWeight>;
    type Losses = Vec<TokenLoss>;
    type Scalar = f64;

    fn is_gpu(&self) -> bool {
        false
    }

    fn scope<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.threads.scope(work)
    }

    fn worker(&self, number: usize) -> Self {
        let (pool, sinusoids) = (
            self.worker_pools[number % self.worker_pools.len()].clone(),
            Arc::clone(&self.sinusoids),
        );
        Self {
            threads: Threads::default(),
            worker_pools: Arc::clone(&self.worker_pools),
            pool,
            sinusoids,
            ..*self
        }
    }

    fn flat(&self, length: usize, fill: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<Buffer> {
        let mut flat = Buffer::zeros(length);
        fill(&mut flat).map(|()| flat)
    }

    fn read_flat<'a>(&self, flat: &'a Buffer) -> Result<Cow<'a, [f32]>> {
        Ok(Cow::Borrowed(flat))
    }

    fn matrix(&self, values: &[f32], columns: usize) -> Result<Matrix> {
        let mut matrix = self.pool.matrix(values.len() / columns, columns);
        matrix.values_mut().copy_from_slice(values);
        Ok(matrix)
    }

    fn read_matrix(&self, matrix: &Matrix) -> Result<Vec<f32>> {
        Ok(matrix.values().to_vec())
    }

    fn read_losses(&self, losses: Vec<TokenLoss>) -> Result<Vec<TokenLoss>> {
        Ok(losses)
    }

    fn read_scalar(&self, scalar: &f64) -> Result<f64> {
        Ok(*scalar)
    }

    fn pack(
        &self,
        Weights { values, packed }: &mut Weights<Self>,
        matrices: &[ParameterRange],
    ) -> Result<()> {
        for slot in matrices {
            packed
                .entry(slot.offset)
                .or_insert_with(|| PackedWeight::empty(self, *slot));
        }
        self.scope(|| {
            packed
                .par_iter_mut()
                .for_each(|(_, weight)| weight.fill(self, values))
        });
        Ok(())
    }

    fn embed(
        &self,
        weights: &Weights<Self>,
        tables: Embedding,
        text: &Sentences,
        dropout: Dropout,
    ) -> Result<Matrix> {
        Ok(embedding::forward(self, weights, tables, text, dropout))
    }

    fn embed_backward(
        &self,
        gradients: &mut Buffer,
        tables: Embedding,
        text: &Sentences,
        dropout: Dropout,
        d_output: &Matrix,
    ) -> Result<()> {
        embedding::backward(self, gradients, tables, text, dropout, d_output.view());
        Ok(())
    }

    fn linear(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        input: &Matrix,
        relu: bool,
    ) -> Result<Matrix> {
        Ok(linear::forward(self, weights, layer, input, relu))
    }

    fn linear_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Buffer,
        layer: Linear,
        input: &Matrix,
        d_output: &Matrix,
        d_input: InputGradient<Matrix>,
    ) -> Result<Matrix> {
        Ok(linear::backward(
            self,
            weights,
            gradients,
            layer,
            (input, d_output),
            d_input,
        ))
    }

    fn attention(
        &self,
        heads: Heads,
        queries: (&Matrix, &Sentences),
        keys_values: (&Matrix, &Sentences),
        masks: Masks,
    ) -> Result<Matrix> {
        Ok(Attention {
            cpu: self,
            heads,
            queries,
            keys_values,
            masks,
        }
        .forward())
    }

    fn attention_backward(
        &self,
        heads: Heads,
        queries: (&Matrix, &Sentences),
        keys_values: (&Matrix, &Sentences),
        masks: Masks,
        d_output: &Matrix,
    ) -> Result<(Matrix, Matrix)> {
        Ok(Attention {
            cpu: self,
            heads,
            queries,
            keys_values,
            masks,
        }
        .backward(d_output))
    }

    fn cached_attention(
        &self,
        heads: Heads,
        queries: &Matrix,
        cache: &Matrix,
        visible: &Visible,
    ) -> Result<Matrix> {
        Ok(cached_attention::forward(
            self, heads, queries, cache, visible,
        ))
    }

    fn append(&self, cache: Matrix, rows: &Matrix) -> Result<Matrix> {
        Ok(cache.append(rows))
    }

    fn add_dropped(
        &self,
        residual: Option<&Matrix>,
        branch: &Matrix,
        dropout: Dropout,
    ) -> Result<Matrix> {
        Ok(add_norm::add_dropped(self, residual, branch, dropout))
    }

    fn add_norm(
        &self,
        weights: &Weights<Self>,
        norm: Norm,
        residual: &Matrix,
        branch: Matrix,
        dropout: Dropout,
    ) -> Result<(Matrix, Normalised<Matrix>)> {
        Ok(add_norm::forward(
            self,
            &weights.values,
            norm,
            (residual, branch),
            dropout,
        ))
    }

    fn add_norm_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Buffer,
        norm: Norm,
        normalised: Normalised<Matrix>,
        d_output: Matrix,
        dropout: Dropout,
    ) -> Result<(Matrix, Matrix)> {
        Ok(add_norm::backward(
            self,
            (&weights.values, gradients),
            norm,
            normalised,
            d_output,
            dropout,
        ))
    }

    fn loss(&self, weights: &Weights<Self>, loss: Loss, hidden: &Matrix) -> Result<Vec<TokenLoss>> {
        Ok(output::loss(self, weights, loss, hidden))
    }

    fn loss_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Buffer,
        loss: Loss,
        hidden: &Matrix,
        scale: f32,
    ) -> Result<(Vec<TokenLoss>, Matrix)> {
        Ok(output::loss_backward(
            self, weights, gradients, loss, hidden, scale,
        ))
    }

    fn best_tokens(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Matrix,
        choice: Choice,
    ) -> Result<Vec<Candidate>> {
        Ok(best_tokens::find(self, weights, table, hidden, choice))
    }

    fn logits(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Matrix,
    ) -> Result<Vec<f32>> {
        Ok(best_tokens::logits(self, weights, table, hidden)
            .values()
            .to_vec())
    }

    fn clear(&self, flat: &mut Buffer, part: Range<usize>) -> Result<()> {
        flat[part].fill(0.0);
        Ok(())
    }

    fn absorb(&self, total: &mut Buffer, part: &mut Buffer) -> Result<()> {
        optimiser::absorb(self, [total, part]);
        Ok(())
    }

    fn norm(&self, flat: &Buffer) -> Result<f64> {
        Ok(optimiser::norm(self, flat))
    }

    fn adam(
        &self,
        step: Adam,
        part: Range<usize>,
        values: &mut Buffer,
        (gradients, norm): (&mut Buffer, &f64),
        moments: &mut [Buffer; 2],
    ) -> Result<()> {
        let [means, squares] = moments;
        optimiser::adam(
            self,
            step,
            *norm,
            [values, gradients, means, squares].map(|whole| &mut whole[part.clone()]),
        );
        Ok(())
    }
}
