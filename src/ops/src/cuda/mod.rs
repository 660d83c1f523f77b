//! The fused CUDA back end: cuBLAS for products, and the kernels in `kernels/` for the rest.
//!
//! The modules behind the features `cuda` and `nccl` need CUDA to compile, and the rest do not.
//! In bf16, activations and their gradients are stored as bf16 too; parameters,
//! their gradients, logits and every sum are f32.

mod add_norm;
mod attention;
mod column_sums;
pub(crate) mod device;
#[cfg(feature = "cuda")]
mod discovery;
#[cfg(feature = "cuda")]
mod driver;
mod embedding;
mod gpu;
#[cfg(feature = "cuda")]
mod kernels;
mod launch;
mod linear;
mod logits;
mod matmul;
mod matrix;
mod memory;
#[cfg(feature = "nccl")]
mod nccl;
mod next_tokens;
mod optimiser;
mod output;
mod properties;
#[cfg(feature = "cuda")]
mod queue;
mod resident;
mod simulator;
#[cfg(feature = "nccl")]
mod watchdog;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use pipe_messages::{Error, Result};

use crate::sinusoids::Sinusoids;
use crate::*;
use attention::Attention;
use device::Element;
pub use gpu::Gpu;
use matmul::Output;
use matrix::Matrix;
use memory::Pool;
pub use properties::Properties;
pub(crate) use resident::Resident;

#[derive(Clone)]
pub struct Cuda {
    pool: Arc<Pool>,
    element: Element,
    total_bytes: usize,
    waits_for_each: bool,
    sinusoids: Arc<Sinusoids<memory::Buffer>>,
}

impl Cuda {
    pub fn new(gpu: &Gpu, precision: Precision) -> Result<Self> {
        let element = match precision {
            Precision::F32 => Element::F32,
            Precision::Bf16 if gpu.properties.has_bf16() => Element::Bf16,
            _ => {
                return Err(Error::usage(format!(
                    "{} cannot compute in {precision:?}",
                    gpu.properties.name
                )));
            }
        };
        let Properties {
            total_bytes,
            free_bytes,
            ..
        } = gpu.properties;
        let pool = Pool::new(Arc::clone(&gpu.device), free_bytes / 16 * 15);
        Ok(Self {
            pool,
            element,
            total_bytes,
            waits_for_each: false,
            sinusoids: Arc::default(),
        })
    }

    /// Waits for each kernel and product, so that an error names the one that crashed.
    pub fn step_by_step(self) -> Self {
        Self {
            waits_for_each: true,
            ..self
        }
    }

    /// How often it has asked the GPU for memory, and how often it has waited for the GPU.
    pub fn allocations_and_waits(&self) -> [usize; 2] {
        [&self.pool.allocations, &self.pool.waits].map(|count| count.load(Ordering::Relaxed))
    }

    fn activations(&self, rows: usize, columns: usize) -> Result<Matrix> {
        Matrix::new(&self.pool, self.element, rows, columns)
    }

    fn upload(&self, values: &[f32], columns: usize) -> Result<Matrix> {
        Matrix::upload(&self.pool, values, columns)
    }
}

impl Backend for Cuda {
    type Matrix = Matrix;
    type ParameterBuffer = Matrix;
    /// In bf16, a rounded copy of all values.
    type Packed = Option<Matrix>;
    type Losses = Matrix;
    type Scalar = Matrix;

    fn is_gpu(&self) -> bool {
        true
    }

    fn scope<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        work()
    }

    fn worker(&self, _number: usize) -> Self {
        self.clone()
    }

    #[cfg(feature = "nccl")]
    fn has_link(&self) -> bool {
        self.pool.device.queue().is_some()
    }

    #[cfg(feature = "nccl")]
    fn collective(
        &self,
        ranks: Arc<dyn pipe_machine::Ranks>,
        length: usize,
        all_linked: bool,
    ) -> Result<Box<dyn Collective<Matrix>>> {
        Ok(match self.pool.device.queue().filter(|_| all_linked) {
            Some(queue) => Box::new(nccl::Nccl::join(ranks, queue, &self.pool, length)?),
            None => collective::ThroughHost::boxed(ranks),
        })
    }

    fn flat(&self, length: usize, fill: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<Matrix> {
        let mut values = vec![0.0; length];
        fill(&mut values)?;
        self.upload(&values, 1)
    }

    fn read_flat<'a>(&self, flat: &'a Matrix) -> Result<Cow<'a, [f32]>> {
        flat.read().map(Cow::Owned)
    }

    fn matrix(&self, values: &[f32], columns: usize) -> Result<Matrix> {
        let exact = self.upload(values, columns)?;
        if self.element == Element::F32 {
            return Ok(exact);
        }
        let mut rounded = self.activations(exact.rows(), columns)?;
        optimiser::round(self, &mut rounded, &exact).map(|()| rounded)
    }

    fn read_matrix(&self, matrix: &Matrix) -> Result<Vec<f32>> {
        matrix.read()
    }

    fn read_losses(&self, losses: Matrix) -> Result<Vec<TokenLoss>> {
        Ok(losses
            .read()?
            .as_chunks()
            .0
            .iter()
            .map(|&[smoothed, nll]| TokenLoss { smoothed, nll })
            .collect())
    }

    fn read_scalar(&self, scalar: &Matrix) -> Result<f64> {
        Ok(scalar.read()?[0].into())
    }

    fn pack(
        &self,
        Weights { values, packed }: &mut Weights<Self>,
        _matrices: &[ParameterRange],
    ) -> Result<()> {
        if self.element == Element::Bf16 && packed.is_none() {
            *packed = Some(self.activations(values.rows(), 1)?);
        }
        packed
            .as_mut()
            .map_or(Ok(()), |rounded| optimiser::round(self, rounded, values))
    }

    fn embed(
        &self,
        weights: &Weights<Self>,
        tables: Embedding,
        text: &Sentences,
        dropout: Dropout,
    ) -> Result<Matrix> {
        embedding::forward(self, &weights.values, tables, text, dropout)
    }

    fn embed_backward(
        &self,
        gradients: &mut Matrix,
        tables: Embedding,
        text: &Sentences,
        dropout: Dropout,
        d_output: &Matrix,
    ) -> Result<()> {
        embedding::backward(self, gradients, tables, text, dropout, d_output)
    }

    fn linear(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        input: &Matrix,
        relu: bool,
    ) -> Result<Matrix> {
        linear::forward(self, weights, layer, input, relu)
    }

    fn linear_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Matrix,
        layer: Linear,
        input: &Matrix,
        d_output: &Matrix,
        d_input: InputGradient<Matrix>,
    ) -> Result<Matrix> {
        linear::backward(self, weights, gradients, layer, input, d_output, d_input)
    }

    fn attention(
        &self,
        heads: Heads,
        queries: (&Matrix, &Sentences),
        keys_values: (&Matrix, &Sentences),
        masks: Masks,
    ) -> Result<Matrix> {
        let (queries, query_text) = queries;
        let (keys_values, key_text) = keys_values;
        Attention {
            cuda: self,
            heads,
            queries,
            query_text,
            keys_values,
            key_text,
            masks,
        }
        .forward()
    }

    fn attention_backward(
        &self,
        heads: Heads,
        queries: (&Matrix, &Sentences),
        keys_values: (&Matrix, &Sentences),
        masks: Masks,
        d_output: &Matrix,
    ) -> Result<(Matrix, Matrix)> {
        let (queries, query_text) = queries;
        let (keys_values, key_text) = keys_values;
        Attention {
            cuda: self,
            heads,
            queries,
            query_text,
            keys_values,
            key_text,
            masks,
        }
        .backward(d_output)
    }

    fn cached_attention(
        &self,
        heads: Heads,
        queries: &Matrix,
        cache: &Matrix,
        visible: &Visible,
    ) -> Result<Matrix> {
        attention::cached(self, heads, queries, cache, visible)
    }

    fn append(&self, cache: Matrix, rows: &Matrix) -> Result<Matrix> {
        cache.append(rows)
    }

    fn add_dropped(
        &self,
        residual: Option<&Matrix>,
        branch: &Matrix,
        dropout: Dropout,
    ) -> Result<Matrix> {
        add_norm::add_dropped(self, residual, branch, dropout)
    }

    fn add_norm(
        &self,
        weights: &Weights<Self>,
        norm: Norm,
        residual: &Matrix,
        branch: Matrix,
        dropout: Dropout,
    ) -> Result<(Matrix, Normalised<Matrix>)> {
        add_norm::forward(self, &weights.values, norm, residual, branch, dropout)
    }

    fn add_norm_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Matrix,
        norm: Norm,
        normalised: Normalised<Matrix>,
        d_output: Matrix,
        dropout: Dropout,
    ) -> Result<(Matrix, Matrix)> {
        add_norm::backward(
            self,
            &weights.values,
            gradients,
            norm,
            normalised,
            d_output,
            dropout,
        )
    }

    fn loss(&self, weights: &Weights<Self>, loss: Loss, hidden: &Matrix) -> Result<Matrix> {
        output::loss(self, weights, loss, hidden, None)
    }

    fn loss_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Matrix,
        loss: Loss,
        hidden: &Matrix,
        scale: f32,
    ) -> Result<(Matrix, Matrix)> {
        let mut d_hidden = self.activations(hidden.rows(), hidden.columns())?;
        let backward = output::Backward {
            gradients,
            d_hidden: &mut d_hidden,
            scale,
        };
        Ok((
            output::loss(self, weights, loss, hidden, Some(backward))?,
            d_hidden,
        ))
    }

    fn best_tokens(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Matrix,
        choice: Choice,
    ) -> Result<Vec<Candidate>> {
        next_tokens::best_tokens(
            self,
            &[DecoderOutput {
                weights,
                table,
                hidden,
            }],
            choice,
        )
    }

    fn best_of_ensemble(
        &self,
        members: &[DecoderOutput<Self>],
        choice: Choice,
    ) -> Result<Vec<Candidate>> {
        next_tokens::best_tokens(self, members, choice)
    }

    fn draw_tokens(
        &self,
        members: &[DecoderOutput<Self>],
        choice: Choice,
        temperature: f64,
        draws: &[Draw],
    ) -> Result<Vec<Candidate>> {
        next_tokens::draw_tokens(self, members, choice, temperature, draws)
    }

    fn logits(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Matrix,
    ) -> Result<Vec<f32>> {
        let logits = Matrix::new(&self.pool, Element::F32, hidden.rows(), table.rows)?;
        self.matmul(
            logits.view(),
            hidden.view(),
            weights.view(table).transposed(),
            Output::Overwrite,
        )?;
        logits.read()
    }

    fn clear(&self, flat: &mut Matrix, part: Range<usize>) -> Result<()> {
        flat.clear(part)
    }

    fn absorb(&self, total: &mut Matrix, part: &mut Matrix) -> Result<()> {
        optimiser::absorb(self, total, part)
    }

    fn norm(&self, flat: &Matrix) -> Result<Matrix> {
        optimiser::norm(self, flat)
    }

    fn adam(
        &self,
        step: Adam,
        part: Range<usize>,
        values: &mut Matrix,
        (gradients, norm): (&mut Matrix, &Matrix),
        [means, squares]: &mut [Matrix; 2],
    ) -> Result<()> {
        optimiser::adam(self, step, part, norm, [values, gradients, means, squares])
    }
}
