//! The settings of a `score` step, and their checks.

use std::collections::BTreeMap;

use pipe_messages::{SettingError, words};
use pipe_text::{Metric, Scorer, Tokenize};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::extra;
use crate::metrics::SETS;

/// Scores translations against their references: all together, each test set, and each sentence.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Score {
    /// The metrics to compute. `bleu`, `chrf`, `chrf++` and `ter` match sacreBLEU, `bleu-paper`
    /// counts BLEU as "Attention Is All You Need" did, and `brackets` is a parser's F1 as in
    /// EVALB.
    pub metrics: Vec<Metric>,
    /// How the `bleu` metric splits text into words, as sacreBLEU's `--tokenize`. Use `zh` for
    /// Chinese, and `char` for another language that is written without spaces.
    pub tokenize: Tokenize,
    /// Whether to lowercase translations and references before they are compared.
    pub lowercase: bool,
    /// The two-letter code of the target language, such as `de`. The `bleu-paper` metric needs it
    /// to split words.
    pub language: Option<String>,
    /// Metrics of your own, as `NAME = "STEP"`. Each STEP is a `command` step whose output holds
    /// either one number, or one number on a line for each sentence, of which the mean is reported.
    #[serde(default, skip_serializing)]
    pub extra: BTreeMap<String, String>,
}

impl Default for Score {
    fn default() -> Self {
        Self {
            metrics: vec![Metric::Bleu, Metric::Chrf],
            tokenize: Tokenize::default(),
            lowercase: false,
            language: None,
            extra: BTreeMap::new(),
        }
    }
}

impl Score {
    /// Checks the settings, and sorts the metrics so that their order does not change the step's
    /// key.
    pub fn checked(mut self) -> Result<Self, SettingError> {
        self.metrics.sort();
        self.metrics.dedup();
        SettingError::unless(!self.metrics.is_empty(), "metrics", "names no metric")?;
        for name in self.extra.keys() {
            SettingError::unless(
                words::is_name(name) && !self.is_reserved(name),
                &extra::setting_name(name),
                "needs a plain name that is not yet taken",
            )?;
        }
        for metric in &self.metrics {
            // A signature can only fail for want of a usable language.
            if let Err(error) = self.scorer().signature(*metric, 1) {
                return Err(SettingError {
                    remedy: error.remedy,
                    ..SettingError::new("language", error.message)
                });
            }
        }
        Ok(self)
    }

    /// Returns the scorer that these settings describe.
    pub fn scorer(&self) -> Scorer {
        Scorer {
            tokenize: self.tokenize,
            lowercase: self.lowercase,
            language: self.language.clone(),
            ..Scorer::default()
        }
    }

    /// Returns whether the step's own output already has a column or a field of this name.
    fn is_reserved(&self, name: &str) -> bool {
        let is_computed = self.metrics.iter().any(|metric| metric.name() == name);
        is_computed || ["id", "set", SETS].contains(&name)
    }
}
