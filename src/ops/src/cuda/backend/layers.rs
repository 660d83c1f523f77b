//! The CUDA back end's layer operations. Each queues its kernels, and returns without waiting.

use pipe_messages::Result;

use crate::cuda::matrix::Matrix;
use crate::cuda::{Cuda, activation, add_norm, attention, embedding, linear, output};
use crate::{
    Activation, AddNormGradients, AttentionGradients, AttentionInputs, Dropout, Embedding,
    InputGradient, LayerOps, Linear, Loss, Norm, Normalised, Sentences, Weights,
};

impl LayerOps for Cuda {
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
        activation: Option<Activation>,
    ) -> Result<Matrix> {
        linear::forward(self, weights, layer, input, activation)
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

    fn activate(&self, activation: Activation, input: &Matrix) -> Result<Matrix> {
        activation::forward(self, activation, input)
    }

    fn attention(&self, inputs: AttentionInputs<Matrix>) -> Result<Matrix> {
        attention::forward(self, &inputs)
    }

    fn attention_backward(
        &self,
        inputs: AttentionInputs<Matrix>,
        d_output: &Matrix,
    ) -> Result<AttentionGradients<Matrix>> {
        attention::backward(self, &inputs, d_output)
    }

    fn add_dropped(
        &self,
        residual: Option<&Matrix>,
        branch: &Matrix,
        dropout: Dropout,
    ) -> Result<Matrix> {
        add_norm::add_dropped(self, residual, branch, dropout)
    }

    fn layer_norm(
        &self,
        weights: &Weights<Self>,
        norm: Norm,
        input: &Matrix,
    ) -> Result<(Matrix, Normalised<Matrix>)> {
        add_norm::layer_norm(self, &weights.values, norm, input)
    }

    fn layer_norm_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Matrix,
        norm: Norm,
        normalised: Normalised<Matrix>,
        d_output: Matrix,
    ) -> Result<Matrix> {
        add_norm::layer_norm_backward(self, &weights.values, gradients, norm, normalised, d_output)
    }

    fn add_norm(
        &self,
        weights: &Weights<Self>,
        norm: Norm,
        residual: &Matrix,
        branch: Matrix,
        dropout: Dropout,
    ) -> Result<(Matrix, Normalised<Matrix>)> {
        add_norm::add_norm(self, &weights.values, norm, residual, branch, dropout)
    }

    fn add_norm_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Matrix,
        norm: Norm,
        normalised: Normalised<Matrix>,
        d_output: Matrix,
        dropout: Dropout,
    ) -> Result<AddNormGradients<Matrix>> {
        add_norm::add_norm_backward(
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
        let losses = output::loss(self, weights, loss, hidden, Some(backward))?;
        Ok((losses, d_hidden))
    }
}
