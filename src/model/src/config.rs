//! The hyperparameters that decide a model's shape, and the file `config.json` that holds them.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use pipe_hash::Random;
use pipe_messages::{Error, OnPath, Result, SettingError};
use pipe_ops::{Activation, RelativePositions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::options::{NormKind, Positions};

/// A model's shape. A field that is unset has the paper's value, and is left out of keys and files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// The position of a sentence's first token, if positions are sinusoids. If unset, it is 0.
    pub position_offset: Option<usize>,
    /// The rows of a learned table of positions. If unset, there are 1,024.
    pub max_positions: Option<usize>,
    /// The buckets that relative positions sort distances into. If unset, there are 32.
    pub relative_buckets: Option<usize>,
    /// The distance from which on relative positions share a bucket. If unset, it is 128.
    pub relative_max_distance: Option<usize>,
    /// Whether attention scores are divided by `√d_k`. If unset, they are.
    pub scale_attention: Option<bool>,
    /// Whether each layer norm comes before its sub-layer's branch. If unset, it comes after.
    pub pre_norm: Option<bool>,
    /// The kind of every norm. If unset, they are layer norms.
    pub norm: Option<NormKind>,
    /// What a norm adds to the variance. If unset, it is 1e-5.
    pub norm_epsilon: Option<f64>,
    /// The activation of the feed-forward blocks. If unset, it is ReLU.
    pub activation: Option<Activation>,
    /// Whether the feed-forward blocks are gated. If unset, they are not.
    pub gated: Option<bool>,
    /// Whether the attentions and the feed-forward blocks have biases. If unset, they do.
    pub biases: Option<bool>,
    /// Whether word embeddings are multiplied by `√d_model`. If unset, they are.
    pub scale_embeddings: Option<bool>,
    /// Whether a norm follows each side's embeddings. If unset, none does.
    pub embedding_norm: Option<bool>,
    /// Whether the output layer's weight is the table of embeddings. If unset, it is.
    pub tied_output: Option<bool>,
    /// Whether the output layer has a bias. If unset, it has none.
    pub output_bias: Option<bool>,
    /// Whether the output layer's input is divided by `√d_model`. If unset, it is not.
    pub scale_output: Option<bool>,
    /// The id of padding. Sentences are never padded here, and a search never produces it.
    pub pad_id: u32,
    /// The id that starts the decoder's input.
    pub bos_id: u32,
    /// The id that ends a sentence.
    pub eos_id: u32,
    /// The ids that start every source, such as its language.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub source_start_ids: Vec<u32>,
    /// The ids of the text that is put before every source, after `source_start_ids`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prefix_ids: Vec<u32>,
    /// The ids that follow every source's EOS.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub source_end_ids: Vec<u32>,
    /// The ids that every translation starts with, such as its language. They are not part of its text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forced_ids: Vec<u32>,
}

impl Config {
    /// The newest version of `config.json`, which is the one that is written.
    const FORMAT_VERSION: u64 = 1;

    /// Returns the paper's base model for English and German.
    pub fn base() -> Self {
        Self {
            vocab_size: 37_000,
            layers: 6,
            d_model: 512,
            d_ff: 2048,
            heads: 8,
            pad_id: 0,
            bos_id: 1,
            eos_id: 2,
            ..Self::default()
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

        self.check_positions()?;
        let epsilon_is_usable = (1e-30..=1.0).contains(&self.epsilon());
        SettingError::unless(epsilon_is_usable, "norm_epsilon", "must be from 1e-30 to 1")?;

        for (name, ids) in [
            ("source_start_ids", &self.source_start_ids),
            ("prefix_ids", &self.prefix_ids),
            ("source_end_ids", &self.source_end_ids),
            ("forced_ids", &self.forced_ids),
        ] {
            SettingError::unless(ids.len() <= 256, name, "has over 256 tokens")?;
            for &id in ids {
                self.check_id(name, id)?;
            }
        }
        self.check_id("pad_id", self.pad_id)?;
        self.check_id("bos_id", self.bos_id)?;
        self.check_id("eos_id", self.eos_id)
    }

    fn check_positions(&self) -> Result<(), SettingError> {
        let kind = self.position_kind();
        let is_learned = kind == Positions::Learned;
        let is_relative = kind == Positions::Relative;
        for (name, value, applies) in [
            (
                "position_offset",
                self.position_offset,
                !is_learned && !is_relative,
            ),
            ("max_positions", self.max_positions, is_learned),
            ("relative_buckets", self.relative_buckets, is_relative),
            (
                "relative_max_distance",
                self.relative_max_distance,
                is_relative,
            ),
        ] {
            let problem = "does not apply to this kind of `positions`";
            SettingError::unless(value.is_none() || applies, name, problem)?;
            SettingError::unless(value <= Some(1 << 16), name, "must be at most 65,536")?;
        }
        check_size("max_positions", self.learned_positions(), 1 << 16)?;

        let most = RelativePositions::MAX_BUCKETS;
        let buckets = self.bucket_count();
        let problem = format!("must be from 4 to {most}");
        SettingError::unless((4..=most).contains(&buckets), "relative_buckets", problem)?;
        let problem = "must exceed half the number of buckets";
        SettingError::unless(
            self.max_distance() > buckets / 2,
            "relative_max_distance",
            problem,
        )
    }

    fn check_id(&self, name: &str, id: u32) -> Result<(), SettingError> {
        let is_in_vocabulary = (id as usize) < self.vocab_size;
        SettingError::unless(is_in_vocabulary, name, "lies beyond the vocabulary")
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
        let feed_forward = d_model * (self.expanded_width() + self.d_ff) as f64;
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

    /// Checks the `fields` of the `config.json` at `path`.
    pub(crate) fn of_fields(mut fields: Map<String, Value>, path: &Path) -> Result<Self> {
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
        config.check_as_file(path)?;
        Ok(config)
    }

    /// Does what [`Self::check`] does, for a config that came from the file `path`.
    pub(crate) fn check_as_file(&self, path: &Path) -> Result<()> {
        self.check().map_err(|error| {
            let cause = format!("{} {}", error.path.join("."), error.problem);
            damaged(path, cause)
        })
    }

    /// Writes a `config.json`. Equal configs give the same bytes.
    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        let mut fields = pipe_hash::keyed(self);
        fields["format_version"] = Self::FORMAT_VERSION.into();
        fields.sort_all_objects();
        write_json(path, &fields)
    }
}

fn check_size(name: &str, size: usize, limit: usize) -> Result<(), SettingError> {
    let problem = format!("must be from 1 to {limit}, not {size}");
    SettingError::unless((1..=limit).contains(&size), name, problem)
}

/// Reads a file that holds one JSON value.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path).reading(path)?;
    serde_json::from_slice(&bytes).map_err(|cause| damaged(path, cause))
}

/// Writes a JSON value, laid out for a person to read.
pub(crate) fn write_json(path: &Path, value: &Value) -> Result<()> {
    fs::write(path, format!("{value:#}\n")).writing(path)
}

/// Returns the error for a file of settings that cannot be used.
pub(crate) fn damaged(path: &Path, cause: impl Display) -> Error {
    let message = format!("{}: {cause}", path.display());
    Error::usage(message).remedy("correct the file, or copy it again")
}
