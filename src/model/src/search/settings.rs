//! The settings of a search, and their limits.

use pipe_messages::SettingError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The largest value of any setting that is a length.
const LENGTH_LIMIT: usize = 8192;

/// The length of a source that few real sentences exceed.
const LONG_SENTENCE: usize = 250;

/// How a translation's log-probability is normalised by its length.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LengthPenalty {
    /// Divides by `((5 + length) / 6)^alpha`, as the paper does.
    Gnmt,
    /// Divides by `length^alpha`, as fairseq, Marian and CTranslate2 do.
    Power,
}

/// When the beam search of a sentence ends.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    /// Stops when no unfinished hypothesis can still win.
    Exact,
    /// Stops when `beam` hypotheses have finished.
    Beam,
}

/// Translates a table of a corpus. Lengths count subwords and EOS.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Search {
    /// How many hypotheses the beam search keeps for each sentence. With 1, the search is greedy.
    pub beam: usize,
    /// The exponent of the length penalty. A larger one favours longer translations.
    pub alpha: f64,
    /// What a log-probability is divided by: `((5 + length) / 6)^alpha` for `gnmt`, or
    /// `length^alpha` for `power`.
    pub length_penalty: LengthPenalty,
    /// When a search ends: `exact` once no unfinished hypothesis can win, or `beam` once that many
    /// have finished. If unset, it is `exact` with the `gnmt` penalty, and `beam` otherwise.
    pub stop: Option<Stop>,
    /// The least length of a translation, in subwords with EOS.
    pub min_length: usize,
    /// The greatest length of a translation, in subwords with EOS. If unset, it is the source's
    /// length plus `extra_length`.
    pub max_length: Option<usize>,
    /// How many subwords longer than its source a translation may be, unless `max_length` is set.
    pub extra_length: usize,
    /// How many translations of each sentence to keep, at most `beam`. If unset, only the best is
    /// kept.
    pub n_best: Option<usize>,
    /// If set, each token is drawn at random by its probability, in place of a beam search.
    pub sample: Option<Sampling>,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            beam: 4,
            alpha: 0.6,
            length_penalty: LengthPenalty::Gnmt,
            stop: None,
            min_length: 2,
            max_length: None,
            extra_length: 50,
            n_best: None,
            sample: None,
        }
    }
}

impl Search {
    /// Refuses senseless settings, fills in `stop`, and raises `min_length` to at least 2.
    pub fn checked(self) -> Result<Self, SettingError> {
        SettingError::unless(
            (1..=1000).contains(&self.beam),
            "beam",
            "must be from 1 to 1000",
        )?;
        SettingError::unless(
            (0.0..=10.0).contains(&self.alpha),
            "alpha",
            "must be from 0 to 10",
        )?;
        self.check_lengths()?;
        SettingError::unless(
            (1..=self.beam).contains(&self.n_best_size()),
            "n_best",
            "must be from 1 to the beam's size",
        )?;
        if let Some(sampling) = &self.sample {
            SettingError::unless(
                self.n_best_size() == 1,
                "n_best",
                "needs a search, not `sample`",
            )?;
            sampling.check()?;
        }
        Ok(Self {
            stop: Some(self.stop_rule()),
            // Ending at once often scores best, and is never a translation.
            min_length: self.min_length.max(2),
            ..self
        })
    }

    fn check_lengths(&self) -> Result<(), SettingError> {
        for (name, length) in [
            ("min_length", self.min_length),
            ("extra_length", self.extra_length),
        ] {
            SettingError::unless(
                length <= LENGTH_LIMIT,
                name,
                format!("must be at most {LENGTH_LIMIT}"),
            )?;
        }
        let Some(max_length) = self.max_length else {
            return Ok(());
        };
        SettingError::unless(
            (2..=LENGTH_LIMIT).contains(&max_length),
            "max_length",
            format!("must be from 2 to {LENGTH_LIMIT}: a length counts subwords and EOS"),
        )?;
        SettingError::unless(
            max_length >= self.min_length,
            "max_length",
            "is less than the minimum length",
        )
    }

    /// Returns the log-probability divided by the length penalty, which finished hypotheses are
    /// ranked by.
    pub fn score(&self, log_prob: f64, length: usize) -> f64 {
        let length = length as f64;
        let base = match self.length_penalty {
            LengthPenalty::Gnmt => (5.0 + length) / 6.0,
            LengthPenalty::Power => length,
        };
        log_prob / base.powf(self.alpha)
    }

    /// Returns the length that the translation of a source may reach. Both lengths count EOS.
    pub(crate) fn longest(&self, source_length: usize) -> usize {
        self.max_length
            .unwrap_or(source_length + self.extra_length)
            .max(self.min_length)
    }

    /// Returns the most subwords before EOS, for a program whose limit cannot follow the source.
    pub fn exported_max_length(&self) -> usize {
        self.longest(LONG_SENTENCE) - 1
    }

    /// Returns how many translations of each sentence are kept.
    pub(super) fn n_best_size(&self) -> usize {
        self.n_best.unwrap_or(1)
    }

    /// Returns whether the search lasts until no hypothesis can still win. A beam of 1 is greedy
    /// under either rule.
    pub(super) fn is_exact(&self) -> bool {
        self.stop_rule() == Stop::Exact && self.beam > 1
    }

    /// Returns how many of a step's best candidates count. A hypothesis may end only if its EOS is
    /// among them.
    pub(super) fn window(&self) -> usize {
        if self.is_exact() {
            2 * self.beam
        } else {
            self.beam
        }
    }

    fn stop_rule(&self) -> Stop {
        match (self.stop, self.length_penalty) {
            (Some(rule), _) => rule,
            (None, LengthPenalty::Gnmt) => Stop::Exact,
            (None, LengthPenalty::Power) => Stop::Beam,
        }
    }
}

/// How tokens are drawn at random.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sampling {
    /// How many of the likeliest tokens to draw from. If unset, all tokens can be drawn.
    pub top_k: Option<usize>,
    /// What log-probabilities are divided by before a draw. A value below 1 favours the likely
    /// tokens.
    pub temperature: f64,
    /// The seed of the draws. One seed always gives a sentence the same translation.
    pub seed: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            top_k: None,
            temperature: 1.0,
            seed: 1,
        }
    }
}

impl Sampling {
    fn check(&self) -> Result<(), SettingError> {
        SettingError::unless(self.top_k != Some(0), "sample.top_k", "must be at least 1")?;
        SettingError::unless(
            (0.01..=100.0).contains(&self.temperature),
            "sample.temperature",
            "must be from 0.01 to 100",
        )
    }
}
