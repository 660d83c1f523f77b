//! An update on random sentences, which is timed or counted in place of a real one.

use pipe_hash::Random;
use pipe_ops::{Optimiser, OptimiserStep};

use crate::{Batch, Config, Pair, Regularisation};

/// Returns a step that costs as much as any other, and leaves the weights as they are.
pub fn idle_step(optimiser: Optimiser) -> OptimiserStep {
    OptimiserStep {
        optimiser,
        ..OptimiserStep::adam(0.0, 1)
    }
}

/// Returns what a training has by default.
pub fn usual_regularisation() -> Regularisation {
    Regularisation {
        dropout: 0.1,
        label_smoothing: 0.1,
        rounds_small_gradients: true,
        ..Regularisation::default()
    }
}

/// The size of a random batch.
pub struct BatchSize {
    pub tokens: usize,
    /// The length of every sentence, with EOS.
    pub sentence_length: usize,
    pub micro_batch_tokens: usize,
}

impl BatchSize {
    pub const ONE_SENTENCE: Self = Self {
        tokens: 2,
        sentence_length: 2,
        micro_batch_tokens: 64,
    };

    pub fn pair_count(&self) -> usize {
        (self.tokens / self.sentence_length).max(1)
    }
}

/// Returns a batch of random sentences, each of which is its own translation.
pub fn random_batch(config: &Config, size: &BatchSize) -> Batch {
    let mut random = Random::keyed(&[1]);
    let mut sentences = Vec::new();
    for _ in 0..size.pair_count() {
        sentences.push(config.random_sentence(size.sentence_length - 1, &mut random));
    }
    let pairs: Vec<_> = sentences
        .iter()
        .map(|ids| Pair {
            source: ids,
            target: ids,
        })
        .collect();
    Batch::new(&pairs, config, size.micro_batch_tokens)
}
