//! The operations that layers are made of, each with its backward pass.

use pipe_messages::Result;

use super::storage::{Gradients, Storage, Weights};
use crate::activation::Activation;
use crate::dropout::{Dropout, Masks};
use crate::sentences::Sentences;
use crate::shapes::{Embedding, Heads, Linear, Loss, Norm};

/// What [`LayerOps::linear_backward`] does with the gradient of its input, in the same pass as the
/// matmul.
pub enum InputGradient<'a, Matrix> {
    /// Returns it in a new matrix.
    New,
    /// Adds it to this matrix, which holds the gradient from the input's other uses.
    AddedTo(Matrix),
    /// Takes it back through the activation that made the input.
    ThroughActivation {
        activation: Activation,
        /// The activation's input, at which its derivative is taken. The output serves as well,
        /// unless [`Activation::backward_needs_input`].
        at: &'a Matrix,
    },
}

/// What an attention over whole sentences reads. Each sentence of queries attends to the same
/// sentence of keys.
pub struct AttentionInputs<'a, Matrix> {
    pub heads: Heads,
    /// `[query tokens, key width]`
    pub queries: &'a Matrix,
    pub query_text: &'a Sentences,
    /// `[key tokens, key width + value width]`
    pub keys_values: &'a Matrix,
    pub key_text: &'a Sentences,
    pub masks: Masks<'a>,
}

/// The gradients of an attention's inputs, each with the shape of its input.
pub struct AttentionGradients<Matrix> {
    pub d_queries: Matrix,
    pub d_keys_values: Matrix,
}

/// What a layer norm keeps for its backward pass.
pub struct Normalised<Matrix> {
    /// The normalised rows before gain and bias, `[tokens, width]`.
    pub(crate) values: Matrix,
    /// One over each row's standard deviation, `[tokens, 1]`.
    pub(crate) inverse_deviations: Matrix,
}

/// The gradients of the inputs of [`LayerOps::add_norm`], both `[tokens, width]`.
pub struct AddNormGradients<Matrix> {
    pub d_residual: Matrix,
    pub d_branch: Matrix,
}

/// The forward and backward operations of a Transformer's layers.
///
/// `d_x` is the gradient of the loss with respect to `x`, and has its shape. A backward pass adds
/// the gradients of its parameters to `gradients`, and returns those of its inputs.
pub trait LayerOps: Storage {
    /// Returns `dropout(words[id] · √width + positions[position])` for each token, as `[tokens,
    /// width]`.
    fn embed(
        &self,
        weights: &Weights<Self>,
        tables: Embedding,
        text: &Sentences,
        dropout: Dropout,
    ) -> Result<Self::Matrix>;

    /// Adds to the gradients of the learned tables.
    fn embed_backward(
        &self,
        gradients: &mut Gradients<Self>,
        tables: Embedding,
        text: &Sentences,
        dropout: Dropout,
        d_output: &Self::Matrix,
    ) -> Result<()>;

    /// Maps `[tokens, inputs]` to `[tokens, outputs]`, and applies the `activation` in the same
    /// pass as the bias.
    fn linear(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        input: &Self::Matrix,
        activation: Option<Activation>,
    ) -> Result<Self::Matrix>;

    /// Returns the gradient of the input. If the layer has an activation, `d_output` has been taken
    /// back through it.
    fn linear_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Gradients<Self>,
        layer: Linear,
        input: &Self::Matrix,
        d_output: &Self::Matrix,
        d_input: InputGradient<Self::Matrix>,
    ) -> Result<Self::Matrix>;

    /// Returns the activation of each value in a new matrix, for a training that must keep the
    /// `input`.
    ///
    /// Its backward pass is [`InputGradient::ThroughActivation`].
    fn activate(&self, activation: Activation, input: &Self::Matrix) -> Result<Self::Matrix>;

    /// Returns scaled dot-product attention with all heads side by side, as `[query tokens, value
    /// width]`.
    fn attention(&self, inputs: AttentionInputs<Self::Matrix>) -> Result<Self::Matrix>;

    /// Returns the gradients of the queries, keys and values. It computes the attention weights
    /// again.
    fn attention_backward(
        &self,
        inputs: AttentionInputs<Self::Matrix>,
        d_output: &Self::Matrix,
    ) -> Result<AttentionGradients<Self::Matrix>>;

    /// Returns `residual + dropout(branch)`, all `[tokens, width]`.
    ///
    /// Without a residual it is plain dropout, which is its own backward pass.
    fn add_dropped(
        &self,
        residual: Option<&Self::Matrix>,
        branch: &Self::Matrix,
        dropout: Dropout,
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
        branch: Self::Matrix,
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
        dropout: Dropout,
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
    fn loss_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Gradients<Self>,
        loss: Loss,
        hidden: &Self::Matrix,
        scale: f32,
    ) -> Result<(Self::Losses, Self::Matrix)>;
}
