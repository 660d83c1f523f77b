//! The CPU back end's layer operations. None of them can fail.

use pipe_messages::Result;

use crate::cpu::attention::Attention;
use crate::cpu::memory::{Buffer, Matrix};
use crate::cpu::{Cpu, add_norm, embedding, linear, output};
use crate::{
    Activation, AddNormGradients, AttentionGradients, AttentionInputs, Dropout, Embedding,
    InputGradient, LayerOps, Linear, Loss, Norm, Normalised, Sentences, TokenLoss, Weights,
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
        activation: Option<Activation>,
    ) -> Result<Matrix> {
        Ok(linear::forward(self, weights, layer, input, activation))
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
        let d_input = linear::backward(self, weights, gradients, layer, input, d_output, d_input);
        Ok(d_input)
    }

    fn activate(&self, activation: Activation, input: &Matrix) -> Result<Matrix> {
        Ok(linear::activate(self, activation, input))
    }

    fn attention(&self, inputs: AttentionInputs<Matrix>) -> Result<Matrix> {
        Ok(attention_on(self, inputs).forward())
    }

    fn attention_backward(
        &self,
        inputs: AttentionInputs<Matrix>,
        d_output: &Matrix,
    ) -> Result<AttentionGradients<Matrix>> {
        let (d_queries, d_keys_values) = attention_on(self, inputs).backward(d_output);
        Ok(AttentionGradients {
            d_queries,
            d_keys_values,
        })
    }

    fn add_dropped(
        &self,
        residual: Option<&Matrix>,
        branch: &Matrix,
        dropout: Dropout,
    ) -> Result<Matrix> {
        Ok(add_norm::add_dropped(self, residual, branch, dropout))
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
        branch: Matrix,
        dropout: Dropout,
    ) -> Result<(Matrix, Normalised<Matrix>)> {
        Ok(add_norm::add_norm(
            self,
            &weights.values,
            norm,
            residual,
            branch,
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
    ) -> Result<AddNormGradients<Matrix>> {
        Ok(add_norm::add_norm_backward(
            self,
            &weights.values,
            gradients,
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
}

fn attention_on<'a>(cpu: &'a Cpu, inputs: AttentionInputs<'a, Matrix>) -> Attention<'a> {
    Attention {
        cpu,
        heads: inputs.heads,
        queries: (inputs.queries, inputs.query_text),
        keys_values: (inputs.keys_values, inputs.key_text),
        masks: inputs.masks,
    }
}
