//! The history: what was run, where each pipeline stands, and which runs the user has pinned.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::PathBuf;

use pipe_contract::{HostedFiles, Metrics};
use pipe_hash::Digest;
use pipe_messages::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::disk;
use crate::lease::Lease;
use crate::liveness::Liveness;
use crate::store::{Area, Store};

/// The two keys by which a step's work is found in the store.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct StepTrace {
    /// The key of the step's record.
    pub key: Digest,
    /// The key of the step's saved state.
    #[serde(rename = "shelf")]
    pub saved_state: Digest,
}

impl StepTrace {
    /// Returns both keys.
    pub fn keys(&self) -> [Digest; 2] {
        [self.key, self.saved_state]
    }
}

/// How far a run has come, or how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    /// Its steps are jobs on a cluster.
    Submitted,
    /// A process is working on it, unless [`Store::is_running`] says otherwise.
    Running,
    /// Its process ended without a word. This is never stored: it is how a `Running` run is shown
    /// once no process works on it.
    Killed,
    /// A signal stopped it, and it can be resumed.
    Interrupted,
    /// The user cancelled its cluster jobs.
    Cancelled,
    /// A step failed.
    Failed,
    /// The steps that the user selected have results, and some others have none.
    Partial,
    /// Every step has a result.
    Done,
}

impl RunStatus {
    /// Returns the word that stands for the status, in JSON and on the screen.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Submitted => "submitted",
            Self::Running => "running",
            Self::Killed => "killed",
            Self::Interrupted => "interrupted",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
            Self::Partial => "partial",
            Self::Done => "done",
        }
    }
}

impl Display for RunStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// The last attempt to run one pipeline with particular settings and files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    /// A short digest of the pipeline's name, its settings and the user's files.
    pub id: String,
    /// The pipeline's name.
    pub pipeline: String,
    /// The arguments of `--set`.
    pub overrides: Vec<String>,
    /// The variant's name, unless the run is of the pipeline itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// The seed, if `--seeds` set it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// Whether `--smoke` scaled the pipeline down.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub smoke: bool,
    /// When the attempt began, in seconds since 1970.
    pub started: f64,
    /// How far the attempt has come, or how it ended.
    pub status: RunStatus,
    /// The keys of each step whose keys are known, by the step's name.
    pub steps: BTreeMap<String, StepTrace>,
    /// The digest of each finished step's output, which a later forced run does not change.
    pub outputs: BTreeMap<String, Digest>,
    /// The metrics of each step that makes scores.
    pub scores: BTreeMap<String, Metrics>,
    /// The last attempt at each step that the run did not find cached.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attempts: BTreeMap<String, StepAttempt>,
    /// The resolved pipeline, in a form that only the runner reads.
    pub definition: Value,
}

/// Why a run started one of its steps, and why that failed if it did.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepAttempt {
    /// How the step differed from its last result. It is empty if there was none.
    pub reasons: Vec<String>,
    pub error: Option<String>,
    /// Whether that error was only a signal.
    pub interrupted: bool,
}

/// Where one pipeline stands after all its runs so far. Each map is by the step's name.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Latest {
    /// The keys with which each step was last attempted. `gc` keeps what they lead to.
    pub attempted: BTreeMap<String, StepTrace>,
    /// Each step's last key that has a record. A rerun is explained by comparing with it.
    pub finished: BTreeMap<String, Digest>,
    /// Each step's last key whose run did some work. Estimates of time fall back on it.
    pub timed: BTreeMap<String, Digest>,
}

/// A run that the user has named, and whose results `gc` keeps.
#[derive(Serialize, Deserialize)]
pub struct Pin {
    /// The name that the user chose.
    pub name: String,
    /// The run as it was when it was pinned.
    pub run: Run,
}

impl Store {
    /// Returns every run, oldest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        let mut runs: Vec<Run> = disk::read_every_json(&self.area(Area::Runs))?;
        runs.sort_by(|a, b| a.started.total_cmp(&b.started));
        Ok(runs)
    }

    /// Returns the run that has this id.
    pub fn run(&self, id: &str) -> Result<Option<Run>> {
        disk::read_json(&self.named_path(Area::Runs, id))
    }

    /// Returns the user's note on the run that has this id.
    pub fn note(&self, id: &str) -> Result<Option<String>> {
        disk::read_json(&self.named_path(Area::Notes, id))
    }

    /// Returns whether a live process is working on this run.
    pub fn is_running(&self, id: &str) -> Result<bool> {
        let keys = self.protected_keys(|liveness| liveness == Liveness::Alive)?;
        Ok(keys.contains(&Digest::of(id)))
    }

    /// Returns where a pipeline stands. The state is empty if the pipeline has never run.
    pub fn latest(&self, pipeline: &str) -> Result<Latest> {
        let latest = disk::read_json(&self.named_path(Area::Latest, pipeline))?;
        Ok(latest.unwrap_or_default())
    }

    /// Returns every readable pin.
    pub fn pins(&self) -> Result<Vec<Pin>> {
        disk::read_every_json(&self.area(Area::Pins))
    }

    /// Returns the pin that has this name.
    pub fn pin(&self, name: &str) -> Result<Option<Pin>> {
        disk::read_json(&self.named_path(Area::Pins, name))
    }

    /// Returns what a hosted source stood for when it was last looked up.
    pub fn hosted_files(&self, source: &str) -> Result<Option<HostedFiles>> {
        disk::read_json(&self.named_path(Area::Sources, source))
    }

    /// Returns the file for a name. Names come from users, so they are hashed and never used as
    /// paths.
    fn named_path(&self, area: Area, name: &str) -> PathBuf {
        self.json_path(area, Digest::of(name))
    }
}

impl Lease<'_> {
    /// Writes or replaces a run. It counts as [running](Store::is_running) until the lease ends.
    pub fn save_run(&self, run: &Run) -> Result<()> {
        self.protect([Digest::of(&run.id)])?;
        self.write_json(&self.store.named_path(Area::Runs, &run.id), run)
    }

    /// Writes or replaces a run that another store made. It does not count as running.
    pub fn save_copied_run(&self, run: &Run) -> Result<()> {
        self.write_json(&self.store.named_path(Area::Runs, &run.id), run)
    }

    /// Writes or replaces the note on a run. An empty one removes it.
    pub fn save_note(&self, id: &str, note: &str) -> Result<()> {
        let path = self.store.named_path(Area::Notes, id);
        if note.is_empty() {
            return disk::remove(&path);
        }
        self.write_json(&path, &note)
    }

    /// Writes or replaces a pipeline's latest state.
    pub fn save_latest(&self, pipeline: &str, latest: &Latest) -> Result<()> {
        self.write_json(&self.store.named_path(Area::Latest, pipeline), latest)
    }

    /// Writes or replaces what a hosted source stands for.
    pub fn save_hosted_files(&self, source: &str, files: &HostedFiles) -> Result<()> {
        self.write_json(&self.store.named_path(Area::Sources, source), files)
    }

    /// Writes a pin, and replaces any of the same name.
    pub fn pin(&self, pin: &Pin) -> Result<()> {
        self.write_json(&self.store.named_path(Area::Pins, &pin.name), pin)
    }

    /// Removes a pin, if it exists.
    pub fn unpin(&self, name: &str) -> Result<()> {
        disk::remove(&self.store.named_path(Area::Pins, name))
    }
}
