//! What lies around each branch: the residual connection, and its layer norm before or after.

use pipe_messages::Result;
use pipe_ops::{Backend, Dropout, Gradients, InputGradient, Norm, Normalised, Sentences};

use crate::pass::Pass;

/// Under pre-norm, what passes a branch by, and what the norm before that branch kept.
pub type Bypass<Matrix> = Option<(Matrix, Normalised<Matrix>)>;

/// A stack's output, and what its last norm kept.
type Finished<Matrix> = (Matrix, Option<Normalised<Matrix>>);

impl<B: Backend> Pass<'_, B> {
    /// The branch's input.
    pub fn enter(&self, norm: Norm, stream: B::Matrix) -> Result<(B::Matrix, Bypass<B::Matrix>)> {
        if self.layout.last_norms.is_none() {
            return Ok((stream, None));
        }
        self.backend
            .layer_norm(self.weights, norm, &stream)
            .map(|(input, normalised)| (input, Some((stream, normalised))))
    }

    /// The sub-layer's output.
    pub fn leave(
        &self,
        norm: Norm,
        (input, bypass): (&B::Matrix, Bypass<B::Matrix>),
        branch: B::Matrix,
        dropout: Dropout,
    ) -> Result<(B::Matrix, Normalised<B::Matrix>)> {
        match bypass {
            None => self
                .backend
                .add_norm(self.weights, norm, input, branch, dropout),
            Some((stream, normalised)) => Ok((
                self.backend.add_dropped(Some(&stream), &branch, dropout)?,
                normalised,
            )),
        }
    }

    /// The output of the encoder (side 0) or the decoder.
    pub fn finish(&self, side: usize, stream: B::Matrix) -> Result<Finished<B::Matrix>> {
        let Some(norms) = self.layout.last_norms else {
            return Ok((stream, None));
        };
        self.backend
            .layer_norm(self.weights, norms[side], &stream)
            .map(|(output, normalised)| (output, Some(normalised)))
    }

    /// Back through [`Self::leave`], the `branch`, and [`Self::enter`].
    pub fn around_backward(
        &self,
        gradients: &mut Gradients<B>,
        (norm, normalised): (Norm, Normalised<B::Matrix>),
        (d_output, text, dropout): (B::Matrix, &Sentences, Dropout),
        branch: impl FnOnce(&mut Gradients<B>, B::Matrix, InputGradient<B::Matrix>) -> Result<B::Matrix>,
    ) -> Result<B::Matrix> {
        let Self {
            backend, weights, ..
        } = *self;
        if self.layout.last_norms.is_none() {
            let pipe_ops::AddNormGradients {
                d_residual: d_input,
                d_branch,
            } = backend
                .add_norm_backward(weights, gradients, norm, normalised, d_output, dropout)?;
            return branch(gradients, d_branch, InputGradient::AddedTo(d_input));
        }
        let d_input = branch(
            gradients,
            backend.add_dropped(None, &d_output, dropout)?,
            InputGradient::New,
        )?;
        let d_stream = self.layer_norm_backward(gradients, (norm, normalised), d_input)?;
        backend.add_dropped(Some(&d_output), &d_stream, Dropout::none(text))
    }

    pub fn layer_norm_backward(
        &self,
        gradients: &mut Gradients<B>,
        (norm, normalised): (Norm, Normalised<B::Matrix>),
        d_output: B::Matrix,
    ) -> Result<B::Matrix> {
        self.backend
            .layer_norm_backward(self.weights, gradients, norm, normalised, d_output)
    }
}
