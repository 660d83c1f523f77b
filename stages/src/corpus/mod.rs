//! `corpus`: reads named sets of sentence pairs into three tables, and accounts for every row.

mod clean;
mod estimate;
mod hold_out;
mod ledger;
mod rows;
mod set;
mod trees;
mod work;

use std::collections::{BTreeMap, BTreeSet};

use pipe_contract::{
    Estimate, EstimateRequest, Input, Job, LocalFile, Outcome, Output, Settings, Stage, StageKind,
    schema,
};
use pipe_formats::{Language, NO_TARGET, TREE};
use pipe_hash::keyed;
use pipe_messages::{Result, SettingError, words};
use pipe_text::grammar::Split;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kind;
use clean::Clean;
use set::{Placed, Set};

pub const KIND: StageKind = StageKind {
    name: "corpus",
    version: 1,
    configure,
    schema: schema::of::<Corpus>,
};

/// Reads, cleans and splits named sets of sentence pairs.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Corpus {
    /// A language code.
    source: String,
    /// A language code, `tree` for treebanks, or `none` for monolingual text.
    target: String,
    /// Sets, by name.
    #[serde(default)]
    train: BTreeMap<String, Set>,
    /// Sets like those of `train`, for validation.
    #[serde(default)]
    dev: BTreeMap<String, Set>,
    /// Sets like those of `train`, for scoring.
    #[serde(default)]
    test: BTreeMap<String, Set>,
    /// Rules that drop training pairs. `false` turns one off.
    #[serde(default, skip_serializing_if = "Clean::is_default")]
    clean: Clean,
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let corpus: Corpus = settings.finish()?;
    for (setting, code) in [("source", &corpus.source), ("target", &corpus.target)] {
        SettingError::unless(
            words::is_name(code),
            setting,
            "expected a language code, such as `de` or `pt-BR`",
        )?;
    }
    if corpus.all_sets().next().is_none() {
        return Err(SettingError::new("train", "the corpus has no sets")
            .remedy("add one: train.mine = { files = [\"train.en\", \"train.de\"] }"));
    }
    corpus.all_sets().try_for_each(|placed| placed.check())?;
    corpus.clean.check(&corpus.languages())?;
    if corpus.has_trees() {
        corpus.clean.check_for_trees()?;
        for placed in corpus.all_sets() {
            let problem = "a `tag` would be a word that its tree lacks";
            SettingError::unless(placed.set.tag.is_none(), &placed.setting(), problem)?;
        }
    }
    for placed in corpus
        .all_sets()
        .filter(|_| corpus.has_trees() || corpus.target == NO_TARGET)
    {
        let is_of_pairs = placed.set.synthetic.is_some() || placed.set.reverse;
        SettingError::unless(
            !is_of_pairs,
            &placed.setting(),
            "`synthetic` and `reverse` are for two languages",
        )?;
    }
    Ok(Box::new(corpus))
}

fn table_of(split: Split) -> &'static str {
    match split {
        Split::Train => "train",
        Split::Dev => "dev",
        Split::Test => "test",
    }
}

impl Corpus {
    fn sets(&self, split: Split) -> impl Iterator<Item = Placed<'_>> {
        let sets = match split {
            Split::Train => &self.train,
            Split::Dev => &self.dev,
            Split::Test => &self.test,
        };
        sets.iter()
            .map(move |(name, set)| Placed { split, name, set })
    }

    fn all_sets(&self) -> impl Iterator<Item = Placed<'_>> {
        [Split::Train, Split::Dev, Split::Test]
            .into_iter()
            .flat_map(|split| self.sets(split))
    }

    fn has_trees(&self) -> bool {
        self.target == TREE
    }

    fn languages(&self) -> [Language; 2] {
        [&self.source, &self.target].map(|code| Language::new(code))
    }
}

impl Stage for Corpus {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn smoke_settings(&self) -> Value {
        let mut settings = json!({});
        for Placed { split, name, set } in self.all_sets() {
            let most = if split == Split::Train { 2000 } else { 20 };
            let (setting, own) = if set.hold_out.is_some() {
                ("hold_out", set.hold_out)
            } else {
                ("limit", set.limit)
            };
            settings[table_of(split)][name][setting] = own.map_or(most, |own| own.min(most)).into();
        }
        settings
    }

    fn inputs(&self) -> Vec<Input> {
        let names: BTreeSet<_> = self
            .all_sets()
            .flat_map(|placed| placed.set.downloads())
            .collect();
        let input = |name: &String| Input {
            name: name.clone(),
            ..Input::new("download", kind::FILE, &["download"]).output(name)
        };
        names
            .into_iter()
            .map(input)
            .chain(self.all_sets().flat_map(|placed| placed.inputs()))
            .collect()
    }

    /// A split without sets can still be a dev set, which is optional. Testing or training on it is a mistake.
    fn outputs(&self) -> Vec<Output> {
        let is_filled = |split: &Split| *split == Split::Dev || self.sets(*split).next().is_some();
        let tables = [Split::Train, Split::Dev, Split::Test]
            .into_iter()
            .filter(is_filled)
            .map(table_of);
        tables
            .map(|table| Output::new(table, kind::PAIRS, &format!("{table}.parquet")))
            .collect()
    }

    fn local_files(&self) -> Vec<LocalFile> {
        self.all_sets()
            .flat_map(|placed| placed.local_files())
            .collect()
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        Ok(estimate::estimate(self, request))
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        work::run(self, job)
    }
}
