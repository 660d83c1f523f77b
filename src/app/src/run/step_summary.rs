//! What became of one step, whether it ran here or was submitted to a cluster.

use std::path::PathBuf;

use pipe_contract::Metrics;
use pipe_hash::Digest;
use pipe_messages::Error;
use pipe_runner::{Pipeline, Status, Step};
use pipe_store::{Presence, Record, Store};

/// One step of one run.
pub struct StepSummary {
    /// The step's name.
    pub name: String,
    /// The name of the step's stage.
    pub stage: &'static str,
    /// The id of the run in the history.
    pub run_id: String,
    /// The run's variant, unless it is the base pipeline.
    pub variant: Option<String>,
    /// The run's seed, if the command chose one.
    pub seed: Option<u64>,
    /// The variant and seed in words.
    pub label: String,
    /// The step's key. It is unset while it depends on a step that has yet to run.
    pub key: Option<Digest>,
    /// What became of the step.
    pub outcome: StepOutcome,
}

/// How far a command took a step.
pub enum StepOutcome {
    /// The step has a result.
    Finished(FinishedStep),
    /// The step failed, or was interrupted.
    Failed(Error),
    /// A Slurm job will run the step.
    Submitted {
        /// The job's id in Slurm.
        job: String,
        origin: JobOrigin,
        /// Where the job will write its log.
        log: PathBuf,
    },
}

/// The result of a step.
pub struct FinishedStep {
    /// Whether this command made the result, or found it.
    pub origin: ResultOrigin,
    /// The step's metrics and its throughput. The throughput of a cached step is zero.
    pub metrics: Metrics,
    /// The runtime options that the result was made with, such as threads and precision.
    pub runtime: Metrics,
    /// How long this command spent on the step.
    pub seconds: f64,
    /// The folder of the step's output, unless `gc` has removed it.
    pub folder: Option<PathBuf>,
}

/// Where a step's result came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultOrigin {
    /// It was in the store already.
    Cached,
    /// The step ran from its start.
    Ran,
    /// The step went on from work that an earlier run had saved.
    Resumed,
}

/// Where a step's job came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobOrigin {
    /// It was submitted for this step.
    New,
    /// An earlier command submitted it.
    Earlier,
    /// It also serves a step that this command has listed already.
    Shared,
}

impl StepSummary {
    pub(crate) fn new(
        pipeline: &Pipeline,
        step: &Step,
        run_id: &str,
        key: Option<Digest>,
        outcome: StepOutcome,
    ) -> Self {
        Self {
            name: step.name.clone(),
            stage: step.kind.name,
            run_id: run_id.to_owned(),
            variant: pipeline.variant().map(str::to_owned),
            seed: pipeline.seed(),
            label: pipeline.label(),
            key,
            outcome,
        }
    }
}

impl StepOutcome {
    pub(crate) fn of_status(status: &Status, store: &Store) -> Self {
        match status {
            Status::Cached(record) => Self::Finished(FinishedStep::cached(record, store)),
            Status::Ran(record) => Self::Finished(FinishedStep::ran(record, store)),
            Status::Failed(error) => Self::Failed(error.clone()),
        }
    }
}

impl FinishedStep {
    /// Describes a result that this command made.
    pub(crate) fn ran(record: &Record, store: &Store) -> Self {
        let outcome = &record.outcome;
        let origin = if outcome.resumed {
            ResultOrigin::Resumed
        } else {
            ResultOrigin::Ran
        };
        let mut metrics = outcome.metrics.clone();
        metrics.extend(outcome.throughput.clone());
        let is_collected = matches!(store.presence(record), Presence::Collected);
        Self {
            origin,
            metrics,
            runtime: outcome.runtime.clone(),
            seconds: record.seconds,
            folder: (!is_collected).then(|| store.object_path(record.output)),
        }
    }

    /// Describes a result that this command found in the store, and so did no work for.
    pub(crate) fn cached(record: &Record, store: &Store) -> Self {
        let mut step = Self::ran(record, store);
        step.origin = ResultOrigin::Cached;
        step.seconds = 0.0;
        for name in record.outcome.throughput.keys() {
            step.metrics.insert(name.clone(), 0.into());
        }
        step
    }
}
