//! The CUDA back end's layer operations. Each queues its kernels, and returns without waiting.

use pipe_messages::Result;

use crate::cuda::matrix::Matrix;
use crate::cuda::{Cuda, activation, add_norm, attention, embedding, gate, linear, output};
use crate::{
    Activated, ActivatedLinear, AddNormGradients, AttentionInputs, BranchEnd, Dropout, Embedding,
    LayerOps, Linear, Lookup, Loss, Mode, Norm, Normalised, PendingBias, Projected,
    QueriesKeysValues, Sentences, Weights,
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
        lookup: Lookup,
        dropout: Dropout,
        d_output: &Matrix,
    ) -> Result<()> {
        embedding::backward(self, gradients, lookup, dropout, d_output)
    }

    fn linear(&self, weights: &Weights<Self>, layer: Linear, input: &Matrix) -> Result<Matrix> {
        let mut output = linear::product(self, weights, layer, input)?;
        if let Some(bias) = layer.bias {
            activation::add_bias(self, &weights.values, bias, &mut output)?;
        }
        Ok(output)
    }

    fn project(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        input: &Matrix,
    ) -> Result<Projected<Matrix>> {
        Ok(Projected {
            values: linear::product(self, weights, layer, input)?,
            pending_bias: PendingBias(layer.bias),
        })
    }

    fn weight_backward(
        &self,
        gradients: &mut Matrix,
        layer: Linear,
        input: &Matrix,
        d_output: &Matrix,
    ) -> Result<()> {
        linear::weight_backward(self, gradients, layer, input, d_output)
    }

    fn input_backward(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        d_output: &Matrix,
        earlier: Option<Matrix>,
    ) -> Result<Matrix> {
        linear::input_backward(self, weights, layer, d_output, earlier)
    }

    fn activated_linear(
        &self,
        weights: &Weights<Self>,
        block: ActivatedLinear,
        input: &Matrix,
        mode: Mode,
    ) -> Result<Activated<Matrix>> {
        let product = linear::product(self, weights, block.layer, input)?;
        if block.gated {
            return gate::forward(self, &weights.values, block, product, mode);
        }
        activation::forward(self, &weights.values, block, product, mode)
    }

    fn activation_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Matrix,
        block: ActivatedLinear,
        activated: &Activated<Matrix>,
        next: Linear,
        d_next: &Matrix,
    ) -> Result<Matrix> {
        let mut gradient = linear::input_backward(self, weights, next, d_next, None)?;
        let parameters = &weights.values;
        if block.gated {
            return gate::backward(self, parameters, gradients, block, activated, &gradient);
        }
        activation::backward(self, parameters, gradients, block, activated, &mut gradient)?;
        Ok(gradient)
    }

    fn attention(
        &self,
        weights: &Weights<Self>,
        inputs: &AttentionInputs<Matrix>,
    ) -> Result<Matrix> {
        attention::forward(self, &weights.values, inputs)
    }

    fn attention_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Matrix,
        inputs: &AttentionInputs<Matrix>,
        d_output: &Matrix,
    ) -> Result<QueriesKeysValues<Matrix>> {
        attention::backward(self, &weights.values, gradients, inputs, d_output)
    }

    fn scale_and_drop(&self, values: &Matrix, factor: f32, dropout: Dropout) -> Result<Matrix> {
        add_norm::drop_out(self, values, dropout.times(factor), &None)
    }

    fn add_dropped(
        &self,
        weights: &Weights<Self>,
        residual: &Matrix,
        branch: &Projected<Matrix>,
        dropout: Dropout,
    ) -> Result<Matrix> {
        add_norm::add_dropped(self, &weights.values, residual, branch, dropout)
    }

    fn add_dropped_backward(
        &self,
        gradients: &mut Matrix,
        branch: BranchEnd,
        d_output: &Matrix,
    ) -> Result<Matrix> {
        add_norm::add_dropped_backward(self, gradients, branch, d_output)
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
        branch: Projected<Matrix>,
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
        branch: BranchEnd,
    ) -> Result<AddNormGradients<Matrix>> {
        add_norm::add_norm_backward(
            self,
            &weights.values,
            gradients,
            norm,
            normalised,
            d_output,
            branch,
        )
    }

    fn loss(&self, weights: &Weights<Self>, loss: Loss, hidden: &Matrix) -> Result<Matrix> {
        output::loss(self, weights, loss, hidden)
    }

    fn loss_backward(
        &self,
        weights: &Weights<Self>,
        gradients: Option<&mut Matrix>,
        loss: Loss,
        hidden: &Matrix,
        scale: f32,
    ) -> Result<(Matrix, Matrix)> {
        output::loss_backward(self, weights, gradients, loss, hidden, scale)
    }
}
