//! The setting `model`: a config without what the tokenizer decides.

use pipe_messages::SettingError;
use pipe_model::{Config, Positions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Shape {
    /// Of the encoder, and of the decoder.
    layers: usize,
    /// If the decoder has another number.
    decoder_layers: Option<usize>,
    /// The width of embeddings and sub-layers.
    pub d_model: usize,
    /// The width inside a feed-forward block.
    d_ff: usize,
    /// Of each attention.
    heads: usize,
    /// The width of a head's queries and keys. `d_model / heads` if unset.
    d_k: Option<usize>,
    /// Likewise, of its values.
    d_v: Option<usize>,
    /// Sinusoidal if unset. Each side learns 1,024, of which the last serves all later ones.
    positions: Option<Positions>,
    /// Whether scores are divided by √`d_k`, as they are if unset.
    scale_attention: Option<bool>,
    /// Puts each layer norm before its branch, and one more at the end of each side.
    pre_norm: Option<bool>,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            layers: 6,
            decoder_layers: None,
            pre_norm: None,
            d_model: 512,
            d_ff: 2048,
            heads: 8,
            d_k: None,
            d_v: None,
            positions: None,
            scale_attention: None,
        }
    }
}

impl Shape {
    pub fn of(config: &Config) -> Self {
        let Config {
            layers,
            decoder_layers,
            d_model,
            d_ff,
            heads,
            d_k,
            d_v,
            positions,
            scale_attention,
            pre_norm,
            ..
        } = *config;
        let mut model = Self {
            layers,
            decoder_layers,
            d_model,
            d_ff,
            heads,
            d_k,
            d_v,
            positions,
            scale_attention,
            pre_norm,
        };
        model.unset_defaults();
        model
    }

    pub fn config(&self, vocab_size: usize) -> Config {
        let Self {
            layers,
            decoder_layers,
            d_model,
            d_ff,
            heads,
            d_k,
            d_v,
            positions,
            scale_attention,
            pre_norm,
        } = *self;
        Config {
            vocab_size,
            layers,
            decoder_layers,
            pre_norm,
            d_model,
            d_ff,
            heads,
            d_k,
            d_v,
            positions,
            scale_attention,
            pad_id: 0,
            bos_id: 1,
            eos_id: 2,
        }
    }

    /// An eighth of each width.
    pub fn smoke_settings(&self) -> Value {
        let [d_k, d_v] =
            [self.d_k, self.d_v].map(|size| size.unwrap_or(self.d_model / self.heads).div_ceil(8));
        json!({"d_model": self.d_model.div_ceil(8), "d_ff": self.d_ff.div_ceil(8), "d_k": d_k, "d_v": d_v})
    }

    pub fn resolve(&mut self) -> Result<(), SettingError> {
        let within_model = |error: SettingError| SettingError {
            path: [vec!["model".to_owned()], error.path].concat(),
            ..error
        };
        self.config(3).check().map_err(within_model)?;
        self.unset_defaults();
        Ok(())
    }

    /// Options that only spell out the default change no key.
    fn unset_defaults(&mut self) {
        for size in [&mut self.d_k, &mut self.d_v] {
            size.take_if(|size| *size * self.heads == self.d_model);
        }
        self.positions
            .take_if(|positions| *positions == Positions::Sinusoidal);
        self.scale_attention.take_if(|scales| *scales);
        self.pre_norm.take_if(|is_before| !*is_before);
        self.decoder_layers.take_if(|layers| *layers == self.layers);
    }
}
