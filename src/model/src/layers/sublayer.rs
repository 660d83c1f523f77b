//! The paper's "Add & Norm": the residual connection, dropout and layer norm around each branch.
//!
//! | placement | a sub-layer computes | after a side's last layer |
//! | --- | --- | --- |
//! | post-norm, as in the paper | `norm(x + dropout(branch(x)))` | nothing |
//! | pre-norm | `x + dropout(branch(norm(x)))` | one more norm |

use std::ops::Range;

use pipe_messages::Result;
use pipe_ops::{Backend, BranchEnd, Dropout, Norm, Normalised, PendingBias, Projected};

use super::context::{Backward, Context};
use super::dropout_sites::{DropoutSite, Side};
use crate::config::Config;
use crate::options::NormPlacement;
use crate::parameters::ParameterList;

/// The result of a forward pass: its output, and what the backward pass needs from it.
type Forward<Output, Saved> = Result<(Output, Saved)>;

/// What a residual connection goes around, such as an attention or a feed-forward block.
pub trait Branch {
    /// What the backward pass needs from the forward pass, besides the input.
    type Saved<Matrix>;

    /// Returns the offset of its first parameter. The others must follow with no gap.
    fn first_parameter(&self) -> usize;

    /// Maps `[tokens, d_model]` to `[tokens, d_model]`.
    fn forward<B: Backend>(
        &self,
        context: &Context<B>,
        input: &B::Matrix,
    ) -> Forward<Projected<B::Matrix>, Self::Saved<B::Matrix>>;

    /// Adds to the gradients of its parameters, and returns that of the input plus any `d_input`.
    fn backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        input: &B::Matrix,
        saved: Self::Saved<B::Matrix>,
        d_output: &B::Matrix,
        d_input: Option<B::Matrix>,
    ) -> Result<B::Matrix>;
}

/// A branch with its residual connection and its layer norm.
pub struct Sublayer<T> {
    pub branch: T,
    pub norm: Norm,
    placement: NormPlacement,
    dropout_site: DropoutSite,
}

/// What a sub-layer's backward pass needs from its forward pass.
pub struct SavedSublayer<Matrix, SavedBranch> {
    branch_input: Matrix,
    pub branch: SavedBranch,
    branch_bias: PendingBias,
    normalised: Normalised<Matrix>,
}

type Saved<T, Matrix> = SavedSublayer<Matrix, <T as Branch>::Saved<Matrix>>;

impl<T: Branch> Sublayer<T> {
    /// Declares the norm of a `branch`, whose own parameters must be the last that were declared.
    pub(super) fn new(
        parameters: &mut ParameterList,
        config: &Config,
        branch: T,
        norm_name: &str,
        dropout_site: DropoutSite,
    ) -> Self {
        Self {
            branch,
            norm: parameters.norm(norm_name),
            placement: config.norm_placement(),
            dropout_site,
        }
    }

    /// Returns where the parameters of the branch and of the norm lie.
    pub fn parameters(&self) -> Range<usize> {
        self.branch.first_parameter()..self.norm.parameters().end
    }

    /// Maps `[tokens, d_model]` to `[tokens, d_model]`, and returns what `backward` needs.
    pub fn forward<B: Backend>(
        &self,
        context: &Context<B>,
        input: B::Matrix,
    ) -> Forward<B::Matrix, Saved<T, B::Matrix>> {
        self.forward_with(context, input, |input| self.branch.forward(context, input))
    }

    /// Does what [`Self::forward`] does, but calls `branch` in place of the branch's forward pass.
    pub(super) fn forward_with<B: Backend, S>(
        &self,
        context: &Context<B>,
        input: B::Matrix,
        branch: impl FnOnce(&B::Matrix) -> Forward<Projected<B::Matrix>, S>,
    ) -> Forward<B::Matrix, SavedSublayer<B::Matrix, S>> {
        let Context {
            backend, weights, ..
        } = *context;
        let dropout = self.dropout(context);
        match self.placement {
            NormPlacement::Post => {
                let (branch_output, branch) = branch(&input)?;
                let branch_bias = branch_output.pending_bias();
                let (output, normalised) =
                    backend.add_norm(weights, self.norm, &input, branch_output, dropout)?;
                let saved = SavedSublayer {
                    branch_input: input,
                    branch,
                    branch_bias,
                    normalised,
                };
                Ok((output, saved))
            }
            NormPlacement::Pre => {
                let (branch_input, normalised) = backend.layer_norm(weights, self.norm, &input)?;
                let (branch_output, branch) = branch(&branch_input)?;
                let output = backend.add_dropped(weights, &input, &branch_output, dropout)?;
                let saved = SavedSublayer {
                    branch_input,
                    branch,
                    branch_bias: branch_output.pending_bias(),
                    normalised,
                };
                Ok((output, saved))
            }
        }
    }

    /// Adds to the gradients of its parameters, and returns that of the input.
    pub fn backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        saved: Saved<T, B::Matrix>,
        d_output: B::Matrix,
    ) -> Result<B::Matrix> {
        let d_input = match self.placement {
            NormPlacement::Post => self.post_norm_backward(context, backward, saved, d_output)?,
            NormPlacement::Pre => self.pre_norm_backward(context, backward, saved, d_output)?,
        };
        (backward.on_sublayer_done)(backward.gradients, self.parameters().start)?;
        Ok(d_input)
    }

    fn post_norm_backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        saved: Saved<T, B::Matrix>,
        d_output: B::Matrix,
    ) -> Result<B::Matrix> {
        let d_addends = context.backend.add_norm_backward(
            context.weights,
            backward.gradients,
            self.norm,
            saved.normalised,
            d_output,
            self.branch_end(context, saved.branch_bias),
        )?;
        // The input feeds both the residual and the branch, so its gradient is the sum of theirs.
        let d_input = Some(d_addends.d_residual);
        self.branch.backward(
            context,
            backward,
            &saved.branch_input,
            saved.branch,
            &d_addends.d_branch,
            d_input,
        )
    }

    fn pre_norm_backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        saved: Saved<T, B::Matrix>,
        d_output: B::Matrix,
    ) -> Result<B::Matrix> {
        let Context {
            backend,
            weights,
            text,
            ..
        } = *context;
        let branch_end = self.branch_end(context, saved.branch_bias);
        let d_branch_output =
            backend.add_dropped_backward(backward.gradients, branch_end, &d_output)?;
        let d_branch_input = self.branch.backward(
            context,
            backward,
            &saved.branch_input,
            saved.branch,
            &d_branch_output,
            None,
        )?;
        let d_norm_input = backend.layer_norm_backward(
            weights,
            backward.gradients,
            self.norm,
            saved.normalised,
            d_branch_input,
        )?;
        // The residual connection passes the output's gradient on unchanged, so this is a plain
        // addition.
        let d_norm_input = Projected::complete(d_norm_input);
        backend.add_dropped(weights, &d_output, &d_norm_input, Dropout::none(text))
    }

    fn branch_end<'a, B: Backend>(
        &self,
        context: &Context<'a, B>,
        pending_bias: PendingBias,
    ) -> BranchEnd<'a> {
        BranchEnd {
            pending_bias,
            dropout: self.dropout(context),
        }
    }

    fn dropout<'a, B: Backend>(&self, context: &Context<'a, B>) -> Dropout<'a> {
        context.dropout(context.regularisation.dropout, self.dropout_site)
    }
}

/// The layer norm that ends the encoder or the decoder. With post-norm there is none.
pub struct FinalNorm {
    pub norm: Option<Norm>,
    /// The factor of the decoder's output, if the model has one.
    pub scale: Option<f32>,
}

/// What the backward pass of a [`FinalNorm`] needs, if there is a norm.
pub type SavedFinalNorm<Matrix> = Option<Normalised<Matrix>>;

impl FinalNorm {
    /// Declares one side's last norm, if the model has one.
    pub fn new(parameters: &mut ParameterList, config: &Config, side: Side) -> Self {
        let name = format!("{}.layer_norm", side.name());
        let norm = match config.norm_placement() {
            NormPlacement::Post => None,
            NormPlacement::Pre => Some(parameters.norm(&name)),
        };
        let is_scaled = matches!(side, Side::Decoder) && config.scale_output == Some(true);
        let scale = is_scaled.then(|| (config.d_model as f32).sqrt().recip());
        Self { norm, scale }
    }

    /// Maps `[tokens, d_model]` to `[tokens, d_model]`, and returns what `backward` needs.
    pub fn forward<B: Backend>(
        &self,
        context: &Context<B>,
        input: B::Matrix,
    ) -> Forward<B::Matrix, SavedFinalNorm<B::Matrix>> {
        let Some(norm) = self.norm else {
            return Ok((self.scaled(context, input)?, None));
        };
        let (output, normalised) = context.backend.layer_norm(context.weights, norm, &input)?;
        Ok((self.scaled(context, output)?, Some(normalised)))
    }

    /// Applies the factor to the output, or to its gradient.
    fn scaled<B: Backend>(&self, context: &Context<B>, values: B::Matrix) -> Result<B::Matrix> {
        let Some(factor) = self.scale else {
            return Ok(values);
        };
        let no_dropout = Dropout::none(context.text);
        context.backend.scale_and_drop(&values, factor, no_dropout)
    }

    /// Adds to the gradients of its parameters, and returns that of the input.
    pub fn backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        saved: SavedFinalNorm<B::Matrix>,
        d_output: B::Matrix,
    ) -> Result<B::Matrix> {
        let d_output = self.scaled(context, d_output)?;
        let (Some(norm), Some(normalised)) = (self.norm, saved) else {
            return Ok(d_output);
        };
        let Context {
            backend, weights, ..
        } = *context;
        backend.layer_norm_backward(weights, backward.gradients, norm, normalised, d_output)
    }
}
