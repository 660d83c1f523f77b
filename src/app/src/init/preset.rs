//! Chooses a model, a vocabulary and a schedule for the size of a corpus.
//!
//! A corpus of 29,000 pairs gets the settings of the `multi30k` pipeline, and one of 4.5 million
//! those of the paper's base model. The other sizes are interpolated.

use std::fmt::{self, Display};

use pipe_messages::words;

use super::size::{CorpusSize, round_number};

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
    /// If it is `None`, the paper's formula gives the learning rate.
    pub peak_learning_rate: Option<f64>,
    /// How many epochs to aim for.
    epochs: f64,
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
        peak_learning_rate: Some(0.003),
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
        peak_learning_rate: Some(0.003),
        epochs: 14.0,
    },
    Preset {
        fewest_pairs: 200_000,
        layers: 6,
        d_model: 256,
        d_ff: 1024,
        heads: 4,
        dropout: 0.1,
        tokens: 8192,
        peak_learning_rate: Some(0.001),
        epochs: 20.0,
    },
    Preset {
        fewest_pairs: 2_000_000,
        layers: 6,
        d_model: 512,
        d_ff: 2048,
        heads: 8,
        dropout: 0.1,
        tokens: 25_000,
        peak_learning_rate: None,
        epochs: 20.0,
    },
];

/// A preset, with the settings that follow from the exact size of one corpus.
pub struct FittedPreset {
    pub preset: &'static Preset,
    pub vocab_size: u64,
    pub updates: u64,
    /// For how many updates the learning rate rises.
    pub warmup: u64,
    /// About how many epochs the updates make.
    pub epochs: f64,
}

impl FittedPreset {
    pub(super) fn for_size(corpus: CorpusSize) -> Self {
        let CorpusSize { pairs, bytes } = corpus;
        let preset = PRESETS
            .iter()
            .rfind(|preset| preset.fewest_pairs <= pairs)
            .expect("the first preset fits any corpus");
        let updates_per_epoch = corpus.tokens_per_side() / preset.tokens as f64;
        let updates = round_number(preset.epochs * updates_per_epoch).clamp(100, 100_000);
        // The number of distinct words grows about as the square root of a text's length.
        let vocab_size = round_number(4.1 * (bytes as f64).sqrt()).clamp(500, 37_000);
        Self {
            preset,
            vocab_size,
            updates,
            warmup: (updates / 4).min(4000),
            epochs: updates as f64 / updates_per_epoch.max(1.0),
        }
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
        assert_eq!(main_settings(29_000, 3_850_000), [128, 8000, 3000]);
        assert_eq!(
            main_settings(4_500_000, 1_350_000_000),
            [512, 37_000, 100_000]
        );
        assert_eq!(main_settings(10, 900), [128, 500, 100]);
    }
}
