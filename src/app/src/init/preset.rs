//! Chooses a model, a vocabulary and a schedule for the size of a corpus.
//!
//! A corpus of 29,000 pairs gets about the settings of the `multi30k-fast` pipeline, for twice as long.
//! One of 4.5 million gets those of the paper's base model.

use std::fmt::{self, Display};

use pipe_messages::words;

use super::size::{CorpusSize, round_number};

/// The shortest training that is written.
pub(super) const FEWEST_UPDATES: u64 = 100;
/// The base model has 37,000 subwords for a width of 512.
const SUBWORDS_PER_WIDTH: f64 = 72.0;

/// The model and the hyperparameters for corpora in one range of sizes.
pub struct Preset {
    /// The size of the smallest corpus that it is for.
    fewest_pairs: u64,
    pub layers: u64,
    pub d_model: u64,
    pub d_ff: u64,
    pub heads: u64,
    pub dropout: f64,
    /// How many tokens each side of an update has.
    pub tokens: u64,
    pub recipe: Recipe,
    /// How many epochs to aim for.
    epochs: f64,
}

/// How a preset's model is trained.
#[derive(Clone, Copy)]
pub enum Recipe {
    /// Post-norm layers with sinusoids, Adam, the paper's learning rates, and averaging.
    Paper,
    /// Pre-norm layers with relative positions, Muon, and a cooldown.
    Muon { peak_learning_rate: f64 },
}

/// The presets, from the smallest corpus to the largest.
const PRESETS: [Preset; 4] = [
    Preset {
        fewest_pairs: 0,
        layers: 2,
        d_model: 128,
        d_ff: 256,
        heads: 4,
        dropout: 0.2,
        tokens: 1024,
        recipe: Recipe::Muon {
            peak_learning_rate: 0.008,
        },
        epochs: 30.0,
    },
    Preset {
        fewest_pairs: 10_000,
        layers: 4,
        d_model: 128,
        d_ff: 256,
        heads: 4,
        dropout: 0.1,
        tokens: 2048,
        recipe: Recipe::Muon {
            peak_learning_rate: 0.01,
        },
        epochs: 10.0,
    },
    Preset {
        fewest_pairs: 200_000,
        layers: 6,
        d_model: 256,
        d_ff: 1024,
        heads: 4,
        dropout: 0.1,
        tokens: 8192,
        recipe: Recipe::Muon {
            peak_learning_rate: 0.005,
        },
        epochs: 10.0,
    },
    Preset {
        fewest_pairs: 2_000_000,
        layers: 6,
        d_model: 512,
        d_ff: 2048,
        heads: 8,
        dropout: 0.1,
        tokens: 25_000,
        recipe: Recipe::Paper,
        epochs: 20.0,
    },
];

/// A preset, with the settings that follow from the exact size of one corpus.
pub struct FittedPreset {
    pub preset: &'static Preset,
    pub vocab_size: u64,
    pub updates: u64,
    updates_per_epoch: f64,
}

impl FittedPreset {
    /// Returns the preset for a corpus of this size.
    pub(super) fn for_size(corpus: CorpusSize) -> Self {
        let mut candidates = Self::candidates(corpus);
        candidates.pop().expect("the first preset fits any corpus")
    }

    /// Returns that preset and all smaller ones, from the smallest.
    pub(super) fn candidates(corpus: CorpusSize) -> Vec<Self> {
        let fitting = PRESETS
            .iter()
            .filter(|preset| preset.fewest_pairs <= corpus.pairs);
        fitting.map(|preset| Self::new(preset, corpus)).collect()
    }

    fn new(preset: &'static Preset, corpus: CorpusSize) -> Self {
        let updates_per_epoch = corpus.tokens_per_side() / preset.tokens as f64;
        // The number of distinct words grows about as the square root of a text's length. But a narrow
        // model would spend most of its time on the output layer of a large vocabulary.
        let useful_size = 4.1 * (corpus.bytes as f64).sqrt();
        let affordable_size = SUBWORDS_PER_WIDTH * preset.d_model as f64;
        Self {
            preset,
            vocab_size: round_number(useful_size.min(affordable_size)).max(500),
            updates: round_number(preset.epochs * updates_per_epoch).clamp(FEWEST_UPDATES, 100_000),
            updates_per_epoch: updates_per_epoch.max(1.0),
        }
    }

    /// Returns for how many updates the learning rate rises.
    pub fn warmup(&self) -> u64 {
        let longest = match self.preset.recipe {
            Recipe::Paper => 4000,
            Recipe::Muon { .. } => 100,
        };
        longest.min(self.updates / 4)
    }

    /// Returns about how many epochs the updates make.
    pub fn epochs(&self) -> f64 {
        self.updates as f64 / self.updates_per_epoch
    }
}

impl Display for FittedPreset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} layers of width {}, {} subwords, {} updates of {} tokens",
            self.preset.layers,
            self.preset.d_model,
            words::number(self.vocab_size),
            words::number(self.updates),
            words::number(self.preset.tokens),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the model's width, the vocabulary's size and the number of updates.
    fn main_settings(pairs: u64, bytes: u64) -> [u64; 3] {
        let fitted = FittedPreset::for_size(CorpusSize { pairs, bytes });
        [fitted.preset.d_model, fitted.vocab_size, fitted.updates]
    }

    #[test]
    fn the_known_corpora_get_their_known_settings() {
        assert_eq!(main_settings(29_000, 3_850_000), [128, 8000, 2100]);
        assert_eq!(main_settings(440_000, 110_000_000)[..2], [256, 18_000]);
        assert_eq!(
            main_settings(4_500_000, 1_350_000_000),
            [512, 37_000, 100_000]
        );
        assert_eq!(main_settings(10, 900), [128, 500, 100]);
    }
}
