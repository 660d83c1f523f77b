use pipe_messages::{Result, SettingError};
use serde_json::Value;

use crate::{Estimate, EstimateRequest, Job, Outcome, SavedState, Settings};

/// A kind of work, as the runner finds it by name.
pub struct StageKind {
    pub name: &'static str,
    /// Rises only when the stage's result was wrong, never for rounding or speed.
    pub version: u32,
    /// Checks a step's settings and fills in their defaults.
    pub configure: fn(Settings) -> Result<Box<dyn Stage>, SettingError>,
    /// Of its settings.
    pub schema: fn() -> Value,
}

/// A stage with one step's settings.
pub trait Stage: Send + Sync {
    /// The resolved settings that decide the output.
    fn keyed_settings(&self) -> Value;

    fn inputs(&self) -> Vec<Input>;

    fn outputs(&self) -> Vec<Output>;

    /// The user's own files that the step reads.
    fn local_files(&self) -> Vec<LocalFile> {
        Vec::new()
    }

    /// Whether the result is a trained model, which is never cleaned away unasked.
    fn makes_model(&self) -> bool {
        false
    }

    /// Whether it hands its inputs to a program that could change them.
    fn runs_programs(&self) -> bool {
        false
    }

    /// Whether several ranks can share its work.
    fn uses_ranks(&self) -> bool {
        false
    }

    /// Whether it computes on a GPU if the machine has one.
    fn uses_gpu(&self) -> bool {
        false
    }

    /// Whether it needs the network, which a cluster's nodes often lack.
    fn uses_network(&self) -> bool {
        false
    }

    /// Whether it has a setting `seed`, which `--seeds` varies.
    fn is_seeded(&self) -> bool {
        false
    }

    /// The settings that make it a trial of seconds. Sizes are scaled, not replaced, so that variants still differ.
    fn smoke_settings(&self) -> Value {
        Value::Null
    }

    /// Whether its metrics are the scores that a run ends with.
    fn makes_scores(&self) -> bool {
        false
    }

    /// What the work on the shelf depends on. Steps that agree on it share a shelf; the default is the whole key.
    fn saved_state_key(&self) -> Option<SavedStateKey> {
        None
    }

    /// What `run` would do, given the shelf. `key_inputs` holds the digests of the inputs, by name.
    fn forecast(&self, _saved_state: &dyn SavedState, _key_inputs: &Value) -> Result<Forecast> {
        Ok(Forecast::default())
    }

    /// Estimates the step's cost and describes its outputs, without running it. The default knows nothing.
    fn estimate(&self, _request: &EstimateRequest) -> Result<Estimate> {
        Ok(Estimate::default())
    }

    fn run(&self, job: &Job) -> Result<Outcome>;
}

pub struct SavedStateKey {
    pub settings: Value,
    /// Names of inputs.
    pub inputs: &'static [&'static str],
}

/// Another step's output that a step reads.
pub struct Input {
    /// Its name in the key, and for [`Job::input`].
    pub name: String,
    /// Its name in the step's `inputs` table. Several inputs may come from the step that one slot names.
    pub slot: String,
    pub kind: &'static str,
    /// The first of these steps that the pipeline has is read, unless `inputs` says otherwise.
    pub default_steps: Vec<String>,
    /// The setting that named that step, if one did.
    pub setting: Option<String>,
    /// The output that is read when `inputs` names none. Unset, it is the step's first of this kind.
    pub default_output: Option<String>,
    /// How many of the output's items are wanted, and the setting that says so.
    pub wants: Option<Capacity>,
}

impl Input {
    /// The kind of an input that reads any output, or else the folder of a step that has none.
    pub const ANY: &str = "output";

    pub fn new(name: &str, kind: &'static str, default_steps: &[&str]) -> Self {
        let (name, default_steps) = (
            name.to_owned(),
            default_steps
                .iter()
                .map(|step| (*step).to_owned())
                .collect(),
        );
        Self {
            slot: name.clone(),
            name,
            kind,
            default_steps,
            setting: None,
            default_output: None,
            wants: None,
        }
    }

    /// For a `setting` that says `STEP` or `STEP:OUTPUT`. Such a setting stays out of the key, which holds no names.
    pub fn named_by(setting: &str, reference: &str, name: &str, kind: &'static str) -> Self {
        let (step, output) = reference
            .split_once(':')
            .map_or((reference, None), |(step, output)| (step, Some(output)));
        Self {
            setting: Some(setting.to_owned()),
            default_output: output.map(str::to_owned),
            ..Self::new(name, kind, &[step])
        }
    }

    pub fn output(self, name: &str) -> Self {
        Self {
            default_output: Some(name.to_owned()),
            ..self
        }
    }
}

/// A part of a step's folder that another step can read.
#[derive(Clone)]
pub struct Output {
    pub name: String,
    pub kind: &'static str,
    /// A file or folder below the step's folder; empty for that folder itself.
    pub path: String,
    /// If any are given, only these files of the folder at `path` belong to the output.
    pub only: &'static [&'static str],
    /// Set when the step makes more items than it keeps.
    pub keeps: Option<Capacity>,
    /// Whether only an input that names it reads it, since the step has others like it in no order.
    pub needs_naming: bool,
}

impl Output {
    pub fn new(name: &str, kind: &'static str, path: &str) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            path: path.to_owned(),
            only: &[],
            keeps: None,
            needs_naming: false,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Capacity {
    pub count: u64,
    pub setting: &'static str,
}

#[derive(Clone)]
pub struct LocalFile {
    /// The dotted path of the setting that names it, which decides the folder that it is relative to.
    pub setting: String,
    /// A file, a folder or a pattern, as the pipeline writes it.
    pub written: String,
    /// What to tell a user who does not have it.
    pub if_missing: Option<String>,
}

#[derive(Default)]
pub struct Forecast {
    /// Set if saved work would be used; says which.
    pub resumes: Option<String>,
    /// Set if there is saved work that cannot be used; says why.
    pub restarts: Option<String>,
    /// The work left, in the unit of [`Outcome::work`].
    pub work: Option<u64>,
    /// The shelf entry that shows an unfinished step's newest state.
    pub preview: Option<String>,
}
