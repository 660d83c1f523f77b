//! The settings of a `corpus` step. Those of one set are in `set`, and the rules are in `clean`.

use std::collections::BTreeMap;

use pipe_formats::{Language, NO_TARGET, TREE};
use pipe_messages::{SettingError, words};
use pipe_text::grammar::Split;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::clean::Clean;
use super::named_set::{NamedSet, SPLITS};
use super::set::Set;
use crate::setting::is_default;

/// Reads sentence pairs from files, cleans them, and writes the training, dev and test tables.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Corpus {
    /// The code of the language to translate from, such as `en`.
    source: String,
    /// The code of the language to translate into, such as `de` or `pt-BR`. Write `tree` to read
    /// treebanks, or `none` to read monolingual text.
    pub target: String,
    /// The sets of pairs to train on, each under a name that you choose.
    #[serde(default)]
    train: BTreeMap<String, Set>,
    /// The sets that a training is validated on. Each has the same settings as a set of `train`.
    #[serde(default)]
    dev: BTreeMap<String, Set>,
    /// The sets that are translated and scored. Each has the same settings as a set of `train`.
    #[serde(default)]
    test: BTreeMap<String, Set>,
    /// The rules that drop bad training pairs. They never drop a dev or test pair. Set a rule to
    /// `false` to turn it off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clean: Clean,
}

impl Corpus {
    /// Returns the sets of one split, in the order of their names.
    pub fn sets(&self, split: Split) -> impl Iterator<Item = NamedSet<'_>> {
        let sets = match split {
            Split::Train => &self.train,
            Split::Dev => &self.dev,
            Split::Test => &self.test,
        };
        sets.iter().map(move |(name, settings)| NamedSet {
            split,
            name,
            settings,
        })
    }

    /// Returns the training sets, then the dev sets, and then the test sets.
    pub fn all_sets(&self) -> impl Iterator<Item = NamedSet<'_>> {
        SPLITS.into_iter().flat_map(|split| self.sets(split))
    }

    /// Returns whether `split` has any set.
    pub fn has_sets(&self, split: Split) -> bool {
        self.sets(split).next().is_some()
    }

    /// Returns whether the targets are parse trees.
    pub fn has_trees(&self) -> bool {
        self.target == TREE
    }

    /// Returns the source language and the target language.
    pub fn languages(&self) -> [Language; 2] {
        [Language::new(&self.source), Language::new(&self.target)]
    }

    /// Checks all that can be checked without reading a file.
    pub fn check(&self) -> Result<(), SettingError> {
        check_language_code(&self.source, "source")?;
        check_language_code(&self.target, "target")?;
        if self.all_sets().next().is_none() {
            return Err(SettingError::new("train", "the corpus has no sets")
                .remedy("add one: train.mine = { files = [\"train.en\", \"train.de\"] }"));
        }
        for set in self.all_sets() {
            set.check()?;
        }
        self.clean.check(&self.languages())?;
        if self.has_trees() {
            self.check_for_trees()?;
        }
        if self.has_trees() || self.target == NO_TARGET {
            self.check_for_one_language()?;
        }
        Ok(())
    }

    fn check_for_trees(&self) -> Result<(), SettingError> {
        self.clean.check_for_trees()?;
        for set in self.all_sets() {
            let problem = "a `tag` would be a word that its tree lacks";
            SettingError::unless(set.settings.tag.is_none(), &set.path(), problem)?;
        }
        Ok(())
    }

    fn check_for_one_language(&self) -> Result<(), SettingError> {
        for set in self.all_sets() {
            if set.settings.synthetic.is_some() || set.settings.reverse {
                let problem = "`synthetic` and `reverse` are for two languages";
                return Err(SettingError::new(&set.path(), problem));
            }
        }
        Ok(())
    }
}

fn check_language_code(code: &str, setting: &str) -> Result<(), SettingError> {
    let problem = "expected a language code, such as `de` or `pt-BR`";
    SettingError::unless(words::is_name(code), setting, problem)
}
