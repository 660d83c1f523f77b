//! The `rescore` stage scores sentence pairs with a model, so that `corpus` can drop the worst.
//!
//! It works in parts of consecutive rows, and saves each, so that an interrupted step resumes.

mod run;

use pipe_contract::{
    Forecast, Input, Job, Outcome, Output, SavedState, Settings, Stage, StageKind, schema,
};
use pipe_hash::keyed;
use pipe_messages::{Result, SettingError, words};
use pipe_model::Precision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kind;

/// Registers the stage under its name.
pub const KIND: StageKind = StageKind {
    name: "rescore",
    version: 1,
    configure,
    schema: schema::of::<Rescore>,
};

const TABLE: &str = "pairs.parquet";

/// Scores how well each target of a table translates its source, by a trained model. A set of a later
/// `corpus` step can read the table, and drop its worst pairs with `drop_worst`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Rescore {
    /// The number format of the matrix multiplications. `bf16` and `int8` can be faster, and are
    /// slightly less exact.
    precision: Precision,
}

impl Default for Rescore {
    fn default() -> Self {
        Self {
            precision: Precision::F32,
        }
    }
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    Ok(Box::new(settings.finish::<Rescore>()?))
}

impl Stage for Rescore {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn inputs(&self) -> Vec<Input> {
        vec![
            Input::new("model", kind::MODEL, &["average", "train", "pretrained"]),
            Input::new("text", kind::PAIRS, &["corpus"]).output("train"),
        ]
    }

    fn outputs(&self) -> Vec<Output> {
        vec![Output::new("pairs", kind::PAIRS, TABLE)]
    }

    fn uses_gpu(&self) -> bool {
        self.precision != Precision::Int8
    }

    fn forecast(&self, saved_state: &dyn SavedState, _key_inputs: &Value) -> Result<Forecast> {
        let parts = saved_state.names()?.len();
        Ok(Forecast {
            resumes: (parts > 0).then(|| format!("goes on after {}", words::count(parts, "part"))),
            ..Forecast::default()
        })
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        run::run(self.precision, job)
    }
}
