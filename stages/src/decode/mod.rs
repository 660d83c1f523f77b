//! The `decode` stage translates a table of sentences, by beam search or by sampling.
//!
//! It works in *parts* of consecutive rows, and saves each, so that an interrupted step resumes.
//! Only one part is in memory at a time.

mod estimate;
mod faults;
mod input;
mod output;
mod parts;
mod run;
mod settings;

use pipe_contract::{
    Estimate, EstimateRequest, Forecast, Input, Job, Outcome, Output, SavedState, Settings, Stage,
    StageKind,
};
use pipe_hash::keyed;
use pipe_messages::{Result, SettingError, words};
use pipe_model::Precision;
use serde_json::{Value, json};

use crate::kind;
use crate::other_names::suggest_ours;
use settings::Decode;

pub use output::{TABLE, first_translations};

/// Registers the stage under its name.
pub const KIND: StageKind = StageKind {
    name: "decode",
    version: 1,
    configure,
    schema: Decode::schema,
};

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    Ok(Box::new(Decode::new(settings).map_err(suggest_ours)?))
}

impl Stage for Decode {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn smoke_settings(&self) -> Value {
        let search = &self.search;
        let max_length = search
            .max_length
            .map(|max_length| (max_length / 10).max(search.min_length));
        json!({"extra_length": search.extra_length / 10, "max_length": max_length})
    }

    fn inputs(&self) -> Vec<Input> {
        let mut inputs = self.model_inputs();
        inputs.push(Input::new("text", kind::PAIRS, &["corpus"]).output("test"));
        if self.reads_shortlist {
            inputs.push(Input::new("shortlist", kind::SHORTLIST, &["shortlist"]).optional());
        }
        inputs
    }

    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("translations", kind::TRANSLATIONS, TABLE),
            Output::new("text", kind::FILE, output::TEXT),
        ]
    }

    fn forecast(&self, saved_state: &dyn SavedState, _key_inputs: &Value) -> Result<Forecast> {
        let mut forecast = Forecast::default();
        let saved_rows = parts::saved_rows(saved_state)?;
        if saved_rows > 0 {
            let sentences = words::count(saved_rows, "sentence");
            forecast.resumes = Some(format!("goes on after {sentences}"));
        }
        Ok(forecast)
    }

    fn uses_gpu(&self) -> bool {
        self.precision != Precision::Int8
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        estimate::estimate(self, request)
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        run::run(self, job)
    }
}
