//! The setting `model`: a model's config, without the parts that its tokenizer decides.

use pipe_messages::SettingError;
use pipe_model::{Config, Positions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The size of a vocabulary that has only the padding, BOS and EOS tokens.
const CONTROL_TOKENS: usize = 3;

/// The sizes and the variant of a Transformer.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Shape {
    /// The number of layers in the encoder, and in the decoder unless `decoder_layers` is set.
    layers: usize,
    /// The number of layers in the decoder. If unset, it equals `layers`.
    decoder_layers: Option<usize>,
    /// The width of the embeddings and of each sub-layer's output.
    pub d_model: usize,
    /// The width of the hidden layer inside each feed-forward block.
    d_ff: usize,
    /// The number of heads in each attention block.
    heads: usize,
    /// The width of one head's queries and keys. If unset, it is `d_model / heads`.
    d_k: Option<usize>,
    /// The width of one head's values. If unset, it is `d_model / heads`.
    d_v: Option<usize>,
    /// How positions are encoded. They are sinusoidal if unset. With `learned`, the encoder and the
    /// decoder each learn 1,024 positions, and the last one also serves all later positions.
    positions: Option<Positions>,
    /// Whether attention scores are divided by the square root of `d_k`. They are if unset.
    scale_attention: Option<bool>,
    /// Whether each layer norm comes before its sub-layer, with one more at the end of the encoder
    /// and of the decoder. If unset, each comes after its residual sum.
    pre_norm: Option<bool>,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            layers: 6,
            decoder_layers: None,
            d_model: 512,
            d_ff: 2048,
            heads: 8,
            d_k: None,
            d_v: None,
            positions: None,
            scale_attention: None,
            pre_norm: None,
        }
    }
}

impl Shape {
    /// Returns the shape of an existing model.
    pub fn of(config: &Config) -> Self {
        let mut shape = Self {
            layers: config.layers,
            decoder_layers: config.decoder_layers,
            d_model: config.d_model,
            d_ff: config.d_ff,
            heads: config.heads,
            d_k: config.d_k,
            d_v: config.d_v,
            positions: config.positions,
            scale_attention: config.scale_attention,
            pre_norm: config.pre_norm,
        };
        shape.unset_defaults();
        shape
    }

    /// Returns the config of a model of this shape, for a tokenizer that `bpe` has learnt.
    pub fn config(&self, vocab_size: usize) -> Config {
        Config {
            vocab_size,
            layers: self.layers,
            decoder_layers: self.decoder_layers,
            d_model: self.d_model,
            d_ff: self.d_ff,
            heads: self.heads,
            d_k: self.d_k,
            d_v: self.d_v,
            positions: self.positions,
            scale_attention: self.scale_attention,
            pre_norm: self.pre_norm,
            pad_id: 0,
            bos_id: 1,
            eos_id: 2,
        }
    }

    /// Returns a config with the smallest vocabulary, to check settings before a tokenizer exists.
    pub fn config_without_tokenizer(&self) -> Config {
        self.config(CONTROL_TOKENS)
    }

    /// Returns the settings for `--smoke`, in which each width is an eighth of its own.
    pub fn smoke_settings(&self) -> Value {
        let usual_head_width = self.d_model / self.heads;
        json!({
            "d_model": self.d_model.div_ceil(8),
            "d_ff": self.d_ff.div_ceil(8),
            "d_k": self.d_k.unwrap_or(usual_head_width).div_ceil(8),
            "d_v": self.d_v.unwrap_or(usual_head_width).div_ceil(8),
        })
    }

    /// Checks the shape, and brings it into the form that enters a key.
    pub fn resolve(&mut self) -> Result<(), SettingError> {
        if let Err(mut error) = self.config_without_tokenizer().check() {
            error.path.insert(0, "model".to_owned());
            return Err(error);
        }
        self.unset_defaults();
        Ok(())
    }

    /// Unsets each option that only spells out its default, so that it changes no key.
    fn unset_defaults(&mut self) {
        for head_width in [&mut self.d_k, &mut self.d_v] {
            head_width.take_if(|width| *width * self.heads == self.d_model);
        }
        if self.positions == Some(Positions::Sinusoidal) {
            self.positions = None;
        }
        if self.scale_attention == Some(true) {
            self.scale_attention = None;
        }
        if self.pre_norm == Some(false) {
            self.pre_norm = None;
        }
        if self.decoder_layers == Some(self.layers) {
            self.decoder_layers = None;
        }
    }
}
