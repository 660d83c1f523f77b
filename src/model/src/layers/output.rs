//! The output layer: the paper's "Linear" and "Softmax", with the loss of section 5.4.
//!
//! The logits are by far the largest matrix. So the back ends fuse this layer with whatever reads
//! them, which is the loss in a training and the choice of tokens in a search.

use pipe_messages::Result;
use pipe_ops::{Backend, Linear, Loss, ParameterRange, StochasticRounding};

use super::context::{Backward, Context};
use crate::config::Config;
use crate::layout::OUTPUT_LAYER;
use crate::parameters::ParameterList;
use crate::regularisation::Regularisation;

/// Maps the decoder's output, `hidden`, from `[tokens, d_model]` to scores of the next token.
pub struct Output {
    /// Its weight is `[vocabulary, d_model]`.
    pub layer: Linear,
}

impl Output {
    /// Returns the layer's weight, which is the table of `words` unless the config unties the two.
    pub fn declare_weight(
        parameters: &mut ParameterList,
        config: &Config,
        words: ParameterRange,
    ) -> ParameterRange {
        if config.has_tied_output() {
            return words;
        }
        parameters.embedding(OUTPUT_LAYER, words.rows, words.columns)
    }

    /// Declares the layer's bias, if it has one.
    pub fn new(parameters: &mut ParameterList, config: &Config, weight: ParameterRange) -> Self {
        let has_bias = config.output_bias == Some(true);
        let bias = has_bias.then(|| parameters.bias(OUTPUT_LAYER, weight.rows));
        let layer = Linear { weight, bias };
        parameters.linears.push(layer);
        Self { layer }
    }

    /// Describes the cross-entropy against one of the `targets` for each token.
    pub fn loss<'a>(&self, targets: &'a [u32], smoothing: f32) -> Loss<'a> {
        Loss {
            layer: self.layer,
            targets,
            smoothing,
            rounding: None,
            r_drop: None,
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
        loss.r_drop = context.regularisation.r_drop;
        if context.regularisation.rounds_small_gradients {
            loss.rounding = Some(StochasticRounding::new(seed, update, context.text));
        }
        let is_trained = backward.freezing.trains_linear(self.layer);
        let gradients = is_trained.then_some(&mut *backward.gradients);
        backend.loss_backward(weights, gradients, loss, hidden, scale)
    }
}
