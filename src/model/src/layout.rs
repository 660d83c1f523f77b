//! Builds a model's layers from its config, and says where each tensor lies among its parameters.

use std::ops::Range;

use pipe_ops::{Linear, ParameterRange};
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use crate::config::Config;
use crate::decoder::{Decoder, DecoderLayer};
use crate::encoder::{Encoder, EncoderLayer};
use crate::layers::{Attention, Embeddings, FinalNorm, Output, Side};
use crate::parameters::{ParameterList, Tensor, split};

/// The name of the table that both sides' embeddings share, and usually the output layer too.
pub const SHARED_TABLE: &str = "shared";
/// The name of the output layer, for the parameters that it does not share.
pub const OUTPUT_LAYER: &str = "lm_head";

/// A whole model without its values, which lie in one buffer of `length` numbers.
pub struct Layout {
    pub encoder: Encoder,
    pub decoder: Decoder,
    pub output: Output,
    /// All tensors, in the order in which they fill the buffer.
    pub tensors: Vec<Tensor>,
    /// All linear layers, with the output layer.
    pub linears: Vec<Linear>,
    /// The number of parameters.
    pub length: usize,
}

impl Layout {
    /// Builds the model that `config` describes.
    pub fn new(config: &Config) -> Self {
        // Each call appends its tensors, and `Self::layers` needs all the layers to lie together.
        let mut parameters = ParameterList::new(config);
        let words = parameters.embedding(SHARED_TABLE, config.vocab_size, config.d_model);
        let output_weight = Output::declare_weight(&mut parameters, config, words);
        let source_positions = Attention::declare_positions(&mut parameters, config, Side::Encoder);
        let target_positions = Attention::declare_positions(&mut parameters, config, Side::Decoder);
        let encoder_layers = EncoderLayer::stack(&mut parameters, config, source_positions);
        let decoder_layers = DecoderLayer::stack(&mut parameters, config, target_positions);
        let source_embeddings = Embeddings::new(&mut parameters, config, Side::Encoder, words);
        let target_embeddings = Embeddings::new(&mut parameters, config, Side::Decoder, words);
        let encoder_norm = FinalNorm::new(&mut parameters, config, Side::Encoder);
        let decoder_norm = FinalNorm::new(&mut parameters, config, Side::Decoder);
        // A bias as long as the vocabulary comes last, so that it misaligns no other tensor.
        let output = Output::new(&mut parameters, config, output_weight);
        Self {
            encoder: Encoder {
                embeddings: source_embeddings,
                layers: encoder_layers,
                final_norm: encoder_norm,
            },
            decoder: Decoder {
                embeddings: target_embeddings,
                layers: decoder_layers,
                final_norm: decoder_norm,
            },
            output,
            length: parameters.length(),
            tensors: parameters.tensors,
            linears: parameters.linears,
        }
    }

    /// Returns where the parameters of the encoder's and the decoder's layers lie.
    ///
    /// The backward pass completes their gradients from the end of this range to its start.
    pub fn layers(&self) -> Range<usize> {
        let first = &self.encoder.layers[0];
        let last = &self.decoder.layers[self.decoder.layers.len() - 1];
        first.parameters().start..last.parameters().end
    }

    /// Returns the weights that matmuls read, which a back end packs.
    pub fn matrices(&self) -> Vec<ParameterRange> {
        self.linears.iter().map(|layer| layer.weight).collect()
    }

    /// Writes the `values` that a training with this `seed` starts from.
    pub fn initialise(&self, seed: u64, values: &mut [f32]) {
        let parts = split(&self.tensors, values).into_par_iter();
        parts.for_each(|(tensor, values)| tensor.initialise(seed, values));
    }
}

impl Config {
    /// Returns the number of parameters of such a model.
    pub fn parameters(&self) -> usize {
        Layout::new(self).length
    }
}
