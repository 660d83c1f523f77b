//! The metrics that a user can ask for, and their results.

use pipe_messages::words;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::brackets::BracketCounts;
use super::counts::{self, Counts};

/// A way to score output against references.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    /// BLEU as sacreBLEU counts it.
    Bleu,
    /// BLEU as "Attention Is All You Need" counted it, with compounds split at their hyphens.
    BleuPaper,
    /// The F-score of character n-grams.
    Chrf,
    /// chrF with the unigrams and bigrams of words added.
    #[serde(rename = "chrf++")]
    ChrfPlusPlus,
    /// The translation edit rate, which is better the lower it is. It ignores case.
    Ter,
    /// The F1 of a parser's brackets, as EVALB counts it.
    Brackets,
}

impl Metric {
    /// Returns the name that settings and JSON use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bleu => "bleu",
            Self::BleuPaper => "bleu-paper",
            Self::Chrf => "chrf",
            Self::ChrfPlusPlus => "chrf++",
            Self::Ter => "ter",
            Self::Brackets => "brackets",
        }
    }

    /// Returns the name that text for people uses.
    pub fn title(self) -> &'static str {
        match self {
            Self::Bleu => "BLEU",
            Self::BleuPaper => "BLEU-paper",
            Self::Chrf => "chrF",
            Self::ChrfPlusPlus => "chrF++",
            Self::Ter => "TER",
            Self::Brackets => "F1",
        }
    }

    /// Returns whether a lower score is the better one.
    pub fn is_error_rate(self) -> bool {
        self == Self::Ter
    }

    /// Returns the score of some sentences together.
    pub fn of_sums<'a>(self, sentences: impl Iterator<Item = &'a Counts>) -> f64 {
        let sums = counts::sum(sentences);
        match self {
            Self::Bleu | Self::BleuPaper => counts::bleu(&sums),
            Self::Chrf | Self::ChrfPlusPlus => counts::chrf(&sums),
            Self::Ter => counts::ter(&sums),
            Self::Brackets => BracketCounts::from(&sums).f1(),
        }
    }
}

/// How BLEU splits a sentence into words, by sacreBLEU's names.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tokenize {
    #[default]
    #[serde(rename = "13a")]
    V13a,
    Intl,
    Zh,
    Char,
    None,
}

/// The score of a test set by one metric.
#[derive(Serialize)]
pub struct Score {
    pub score: f64,
    /// Names the metric's settings. Only scores with one signature can be compared.
    pub signature: String,
    /// It is set for the metric `brackets`.
    #[serde(flatten)]
    pub brackets: Option<Brackets>,
}

/// What EVALB reports beside F1.
#[derive(Serialize)]
pub struct Brackets {
    pub recall: f64,
    pub precision: f64,
    pub sentences: usize,
    /// How many of the sentences the scores cover.
    pub valid: usize,
}

impl Score {
    /// Returns a warning if some sentences are left out of the score.
    pub fn caution(&self) -> Option<String> {
        let brackets = self.brackets.as_ref()?;
        if brackets.valid >= brackets.sentences {
            return None;
        }
        let left_out = words::number(brackets.sentences - brackets.valid);
        let all = words::count(brackets.sentences, "sentence");
        Some(format!(
            "as in EVALB, {left_out} of {all} are left out, since they have no tree over the reference's words"
        ))
    }
}
