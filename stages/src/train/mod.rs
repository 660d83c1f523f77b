//! `train`: the paper's model and recipe, resumable and extensible.
//!
//! `snapshot` is what lies on the shelf, `route` decides how much of it a run can use, `session` takes that up,
//! `updates` trains the rest, and `saving` adds to the shelf.

mod board;
mod data;
mod estimate;
mod feed;
mod heartbeat;
mod history;
mod output;
mod route;
mod saving;
mod session;
mod settings;
mod shape;
mod snapshot;
mod throughput;
mod updates;
mod validation;

use pipe_contract::{
    Capacity, Estimate, EstimateRequest, Forecast, Input, Job, Outcome, Output, SavedState,
    SavedStateKey, Settings, Stage, StageKind,
};
use pipe_hash::keyed;
use pipe_messages::{Result, SettingError};
use pipe_model::ModelFolder;
use serde_json::{Value, json};

use crate::kind;
use route::Route;
use settings::{Parent, Train};

pub const KIND: StageKind = StageKind {
    name: "train",
    version: 1,
    configure,
    schema: Train::schema,
};

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    Ok(Box::new(Train::new(settings)?))
}

/// Names the dev data in a snapshot's validations.
fn dev_digest(key_inputs: &Value) -> &str {
    key_inputs["dev"].as_str().unwrap_or_default()
}

impl Stage for Train {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn smoke_settings(&self) -> Value {
        // Enough checkpoints for any average.
        let updates = self
            .horizon
            .updates
            .min(self.horizon.keep + self.horizon.updates.isqrt() / 32);
        let model = match self.parent {
            Some(Parent { has_shape, .. }) => json!(has_shape.then_some(false)),
            None => self.recipe.model.smoke_settings(),
        };
        json!({"model": model, "updates": updates, "checkpoint_every": 1})
    }

    fn inputs(&self) -> Vec<Input> {
        let batches = |name| Input {
            slot: "batches".to_owned(),
            ..Input::new(name, kind::BATCHES, &["batch"]).output(name)
        };
        let start = match &self.parent {
            Some(parent) => Input::named_by("from", &parent.step, "parent", kind::MODEL),
            None => Input::new("tokenizer", kind::TOKENIZER, &["bpe", "pretrained"]),
        };
        vec![batches("train"), batches("dev"), batches("batching"), start]
    }

    fn outputs(&self) -> Vec<Output> {
        let horizon = &self.horizon;
        let drops_some = horizon.updates / horizon.checkpoint_every > horizon.keep;
        let keeps = drops_some.then_some(Capacity {
            count: horizon.keep,
            setting: "keep",
        });
        vec![
            Output {
                only: ModelFolder::FILES,
                ..Output::new("model", kind::MODEL, "")
            },
            Output::new("best", kind::MODEL, output::BEST),
            Output {
                keeps,
                ..Output::new("checkpoints", kind::CHECKPOINTS, output::CHECKPOINTS)
            },
            crate::tokenizer_output(),
        ]
    }

    fn is_seeded(&self) -> bool {
        true
    }

    fn uses_ranks(&self) -> bool {
        true
    }

    fn uses_gpu(&self) -> bool {
        true
    }

    fn makes_model(&self) -> bool {
        true
    }

    /// Without the horizon, so that trainings of any length share their checkpoints.
    fn saved_state_key(&self) -> Option<SavedStateKey> {
        Some(SavedStateKey {
            settings: keyed(&self.recipe),
            inputs: &["train", "batching", "tokenizer", "parent"],
        })
    }

    fn forecast(&self, saved_state: &dyn SavedState, key_inputs: &Value) -> Result<Forecast> {
        let route = Route::choose(&self.horizon, dev_digest(key_inputs), saved_state)?;
        let (left, preview) = (
            route.updates_left(&self.horizon),
            snapshot::newest(saved_state, self.horizon.updates)?,
        );
        Ok(Forecast {
            resumes: route.describe(&self.horizon),
            restarts: route.describe_restart(&self.horizon),
            work: Some(left),
            preview,
        })
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        estimate::estimate(self, request)
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        session::run(self, job)
    }
}
