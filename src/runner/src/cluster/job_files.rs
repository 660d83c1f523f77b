//! The files in a job's folder: what the job was asked to do, and how it ended.

use std::collections::BTreeMap;
use std::time::Duration;

use pipe_hash::Digest;
use pipe_store::Run;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Holds the [`JobSpec`].
pub const SPEC_FILE: &str = "ticket.json";
/// Holds the [`JobReport`].
pub const REPORT_FILE: &str = "report.json";
/// Holds the last progress that the job's step made known.
pub const PROGRESS_FILE: &str = "progress.json";
/// Holds the job's stdout and stderr, and Slurm's own remarks.
pub const LOG_FILE: &str = "log.txt";

/// How long an NFS client may still say that a file does not exist after another host has made it.
pub const LOOKUP_CACHE_TIME: Duration = Duration::from_secs(60);

/// The Slurm ids of the jobs that one job waits for, by their definition hashes.
pub type Dependencies = BTreeMap<Digest, String>;

/// All that a job needs to know. Only the submitting side writes it.
#[derive(Clone, Serialize, Deserialize)]
pub struct JobSpec {
    /// The run that the job belongs to. It holds the resolved pipeline, so the pipeline's files may
    /// change meanwhile.
    pub(super) run: Run,
    /// The steps at which the whole run ends. It is empty for a run of every step.
    pub(super) until: Vec<String>,
    /// The name of the one step that the job runs.
    pub step: String,
    /// Whether the step runs even if it is cached.
    pub(super) forced: bool,
    /// The options of the submitting command. The runner passes them on unread.
    pub options: Value,
    /// The number of GPUs on each node.
    pub gpus: u32,
    /// The number of MPI processes on all nodes together.
    pub ranks: u32,
    /// The job's name in Slurm. It identifies the job if its submitter died before it could note
    /// the id.
    pub(super) name: String,
    /// The job's id in Slurm, once `sbatch` has answered.
    pub(super) id: Option<String>,
    /// The time of the submission that made the job.
    pub(super) time: f64,
    /// The resources that the job asked Slurm for, as flags of `sbatch`.
    pub(super) flags: Vec<String>,
    #[serde(rename = "after")]
    pub(super) dependencies: Dependencies,
    /// Whether `pipe cancel` ended the job.
    pub(super) cancelled: bool,
}

/// How a job's last attempt ended. Only the job writes it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobReport {
    /// The step has a result under this key.
    Done { key: Digest },
    /// The step failed, and the job will not try again.
    Failed { reason: String },
    /// The job was interrupted, and asked Slurm to requeue it.
    Stopped {
        /// The number of attempts in a row that saved nothing, or next to nothing.
        #[serde(rename = "fruitless")]
        stalled_attempts: u32,
    },
}
