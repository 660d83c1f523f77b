//! Builds a model's layers from its config, and says where each tensor lies among its parameters.

use std::ops::Range;

use pipe_messages::{Error, Result};
use pipe_ops::ParameterRange;
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use crate::config::Config;
use crate::decoder::{Decoder, DecoderLayer};
use crate::encoder::{Encoder, EncoderLayer};
use crate::layers::{Embeddings, FinalNorm, Output, Side};
use crate::parameters::{ParameterList, Tensor};

/// The name of the table that both sides' embeddings and the output layer share.
const SHARED_TABLE: &str = "shared";

/// A whole model without its values, which lie in one buffer of `length` numbers.
pub struct Layout {
    pub encoder: Encoder,
    pub decoder: Decoder,
    pub output: Output,
    /// All tensors, in the order in which they fill the buffer.
    pub tensors: Vec<Tensor>,
    /// The weights that matmuls read, which a back end packs.
    pub matrices: Vec<ParameterRange>,
    /// The number of parameters.
    pub length: usize,
}

/// Which ranges of the parameters a training changes, and which it leaves alone.
pub struct Freezing {
    pub trained: Vec<Range<usize>>,
    pub frozen: Vec<Range<usize>>,
}

impl Layout {
    /// Builds the model that `config` describes.
    pub fn new(config: &Config) -> Self {
        // Each call appends its tensors, and `Self::layers` needs all the layers to lie together.
        let mut parameters = ParameterList::default();
        let words = parameters.embedding(SHARED_TABLE, config.vocab_size, config.d_model);
        let output = Output::tied_to(&mut parameters, words);
        let encoder_layers = EncoderLayer::stack(&mut parameters, config);
        let decoder_layers = DecoderLayer::stack(&mut parameters, config);
        let source_embeddings = Embeddings::new(&mut parameters, config, Side::Encoder, words);
        let target_embeddings = Embeddings::new(&mut parameters, config, Side::Decoder, words);
        let encoder_norm = FinalNorm::new(&mut parameters, config, Side::Encoder);
        let decoder_norm = FinalNorm::new(&mut parameters, config, Side::Decoder);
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
            matrices: parameters.matrices,
        }
    }

    /// Returns where the parameters of the encoder's and the decoder's layers lie.
    ///
    /// The backward pass completes their gradients from the end of this range to its start.
    pub fn layers(&self) -> Range<usize> {
        let first = &self.encoder.layers[0];
        let last = &self.decoder.layers[self.decoder.layers.len() - 1];
        first.self_attention.parameters().start..last.feed_forward.parameters().end
    }

    /// Divides the parameters by whether they lie in one of the `parts`, such as
    /// `encoder.layers.0`.
    ///
    /// It is an error if a part has no tensor, or if nothing is left to train.
    pub fn freeze(&self, parts: &[String]) -> Result<Freezing> {
        for part in parts {
            if !self.tensors.iter().any(|tensor| lies_in(tensor, part)) {
                let message = format!("there is no part {part:?} to freeze in this model");
                let remedy = "name embeddings, encoder, decoder, or the start of a tensor's name, \
                              such as encoder.layers.0";
                return Err(Error::usage(message).remedy(remedy));
            }
        }

        let is_frozen = |tensor: &Tensor| parts.iter().any(|part| lies_in(tensor, part));
        let mut trained = Vec::new();
        let mut frozen = Vec::new();
        for run in self
            .tensors
            .chunk_by(|one, next| is_frozen(one) == is_frozen(next))
        {
            let first = &run[0];
            let last = &run[run.len() - 1];
            let range = first.location.offset..last.location.range().end;
            if is_frozen(first) {
                frozen.push(range);
            } else {
                trained.push(range);
            }
        }
        if trained.is_empty() {
            return Err(Error::usage(
                "with all of it frozen, nothing is left to train",
            ));
        }
        Ok(Freezing { trained, frozen })
    }

    /// Pairs each tensor with its own part of `values`, which holds all parameters.
    pub fn split<'a>(&self, mut values: &'a mut [f32]) -> Vec<(&Tensor, &'a mut [f32])> {
        let mut parts = Vec::new();
        for tensor in &self.tensors {
            let (own, rest) = values.split_at_mut(tensor.location.range().len());
            parts.push((tensor, own));
            values = rest;
        }
        parts
    }

    /// Writes the `values` that a training with this `seed` starts from.
    pub fn initialise(&self, seed: u64, values: &mut [f32]) {
        let parts = self.split(values).into_par_iter();
        parts.for_each(|(tensor, values)| tensor.initialise(seed, values));
    }
}

/// Returns whether `part` is the tensor's name, or that name up to one of its dots.
fn lies_in(tensor: &Tensor, part: &str) -> bool {
    let prefix = if part == "embeddings" {
        SHARED_TABLE
    } else {
        part
    };
    let rest = tensor.name.strip_prefix(prefix);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Config {
    /// Returns the number of parameters of such a model.
    pub fn parameters(&self) -> usize {
        Layout::new(self).length
    }

    /// Checks that such a model has all the `parts` to freeze, and something left to train.
    pub fn check_frozen(&self, parts: &[String]) -> Result<()> {
        Layout::new(self).freeze(parts)?;
        Ok(())
    }
}
