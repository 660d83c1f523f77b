//! The output layer: the paper's "Linear" and "Softmax", with the loss of section 5.4.
//!
//! The logits are by far the largest matrix. So the back ends fuse this layer with whatever reads
//! them, which is the loss in a training and the choice of tokens in a search.

use pipe_messages::Result;
use pipe_ops::{Backend, Loss, ParameterRange, StochasticRounding};

use super::context::{Backward, Context};
use crate::parameters::ParameterList;
use crate::regularisation::Regularisation;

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
            rounding: None,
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
        let Regularisation {
            seed,
            update,
            label_smoothing,
            ..
        } = context.regularisation;
        let mut loss = self.loss(targets, label_smoothing);
        if context.regularisation.rounds_small_gradients {
            loss.rounding = Some(StochasticRounding::new(seed, update, context.text));
        }
        let is_trained = backward.freezing.trains(self.weight);
        let gradients = is_trained.then_some(&mut *backward.gradients);
        backend.loss_backward(weights, gradients, loss, hidden, scale)
    }
}
