//! The portable back end's layer operations. It fuses nothing, so Add & Norm is simply its two
//! parts.

use candle_core::Tensor;
use pipe_messages::Result;

use crate::portable::attention::PaddedAttention;
use crate::portable::tensors::candle;
use crate::portable::{Portable, add_norm, embedding, linear, output};
use crate::{
    Activated, ActivatedLinear, AddNormGradients, AttentionInputs, BranchEnd, Dropout, Embedding,
    LayerOps, Linear, Lookup, Loss, Mode, Norm, Normalised, Projected, QueriesKeysValues,
    Sentences, TokenLoss, Weights,
};

impl LayerOps for Portable {
    fn embed(
        &self,
        weights: &Weights<Self>,
        tables: Embedding,
        text: &Sentences,
        dropout: Dropout,
    ) -> Result<Tensor> {
        candle(|| embedding::forward(&weights.values, tables, text, dropout))
    }

    fn embed_backward(
        &self,
        gradients: &mut Tensor,
        lookup: Lookup,
        dropout: Dropout,
        d_output: &Tensor,
    ) -> Result<()> {
        candle(|| embedding::backward(gradients, lookup, dropout, d_output))
    }

    fn linear(&self, weights: &Weights<Self>, layer: Linear, input: &Tensor) -> Result<Tensor> {
        candle(|| linear::forward(&weights.values, layer, input))
    }

    fn weight_backward(
        &self,
        gradients: &mut Tensor,
        layer: Linear,
        input: &Tensor,
        d_output: &Tensor,
    ) -> Result<()> {
        candle(|| linear::weight_backward(gradients, layer, input, d_output))
    }

    fn input_backward(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        d_output: &Tensor,
        earlier: Option<Tensor>,
    ) -> Result<Tensor> {
        candle(|| linear::input_backward(&weights.values, layer, d_output, earlier))
    }

    fn activated_linear(
        &self,
        weights: &Weights<Self>,
        block: ActivatedLinear,
        input: &Tensor,
        _mode: Mode,
    ) -> Result<Activated<Tensor>> {
        candle(|| linear::activated(&weights.values, block, input))
    }

    fn activation_backward(
        &self,
        weights: &Weights<Self>,
        _gradients: &mut Tensor,
        block: ActivatedLinear,
        activated: &Activated<Tensor>,
        next: Linear,
        d_next: &Tensor,
    ) -> Result<Tensor> {
        let d_activated = self.input_backward(weights, next, d_next, None)?;
        candle(|| linear::activation_backward(block, activated, &d_activated))
    }

    fn attention(
        &self,
        weights: &Weights<Self>,
        inputs: &AttentionInputs<Tensor>,
    ) -> Result<Tensor> {
        candle(|| PaddedAttention::of_sentences(&weights.values, inputs)?.forward())
    }

    fn attention_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Tensor,
        inputs: &AttentionInputs<Tensor>,
        d_output: &Tensor,
    ) -> Result<QueriesKeysValues<Tensor>> {
        candle(|| {
            let attention = PaddedAttention::of_sentences(&weights.values, inputs)?;
            attention.backward(gradients, inputs.projections, d_output)
        })
    }

    fn scale_and_drop(&self, values: &Tensor, factor: f32, dropout: Dropout) -> Result<Tensor> {
        candle(|| add_norm::drop_out(values, dropout)? * f64::from(factor))
    }

    fn add_dropped(
        &self,
        _weights: &Weights<Self>,
        residual: &Tensor,
        branch: &Projected<Tensor>,
        dropout: Dropout,
    ) -> Result<Tensor> {
        candle(|| residual + add_norm::drop_out(&branch.values, dropout)?)
    }

    fn add_dropped_backward(
        &self,
        _gradients: &mut Tensor,
        branch: BranchEnd,
        d_output: &Tensor,
    ) -> Result<Tensor> {
        candle(|| add_norm::drop_out(d_output, branch.dropout))
    }

    fn layer_norm(
        &self,
        weights: &Weights<Self>,
        norm: Norm,
        input: &Tensor,
    ) -> Result<(Tensor, Normalised<Tensor>)> {
        candle(|| add_norm::layer_norm(&weights.values, norm, input))
    }

    fn layer_norm_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Tensor,
        norm: Norm,
        normalised: Normalised<Tensor>,
        d_output: Tensor,
    ) -> Result<Tensor> {
        candle(|| {
            add_norm::layer_norm_backward(&weights.values, gradients, norm, &normalised, &d_output)
        })
    }

    fn add_norm(
        &self,
        weights: &Weights<Self>,
        norm: Norm,
        residual: &Tensor,
        branch: Projected<Tensor>,
        dropout: Dropout,
    ) -> Result<(Tensor, Normalised<Tensor>)> {
        let sum = self.add_dropped(weights, residual, &branch, dropout)?;
        self.layer_norm(weights, norm, &sum)
    }

    fn add_norm_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Tensor,
        norm: Norm,
        normalised: Normalised<Tensor>,
        d_output: Tensor,
        branch: BranchEnd,
    ) -> Result<AddNormGradients<Tensor>> {
        let d_sum = self.layer_norm_backward(weights, gradients, norm, normalised, d_output)?;
        let d_branch = self.add_dropped_backward(gradients, branch, &d_sum)?;
        Ok(AddNormGradients {
            d_residual: d_sum,
            d_branch,
        })
    }

    fn loss(&self, weights: &Weights<Self>, loss: Loss, hidden: &Tensor) -> Result<Vec<TokenLoss>> {
        candle(|| {
            let log_probs = output::log_probs(&weights.values, loss.layer, hidden)?;
            output::token_losses(&log_probs, loss)
        })
    }

    fn loss_backward(
        &self,
        weights: &Weights<Self>,
        gradients: Option<&mut Tensor>,
        loss: Loss,
        hidden: &Tensor,
        scale: f32,
    ) -> Result<(Vec<TokenLoss>, Tensor)> {
        candle(|| output::loss_backward(&weights.values, gradients.as_deref(), loss, hidden, scale))
    }
}
