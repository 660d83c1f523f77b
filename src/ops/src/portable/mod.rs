//! Every operation in stock candle, for any of its devices. It is slow, plain, and the reference for the others.
//!
//! The forward passes use only what candle's autograd can follow, which its fused layer norm and softmax are not.

mod attention;
mod layers;
mod output;

use std::borrow::Cow;
use std::ops::Range;

use candle_core::{D, Device, Tensor};
use pipe_messages::{Error, Result};

use crate::collective::Parts;
use crate::*;
use attention::Padded;

type CandleResult<T> = candle_core::Result<T>;

#[derive(Clone)]
pub struct Portable {
    device: Device,
}

impl Portable {
    pub fn on_cpu() -> Self {
        Self::on(Device::Cpu)
    }

    pub(crate) fn on(device: Device) -> Self {
        Self { device }
    }

    /// Runs one of candle's own kernels, which fails if they cannot load on the device.
    pub(crate) fn run_a_kernel(&self) -> Result<()> {
        candle(|| Tensor::new(&[1f32], &self.device)?.exp()?.to_vec1::<f32>()).map(drop)
    }

    /// The sum of the smoothed losses as a tensor, for autograd to differentiate.
    pub fn total_loss(
        &self,
        weights: &Weights<Self>,
        loss: Loss,
        hidden: &Tensor,
    ) -> Result<Tensor> {
        candle(|| {
            output::losses(
                &output::log_probs(&weights.values, loss.table, hidden)?,
                loss,
            )?
            .0
            .sum_all()
        })
    }
}

fn candle<T>(work: impl FnOnce() -> CandleResult<T>) -> Result<T> {
    work().map_err(|cause| match cause.to_string() {
        // candle passes the driver's error on in a box.
        cause if cause.contains("CUDA_ERROR_OUT_OF_MEMORY") => {
            Error::out_of_memory("the GPU is out of memory")
        }
        cause => Error::failure(format!("candle failed: {cause}")),
    })
}

fn parameter(flat: &Tensor, slot: ParameterRange) -> CandleResult<Tensor> {
    flat.narrow(0, slot.offset, slot.range().len())?
        .reshape((slot.rows, slot.columns))
}

fn accumulate(gradients: &Tensor, slot: ParameterRange, gradient: &Tensor) -> CandleResult<()> {
    gradients.slice_set(
        &(parameter(gradients, slot)? + gradient)?.flatten_all()?,
        0,
        slot.offset,
    )
}

impl Parts for Tensor {
    fn read_part(&self, start: usize, into: &mut [f32]) -> Result<()> {
        candle(|| self.narrow(0, start, into.len())?.to_vec1())
            .map(|values| into.copy_from_slice(&values))
    }

    fn write_part(&mut self, start: usize, values: &[f32]) -> Result<()> {
        candle(|| {
            self.slice_set(
                &Tensor::from_slice(values, values.len(), self.device())?,
                0,
                start,
            )
        })
    }
}

impl Backend for Portable {
    type Matrix = Tensor;
    type ParameterBuffer = Tensor;
    type Packed = ();
    type Losses = Vec<TokenLoss>;
    type Scalar = f64;

    fn is_gpu(&self) -> bool {
        self.device.is_cuda()
    }

    fn scope<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        work()
    }

    fn worker(&self, _number: usize) -> Self {
        self.clone()
    }

    fn flat(&self, length: usize, fill: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<Tensor> {
        let mut values = vec![0.0; length];
        fill(&mut values)?;
        candle(|| Tensor::from_vec(values, length, &self.device))
    }

    fn read_flat<'a>(&self, flat: &'a Tensor) -> Result<Cow<'a, [f32]>> {
        candle(|| flat.to_vec1().map(Cow::Owned))
    }

    fn matrix(&self, values: &[f32], columns: usize) -> Result<Tensor> {
        candle(|| Tensor::from_slice(values, (values.len() / columns, columns), &self.device))
    }

    fn read_matrix(&self, matrix: &Tensor) -> Result<Vec<f32>> {
        candle(|| matrix.flatten_all()?.to_vec1())
    }

    fn read_losses(&self, losses: Vec<TokenLoss>) -> Result<Vec<TokenLoss>> {
        Ok(losses)
    }

    fn read_scalar(&self, scalar: &f64) -> Result<f64> {
        Ok(*scalar)
    }

    fn pack(&self, _weights: &mut Weights<Self>, _matrices: &[ParameterRange]) -> Result<()> {
        Ok(())
    }

    fn embed(
        &self,
        weights: &Weights<Self>,
        tables: Embedding,
        text: &Sentences,
        dropout: Dropout,
    ) -> Result<Tensor> {
        candle(|| layers::embed(&weights.values, tables, text, dropout))
    }

    fn embed_backward(
        &self,
        gradients: &mut Tensor,
        tables: Embedding,
        text: &Sentences,
        dropout: Dropout,
        d_output: &Tensor,
    ) -> Result<()> {
        candle(|| layers::embed_backward(gradients, tables, text, dropout, d_output))
    }

    fn linear(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        input: &Tensor,
        relu: bool,
    ) -> Result<Tensor> {
        candle(|| layers::linear(&weights.values, layer, input, relu))
    }

    fn linear_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Tensor,
        layer: Linear,
        input: &Tensor,
        d_output: &Tensor,
        d_input: InputGradient<Tensor>,
    ) -> Result<Tensor> {
        candle(|| {
            layers::linear_backward(&weights.values, gradients, layer, input, d_output, d_input)
        })
    }

    fn attention(
        &self,
        heads: Heads,
        queries: (&Tensor, &Sentences),
        keys_values: (&Tensor, &Sentences),
        masks: Masks,
    ) -> Result<Tensor> {
        candle(|| Padded::sentences(heads, queries, keys_values, masks)?.forward())
    }

    fn attention_backward(
        &self,
        heads: Heads,
        queries: (&Tensor, &Sentences),
        keys_values: (&Tensor, &Sentences),
        masks: Masks,
        d_output: &Tensor,
    ) -> Result<(Tensor, Tensor)> {
        candle(|| Padded::sentences(heads, queries, keys_values, masks)?.backward(d_output))
    }

    fn cached_attention(
        &self,
        heads: Heads,
        queries: &Tensor,
        cache: &Tensor,
        visible: &Visible,
    ) -> Result<Tensor> {
        candle(|| Padded::cached(heads, queries, cache, visible)?.forward())
    }

    fn append(&self, cache: Tensor, rows: &Tensor) -> Result<Tensor> {
        candle(|| Tensor::cat(&[&cache, rows], 0))
    }

    fn add_dropped(
        &self,
        residual: Option<&Tensor>,
        branch: &Tensor,
        dropout: Dropout,
    ) -> Result<Tensor> {
        candle(|| {
            layers::drop_out(branch, dropout)
                .and_then(|dropped| residual.map_or(Ok(dropped.clone()), |sum| sum + dropped))
        })
    }

    fn add_norm(
        &self,
        weights: &Weights<Self>,
        norm: Norm,
        residual: &Tensor,
        branch: Tensor,
        dropout: Dropout,
    ) -> Result<(Tensor, Normalised<Tensor>)> {
        candle(|| layers::add_norm(&weights.values, norm, residual, &branch, dropout))
    }

    fn add_norm_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Tensor,
        norm: Norm,
        normalised: Normalised<Tensor>,
        d_output: Tensor,
        dropout: Dropout,
    ) -> Result<(Tensor, Tensor)> {
        candle(|| {
            layers::add_norm_backward(
                &weights.values,
                gradients,
                norm,
                &normalised,
                &d_output,
                dropout,
            )
        })
    }

    fn loss(&self, weights: &Weights<Self>, loss: Loss, hidden: &Tensor) -> Result<Vec<TokenLoss>> {
        candle(|| {
            output::token_losses(
                &output::log_probs(&weights.values, loss.table, hidden)?,
                loss,
            )
        })
    }

    fn loss_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Tensor,
        loss: Loss,
        hidden: &Tensor,
        scale: f32,
    ) -> Result<(Vec<TokenLoss>, Tensor)> {
        candle(|| output::loss_backward(&weights.values, gradients, loss, hidden, scale))
    }

    fn best_tokens(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Tensor,
        choice: Choice,
    ) -> Result<Vec<Candidate>> {
        candle(|| output::best_tokens(&output::log_probs(&weights.values, table, hidden)?, choice))
    }

    fn logits(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Tensor,
    ) -> Result<Vec<f32>> {
        candle(|| {
            hidden
                .matmul(&parameter(&weights.values, table)?.t()?)?
                .flatten_all()?
                .to_vec1()
        })
    }

    fn clear(&self, flat: &mut Tensor, part: Range<usize>) -> Result<()> {
        candle(|| {
            flat.slice_set(
                &Tensor::zeros(part.len(), flat.dtype(), &self.device)?,
                0,
                part.start,
            )
        })
    }

    fn absorb(&self, total: &mut Tensor, part: &mut Tensor) -> Result<()> {
        (*total, *part) = candle(|| Ok((total.add(part)?, part.zeros_like()?)))?;
        Ok(())
    }

    fn norm(&self, flat: &Tensor) -> Result<f64> {
        candle(|| {
            flat.to_dtype(candle_core::DType::F64)?
                .sqr()?
                .sum(D::Minus1)?
                .sqrt()?
                .to_scalar()
        })
    }

    fn adam(
        &self,
        step: Adam,
        part: Range<usize>,
        values: &mut Tensor,
        (gradients, norm): (&mut Tensor, &f64),
        moments: &mut [Tensor; 2],
    ) -> Result<()> {
        let blend = |old: Tensor, new: &Tensor, beta: f32| {
            (old * f64::from(beta))? + new * f64::from(1.0 - beta)
        };
        let of = |whole: &Tensor| whole.narrow(0, part.start, part.len());
        candle(|| {
            let (rate, root_factor) = step.factors();
            let scaled = (of(gradients)? * f64::from(step.gradient_scale(*norm)))?;
            let means = blend(of(&moments[0])?, &scaled, Adam::BETA_1)?;
            let squares = blend(of(&moments[1])?, &scaled.sqr()?, Adam::BETA_2)?;
            let root = squares
                .sqrt()?
                .affine(root_factor.into(), Adam::EPSILON.into())?;
            let moved = ((of(values)? * f64::from(step.kept_share()))?
                - (&means * f64::from(rate))? / root)?;
            let parts = [
                (&*values, moved),
                (&moments[0], means),
                (&moments[1], squares),
            ];
            parts
                .iter()
                .try_for_each(|(whole, new)| whole.slice_set(new, 0, part.start))
        })?;
        self.clear(gradients, part)
    }
}
