//! The size of a training corpus, from which `init` derives its settings.

use pipe_messages::{Error, Result, words};

use super::survey::Survey;

/// The length of a typical subword, with its space.
const SUBWORD_BYTES: f64 = 4.7;
/// A smaller corpus cannot give a pair to each of train, dev and test.
const FEWEST_PAIRS: u64 = 3;

#[derive(Clone, Copy)]
pub struct CorpusSize {
    pub pairs: u64,
    /// The size of both sides together.
    pub bytes: u64,
}

impl CorpusSize {
    /// Adds up the training sets. It fails if they are too small to hold out what is missing.
    pub fn of(survey: &Survey) -> Result<Self> {
        let pairs: u64 = survey.train.iter().map(|set| set.pairs).sum();
        let bytes: u64 = survey.train.iter().map(|set| set.bytes).sum();
        if pairs < FEWEST_PAIRS && !survey.missing_splits().is_empty() {
            return Err(Error::usage(format!(
                "{} cannot be split into train, dev and test",
                words::count(pairs, "pair")
            ))
            .remedy("give more pairs, or --dev and --test"));
        }
        Ok(Self { pairs, bytes })
    }

    /// Estimates the subwords of one side, with an EOS for each sentence.
    pub fn tokens_per_side(self) -> f64 {
        self.bytes as f64 / 2.0 / SUBWORD_BYTES + self.pairs as f64
    }

    /// Returns how many pairs to hold out for each of dev and test, if it has no files.
    pub fn held_out(self) -> u64 {
        (self.pairs / 20).clamp(1, 2000)
    }
}

/// Rounds to whole hundreds, and from 3,000 on to whole thousands.
pub fn round_number(value: f64) -> u64 {
    let step = if value < 3000.0 { 100.0 } else { 1000.0 };
    ((value / step).round() * step) as u64
}
