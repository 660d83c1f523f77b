//! The CPU back end's layer operations. None of them can fail.
//!
//! Its matmuls add their bias, so no operation here ever meets a pending one.

use pipe_messages::Result;

use crate::cpu::attention::Attention;
use crate::cpu::memory::{Buffer, Matrix};
use crate::cpu::{Cpu, add_norm, embedding, linear, output};
use crate::{
    Activated, ActivatedLinear, AddNormGradients, AttentionInputs, BranchEnd, Dropout, Embedding,
    LayerOps, Linear, Lookup, Loss, Mode, Norm, Normalised, Projected, QueriesKeysValues,
    Sentences, TokenLoss, Weights,
};

impl LayerOps for Cpu {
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
        lookup: Lookup,
        dropout: Dropout,
        d_output: &Matrix,
    ) -> Result<()> {
        embedding::backward(self, gradients, lookup, dropout, d_output.view());
        Ok(())
    }

    fn linear(&self, weights: &Weights<Self>, layer: Linear, input: &Matrix) -> Result<Matrix> {
        Ok(linear::forward(self, weights, layer, input, None))
    }

    fn weight_backward(
        &self,
        gradients: &mut Buffer,
        layer: Linear,
        input: &Matrix,
        d_output: &Matrix,
    ) -> Result<()> {
        linear::weight_backward(self, gradients, layer, input.view(), d_output.view());
        Ok(())
    }

    fn input_backward(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        d_output: &Matrix,
        earlier: Option<Matrix>,
    ) -> Result<Matrix> {
        Ok(linear::input_backward(
            self, weights, layer, d_output, earlier,
        ))
    }

    fn activated_linear(
        &self,
        weights: &Weights<Self>,
        block: ActivatedLinear,
        input: &Matrix,
        mode: Mode,
    ) -> Result<Activated<Matrix>> {
        Ok(linear::activated(self, weights, block, input, mode))
    }

    fn activation_backward(
        &self,
        weights: &Weights<Self>,
        _gradients: &mut Buffer,
        block: ActivatedLinear,
        activated: &Activated<Matrix>,
        next: Linear,
        d_next: &Matrix,
    ) -> Result<Matrix> {
        Ok(linear::activation_backward(
            self, weights, block, activated, next, d_next,
        ))
    }

    fn attention(
        &self,
        weights: &Weights<Self>,
        inputs: &AttentionInputs<Matrix>,
    ) -> Result<Matrix> {
        Ok(Attention::new(self, &weights.values, inputs).forward())
    }

    fn attention_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Buffer,
        inputs: &AttentionInputs<Matrix>,
        d_output: &Matrix,
    ) -> Result<QueriesKeysValues<Matrix>> {
        Ok(Attention::new(self, &weights.values, inputs).backward(gradients, d_output))
    }

    fn scale_and_drop(&self, values: &Matrix, factor: f32, dropout: Dropout) -> Result<Matrix> {
        Ok(add_norm::add_dropped(
            self,
            None,
            values,
            dropout.times(factor),
        ))
    }

    fn add_dropped(
        &self,
        _weights: &Weights<Self>,
        residual: &Matrix,
        branch: &Projected<Matrix>,
        dropout: Dropout,
    ) -> Result<Matrix> {
        Ok(add_norm::add_dropped(
            self,
            Some(residual),
            &branch.values,
            dropout,
        ))
    }

    fn add_dropped_backward(
        &self,
        _gradients: &mut Buffer,
        branch: BranchEnd,
        d_output: &Matrix,
    ) -> Result<Matrix> {
        Ok(add_norm::add_dropped(self, None, d_output, branch.dropout))
    }

    fn layer_norm(
        &self,
        weights: &Weights<Self>,
        norm: Norm,
        input: &Matrix,
    ) -> Result<(Matrix, Normalised<Matrix>)> {
        Ok(add_norm::layer_norm(self, &weights.values, norm, input))
    }

    fn layer_norm_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Buffer,
        norm: Norm,
        normalised: Normalised<Matrix>,
        d_output: Matrix,
    ) -> Result<Matrix> {
        Ok(add_norm::layer_norm_backward(
            self,
            &weights.values,
            gradients,
            norm,
            normalised,
            d_output,
        ))
    }

    fn add_norm(
        &self,
        weights: &Weights<Self>,
        norm: Norm,
        residual: &Matrix,
        branch: Projected<Matrix>,
        dropout: Dropout,
    ) -> Result<(Matrix, Normalised<Matrix>)> {
        Ok(add_norm::add_norm(
            self,
            &weights.values,
            norm,
            residual,
            branch.values,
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
        branch: BranchEnd,
    ) -> Result<AddNormGradients<Matrix>> {
        Ok(add_norm::add_norm_backward(
            self,
            &weights.values,
            gradients,
            norm,
            normalised,
            d_output,
            branch.dropout,
        ))
    }

    fn loss(&self, weights: &Weights<Self>, loss: Loss, hidden: &Matrix) -> Result<Vec<TokenLoss>> {
        Ok(output::loss(self, weights, loss, hidden))
    }

    fn loss_backward(
        &self,
        weights: &Weights<Self>,
        gradients: Option<&mut Buffer>,
        loss: Loss,
        hidden: &Matrix,
        scale: f32,
    ) -> Result<(Vec<TokenLoss>, Matrix)> {
        Ok(output::loss_backward(
            self, weights, gradients, loss, hidden, scale,
        ))
    }
}
