//! The decoder: the right half of the paper's Figure 1, up to the output layer.
//!
//! `forward` reads whole target sentences at once, as a training does. `step` runs the same layers
//! on one new token of each hypothesis, as a search does.

use std::ops::Range;

use pipe_messages::Result;
use pipe_ops::{Backend, RelativePositions, Visible};

use crate::config::Config;
use crate::freezing::Freezing;
use crate::layers::{
    Attention, AttentionKind, Backward, Context, DropoutSites, Embeddings, FeedForward, FinalNorm,
    KeyValueCache, SavedAttention, SavedEmbeddings, SavedFeedForward, SavedFinalNorm,
    SavedSublayer, Side, Sublayer,
};
use crate::parameters::ParameterList;

/// Turns target tokens and the encoder's states into the input of the output layer.
pub struct Decoder {
    pub embeddings: Embeddings,
    pub layers: Vec<DecoderLayer>,
    pub final_norm: FinalNorm,
}

/// What the decoder's backward pass needs. It holds only the layers that the pass will reach.
pub struct SavedDecoder<Matrix> {
    embeddings: SavedEmbeddings<Matrix>,
    pub layers: Vec<SavedDecoderLayer<Matrix>>,
    final_norm: SavedFinalNorm<Matrix>,
}

/// The keys and values that one layer keeps between the steps of a search.
pub struct LayerCache<Matrix> {
    /// Has a row for every token that any hypothesis has read.
    target: KeyValueCache<Matrix>,
    /// Has a row for every token of the source sentences.
    source: KeyValueCache<Matrix>,
}

/// For each hypothesis of a step, the rows of every [`LayerCache`] that it attends to.
#[derive(Default)]
pub struct VisibleRows {
    /// The rows of its own tokens, with the new one.
    pub target: Visible,
    /// The rows of its source sentence.
    pub source: Visible,
}

impl Decoder {
    /// Returns the lowest layer that a gradient must pass to reach all that is trained here.
    ///
    /// It is one past the last layer if only the final norm is trained, and unset if nothing is.
    pub fn lowest_trained_layer(&self, freezing: &Freezing) -> Option<usize> {
        let layers = self.layers.iter().map(DecoderLayer::parameters);
        let attention = &self.layers[0].self_attention.branch;
        freezing.lowest_trained_layer(&self.embeddings, attention, layers, &self.final_norm)
    }

    /// Returns the states of the context's text, `[tokens, d_model]`, and what `backward` needs
    /// to come down to the layer `lowest_layer`. Without one, no layer's values are saved.
    pub fn forward<B: Backend>(
        &self,
        context: &Context<B>,
        lowest_layer: Option<usize>,
    ) -> Result<(B::Matrix, SavedDecoder<B::Matrix>)> {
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
            SavedDecoder {
                embeddings,
                layers,
                final_norm,
            },
        ))
    }

    /// Adds to the gradients of the decoder's parameters, down to the lowest layer that was saved.
    /// It leaves that of the encoder's output in `backward`.
    pub fn backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        saved: SavedDecoder<B::Matrix>,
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

    /// Returns each layer's cache for a search, given the encoder's output.
    pub fn new_caches<B: Backend>(
        &self,
        context: &Context<B>,
        encoded_source: &B::Matrix,
    ) -> Result<Vec<LayerCache<B::Matrix>>> {
        let mut caches = Vec::new();
        for layer in &self.layers {
            let target = layer
                .self_attention
                .branch
                .new_cache(context, encoded_source)?;
            let source = layer
                .cross_attention
                .branch
                .new_cache(context, encoded_source)?;
            caches.push(LayerCache { target, source });
        }
        Ok(caches)
    }

    /// Reads the context's text, one token for each hypothesis, and returns `[hypotheses,
    /// d_model]`.
    pub fn step<B: Backend>(
        &self,
        context: &Context<B>,
        caches: &mut [LayerCache<B::Matrix>],
        visible: &VisibleRows,
    ) -> Result<B::Matrix> {
        let (mut hidden, _) = self.embeddings.forward(context)?;
        for (layer, cache) in self.layers.iter().zip(caches) {
            hidden = layer.step(context, hidden, cache, visible)?;
        }
        let (output, _) = self.final_norm.forward(context, hidden)?;
        Ok(output)
    }
}

/// One of the decoder's identical layers.
pub struct DecoderLayer {
    pub self_attention: Sublayer<Attention>,
    pub cross_attention: Sublayer<Attention>,
    pub feed_forward: Sublayer<FeedForward>,
}

/// What one layer's backward pass needs.
pub struct SavedDecoderLayer<Matrix> {
    pub self_attention: SavedSublayer<Matrix, SavedAttention<Matrix>>,
    pub cross_attention: SavedSublayer<Matrix, SavedAttention<Matrix>>,
    feed_forward: SavedSublayer<Matrix, SavedFeedForward<Matrix>>,
}

impl DecoderLayer {
    /// Declares all the decoder's layers. Their sub-layers must be declared in the order they run.
    pub fn stack(
        parameters: &mut ParameterList,
        config: &Config,
        positions: Option<RelativePositions>,
    ) -> Vec<Self> {
        let sites = &mut DropoutSites::new(Side::Decoder);
        let mut layers = Vec::new();
        for index in 0..config.decoder_depth() {
            let name = format!("decoder.layers.{index}");
            let self_attention = Attention::sublayer(
                parameters,
                sites,
                config,
                &name,
                AttentionKind::Decoder,
                positions.clone(),
            );
            let cross_attention =
                Attention::sublayer(parameters, sites, config, &name, AttentionKind::Cross, None);
            let feed_forward = FeedForward::sublayer(parameters, sites, config, &name);
            layers.push(Self {
                self_attention,
                cross_attention,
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
    ) -> Result<(B::Matrix, SavedDecoderLayer<B::Matrix>)> {
        let (hidden, self_attention) = self.self_attention.forward(context, input)?;
        let (hidden, cross_attention) = self.cross_attention.forward(context, hidden)?;
        let (output, feed_forward) = self.feed_forward.forward(context, hidden)?;
        let saved = SavedDecoderLayer {
            self_attention,
            cross_attention,
            feed_forward,
        };
        Ok((output, saved))
    }

    fn backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        saved: SavedDecoderLayer<B::Matrix>,
        d_output: B::Matrix,
    ) -> Result<B::Matrix> {
        let Self {
            self_attention,
            cross_attention,
            feed_forward,
        } = self;
        let d_hidden = feed_forward.backward(context, backward, saved.feed_forward, d_output)?;
        let d_hidden =
            cross_attention.backward(context, backward, saved.cross_attention, d_hidden)?;
        self_attention.backward(context, backward, saved.self_attention, d_hidden)
    }

    fn step<B: Backend>(
        &self,
        context: &Context<B>,
        input: B::Matrix,
        cache: &mut LayerCache<B::Matrix>,
        visible: &VisibleRows,
    ) -> Result<B::Matrix> {
        let Self {
            self_attention,
            cross_attention,
            feed_forward,
        } = self;
        let hidden = self_attention.step(context, input, &mut cache.target, &visible.target)?;
        let hidden = cross_attention.step(context, hidden, &mut cache.source, &visible.source)?;
        let (output, _) = feed_forward.forward(context, hidden)?;
        Ok(output)
    }
}
