//! Typed views of the few settings of a step that the readers of its results need.

use pipe_runner::Step;
use serde::Deserialize;

/// The settings of a `train` step that decide which rows go through the model in each update.
#[derive(Clone, Copy, Deserialize)]
pub struct TrainSettings {
    pub seed: u64,
    /// How many updates the training makes.
    pub updates: u64,
    /// The weight of R-Drop, if the training has it.
    r_drop: Option<f64>,
}

impl TrainSettings {
    /// Returns the settings of `step`, or `None` if it is not a `train` step.
    pub fn of(step: &Step) -> Option<Self> {
        if !step.is(&pipe_stages::stage::TRAIN) {
            return None;
        }
        serde_json::from_value(step.stage.keyed_settings()).ok()
    }

    /// Returns how many times each row of an update goes through the model.
    pub fn passes(&self) -> f64 {
        if self.r_drop.is_some() { 2.0 } else { 1.0 }
    }
}

/// The language codes of a `corpus` step.
#[derive(Default, Deserialize)]
pub struct CorpusLanguages {
    pub source: Option<String>,
    pub target: Option<String>,
}

impl CorpusLanguages {
    /// Returns the languages that `step` names.
    pub fn of(step: &Step) -> Self {
        serde_json::from_value(step.stage.keyed_settings()).unwrap_or_default()
    }
}
