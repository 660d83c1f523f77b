//! The encoder: the left half of the paper's Figure 1.

use std::ops::Range;

use pipe_messages::Result;
use pipe_ops::{Backend, RelativePositions};

use crate::config::Config;
use crate::freezing::Freezing;
use crate::layers::{
    Attention, AttentionKind, Backward, Context, DropoutSites, Embeddings, FeedForward, FinalNorm,
    SavedAttention, SavedEmbeddings, SavedFeedForward, SavedFinalNorm, SavedSublayer, Side,
    Sublayer,
};
use crate::parameters::ParameterList;

/// Turns source sentences into the states that the decoder attends to.
pub struct Encoder {
    pub embeddings: Embeddings,
    pub layers: Vec<EncoderLayer>,
    pub final_norm: FinalNorm,
}

/// What the encoder's backward pass needs. It holds only the layers that the pass will reach.
pub struct SavedEncoder<Matrix> {
    embeddings: SavedEmbeddings<Matrix>,
    pub layers: Vec<SavedEncoderLayer<Matrix>>,
    final_norm: SavedFinalNorm<Matrix>,
}

impl Encoder {
    /// Returns the lowest layer that a gradient must pass to reach all that is trained here.
    ///
    /// It is one past the last layer if only the final norm is trained, and unset if nothing is.
    pub fn lowest_trained_layer(&self, freezing: &Freezing) -> Option<usize> {
        let layers = self.layers.iter().map(EncoderLayer::parameters);
        let attention = &self.layers[0].self_attention.branch;
        freezing.lowest_trained_layer(&self.embeddings, attention, layers, &self.final_norm)
    }

    /// Returns the states of the context's text, `[tokens, d_model]`, and what `backward` needs
    /// to come down to the layer `lowest_layer`. Without one, no layer's values are saved.
    pub fn forward<B: Backend>(
        &self,
        context: &Context<B>,
        lowest_layer: Option<usize>,
    ) -> Result<(B::Matrix, SavedEncoder<B::Matrix>)> {
        let (mut hidden, embeddings) = self.embeddings.forward(context)?;
        let mut layers = Vec::new();
        for (index, layer) in self.layers.iter().enumerate() {
            let (output, saved) = layer.forward(context, hidden)?;
            hidden = output;
            if lowest_layer.is_some_and(|lowest| index >= lowest) {
                layers.push(saved);
            }
        }
        let (output, final_norm) = self.final_norm.forward(context, hidden)?;
        Ok((
            output,
            SavedEncoder {
                embeddings,
                layers,
                final_norm,
            },
        ))
    }

    /// Adds to the gradients of the encoder's parameters, down to the lowest layer that was saved.
    pub fn backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        saved: SavedEncoder<B::Matrix>,
        d_output: B::Matrix,
    ) -> Result<()> {
        let mut d_hidden =
            self.final_norm
                .backward(context, backward, saved.final_norm, d_output)?;
        for (layer, saved) in self.layers.iter().rev().zip(saved.layers.into_iter().rev()) {
            d_hidden = layer.backward(context, backward, saved, d_hidden)?;
        }
        self.embeddings
            .backward(context, backward, saved.embeddings, d_hidden)
    }
}

/// One of the encoder's identical layers.
pub struct EncoderLayer {
    pub self_attention: Sublayer<Attention>,
    pub feed_forward: Sublayer<FeedForward>,
}

/// What one layer's backward pass needs.
pub struct SavedEncoderLayer<Matrix> {
    pub self_attention: SavedSublayer<Matrix, SavedAttention<Matrix>>,
    feed_forward: SavedSublayer<Matrix, SavedFeedForward<Matrix>>,
}

impl EncoderLayer {
    /// Declares all the encoder's layers. Their sub-layers must be declared in the order they run.
    pub fn stack(
        parameters: &mut ParameterList,
        config: &Config,
        positions: Option<RelativePositions>,
    ) -> Vec<Self> {
        let sites = &mut DropoutSites::new(Side::Encoder);
        let mut layers = Vec::new();
        for index in 0..config.layers {
            let name = format!("encoder.layers.{index}");
            let self_attention = Attention::sublayer(
                parameters,
                sites,
                config,
                &name,
                AttentionKind::Encoder,
                positions.clone(),
            );
            let feed_forward = FeedForward::sublayer(parameters, sites, config, &name);
            layers.push(Self {
                self_attention,
                feed_forward,
            });
        }
        layers
    }

    /// Returns where the parameters of all its sub-layers lie.
    pub fn parameters(&self) -> Range<usize> {
        self.self_attention.parameters().start..self.feed_forward.parameters().end
    }

    fn forward<B: Backend>(
        &self,
        context: &Context<B>,
        input: B::Matrix,
    ) -> Result<(B::Matrix, SavedEncoderLayer<B::Matrix>)> {
        let (hidden, self_attention) = self.self_attention.forward(context, input)?;
        let (output, feed_forward) = self.feed_forward.forward(context, hidden)?;
        Ok((
            output,
            SavedEncoderLayer {
                self_attention,
                feed_forward,
            },
        ))
    }

    fn backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        saved: SavedEncoderLayer<B::Matrix>,
        d_output: B::Matrix,
    ) -> Result<B::Matrix> {
        let Self {
            self_attention,
            feed_forward,
        } = self;
        let d_hidden = feed_forward.backward(context, backward, saved.feed_forward, d_output)?;
        self_attention.backward(context, backward, saved.self_attention, d_hidden)
    }
}
