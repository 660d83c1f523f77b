//! The output layer: the paper's "Linear" and "Softmax", with the loss of section 5.4.
//!
//! The logits are by far the largest matrix. So the back ends fuse this layer with whatever reads
//! them, which is the loss in a training and the choice of tokens in a search.

use pipe_messages::Result;
use pipe_ops::{Backend, Candidate, Choice, DecoderOutput, Loss, ParameterRange, Weights};

use super::context::{Backward, Context};
use crate::parameters::ParameterList;

/// Maps the decoder's output, `hidden`, from `[tokens, d_model]` to scores of the next token.
pub struct Output {
    /// `[vocabulary, d_model]`
    pub weight: ParameterRange,
}

impl Output {
    /// Returns a layer whose weight is the table of word embeddings.
    pub fn tied_to(parameters: &mut ParameterList, words: ParameterRange) -> Self {
        parameters.matrices.push(words);
        Self { weight: words }
    }

    /// Describes the cross-entropy against one of the `targets` for each token.
    pub fn loss<'a>(&self, targets: &'a [u32], smoothing: f32) -> Loss<'a> {
        Loss {
            table: self.weight,
            targets,
            smoothing,
        }
    }

    /// Returns the loss of each token.
    pub fn forward<B: Backend>(
        &self,
        context: &Context<B>,
        hidden: &B::Matrix,
        targets: &[u32],
    ) -> Result<B::Losses> {
        let loss = self.loss(targets, context.regularisation.label_smoothing);
        context.backend.loss(context.weights, loss, hidden)
    }

    /// Runs both directions for `scale` times the sum of the smoothed losses.
    ///
    /// Returns the loss of each token, and the gradient of `hidden`.
    pub fn forward_and_backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        hidden: &B::Matrix,
        targets: &[u32],
        scale: f32,
    ) -> Result<(B::Losses, B::Matrix)> {
        let Context {
            backend, weights, ..
        } = *context;
        let loss = self.loss(targets, context.regularisation.label_smoothing);
        backend.loss_backward(weights, backward.gradients, loss, hidden, scale)
    }

    /// Returns `[hypotheses, 1 + choice.others]`: the end token, and then the best other tokens.
    pub fn best_tokens<B: Backend>(
        &self,
        backend: &B,
        weights: &Weights<B>,
        hidden: &B::Matrix,
        choice: Choice,
    ) -> Result<Vec<Candidate>> {
        backend.best_tokens(weights, self.weight, hidden, choice)
    }

    /// Returns what a back end needs to apply this layer as one member of an ensemble.
    pub fn as_member<'a, B: Backend>(
        &self,
        weights: &'a Weights<B>,
        hidden: &'a B::Matrix,
    ) -> DecoderOutput<'a, B> {
        DecoderOutput {
            weights,
            table: self.weight,
            hidden,
        }
    }
}
