//! The options in which a model can depart from the paper, and what each means when it is unset.
//!
//! An unset option is in no key and no stored model, so these defaults must never change.

use pipe_ops::{Activation, Heads, SinusoidLayout, Sinusoids};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Config;

const LEARNED_POSITIONS: usize = 1024;
const RELATIVE_BUCKETS: usize = 32;
const RELATIVE_MAX_DISTANCE: usize = 128;
const NORM_EPSILON: f64 = 1e-5;

/// How a model is told each token's position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Positions {
    /// The paper's sinusoids, in which sines and cosines alternate.
    Sinusoidal,
    /// The same sinusoids, with all sines before all cosines, as OPUS-MT has them.
    SinusoidalHalves,
    /// Halves whose lowest frequency is exactly 1 / 10,000, as in fairseq, M2M100 and NLLB.
    SinusoidalFairseq,
    /// A table that the model learns.
    Learned,
    /// A learned bias of each self-attention's scores by the distance of two tokens, as in T5.
    Relative,
}

/// How a row is normalised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NormKind {
    /// A layer norm, as in the paper.
    Layer,
    /// An RMS norm, which subtracts no mean and adds no bias.
    Rms,
}

/// Where a sub-layer's norm stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NormPlacement {
    /// After the residual is added, as in the paper.
    Post,
    /// Before the branch.
    Pre,
}

impl Config {
    /// Unsets each option that only spells out its default, so that equal models have equal configs.
    pub fn unset_defaults(&mut self) {
        for head_width in [&mut self.d_k, &mut self.d_v] {
            head_width.take_if(|width| width.checked_mul(self.heads) == Some(self.d_model));
        }
        unset_if(&mut self.decoder_layers, self.layers);
        unset_if(&mut self.positions, Positions::Sinusoidal);
        unset_if(&mut self.position_offset, 0);
        unset_if(&mut self.max_positions, LEARNED_POSITIONS);
        unset_if(&mut self.relative_buckets, RELATIVE_BUCKETS);
        unset_if(&mut self.relative_max_distance, RELATIVE_MAX_DISTANCE);
        unset_if(&mut self.scale_attention, true);
        unset_if(&mut self.pre_norm, false);
        unset_if(&mut self.norm, NormKind::Layer);
        unset_if(&mut self.norm_epsilon, NORM_EPSILON);
        unset_if(&mut self.activation, Activation::Relu);
        unset_if(&mut self.gated, false);
        unset_if(&mut self.biases, true);
        unset_if(&mut self.scale_embeddings, true);
        unset_if(&mut self.embedding_norm, false);
        unset_if(&mut self.tied_output, true);
        unset_if(&mut self.output_bias, false);
        unset_if(&mut self.scale_output, false);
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

    pub(crate) fn position_kind(&self) -> Positions {
        self.positions.unwrap_or(Positions::Sinusoidal)
    }

    /// Returns the sinusoids that are added to the embeddings, if any are.
    pub(crate) fn sinusoids(&self) -> Option<Sinusoids> {
        let layout = match self.position_kind() {
            Positions::Sinusoidal => SinusoidLayout::Interleaved,
            Positions::SinusoidalHalves => SinusoidLayout::Halves,
            Positions::SinusoidalFairseq => SinusoidLayout::Stretched,
            Positions::Learned | Positions::Relative => return None,
        };
        let offset = self.position_offset.unwrap_or(0);
        Some(Sinusoids { layout, offset })
    }

    /// Returns the rows of a learned table of positions. Later positions share the last one.
    pub(crate) fn learned_positions(&self) -> usize {
        self.max_positions.unwrap_or(LEARNED_POSITIONS)
    }

    /// Returns the number of buckets of relative positions.
    pub(crate) fn bucket_count(&self) -> usize {
        self.relative_buckets.unwrap_or(RELATIVE_BUCKETS)
    }

    /// Returns the distance from which on relative positions share a bucket.
    pub(crate) fn max_distance(&self) -> usize {
        self.relative_max_distance.unwrap_or(RELATIVE_MAX_DISTANCE)
    }

    /// Returns where each sub-layer's norm stands.
    pub(crate) fn norm_placement(&self) -> NormPlacement {
        if self.pre_norm == Some(true) {
            NormPlacement::Pre
        } else {
            NormPlacement::Post
        }
    }

    /// Returns what a norm adds to the variance.
    pub(crate) fn epsilon(&self) -> f64 {
        self.norm_epsilon.unwrap_or(NORM_EPSILON)
    }

    /// Returns the activation of the feed-forward blocks.
    pub(crate) fn activation(&self) -> Activation {
        self.activation.unwrap_or(Activation::Relu)
    }

    pub(crate) fn is_gated(&self) -> bool {
        self.gated == Some(true)
    }

    /// Returns the outputs of a feed-forward block's first matmul, which a gate doubles.
    pub(crate) fn expanded_width(&self) -> usize {
        if self.is_gated() {
            2 * self.d_ff
        } else {
            self.d_ff
        }
    }

    pub(crate) fn scales_embeddings(&self) -> bool {
        self.scale_embeddings != Some(false)
    }

    pub(crate) fn has_tied_output(&self) -> bool {
        self.tied_output != Some(false)
    }
}

fn unset_if<T: PartialEq>(option: &mut Option<T>, default: T) {
    option.take_if(|value| *value == default);
}
