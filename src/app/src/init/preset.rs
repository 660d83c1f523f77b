//! Chooses a model, a vocabulary and a schedule for the size of a corpus.
//!
//! A corpus of 29,000 pairs gets about the settings of the `multi30k-fast` pipeline, for twice as long.
//! One of 4.5 million gets those of the paper's base model. docs/recipes.md has the trials.

use std::fmt::{self, Display};

use pipe_messages::words;

use super::size::{CorpusSize, round_number};

/// The shortest training that is written.
pub(super) const FEWEST_UPDATES: u64 = 100;
/// The base model has 37,000 subwords for a width of 512.
const SUBWORDS_PER_WIDTH: f64 = 72.0;
/// More time gives more updates, up to this many times a preset's own. Beyond that it would overfit.
const MOST_EXTENSION: u64 = 3;
/// A training with fewer epochs is unlikely to overfit, so it gets no dropout.
const EPOCHS_FOR_DROPOUT: f64 = 4.0;
/// A training with fewer epochs gets neither R-Drop nor bidirectional pretraining. Both spend work
/// on getting more out of each pair, which pays only when the pairs are repeated many times.
const EPOCHS_FOR_R_DROP: f64 = 20.0;

/// The model and the hyperparameters for corpora in one range of sizes.
pub struct Preset {
    /// The size of the smallest corpus that may get it, given enough time.
    fewest_pairs: u64,
    /// The size of the smallest corpus that gets it if no time is given.
    default_from_pairs: u64,
    /// The number of the encoder's layers.
    pub layers: u64,
    pub decoder_layers: u64,
    pub d_model: u64,
    pub d_ff: u64,
    pub heads: u64,
    dropout: f64,
    /// How many tokens each side of an update has.
    pub tokens: u64,
    pub recipe: Recipe,
    /// How many epochs to aim for.
    epochs: f64,
    /// The upper limit on the number of updates if no time is given.
    most_updates: u64,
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
const PRESETS: [Preset; 5] = [
    Preset {
        fewest_pairs: 0,
        default_from_pairs: 0,
        layers: 2,
        decoder_layers: 2,
        d_model: 128,
        d_ff: 256,
        heads: 4,
        dropout: 0.2,
        tokens: 1024,
        recipe: Recipe::Muon {
            peak_learning_rate: 0.008,
        },
        epochs: 50.0,
        most_updates: 100_000,
    },
    Preset {
        fewest_pairs: 10_000,
        default_from_pairs: 10_000,
        layers: 4,
        decoder_layers: 4,
        d_model: 128,
        d_ff: 256,
        heads: 4,
        dropout: 0.1,
        tokens: 2048,
        recipe: Recipe::Muon {
            peak_learning_rate: 0.01,
        },
        epochs: 10.0,
        most_updates: 100_000,
    },
    Preset {
        fewest_pairs: 200_000,
        default_from_pairs: 200_000,
        layers: 6,
        decoder_layers: 3,
        d_model: 192,
        d_ff: 768,
        heads: 6,
        dropout: 0.1,
        tokens: 4096,
        recipe: Recipe::Muon {
            peak_learning_rate: 0.006,
        },
        epochs: 10.0,
        most_updates: 10_000,
    },
    Preset {
        fewest_pairs: 200_000,
        default_from_pairs: 600_000,
        layers: 6,
        decoder_layers: 6,
        d_model: 256,
        d_ff: 1024,
        heads: 4,
        dropout: 0.1,
        tokens: 8192,
        recipe: Recipe::Muon {
            peak_learning_rate: 0.005,
        },
        epochs: 10.0,
        most_updates: 100_000,
    },
    Preset {
        fewest_pairs: 2_000_000,
        default_from_pairs: 2_000_000,
        layers: 6,
        decoder_layers: 6,
        d_model: 512,
        d_ff: 2048,
        heads: 8,
        dropout: 0.1,
        tokens: 25_000,
        recipe: Recipe::Paper,
        epochs: 20.0,
        most_updates: 100_000,
    },
];

/// A preset, with the settings that follow from the exact size of one corpus.
pub struct FittedPreset {
    pub preset: &'static Preset,
    pub vocab_size: u64,
    pub updates: u64,
    /// Whether the training has R-Drop and bidirectional pretraining.
    pub has_r_drop: bool,
    updates_per_epoch: f64,
}

impl FittedPreset {
    /// Returns the preset for a corpus of this size.
    pub(super) fn for_size(corpus: CorpusSize) -> Self {
        let is_reached = |preset: &&Preset| preset.default_from_pairs <= corpus.pairs;
        let largest = PRESETS.iter().rfind(is_reached);
        Self::new(largest.expect("the first preset fits any corpus"), corpus)
    }

    /// Returns all presets that a corpus of this size may get, from the smallest.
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
        let updates = round_number(preset.epochs * updates_per_epoch);
        let mut fitted = Self {
            preset,
            has_r_drop: false,
            vocab_size: round_number(useful_size.min(affordable_size)).max(500),
            updates: updates.clamp(FEWEST_UPDATES, preset.most_updates),
            updates_per_epoch: updates_per_epoch.max(1.0),
        };
        fitted.has_r_drop = fitted.r_drop_pays_off();
        fitted
    }

    /// Changes the training to take as long as `affordable` updates without R-Drop would.
    pub(super) fn fit_to_time(&mut self, affordable: u64) {
        let most_useful = MOST_EXTENSION * self.updates;
        let round_and_limit = |updates: u64| (updates / 100 * 100).min(most_useful);
        // An update with R-Drop takes twice the time.
        self.updates = round_and_limit(affordable / 2);
        self.has_r_drop = self.r_drop_pays_off();
        if !self.has_r_drop {
            self.updates = round_and_limit(affordable);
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

    /// Returns the dropout rate, which depends on the number of epochs.
    pub fn dropout(&self) -> f64 {
        match self.preset.recipe {
            Recipe::Muon { .. } if self.epochs() < EPOCHS_FOR_DROPOUT => 0.0,
            _ => self.preset.dropout,
        }
    }

    fn r_drop_pays_off(&self) -> bool {
        matches!(self.preset.recipe, Recipe::Muon { .. }) && self.epochs() >= EPOCHS_FOR_R_DROP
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
            "{}+{} layers of width {}, {} subwords, {} updates of {} tokens",
            self.preset.layers,
            self.preset.decoder_layers,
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
        assert_eq!(main_settings(440_000, 110_000_000), [192, 14_000, 10_000]);
        assert_eq!(main_settings(900_000, 250_000_000)[..2], [256, 18_000]);
        assert_eq!(
            main_settings(4_500_000, 1_350_000_000),
            [512, 37_000, 100_000]
        );
        assert_eq!(main_settings(10, 900), [128, 500, 100]);
    }

    #[test]
    fn a_time_limit_counts_updates_with_r_drop_twice() {
        let schedule = |affordable| {
            let mut fitted = FittedPreset::for_size(CorpusSize {
                pairs: 29_000,
                bytes: 3_850_000,
            });
            fitted.fit_to_time(affordable);
            (fitted.updates, fitted.has_r_drop)
        };
        assert_eq!(schedule(5050), (5000, false));
        assert_eq!(schedule(10_000), (5000, true));
        assert_eq!(schedule(1_000_000), (6300, true));
    }

    #[test]
    fn more_epochs_bring_dropout_and_then_r_drop() {
        let regularisers = |pairs, bytes| {
            let fitted = FittedPreset::for_size(CorpusSize { pairs, bytes });
            (fitted.dropout(), fitted.has_r_drop)
        };
        assert_eq!(regularisers(440_000, 110_000_000), (0.0, false));
        assert_eq!(regularisers(29_000, 3_850_000), (0.1, false));
        assert_eq!(regularisers(5000, 660_000), (0.2, true));
        assert_eq!(regularisers(4_500_000, 1_350_000_000), (0.1, false));
    }
}
