//! The `corpus` stage reads named sets of sentence pairs into the tables `train`, `dev` and `test`.
//! A row that is not kept goes into the table `dropped`, with the reason.
//!
//! Start reading at `run`. It gets each set's rows from `reader`, has `cleaner` examine those for
//! training, and gives all of them to `output`.

mod alignment;
mod clean;
mod cleaner;
mod estimate;
mod hold_out;
mod low_scores;
mod named_set;
mod output;
mod reader;
mod run;
mod set;
mod settings;
mod sources;
mod trees;
mod word_count;

use std::collections::BTreeSet;

use pipe_contract::{
    Estimate, EstimateRequest, Input, Job, LocalFile, Outcome, Output, Settings, Stage, StageKind,
    schema,
};
use pipe_hash::keyed;
use pipe_messages::{Result, SettingError};
use pipe_text::grammar::Split;
use serde_json::{Value, json};

use crate::kind;
use named_set::{SPLITS, split_name};
use settings::Corpus;

/// Registers the stage under its name.
pub const KIND: StageKind = StageKind {
    name: "corpus",
    version: 1,
    configure,
    schema: schema::of::<Corpus>,
};

// The most rows of a set that a run with `--smoke` uses.
const SMOKE_TRAIN_ROWS: usize = 2000;
const SMOKE_EVALUATION_ROWS: usize = 20;

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let corpus: Corpus = settings.finish()?;
    corpus.check()?;
    Ok(Box::new(corpus))
}

impl Stage for Corpus {
    fn keyed_settings(&self) -> Value {
        let mut settings = keyed(self);
        // The first release left dev and test sets unnormalised, which could make scores wrong.
        // Where it did not, this step reruns to the same bytes, and the later ones stay cached.
        if self.clean.normalize.is_some() {
            settings["normalize_dev_and_test"] = json!(true);
        }
        settings
    }

    fn smoke_settings(&self) -> Value {
        let mut smoke = json!({});
        for set in self.all_sets() {
            let most = match set.split {
                Split::Train => SMOKE_TRAIN_ROWS,
                Split::Dev | Split::Test => SMOKE_EVALUATION_ROWS,
            };
            let table = &mut smoke[split_name(set.split)][set.name];
            match set.settings.hold_out {
                Some(pairs) => table["hold_out"] = json!(pairs.min(most)),
                None => table["limit"] = json!(set.settings.limit.unwrap_or(most).min(most)),
            }
        }
        smoke
    }

    fn inputs(&self) -> Vec<Input> {
        // Several sets may read the same download.
        let downloads: BTreeSet<&String> = self
            .all_sets()
            .flat_map(|set| set.settings.downloads())
            .collect();
        let mut inputs = Vec::new();
        for name in downloads {
            inputs.push(Input {
                name: name.clone(),
                ..Input::new("download", kind::FILE, &["download"]).output(name)
            });
        }
        for set in self.all_sets() {
            inputs.extend(set.step_inputs());
        }
        inputs
    }

    /// Returns a table for each split that has sets, since training or testing on nothing is a
    /// mistake. A dev set is optional, so that table is an output even if it is empty.
    fn outputs(&self) -> Vec<Output> {
        let mut outputs = Vec::new();
        for split in SPLITS {
            if split == Split::Dev || self.has_sets(split) {
                let file = output::table_file(split);
                outputs.push(Output::new(split_name(split), kind::PAIRS, &file));
            }
        }
        outputs
    }

    fn local_files(&self) -> Vec<LocalFile> {
        self.all_sets().flat_map(|set| set.local_files()).collect()
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        Ok(estimate::estimate(self, request))
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        run::run(self, job)
    }
}
