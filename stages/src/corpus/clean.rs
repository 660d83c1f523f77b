//! The setting `clean`, which chooses the rules that drop training pairs. `cleaner` applies them.

use pipe_contract::OrOff;
use pipe_formats::Language;
use pipe_messages::SettingError;
use pipe_text::Normalization;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::setting::{at_least, is_default, none_if_false};

// A rule at its default stays out of the key, so that adding a rule invalidates no cached corpus.
/// The rules that drop training pairs.
#[derive(Serialize, Deserialize, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Clean {
    /// Whether to drop a pair with a blank side. This is the only rule that is on if unset.
    #[serde(skip_serializing_if = "is_true")]
    pub empty: bool,
    /// Drops a pair in which a side has more than this many words.
    #[serde(deserialize_with = "none_if_false")]
    #[schemars(with = "Option<OrOff<u32>>")]
    pub max_words: Option<u32>,
    /// Drops a pair in which one side has more than this many times the words of the other. A side
    /// of fewer than 3 words counts as 3.
    #[serde(deserialize_with = "none_if_false")]
    #[schemars(with = "Option<OrOff<f64>>")]
    pub max_ratio: Option<f64>,
    /// Whether to drop a pair whose source and target are the same text.
    #[serde(skip_serializing_if = "is_default")]
    pub identical: bool,
    /// Whether to drop a pair that repeats an earlier pair of any training set.
    #[serde(skip_serializing_if = "is_default")]
    pub duplicates: bool,
    /// Whether to drop a pair whose source or target also occurs in a dev or test set.
    #[serde(skip_serializing_if = "is_default")]
    pub overlap: bool,
    /// Whether to drop a pair if a language detector is sure that a side is in the wrong language.
    #[serde(skip_serializing_if = "is_default")]
    pub language: bool,
    /// The form to convert all text to, before the other rules apply. `nfc` and `nfkc` are Unicode's.
    /// `nmt_nfc` also removes soft hyphens and zero-width spaces, and makes any white space one
    /// space. It applies to dev and test sets too. If unset, the text stays as it is.
    #[serde(deserialize_with = "none_if_false")]
    #[schemars(with = "Option<OrOff<Normalization>>")]
    pub normalize: Option<Normalization>,
}

impl Default for Clean {
    fn default() -> Self {
        Self {
            empty: true,
            max_words: None,
            max_ratio: None,
            identical: false,
            duplicates: false,
            overlap: false,
            language: false,
            normalize: None,
        }
    }
}

impl Clean {
    /// Checks the rules for a corpus of these source and target languages.
    pub fn check(&self, languages: &[Language; 2]) -> Result<(), SettingError> {
        at_least(1, self.max_words.unwrap_or(1), "clean.max_words")?;
        at_least(1.0, self.max_ratio.unwrap_or(1.0), "clean.max_ratio")?;
        if self.language && !languages.iter().any(Language::is_detectable) {
            let problem = "the detector knows neither language";
            return Err(SettingError::new("clean.language", problem));
        }
        Ok(())
    }

    /// Refuses the rules that would harm a treebank.
    pub fn check_for_trees(&self) -> Result<(), SettingError> {
        if self.max_ratio.is_some() {
            let problem = "would drop the deepest trees";
            return Err(SettingError::new("clean.max_ratio", problem));
        }
        if self.normalize.is_some() {
            let problem = "would part a sentence from its tree";
            return Err(SettingError::new("clean.normalize", problem));
        }
        Ok(())
    }
}

fn is_true(value: &bool) -> bool {
    *value
}
