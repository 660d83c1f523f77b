//! The size of the work that an estimate is for, and its FLOPs.

use crate::{Config, Optimiser};

/// The size of a training's update.
#[derive(Clone, Copy)]
pub struct Update {
    /// The number of tokens on each side, with the copies that R-Drop makes.
    pub tokens: f64,
    /// The mean length of a sentence, with EOS.
    pub sentence_length: f64,
    /// The most tokens that go through the network at once, if a setting says so.
    pub micro_batch_tokens: Option<usize>,
    /// Whether the output layer's small gradients are rounded, as they are by default.
    pub rounds_small_gradients: bool,
    pub optimiser: Optimiser,
}

impl Update {
    /// Returns the FLOPs of the update's matmuls, forward and backward.
    pub fn flops(&self, config: &Config) -> f64 {
        let length = self.sentence_length;
        let flops_per_pair = config.training_flops(length, length);
        flops_per_pair * self.tokens / length
    }
}

/// The size of a search.
#[derive(Clone, Copy)]
pub struct Decoding {
    /// The number of sentences to translate.
    pub sentences: f64,
    /// The mean length of a sentence, with EOS.
    pub sentence_length: f64,
    /// The number of hypotheses for each sentence.
    pub beam: usize,
}

impl Decoding {
    /// Returns the FLOPs of the search's matmuls.
    ///
    /// It assumes a trained model, whose search ends soon after the source's length.
    pub fn flops(&self, config: &Config) -> f64 {
        let steps = 1.2 * self.sentence_length + 2.0;
        // A forward pass has a third of a training's FLOPs.
        let encoder = config.training_flops(self.sentence_length, 0.0) / 3.0;
        let hypothesis = config.training_flops(self.sentence_length, steps) / 3.0 - encoder;
        self.sentences * (encoder + self.beam as f64 * hypothesis)
    }
}
