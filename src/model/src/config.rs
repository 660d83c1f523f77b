//! The hyperparameters that decide a model's shape, and the file `config.json` that holds them.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use pipe_hash::Random;
use pipe_messages::{Error, OnPath, Result, SettingError};
use pipe_ops::{Activation, Heads};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// How a model is told each token's position: by fixed sinusoids, or by a table that it learns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Positions {
    Sinusoidal,
    Learned,
}

/// Where a sub-layer's norm stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NormPlacement {
    /// After the residual is added, as in the paper.
    Post,
    /// Before the branch.
    Pre,
}

/// A model's shape. A field that is unset has the paper's value, and is left out of keys and files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The number of token ids, which the source and the target share.
    pub vocab_size: usize,
    /// The number of the encoder's layers.
    pub layers: usize,
    /// The number of the decoder's layers. If unset, it has as many as the encoder.
    pub decoder_layers: Option<usize>,
    /// The width of the embeddings, and of each sub-layer's input and output.
    pub d_model: usize,
    /// The width inside a feed-forward block.
    pub d_ff: usize,
    /// The number of heads in each attention.
    pub heads: usize,
    /// The width of one head's queries and keys. If unset, it is `d_model / heads`.
    pub d_k: Option<usize>,
    /// The width of one head's values. If unset, it is `d_model / heads`.
    pub d_v: Option<usize>,
    /// The kind of positional encoding. If unset, it is sinusoidal.
    pub positions: Option<Positions>,
    /// Whether attention scores are divided by `√d_k`. If unset, they are.
    pub scale_attention: Option<bool>,
    /// Whether each layer norm comes before its sub-layer's branch. If unset, it comes after.
    pub pre_norm: Option<bool>,
    /// The id of padding. Sentences are never padded here, and a search never produces it.
    pub pad_id: u32,
    /// The id that starts the decoder's input.
    pub bos_id: u32,
    /// The id that ends a sentence.
    pub eos_id: u32,
}

impl Config {
    /// The newest version of `config.json`, which is the one that is written.
    const FORMAT_VERSION: u64 = 1;

    /// Returns the paper's base model for English and German.
    pub fn base() -> Self {
        Self {
            vocab_size: 37_000,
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
            pad_id: 0,
            bos_id: 1,
            eos_id: 2,
        }
    }

    /// Checks that a model of this shape can be built.
    pub fn check(&self) -> Result<(), SettingError> {
        // The limits are far beyond any real model. They keep a damaged file from overflowing a
        // size.
        check_size("vocab_size", self.vocab_size, 1 << 24)?;
        check_size("layers", self.layers, 1 << 10)?;
        check_size("decoder_layers", self.decoder_depth(), 1 << 10)?;
        check_size("d_model", self.d_model, 1 << 16)?;
        check_size("d_ff", self.d_ff, 1 << 20)?;
        check_size("heads", self.heads, 1 << 10)?;
        check_size("d_k", self.d_k.unwrap_or(1), 1 << 16)?;
        check_size("d_v", self.d_v.unwrap_or(1), 1 << 16)?;

        let heads_share_the_width = self.d_k.is_none() || self.d_v.is_none();
        if heads_share_the_width && !self.d_model.is_multiple_of(self.heads) {
            let problem = format!("{} does not divide d_model {}", self.heads, self.d_model);
            let remedy = "choose a number that does, or set `d_k` and `d_v`";
            return Err(SettingError::new("heads", problem).remedy(remedy));
        }

        self.check_id("pad_id", self.pad_id)?;
        self.check_id("bos_id", self.bos_id)?;
        self.check_id("eos_id", self.eos_id)
    }

    fn check_id(&self, name: &str, id: u32) -> Result<(), SettingError> {
        let is_in_vocabulary = (id as usize) < self.vocab_size;
        SettingError::unless(is_in_vocabulary, name, "lies beyond the vocabulary")
    }

    /// Returns the numbers of the encoder's and of the decoder's layers.
    pub fn depths(&self) -> [usize; 2] {
        [self.layers, self.decoder_depth()]
    }

    /// Returns the number of the decoder's layers.
    pub(crate) fn decoder_depth(&self) -> usize {
        self.decoder_layers.unwrap_or(self.layers)
    }

    /// Returns the heads that each attention has.
    pub(crate) fn attention_heads(&self) -> Heads {
        let even_share = self.d_model / self.heads;
        Heads {
            count: self.heads,
            d_k: self.d_k.unwrap_or(even_share),
            d_v: self.d_v.unwrap_or(even_share),
            scaled: self.scale_attention.unwrap_or(true),
        }
    }

    /// Returns the activation of the feed-forward blocks. It is in no key and no stored model, so
    /// another must come from a new setting, and this default must never change.
    pub(crate) fn activation(&self) -> Activation {
        Activation::Relu
    }

    /// Returns where each sub-layer's norm stands.
    pub(crate) fn norm_placement(&self) -> NormPlacement {
        if self.pre_norm == Some(true) {
            NormPlacement::Pre
        } else {
            NormPlacement::Post
        }
    }

    /// Returns the FLOPs of the matmuls that train on one pair, whose lengths include EOS.
    pub fn training_flops(&self, source: f64, target: f64) -> f64 {
        let heads = self.attention_heads();
        let d_model = self.d_model as f64;
        let keys_and_values = (heads.key_width() + heads.value_width()) as f64;

        // These count the multiplications of the forward pass.
        let attention = |queries: f64, keys: f64, scores: f64| {
            keys_and_values * ((queries + keys) * d_model + scores)
        };
        let feed_forward = 2.0 * d_model * self.d_ff as f64;
        let causal_scores = target * (target + 1.0) / 2.0;
        let encoder_layer = attention(source, source, source * source) + source * feed_forward;
        let decoder_layer = attention(target, target, causal_scores)
            + attention(target, source, target * source)
            + target * feed_forward;
        let encoder = self.layers as f64 * encoder_layer;
        let decoder = self.decoder_depth() as f64 * decoder_layer;
        let output = target * d_model * self.vocab_size as f64;

        // Each comes with an addition, and the backward pass has two matmuls for each forward one.
        6.0 * (encoder + decoder + output)
    }

    /// Returns `length` random ids, to check or time the engine on.
    pub(crate) fn random_sentence(&self, length: usize, random: &mut Random) -> Vec<u32> {
        (0..length)
            .map(|_| random.below(self.vocab_size) as u32)
            .collect()
    }

    /// Reads and checks a `config.json`.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).reading(path)?;
        let mut fields: Map<String, Value> =
            serde_json::from_slice(&bytes).map_err(|cause| damaged(path, cause))?;

        let version = match fields.remove("format_version") {
            Some(version) => version.as_u64().unwrap_or(0),
            None => 1,
        };
        if version == 0 {
            return Err(damaged(
                path,
                "format_version is not a positive whole number",
            ));
        }
        if version > Self::FORMAT_VERSION {
            return Err(Error::newer_format(path, version, Self::FORMAT_VERSION));
        }

        let config: Self =
            serde_json::from_value(fields.into()).map_err(|cause| damaged(path, cause))?;
        if let Err(error) = config.check() {
            let cause = format!("{} {}", error.path.join("."), error.problem);
            return Err(damaged(path, cause));
        }
        Ok(config)
    }

    /// Writes a `config.json`. Equal configs give the same bytes.
    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        let mut fields = pipe_hash::keyed(self);
        fields["format_version"] = Self::FORMAT_VERSION.into();
        fields.sort_all_objects();
        fs::write(path, format!("{fields:#}\n")).writing(path)
    }
}

fn check_size(name: &str, size: usize, limit: usize) -> Result<(), SettingError> {
    let problem = format!("must be from 1 to {limit}, not {size}");
    SettingError::unless((1..=limit).contains(&size), name, problem)
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    let message = format!("{}: {cause}", path.display());
    Error::usage(message).remedy("correct the file, or copy it again")
}
