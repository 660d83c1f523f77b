//! The trait that every stage implements, and the entry by which the runner finds it.

use pipe_messages::{Result, SettingError};
use serde_json::Value;

use crate::{
    Estimate, EstimateRequest, Forecast, HostedSource, Inherited, Input, Job, LocalFile, Outcome,
    Output, SavedState, SavedStateKey, Settings,
};

/// A stage as the runner finds it by name. Each stage's module defines one, as a constant.
pub struct StageKind {
    /// The name by which a pipeline file asks for the stage: either as a step's own name, or in
    /// the step's `stage` setting.
    pub name: &'static str,
    /// The version of the stage's results, which is part of every key. Raising it reruns every
    /// cached step of this stage, so raise it only when results were wrong, and never for a change
    /// in rounding or speed.
    pub version: u32,
    /// Checks one step's settings, fills in their defaults, and returns the configured stage.
    ///
    /// It runs whenever a pipeline is loaded, so it should find every mistake that can be found
    /// without data, and it reads no file.
    pub configure: fn(Settings) -> Result<Box<dyn Stage>, SettingError>,
    /// Returns the JSON Schema of the stage's settings, from which the manual is generated. It is
    /// usually [`schema::of`](crate::schema::of) for the struct that holds them.
    pub schema: fn() -> Value,
}

/// A stage that has been configured with one step's settings.
///
/// A stage acts as a pure function from its settings and inputs to a folder of files. The runner
/// does the rest: it orders the steps, caches their folders, and checks them for damage.
///
/// # What the runner calls, and when
///
/// 1. When a pipeline is loaded, [`StageKind::configure`] makes the stage, and the runner connects
///    its [`inputs`](Self::inputs) to other steps' [`outputs`](Self::outputs).
/// 2. Once those steps have results, the runner computes this step's *key*: a digest of the
///    stage's name and version, its [`keyed_settings`](Self::keyed_settings), and the contents of
///    its inputs, [`local_files`](Self::local_files) and [`hosted_source`](Self::hosted_source).
/// 3. If the store has a result for that key, the step is cached. Otherwise the runner calls
///    [`run`](Self::run), and publishes the folder that it filled.
///
/// # Writing one
///
/// Only the first four methods are required; `stages/src/average.rs` is a short example. The cache
/// is right only if the stage keeps these rules:
///
/// - Whatever decides the output is in the key. Read nothing but declared inputs and local files,
///   and take randomness from a seed among the settings.
/// - The output holds no time, host name or absolute path. Such facts go in the [`Outcome`].
/// - Write only into [`Job::output`] and [`Job::saved_state`], and report only through
///   [`Job::progress`].
pub trait Stage: Send + Sync {
    /// Returns the settings that decide the output, with their defaults filled in. A change in any
    /// of them reruns the step.
    ///
    /// This is usually `pipe_hash::keyed(self)`. Leave out settings that change only speed or
    /// memory use, and any that name another step: the key already holds what that step made. A
    /// setting that is added later should default to unset, so that existing keys stay valid.
    fn keyed_settings(&self) -> Value;

    /// Returns what the step reads from other steps. [`Job::input`] later gives each one's path.
    fn inputs(&self) -> Vec<Input>;

    /// Returns the parts of the step's folder that other steps can read. An input that names no
    /// output gets the first one of its kind.
    fn outputs(&self) -> Vec<Output>;

    /// Does the work, and writes its result into the empty folder [`Job::output`].
    ///
    /// If this fails, the folder is discarded and only [`Job::saved_state`] remains. Long work
    /// should check [`Job::stop_requested`] often, and then save what it can and return
    /// [`Error::interrupted`](pipe_messages::Error::interrupted).
    fn run(&self, job: &Job) -> Result<Outcome>;

    /// Returns the user's own files that the step reads. Their contents become part of the key,
    /// and [`Job::local_files`] later gives their paths.
    fn local_files(&self) -> Vec<LocalFile> {
        Vec::new()
    }

    /// Returns the place on a server that the step takes files from, if no setting pins their
    /// contents. Those become part of the key, and [`Job::hosted_files`] later says which they are.
    fn hosted_source(&self) -> Option<&dyn HostedSource> {
        None
    }

    /// Returns the settings that follow those of other steps. The runner fills them in, and then
    /// configures the stage again.
    fn inherited_settings(&self) -> Vec<Inherited> {
        Vec::new()
    }

    /// Returns the keyed settings that the first release had for this step, if they were different
    /// and its result is still good. A result that it cached under those is then used.
    fn first_release_settings(&self) -> Option<Value> {
        None
    }

    /// Returns whether the output is a trained model, which `pipe gc` removes only when the user
    /// names it.
    fn makes_model(&self) -> bool {
        false
    }

    /// Returns whether the step's metrics are the scores that a run reports at its end.
    fn makes_scores(&self) -> bool {
        false
    }

    /// Returns whether the step hands its inputs to another program, which could change them. If
    /// so, the runner checks the inputs again after the step.
    fn runs_programs(&self) -> bool {
        false
    }

    /// Returns whether several processes (MPI ranks) can share the step's work.
    fn uses_ranks(&self) -> bool {
        false
    }

    /// Returns whether the step computes on a GPU if the machine has one.
    fn uses_gpu(&self) -> bool {
        false
    }

    /// Returns whether the step needs the network, which a cluster's compute nodes often lack.
    fn uses_network(&self) -> bool {
        false
    }

    /// Returns whether the step has a setting named `seed`, which `--seeds` varies.
    fn is_seeded(&self) -> bool {
        false
    }

    /// Returns the settings that `--smoke` overrides so that the step takes only seconds, or null
    /// if there are none. Scale sizes down rather than replace them, so that variants still differ.
    fn smoke_settings(&self) -> Value {
        Value::Null
    }

    /// Returns the part of the key that the step's saved state depends on.
    ///
    /// By default the saved state belongs to this very key, and is removed once the step succeeds.
    /// If a part is given, the saved state is kept, and all steps that agree on that part share
    /// it. That is how a longer training resumes from the end of a shorter one.
    fn saved_state_key(&self) -> Option<SavedStateKey> {
        None
    }

    /// Returns what [`run`](Self::run) would make of the saved state, for `pipe plan`. The saved
    /// state is read-only here, and `key_inputs` is the same as [`Job::key_inputs`].
    fn forecast(&self, _saved_state: &dyn SavedState, _key_inputs: &Value) -> Result<Forecast> {
        Ok(Forecast::default())
    }

    /// Estimates the step's cost and describes its outputs to later steps, without running it. If
    /// it gives no time, the runner shows the time of the step's last run.
    fn estimate(&self, _request: &EstimateRequest) -> Result<Estimate> {
        Ok(Estimate::default())
    }
}
