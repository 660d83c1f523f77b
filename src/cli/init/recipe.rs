//! A model, a vocabulary and a schedule for a corpus's size.
//!
//! It passes through `multi30k`'s settings at 29,000 pairs and the paper's base at 4.5M. The rest is in between.

use std::fmt::{self, Display};

use pipe_messages::{Error, Result, words};

use super::survey::Survey;

/// Of a typical subword, with its space.
const SUBWORD_BYTES: f64 = 4.7;
const FEWEST_PAIRS: u64 = 3;

pub struct Shape {
    /// The fewest pairs that it is for.
    from_pairs: u64,
    pub layers: u64,
    pub d_model: u64,
    pub d_ff: u64,
    pub heads: u64,
    pub dropout: f64,
    pub tokens: u64,
    /// Unset, it is the paper's.
    pub peak_learning_rate: Option<f64>,
    epochs: f64,
}

#[rustfmt::skip]
const SHAPES: [Shape; 4] = [
    Shape { from_pairs: 0, layers: 2, d_model: 128, d_ff: 256, heads: 4, dropout: 0.2, tokens: 1024, peak_learning_rate: Some(0.003), epochs: 30.0 },
    Shape { from_pairs: 10_000, layers: 4, d_model: 128, d_ff: 256, heads: 4, dropout: 0.1, tokens: 2048, peak_learning_rate: Some(0.003), epochs: 14.0 },
    Shape { from_pairs: 200_000, layers: 6, d_model: 256, d_ff: 1024, heads: 4, dropout: 0.1, tokens: 8192, peak_learning_rate: Some(0.001), epochs: 20.0 },
    Shape { from_pairs: 2_000_000, layers: 6, d_model: 512, d_ff: 2048, heads: 8, dropout: 0.1, tokens: 25_000, peak_learning_rate: None, epochs: 20.0 },
];

pub struct Recipe {
    pub shape: &'static Shape,
    pub vocab_size: u64,
    pub updates: u64,
    pub warmup: u64,
    pub epochs: f64,
    /// For each of dev and test that is missing.
    pub held_out: u64,
}

impl Recipe {
    pub const CHECKPOINTS: u64 = 20;

    pub fn fitting(survey: &Survey) -> Result<Self> {
        let (pairs, bytes) = survey
            .train
            .iter()
            .fold((0, 0), |sum, set| (sum.0 + set.pairs, sum.1 + set.bytes));
        if pairs < FEWEST_PAIRS && (survey.dev.is_empty() || survey.test.is_empty()) {
            return Err(Error::usage(format!(
                "{} cannot be split into train, dev and test",
                words::count(pairs, "pair")
            ))
            .remedy("give more pairs, or --dev and --test"));
        }
        Ok(Self::new(pairs, bytes))
    }

    fn new(pairs: u64, bytes: u64) -> Self {
        let shape = SHAPES
            .iter()
            .rfind(|shape| shape.from_pairs <= pairs)
            .expect("the first starts at 0");
        let updates_an_epoch =
            (bytes as f64 / 2.0 / SUBWORD_BYTES + pairs as f64) / shape.tokens as f64;
        let updates = round(shape.epochs * updates_an_epoch).clamp(100, 100_000);
        // Word types grow about as the square root of a text's length.
        let vocab_size = round(4.1 * (bytes as f64).sqrt()).clamp(500, 37_000);
        let (epochs, held_out) = (
            updates as f64 / updates_an_epoch.max(1.0),
            (pairs / 20).clamp(1, 2000),
        );
        Self {
            shape,
            vocab_size,
            updates,
            warmup: (updates / 4).min(4000),
            epochs,
            held_out,
        }
    }
}

/// To whole hundreds, and above 3,000 to whole thousands.
fn round(value: f64) -> u64 {
    let step = if value < 3000.0 { 100.0 } else { 1000.0 };
    ((value / step).round() * step) as u64
}

impl Display for Recipe {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shape {
            layers,
            d_model,
            tokens,
            ..
        } = self.shape;
        let [subwords, updates, tokens] =
            [self.vocab_size, self.updates, *tokens].map(words::number);
        write!(
            formatter,
            "{layers} layers of width {d_model}, {subwords} subwords, {updates} updates of {tokens} tokens"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_known_corpora_get_their_known_recipes() {
        let summary = |recipe: Recipe| (recipe.shape.d_model, recipe.vocab_size, recipe.updates);
        assert_eq!(summary(Recipe::new(29_000, 3_850_000)), (128, 8000, 3000));
        assert_eq!(
            summary(Recipe::new(4_500_000, 1_350_000_000)),
            (512, 37_000, 100_000)
        );
        assert_eq!(summary(Recipe::new(10, 900)), (128, 500, 100));
    }
}
