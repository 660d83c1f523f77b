//! The dropout and label smoothing of one update.

use serde::{Deserialize, Serialize};

/// The dropout rates and the label smoothing of one update. The default has none of either, as
/// decoding needs.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Regularisation {
    /// The dropout rate of the embeddings and of each sub-layer's output.
    pub dropout: f32,
    /// The dropout rate of the attention weights.
    pub attention_dropout: f32,
    /// The dropout rate of the activations inside a feed-forward block.
    pub activation_dropout: f32,
    /// The share of each target's probability that is spread over the vocabulary.
    pub label_smoothing: f32,
    /// The weight α of R-Drop. If it is set, each pair goes through the network twice.
    pub r_drop: Option<f32>,
    /// Whether the CPU may round the logits' tiny gradients at random, and skip those that become
    /// zero.
    pub rounds_small_gradients: bool,
    /// The training's seed. Together with `update`, it decides the dropout masks.
    pub seed: u64,
    /// The number of the update.
    pub update: u64,
}

impl Regularisation {
    /// Returns how often each pair goes through the network in an update.
    pub fn passes(&self) -> usize {
        if self.r_drop.is_some() { 2 } else { 1 }
    }
}
