//! The position-wise feed-forward block of the paper's section 3.3.

use pipe_messages::Result;
use pipe_ops::{Activation, Backend, InputGradient, Linear};

use super::context::{Backward, Context, Mode};
use super::dropout_sites::{DropoutSite, DropoutSites};
use super::sublayer::{Branch, Sublayer};
use crate::config::Config;
use crate::parameters::ParameterList;

/// Computes `contract(dropout(activation(expand(x))))` for each token.
pub struct FeedForward {
    /// Maps `d_model` columns to `d_ff`.
    pub expand: Linear,
    activation: Activation,
    /// Maps `d_ff` columns back to `d_model`.
    pub contract: Linear,
    dropout_site: DropoutSite,
}

/// What the backward pass needs. Both matrices are `[tokens, d_ff]`.
pub struct SavedFeedForward<Matrix> {
    /// The activation's input, if its derivative cannot be told from `activated`.
    expanded: Option<Matrix>,
    /// The activation's output, after dropout.
    activated: Matrix,
}

impl FeedForward {
    /// Declares the feed-forward sub-layer of the layer whose tensors' names start with `layer`.
    pub fn sublayer(
        parameters: &mut ParameterList,
        dropout_sites: &mut DropoutSites,
        config: &Config,
        layer: &str,
    ) -> Sublayer<Self> {
        let sites = dropout_sites.next_sublayer();
        let branch = Self {
            expand: parameters.linear(format!("{layer}.fc1"), config.d_model, config.d_ff),
            activation: config.activation(),
            contract: parameters.linear(format!("{layer}.fc2"), config.d_ff, config.d_model),
            dropout_site: sites.inner,
        };
        let norm_name = format!("{layer}.final_layer_norm");
        Sublayer::new(parameters, config, branch, &norm_name, sites.output)
    }

    /// Applies dropout to the activations, or to their gradient.
    fn drop_out<B: Backend>(&self, context: &Context<B>, values: B::Matrix) -> Result<B::Matrix> {
        let dropout = context.dropout(context.regularisation.activation_dropout, self.dropout_site);
        if !dropout.drops_any() {
            return Ok(values);
        }
        context.backend.add_dropped(None, &values, dropout)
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
    ) -> Result<(B::Matrix, SavedFeedForward<B::Matrix>)> {
        let Context {
            backend,
            weights,
            mode,
            ..
        } = *context;
        let (expanded, activated) = if mode == Mode::Training
            && self.activation.backward_needs_input()
        {
            let expanded = context.linear(self.expand, input)?;
            let activated = backend.activate(self.activation, &expanded)?;
            (Some(expanded), activated)
        } else {
            // Fused with the matmul, the activation costs no pass over memory.
            let activated = backend.linear(weights, self.expand, input, Some(self.activation))?;
            (None, activated)
        };
        let activated = self.drop_out(context, activated)?;
        let output = context.linear(self.contract, &activated)?;
        Ok((
            output,
            SavedFeedForward {
                expanded,
                activated,
            },
        ))
    }

    fn backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        input: &B::Matrix,
        saved: SavedFeedForward<B::Matrix>,
        d_output: &B::Matrix,
        d_input: InputGradient<B::Matrix>,
    ) -> Result<B::Matrix> {
        let SavedFeedForward {
            expanded,
            activated,
        } = &saved;
        // The dropout mask and the derivative each multiply a value by a factor, so they commute.
        // Taking the derivative first lets it be fused with the matmul.
        let through_activation = InputGradient::ThroughActivation {
            activation: self.activation,
            at: expanded.as_ref().unwrap_or(activated),
        };
        let d_undropped = context.linear_backward(
            backward,
            self.contract,
            activated,
            d_output,
            through_activation,
        )?;
        let d_expanded = self.drop_out(context, d_undropped)?;
        context.linear_backward(backward, self.expand, input, &d_expanded, d_input)
    }
}
