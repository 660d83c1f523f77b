use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use pipe_machine::Machine;
use pipe_messages::{Error, OnPath, Progress, Result, words};

use crate::SavedState;

pub type Metrics = Map<String, Value>;

/// All that a step may touch while it runs.
pub struct Job<'a> {
    /// By [`crate::Input::name`]: a file or a folder, as the output that it comes from has it.
    pub inputs: BTreeMap<String, PathBuf>,
    /// The inputs' digests, as [`crate::Stage::forecast`] gets them.
    pub key_inputs: Value,
    /// By setting and written name, and then by the name of each file that it stands for.
    pub local_files: BTreeMap<(String, String), BTreeMap<String, PathBuf>>,
    /// An empty folder, which is published if the step succeeds.
    pub output: &'a Path,
    pub saved_state: &'a dyn SavedState,
    pub machine: &'a Machine,
    pub progress: &'a dyn Progress,
    pub stop: &'a AtomicBool,
    pub free_bytes: Option<u64>,
}

impl Job<'_> {
    /// An input that the stage declared.
    pub fn input(&self, name: &str) -> &Path {
        &self.inputs[name]
    }

    /// A file that the stage declared, or the files of such a folder or pattern.
    pub fn local_files(&self, setting: &str, written: &str) -> &BTreeMap<String, PathBuf> {
        &self.local_files[&(setting.to_owned(), written.to_owned())]
    }

    pub fn one_local_file(&self, setting: &str, written: &str) -> Result<&Path> {
        let path = self
            .local_files(setting, written)
            .get(written)
            .map(PathBuf::as_path);
        path.ok_or_else(|| {
            Error::usage(format!(
                "{setting}: {written} is a folder or a pattern, and not one file"
            ))
        })
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.output.join(name);
        fs::write(&path, contents).writing(&path)
    }

    pub fn stop_requested(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// For work that has nothing to save.
    pub fn stop_if_requested(&self) -> Result<()> {
        if self.stop_requested() {
            Err(Error::interrupted("interrupted"))
        } else {
            Ok(())
        }
    }

    /// Refuses to start work that will clearly not fit on the store's disk.
    pub fn require_space(&self, bytes: u64, remedy: &str) -> Result<()> {
        match self.free_bytes {
            Some(free) if free < bytes => Err(Error::failure(format!(
                "needs at least {} on the store's disk, which has {} free",
                words::size(bytes),
                words::size(free)
            ))
            .remedy(format!(
                "free space with `pipe gc`, use a --store on a larger disk{remedy}"
            ))),
            _ => Ok(()),
        }
    }
}

/// What a step tells of its run. It is kept in the record, never in the output.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// One line for a person.
    pub summary: String,
    /// Facts about the result.
    pub metrics: Metrics,
    /// Counts and rates of this run, which are zero for a later run that finds the step cached.
    #[serde(rename = "effort")]
    pub throughput: Metrics,
    /// Runtime settings and choices, such as threads and precision.
    pub runtime: Metrics,
    /// Work done in the stage's own unit, by which estimates of time are scaled.
    pub work: Option<u64>,
    pub resumed: bool,
}

impl Outcome {
    pub fn new(summary: impl Into<String>) -> Self {
        Self {
            summary: summary.into(),
            ..Self::default()
        }
    }

    pub fn metric(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.metrics.insert(name.to_owned(), value.into());
        self
    }

    pub fn throughput(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.throughput.insert(name.to_owned(), value.into());
        self
    }

    pub fn runtime(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.runtime.insert(name.to_owned(), value.into());
        self
    }
}
