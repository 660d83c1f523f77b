use std::fs;
use std::path::Path;

use pipe_hash::Random;
use pipe_messages::{Error, OnPath, Result, SettingError};
use pipe_ops::Heads;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::layout::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Positions {
    Sinusoidal,
    Learned,
}

/// A model's shape, as in `config.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub vocab_size: usize,
    pub layers: usize,
    /// Unset, the decoder has as many as the encoder.
    pub decoder_layers: Option<usize>,
    pub d_model: usize,
    pub d_ff: usize,
    pub heads: usize,
    pub d_k: Option<usize>,
    pub d_v: Option<usize>,
    /// Unset, they are sinusoids.
    pub positions: Option<Positions>,
    /// Whether attention's scores are divided by `√d_k`, as they are if it is unset.
    pub scale_attention: Option<bool>,
    /// Whether each branch reads a layer norm, instead of being followed by one.
    pub pre_norm: Option<bool>,
    pub pad_id: u32,
    pub bos_id: u32,
    pub eos_id: u32,
}

impl Config {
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

    /// Returns ids to check or time the engine on.
    pub(crate) fn random_sentence(&self, length: usize, random: &mut Random) -> Vec<u32> {
        (0..length)
            .map(|_| random.below(self.vocab_size) as u32)
            .collect()
    }

    /// The limits are far beyond any real model. They keep a damaged file from overflowing a size.
    pub fn check(&self) -> Result<(), SettingError> {
        let sizes = [
            ("vocab_size", self.vocab_size, 1 << 24),
            ("layers", self.layers, 1 << 10),
            ("decoder_layers", self.depths()[1], 1 << 10),
            ("d_model", self.d_model, 1 << 16),
            ("d_ff", self.d_ff, 1 << 20),
            ("heads", self.heads, 1 << 10),
            ("d_k", self.d_k.unwrap_or(1), 1 << 16),
            ("d_v", self.d_v.unwrap_or(1), 1 << 16),
        ];
        for (name, size, most) in sizes {
            SettingError::unless(
                (1..=most).contains(&size),
                name,
                format!("must be from 1 to {most}, not {size}"),
            )?;
        }
        if (self.d_k.is_none() || self.d_v.is_none()) && !self.d_model.is_multiple_of(self.heads) {
            return Err(SettingError::new(
                "heads",
                format!("{} does not divide d_model {}", self.heads, self.d_model),
            )
            .remedy("choose a number that does, or set `d_k` and `d_v`"));
        }
        for (name, id) in [
            ("pad_id", self.pad_id),
            ("bos_id", self.bos_id),
            ("eos_id", self.eos_id),
        ] {
            SettingError::unless(
                (id as usize) < self.vocab_size,
                name,
                "lies beyond the vocabulary",
            )?;
        }
        Ok(())
    }

    /// Of the encoder and of the decoder.
    pub fn depths(&self) -> [usize; 2] {
        [self.layers, self.decoder_layers.unwrap_or(self.layers)]
    }

    pub fn check_frozen(&self, parts: &[String]) -> Result<()> {
        Layout::new(self).trained_and_frozen(parts).map(drop)
    }

    pub fn parameters(&self) -> usize {
        Layout::new(self).length
    }

    /// Of the matrix products for one pair, forward and backward. The lengths count EOS.
    pub fn training_flops(&self, source: f64, target: f64) -> f64 {
        let heads = self.attention_heads();
        let [d_model, d_ff, vocabulary, projected] = [
            self.d_model,
            self.d_ff,
            self.vocab_size,
            heads.key_width() + heads.value_width(),
        ]
        .map(|size| size as f64);
        let attention = |queries: f64, keys: f64, scores: f64| {
            projected * ((queries + keys) * d_model + scores)
        };
        let (feed_forward, depths) = (
            2.0 * d_model * d_ff,
            self.depths().map(|depth| depth as f64),
        );
        let encoder = attention(source, source, source * source) + source * feed_forward;
        let decoder = attention(target, target, target * (target + 1.0) / 2.0)
            + attention(target, source, target * source)
            + target * feed_forward;
        // Each term is a multiplication and an addition, and the backward pass has two products for each.
        6.0 * (depths[0] * encoder + depths[1] * decoder + target * d_model * vocabulary)
    }

    pub(crate) fn attention_heads(&self) -> Heads {
        let even_share = self.d_model / self.heads;
        Heads {
            count: self.heads,
            d_k: self.d_k.unwrap_or(even_share),
            d_v: self.d_v.unwrap_or(even_share),
            scaled: self.scale_attention != Some(false),
        }
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let wrong = |cause: String| {
            Error::usage(format!("{}: {cause}", path.display()))
                .remedy("correct the file, or copy it again")
        };
        let mut fields: serde_json::Map<String, Value> =
            serde_json::from_slice(&fs::read(path).reading(path)?)
                .map_err(|cause| wrong(cause.to_string()))?;
        match fields
            .remove("format_version")
            .map_or(Some(1), |version| version.as_u64())
        {
            Some(1..=Self::FORMAT_VERSION) => {}
            Some(newer @ 1..) => {
                return Err(Error::newer_format(path, newer, Self::FORMAT_VERSION));
            }
            _ => {
                return Err(wrong(
                    "format_version is not a positive whole number".to_owned(),
                ));
            }
        }
        let config: Self =
            serde_json::from_value(fields.into()).map_err(|cause| wrong(cause.to_string()))?;
        config
            .check()
            .map_err(|error| wrong(format!("{} {}", error.path.join("."), error.problem)))?;
        Ok(config)
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        let mut fields = pipe_hash::keyed(self);
        fields["format_version"] = Self::FORMAT_VERSION.into();
        fields.sort_all_objects();
        fs::write(path, format!("{fields:#}\n")).writing(path)
    }
}
