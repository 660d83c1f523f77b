//! The `batch` stage encodes sentence pairs as token ids, and assigns each to a length bucket.
//!
//! Its tables hold no file names or line numbers. So if a corpus's files are only renamed, this
//! stage gives the same bytes, and the training after it stays cached.

mod encoder;
mod estimate;
mod filter;
mod run;
mod settings;

use pipe_contract::{
    Estimate, EstimateRequest, Input, Job, Outcome, Output, Settings, Stage, StageKind, schema,
};
use pipe_hash::keyed;
use pipe_messages::{Result, SettingError};
use serde_json::{Value, json};

use crate::batching::Batching;
use crate::kind;
use crate::other_names::suggest_ours;
use settings::Batch;

/// Registers the stage under its name.
pub const KIND: StageKind = StageKind {
    name: "batch",
    version: 1,
    configure,
    schema: schema::of::<Batch>,
};

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    Ok(Box::new(Batch::new(settings).map_err(suggest_ours)?))
}

impl Stage for Batch {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn smoke_settings(&self) -> Value {
        // The small vocabulary of a smoke run makes sentences longer.
        let max_length = 250 + self.max_length / 4;
        let tokens = max_length + 1 + self.tokens / 64;
        json!({"tokens": tokens, "max_length": max_length})
    }

    fn inputs(&self) -> Vec<Input> {
        vec![
            Input::new("text", kind::PAIRS, &["corpus"]).output("train"),
            Input::new("dev", kind::PAIRS, &["corpus"]).output("dev"),
            Input::new("tokenizer", kind::TOKENIZER, &["bpe", "pretrained"]),
        ]
    }

    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("train", kind::BATCHES, run::TRAIN_TABLE),
            Output::new("dev", kind::BATCHES, run::DEV_TABLE),
            Output::new("batching", kind::BATCHES, Batching::FILE),
        ]
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        Ok(estimate::estimate(self, request))
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        run::run(self, job)
    }
}
