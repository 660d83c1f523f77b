//! The position-wise feed-forward block of the paper's section 3.3.

use pipe_messages::Result;
use pipe_ops::{Activated, ActivatedLinear, Activation, Backend, Linear, Projected};

use super::context::{Backward, Context};
use super::dropout_sites::{DropoutSite, DropoutSites};
use super::sublayer::{Branch, Sublayer};
use crate::config::Config;
use crate::parameters::{ParameterList, Projection};

/// Computes `contract(dropout(activation(expand(x))))` for each token.
///
/// A gated block multiplies the activations by a second expansion of `x`.
pub struct FeedForward {
    /// Maps `d_model` columns to `d_ff`, or to both expansions side by side.
    pub expand: Linear,
    activation: Activation,
    pub gated: bool,
    /// Maps `d_ff` columns back to `d_model`.
    pub contract: Linear,
    dropout_site: DropoutSite,
}

/// What the backward pass needs: the activations, which are `[tokens, d_ff]`.
pub type SavedFeedForward<Matrix> = Activated<Matrix>;

impl FeedForward {
    /// Declares the feed-forward sub-layer of the layer whose tensors' names start with `layer`.
    pub fn sublayer(
        parameters: &mut ParameterList,
        dropout_sites: &mut DropoutSites,
        config: &Config,
        layer: &str,
    ) -> Sublayer<Self> {
        let sites = dropout_sites.next_sublayer();
        let expansion = |name: &str| Projection {
            name: format!("{layer}.{name}"),
            outputs: config.d_ff,
        };
        let expansions = if config.is_gated() {
            vec![expansion("fc_gate"), expansion("fc_up")]
        } else {
            vec![expansion("fc1")]
        };
        let branch = Self {
            expand: parameters.fused_linear(&expansions, config.d_model, 1.0),
            gated: config.is_gated(),
            activation: config.activation(),
            contract: parameters.linear(format!("{layer}.fc2"), config.d_ff, config.d_model),
            dropout_site: sites.inner,
        };
        let norm_name = format!("{layer}.final_layer_norm");
        Sublayer::new(parameters, config, branch, &norm_name, sites.output)
    }

    /// Describes `dropout(activation(expand(x)))`, which a back end runs as one operation.
    fn first_half<'a, B: Backend>(&self, context: &Context<'a, B>) -> ActivatedLinear<'a> {
        let rate = context.regularisation.activation_dropout;
        ActivatedLinear {
            layer: self.expand,
            activation: self.activation,
            gated: self.gated,
            dropout: context.dropout(rate, self.dropout_site),
        }
    }
}

impl Branch for FeedForward {
    type Saved<Matrix> = SavedFeedForward<Matrix>;

    fn first_parameter(&self) -> usize {
        self.expand.weight.offset
    }

    fn forward<B: Backend>(
        &self,
        context: &Context<B>,
        input: &B::Matrix,
    ) -> Result<(Projected<B::Matrix>, SavedFeedForward<B::Matrix>)> {
        let Context {
            backend,
            weights,
            mode,
            ..
        } = *context;
        let activated = backend.activated_linear(weights, self.first_half(context), input, mode)?;
        let output = context.project(self.contract, &activated.values)?;
        Ok((output, activated))
    }

    fn backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        input: &B::Matrix,
        activated: SavedFeedForward<B::Matrix>,
        d_output: &B::Matrix,
        d_input: Option<B::Matrix>,
    ) -> Result<B::Matrix> {
        context.weight_backward(backward, self.contract, &activated.values, d_output)?;
        let d_expanded = context.backend.activation_backward(
            context.weights,
            backward.gradients,
            self.first_half(context),
            &activated,
            self.contract,
            d_output,
        )?;
        context.linear_backward(backward, self.expand, input, &d_expanded, d_input)
    }
}
