//! The `train` stage trains a Transformer. A training can be interrupted, resumed and extended.
//!
//! A *checkpoint* is the weights after some update. A *snapshot* is the weights together with the
//! optimiser and the metrics so far, which is all that resuming needs.
//!
//! Start reading at `run`. It has three phases:
//!
//! 1. `resume_plan` chooses a saved snapshot, and `resume` restores it.
//! 2. `training_loop` runs the remaining updates on batches from `data_loader`, and has `saving`
//!    write checkpoints and snapshots.
//! 3. `output` links the checkpoints that are kept into the step's folder.

mod bidirectional;
mod checkpoints;
mod data;
mod data_loader;
mod estimate;
mod history;
mod hyperparameters;
mod learning_rates;
mod outcome;
mod output;
mod resume;
mod resume_plan;
mod run;
mod saving;
mod schedule;
mod settings;
mod shape;
mod snapshot;
mod tensorboard;
mod throughput;
mod training;
mod training_loop;
mod update_progress;
mod validation;

use pipe_contract::{
    Capacity, Estimate, EstimateRequest, Forecast, Inherited, Input, Job, Outcome, Output,
    Relation, SavedState, SavedStateKey, Settings, Stage, StageKind,
};
use pipe_hash::keyed;
use pipe_messages::{Result, SettingError};
use pipe_model::ModelFolder;
use pipe_text::Tokenize;
use serde_json::{Value, json};

use crate::kind;
use crate::other_names::suggest_ours;
use resume_plan::ResumePlan;
use settings::Train;

/// Registers the stage under its name.
pub const KIND: StageKind = StageKind {
    name: "train",
    version: 1,
    configure,
    schema: Train::schema,
};

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    Ok(Box::new(Train::new(settings).map_err(suggest_ours)?))
}

/// Returns the input that reads the output `name` of a `batch` step. All three such inputs come
/// from one step, which the user names as `inputs.batches`.
fn batches_input(name: &str) -> Input {
    Input {
        slot: "batches".to_owned(),
        ..Input::new(name, kind::BATCHES, &["batch"]).output(name)
    }
}

impl Stage for Train {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn inherited_settings(&self) -> Vec<Inherited> {
        vec![Inherited {
            setting: "dev_tokenize",
            stage: "score",
            relation: Relation::Reader,
            pointer: "/tokenize",
            default: json!(Tokenize::default()),
        }]
    }

    fn smoke_settings(&self) -> Value {
        let schedule = &self.schedule;
        // At least `keep` checkpoints are made, which is enough for any `average` step.
        let updates = schedule.keep + schedule.updates.isqrt() / 32;
        let model = match &self.parent {
            // The parent shrinks too, so a shape that the step states would no longer match it.
            Some(parent) if parent.is_shape_stated => json!(false),
            Some(_) => Value::Null,
            None => self.hyperparameters.model.smoke_settings(),
        };
        json!({"model": model, "updates": schedule.updates.min(updates), "checkpoint_every": 1})
    }

    fn inputs(&self) -> Vec<Input> {
        let parent_or_tokenizer = match &self.parent {
            Some(parent) => Input::named_by("from", &parent.step, "parent", kind::MODEL),
            None => Input::new("tokenizer", kind::TOKENIZER, &["bpe", "pretrained"]),
        };
        vec![
            batches_input("train"),
            batches_input("dev"),
            batches_input("batching"),
            parent_or_tokenizer,
        ]
    }

    fn outputs(&self) -> Vec<Output> {
        let schedule = &self.schedule;
        let drops_checkpoints = schedule.updates / schedule.checkpoint_every > schedule.keep;
        let capacity = Capacity {
            count: schedule.keep,
            setting: "keep",
        };
        vec![
            Output {
                only: ModelFolder::FILES,
                ..Output::new("model", kind::MODEL, "")
            },
            Output::new("best", kind::MODEL, output::BEST),
            Output {
                keeps: drops_checkpoints.then_some(capacity),
                ..Output::new("checkpoints", kind::CHECKPOINTS, output::CHECKPOINTS)
            },
            kind::tokenizer_output(),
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

    /// Leaves out the checkpoint schedule and the dev set, neither of which changes the weights.
    /// Trainings of any length therefore share their checkpoints.
    fn saved_state_key(&self) -> Option<SavedStateKey> {
        Some(SavedStateKey {
            settings: keyed(&self.hyperparameters),
            inputs: &["train", "batching", "tokenizer", "parent"],
        })
    }

    fn forecast(&self, saved_state: &dyn SavedState, key_inputs: &Value) -> Result<Forecast> {
        let schedule = &self.schedule;
        let plan = ResumePlan::choose(self, &schedule.validation_key(key_inputs), saved_state)?;
        Ok(Forecast {
            resumes: plan.describe_resume(schedule),
            restarts: plan.describe_restart(schedule),
            work: Some(plan.updates_left(schedule)),
            preview: snapshot::newest(saved_state, self.learning_rates(), schedule.updates)?,
        })
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        estimate::estimate(self, request)
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        run::run(self, job)
    }
}
