//! What a layer gets besides its input: the back end, the weights, the text, and the gradients.

use pipe_messages::Result;
use pipe_ops::{Backend, Dropout, Gradients, Linear, Mode, Projected, Sentences, Weights};

use super::dropout_sites::DropoutSite;
use crate::freezing::Freezing;
use crate::regularisation::Regularisation;

/// The encoder's output, which the decoder attends to.
pub struct EncodedSource<'a, Matrix> {
    /// `[source tokens, d_model]`
    pub states: &'a Matrix,
    pub text: &'a Sentences,
}

/// What all layers of the encoder, or of the decoder, read during one pass.
pub struct Context<'a, B: Backend> {
    pub backend: &'a B,
    pub weights: &'a Weights<B>,
    pub regularisation: Regularisation,
    pub mode: Mode,
    /// The sentences whose tokens the rows of the layers' inputs stand for.
    pub text: &'a Sentences,
    /// Only a decoder that reads whole sentences has this. In a search it has a cache instead.
    pub source: Option<EncodedSource<'a, B::Matrix>>,
}

/// Is told the gradients, and the offset from which on those of the sub-layers are complete.
type OnSublayerDone<'a, B> = &'a mut dyn FnMut(&Gradients<B>, usize) -> Result<()>;

/// What the layers write during a backward pass.
pub struct Backward<'a, B: Backend> {
    /// Each layer adds the gradients of its parameters to these.
    pub gradients: &'a mut Gradients<B>,
    /// A frozen matrix gets no gradient. A frozen vector may, where that costs next to nothing.
    pub freezing: &'a Freezing,
    /// Whether any of the encoder is trained, so that its output needs a gradient.
    pub trains_encoder: bool,
    /// The gradient of the encoder's output, which each cross-attention adds to.
    pub d_source: Option<B::Matrix>,
    /// Is called after each sub-layer, so that the sum over ranks can start early.
    pub on_sublayer_done: OnSublayerDone<'a, B>,
}

impl<'a, B: Backend> Context<'a, B> {
    /// Returns the masks of one site, with a row for each token of the text.
    pub fn dropout(&self, rate: f32, site: DropoutSite) -> Dropout<'a> {
        let Regularisation { seed, update, .. } = self.regularisation;
        Dropout::new(rate, seed, update, site.0, self.text)
    }

    /// Applies a linear layer to `[tokens, inputs]`, for an operation that may add the bias.
    pub fn project(&self, layer: Linear, input: &B::Matrix) -> Result<Projected<B::Matrix>> {
        self.backend.project(self.weights, layer, input)
    }

    /// Adds to a linear layer's gradients, unless it is frozen.
    pub fn weight_backward(
        &self,
        backward: &mut Backward<B>,
        layer: Linear,
        input: &B::Matrix,
        d_output: &B::Matrix,
    ) -> Result<()> {
        if !backward.freezing.trains_linear(layer) {
            return Ok(());
        }
        self.backend
            .weight_backward(backward.gradients, layer, input, d_output)
    }

    /// Adds to a linear layer's gradients, and returns that of its input plus any `earlier` one.
    pub fn linear_backward(
        &self,
        backward: &mut Backward<B>,
        layer: Linear,
        input: &B::Matrix,
        d_output: &B::Matrix,
        earlier: Option<B::Matrix>,
    ) -> Result<B::Matrix> {
        self.weight_backward(backward, layer, input, d_output)?;
        self.backend
            .input_backward(self.weights, layer, d_output, earlier)
    }
}
