//! The portable back end's layer operations. It fuses nothing, so Add & Norm is simply its two
//! parts.

use candle_core::Tensor;
use pipe_messages::Result;

use crate::portable::attention::PaddedAttention;
use crate::portable::tensors::candle;
use crate::portable::{Portable, activation, add_norm, embedding, linear, output};
use crate::{
    Activation, AddNormGradients, AttentionGradients, AttentionInputs, Dropout, Embedding,
    InputGradient, LayerOps, Linear, Loss, Norm, Normalised, Sentences, TokenLoss, Weights,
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
        tables: Embedding,
        text: &Sentences,
        dropout: Dropout,
        d_output: &Tensor,
    ) -> Result<()> {
        candle(|| embedding::backward(gradients, tables, text, dropout, d_output))
    }

    fn linear(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        input: &Tensor,
        activation: Option<Activation>,
    ) -> Result<Tensor> {
        candle(|| linear::forward(&weights.values, layer, input, activation))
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
        candle(|| linear::backward(&weights.values, gradients, layer, input, d_output, d_input))
    }

    fn activate(&self, activation: Activation, input: &Tensor) -> Result<Tensor> {
        candle(|| activation::apply(activation, input))
    }

    fn attention(&self, inputs: AttentionInputs<Tensor>) -> Result<Tensor> {
        candle(|| PaddedAttention::of_sentences(inputs)?.forward())
    }

    fn attention_backward(
        &self,
        inputs: AttentionInputs<Tensor>,
        d_output: &Tensor,
    ) -> Result<AttentionGradients<Tensor>> {
        candle(|| PaddedAttention::of_sentences(inputs)?.backward(d_output))
    }

    fn add_dropped(
        &self,
        residual: Option<&Tensor>,
        branch: &Tensor,
        dropout: Dropout,
    ) -> Result<Tensor> {
        candle(|| add_norm::add_dropped(residual, branch, dropout))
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
        branch: Tensor,
        dropout: Dropout,
    ) -> Result<(Tensor, Normalised<Tensor>)> {
        let sum = self.add_dropped(Some(residual), &branch, dropout)?;
        self.layer_norm(weights, norm, &sum)
    }

    fn add_norm_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Tensor,
        norm: Norm,
        normalised: Normalised<Tensor>,
        d_output: Tensor,
        dropout: Dropout,
    ) -> Result<AddNormGradients<Tensor>> {
        let d_sum = self.layer_norm_backward(weights, gradients, norm, normalised, d_output)?;
        let d_branch = self.add_dropped(None, &d_sum, dropout)?;
        Ok(AddNormGradients {
            d_residual: d_sum,
            d_branch,
        })
    }

    fn loss(&self, weights: &Weights<Self>, loss: Loss, hidden: &Tensor) -> Result<Vec<TokenLoss>> {
        candle(|| {
            let log_probs = output::log_probs(&weights.values, loss.table, hidden)?;
            output::token_losses(&log_probs, loss)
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
}
