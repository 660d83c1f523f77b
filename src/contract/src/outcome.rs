//! What a stage reports about a successful run.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Named facts, as they appear in a command's JSON output.
pub type Metrics = Map<String, Value>;

/// A step's report on its run. It is stored in the step's record and not among its files, so it
/// may hold timings and other facts that differ between runs.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// One line that tells a person what the step made.
    pub summary: String,
    /// Facts about the result, such as a number of sentences or a score.
    pub metrics: Metrics,
    /// Counts and rates of the work that this run did. A later run that finds the step cached
    /// reports them as zero.
    #[serde(rename = "effort")]
    pub throughput: Metrics,
    /// The options that this run used and that are not in the key, such as threads and precision.
    pub runtime: Metrics,
    /// The amount of work done, in a unit of the stage's choice, such as updates. A run that did
    /// none is not used to estimate the time of later runs.
    pub work: Option<u64>,
    /// Whether the run started from saved state.
    pub resumed: bool,
}

impl Outcome {
    /// Returns an outcome that has only a summary.
    pub fn new(summary: impl Into<String>) -> Self {
        Self {
            summary: summary.into(),
            ..Self::default()
        }
    }

    /// Adds a fact about the result.
    pub fn metric(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.metrics.insert(name.to_owned(), value.into());
        self
    }

    /// Adds a count or a rate of the work that this run did.
    pub fn throughput(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.throughput.insert(name.to_owned(), value.into());
        self
    }

    /// Adds an option that this run used and that is not in the key.
    pub fn runtime(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.runtime.insert(name.to_owned(), value.into());
        self
    }
}
