//! The `average` stage averages the weights of a training's last checkpoints.
//!
//! It is also the example to copy for a new stage. A stage has four parts, in this order: its
//! [`KIND`], a struct of settings, a `configure` function, and an implementation of [`Stage`].

use std::fs;
use std::path::{Path, PathBuf};

use pipe_contract::{
    Capacity, Estimate, EstimateRequest, Input, Job, Outcome, Output, Settings, Stage, StageKind,
    schema,
};
use pipe_hash::keyed;
use pipe_messages::{OnPath, Result, SettingError, words};
use pipe_model::ModelFolder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::estimate::{DISK_BYTES_PER_SECOND, Vocabulary, host_cost, measure_model, weights_bytes};
use crate::kind;
use crate::setting::at_least;

/// Registers the stage under its name. `stage.rs` lists it.
pub const KIND: StageKind = StageKind {
    name: "average",
    // Raising the version reruns every step of this stage. Do so only if its results were wrong.
    version: 1,
    configure,
    schema: schema::of::<Average>,
};

// The doc comments of this struct and of its fields become the manual and the JSON schema, so write
// them for users.
/// Averages the weights of a training's last checkpoints into one model.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Average {
    /// How many of the last checkpoints to average. If there are fewer, all are used.
    last: u64,
}

impl Default for Average {
    fn default() -> Self {
        Self { last: 5 }
    }
}

/// Reads and checks one step's settings. It is called before any step runs, so check here all that
/// can be checked without data.
fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let average: Average = settings.finish()?;
    at_least(1, average.last, "last")?;
    Ok(Box::new(average))
}

// A stage needs `keyed_settings`, `inputs`, `outputs` and `run`. The other methods have defaults.
impl Stage for Average {
    /// Returns the settings that decide the output. The step reruns when one of them changes.
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    /// Reads the checkpoints of the step called `train`, unless the user names another step.
    fn inputs(&self) -> Vec<Input> {
        let mut checkpoints = Input::new("checkpoints", kind::CHECKPOINTS, &["train"]);
        // With this, a training that would keep too few checkpoints is refused before it starts.
        checkpoints.wants = Some(Capacity {
            count: self.last,
            setting: "last",
        });
        vec![checkpoints]
    }

    /// Names what later steps can read. The empty path stands for the step's whole folder.
    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("model", kind::MODEL, ""),
            kind::tokenizer_output(),
        ]
    }

    /// This makes `gc` spare the output. A stage that makes no model leaves it out.
    fn makes_model(&self) -> bool {
        true
    }

    /// Predicts the cost for `pipe plan`, and describes the outputs to later steps' estimates.
    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        // The checkpoints lie in a subfolder of the training's model folder.
        let config = request.input("checkpoints", |folder| measure_model(&folder.join("..")));
        let Some(config) = config else {
            return Ok(Estimate::default());
        };
        let model_bytes = weights_bytes(&config);
        // Each checkpoint is read, and one model is written.
        let seconds = (self.last as f64 + 1.0) * model_bytes / DISK_BYTES_PER_SECOND;
        // Memory holds one checkpoint, and the sums in f64.
        let memory_bytes = 3.0 * model_bytes;
        Ok(Estimate::new(host_cost(seconds, model_bytes, memory_bytes))
            .with_output("tokenizer", Vocabulary(config.vocab_size))
            .with_output("model", config))
    }

    /// Does the work. It reads only its inputs, and writes only into `job.output`.
    fn run(&self, job: &Job) -> Result<Outcome> {
        let all = list_checkpoints(job.input("checkpoints"))?;
        let chosen = &all[all.len().saturating_sub(self.last as usize)..];
        let folders: Vec<PathBuf> = chosen.iter().map(|one| one.folder.clone()).collect();
        let updates: Vec<u64> = chosen.iter().map(|one| one.update).collect();

        let weights = folders[0].join(ModelFolder::WEIGHTS);
        let model_bytes = fs::metadata(&weights).reading(&weights)?.len();
        job.require_space(model_bytes, "")?;
        ModelFolder::average(&folders, job.output)?;

        Ok(Outcome::new(self.summary(&updates))
            .metric("checkpoints", updates.len())
            .metric("updates", updates))
    }
}

impl Average {
    /// Returns the line that the user sees, such as `5 checkpoints, updates 600 to 1,000`.
    fn summary(&self, updates: &[u64]) -> String {
        let count = words::count(updates.len(), "checkpoint");
        let first = words::number(updates[0]);
        let last = words::number(updates[updates.len() - 1]);
        let mut summary = if updates.len() == 1 {
            format!("{count}, update {last}")
        } else {
            format!("{count}, updates {first} to {last}")
        };
        let wanted = self.last;
        if (updates.len() as u64) < wanted {
            summary += &format!(": all of them, since the training made fewer than {wanted}");
        }
        summary
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Checkpoint {
    update: u64,
    folder: PathBuf,
}

/// Returns the checkpoints in `parent`, oldest first. Each is a subfolder named by its update.
fn list_checkpoints(parent: &Path) -> Result<Vec<Checkpoint>> {
    let mut checkpoints = Vec::new();
    for entry in fs::read_dir(parent).reading(parent)?.flatten() {
        if let Ok(update) = entry.file_name().to_string_lossy().parse() {
            let folder = entry.path();
            checkpoints.push(Checkpoint { update, folder });
        }
    }
    checkpoints.sort();
    Ok(checkpoints)
}
