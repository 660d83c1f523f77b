//! The operations that layers are made of, each with its backward pass.

use pipe_messages::Result;

use super::operands::{
    Activated, ActivatedLinear, AddNormGradients, AttentionInputs, BranchEnd, Mode, Normalised,
    Projected, QueriesKeysValues,
};
use super::storage::{Gradients, Storage, Weights};
use crate::dropout::Dropout;
use crate::sentences::Sentences;
use crate::shapes::{Embedding, Linear, Lookup, Loss, Norm};

/// The forward and backward operations of a Transformer's layers.
///
/// `d_x` is the gradient of the loss with respect to `x`, and has its shape. A backward pass adds
/// the gradients of its parameters to `gradients`, and returns those of its inputs.
pub trait LayerOps: Storage {
    /// Returns `dropout(words[id] · scale + positions[position])` for each token, as `[tokens,
    /// width]`.
    fn embed(
        &self,
        weights: &Weights<Self>,
        tables: Embedding,
        text: &Sentences,
        dropout: Dropout,
    ) -> Result<Self::Matrix>;

    /// Adds to the gradient of one learned table.
    fn embed_backward(
        &self,
        gradients: &mut Gradients<Self>,
        lookup: Lookup,
        dropout: Dropout,
        d_output: &Self::Matrix,
    ) -> Result<()>;

    /// Maps `[tokens, inputs]` to `[tokens, outputs]`. A training calls [`Self::project`] instead.
    fn linear(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        input: &Self::Matrix,
    ) -> Result<Self::Matrix>;

    /// Does what [`Self::linear`] does, but may leave the bias to the operation that reads the
    /// result.
    fn project(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        input: &Self::Matrix,
    ) -> Result<Projected<Self::Matrix>> {
        Ok(Projected::complete(self.linear(weights, layer, input)?))
    }

    /// Adds to the gradient of a linear layer's weight. It adds to that of the bias too, unless the
    /// back end leaves biases to the next operation, whose backward pass has then done so.
    fn weight_backward(
        &self,
        gradients: &mut Gradients<Self>,
        layer: Linear,
        input: &Self::Matrix,
        d_output: &Self::Matrix,
    ) -> Result<()>;

    /// Returns the gradient of a linear layer's input. It is added to an `earlier` one, if the input
    /// has other uses.
    fn input_backward(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        d_output: &Self::Matrix,
        earlier: Option<Self::Matrix>,
    ) -> Result<Self::Matrix>;

    /// Maps `[tokens, inputs]` to `[tokens, outputs]`, with the bias and the activation in one pass.
    fn activated_linear(
        &self,
        weights: &Weights<Self>,
        block: ActivatedLinear,
        input: &Self::Matrix,
        mode: Mode,
    ) -> Result<Activated<Self::Matrix>>;

    /// Returns the gradient of the output of `block.layer`, given that of the `next` layer, which
    /// has read the `activated` values. The derivative can so be fused with that layer's matmul.
    fn activation_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Gradients<Self>,
        block: ActivatedLinear,
        activated: &Activated<Self::Matrix>,
        next: Linear,
        d_next: &Self::Matrix,
    ) -> Result<Self::Matrix>;

    /// Returns scaled dot-product attention with all heads side by side, as `[query tokens, value
    /// width]`.
    fn attention(
        &self,
        weights: &Weights<Self>,
        inputs: &AttentionInputs<Self::Matrix>,
    ) -> Result<Self::Matrix>;

    /// Returns the gradients of the queries, keys and values, laid out as those are. It computes
    /// the attention weights again, and adds to the gradient of any relative positions.
    fn attention_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Gradients<Self>,
        inputs: &AttentionInputs<Self::Matrix>,
        d_output: &Self::Matrix,
    ) -> Result<QueriesKeysValues<Self::Matrix>>;

    /// Returns `factor · dropout(values)`. It is its own backward pass.
    fn scale_and_drop(
        &self,
        values: &Self::Matrix,
        factor: f32,
        dropout: Dropout,
    ) -> Result<Self::Matrix>;

    /// Returns `residual + dropout(branch)`, all `[tokens, width]`.
    fn add_dropped(
        &self,
        weights: &Weights<Self>,
        residual: &Self::Matrix,
        branch: &Projected<Self::Matrix>,
        dropout: Dropout,
    ) -> Result<Self::Matrix>;

    /// Returns the gradient of the branch. That of the residual is `d_output` itself.
    fn add_dropped_backward(
        &self,
        gradients: &mut Gradients<Self>,
        branch: BranchEnd,
        d_output: &Self::Matrix,
    ) -> Result<Self::Matrix>;

    /// Returns the layer norm of each row of `[tokens, width]`, and what the backward pass needs.
    fn layer_norm(
        &self,
        weights: &Weights<Self>,
        norm: Norm,
        input: &Self::Matrix,
    ) -> Result<(Self::Matrix, Normalised<Self::Matrix>)>;

    /// Returns the gradient of the input.
    fn layer_norm_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Gradients<Self>,
        norm: Norm,
        normalised: Normalised<Self::Matrix>,
        d_output: Self::Matrix,
    ) -> Result<Self::Matrix>;

    /// Returns `layer_norm(residual + dropout(branch))`, fused into one pass, and what the backward
    /// pass needs.
    ///
    /// This is the paper's "Add & Norm". All matrices are `[tokens, width]`.
    fn add_norm(
        &self,
        weights: &Weights<Self>,
        norm: Norm,
        residual: &Self::Matrix,
        branch: Projected<Self::Matrix>,
        dropout: Dropout,
    ) -> Result<(Self::Matrix, Normalised<Self::Matrix>)>;

    /// Returns the gradients of the residual and of the branch.
    fn add_norm_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Gradients<Self>,
        norm: Norm,
        normalised: Normalised<Self::Matrix>,
        d_output: Self::Matrix,
        branch: BranchEnd,
    ) -> Result<AddNormGradients<Self::Matrix>>;

    /// Applies the output layer to `hidden`, which is `[tokens, width]`, and returns the loss of
    /// each row.
    fn loss(
        &self,
        weights: &Weights<Self>,
        loss: Loss,
        hidden: &Self::Matrix,
    ) -> Result<Self::Losses>;

    /// Returns the losses, and the gradient of `hidden` for `scale` times the sum of the smoothed
    /// losses.
    ///
    /// It runs both directions at once, so that the logits of all tokens never have to be stored.
    /// Without `gradients`, the layer is frozen and gets none.
    fn loss_backward(
        &self,
        weights: &Weights<Self>,
        gradients: Option<&mut Gradients<Self>>,
        loss: Loss,
        hidden: &Self::Matrix,
        scale: f32,
    ) -> Result<(Self::Losses, Self::Matrix)>;
}
