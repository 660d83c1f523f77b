//! What a run tells its caller, while it goes on and when it has ended.

use std::collections::BTreeMap;

use pipe_hash::Digest;
use pipe_messages::{Error, Progress};
use pipe_store::Record;

use crate::graph::Step;
use crate::plan::Planned;

/// Is told when steps start and end, so that it can show that to the user.
pub trait Observer: Sync {
    /// Is called just before a step runs, and returns the receiver of that step's progress.
    ///
    /// A step can start more than once, if one of its inputs turns out to be damaged.
    fn started(&self, planned: &Planned) -> Box<dyn Progress + Send + '_>;

    /// Is called before files may be fetched for a step, from its hosted source or a remote. It returns
    /// the receiver of that progress.
    fn fetching(&self, step: &Step) -> Box<dyn Progress + Send + '_>;

    /// Is called when a step has run, has failed, or has been found in the cache.
    fn ended(&self, report: &StepReport);
}

/// How a step ended.
#[derive(Clone)]
pub enum Status {
    /// The store already had its result.
    Cached(Record),
    /// It ran. The record has the outcome and the time of this run.
    Ran(Record),
    /// It failed, or a signal interrupted it.
    Failed(Error),
}

/// The end of one step.
#[derive(Clone)]
pub struct StepReport<'a> {
    /// The step itself.
    pub step: &'a Step,
    /// The step's key.
    pub key: Digest,
    /// How it ended.
    pub status: Status,
}

impl StepReport<'_> {
    /// Returns the step's record, unless it failed.
    pub fn record(&self) -> Option<&Record> {
        match &self.status {
            Status::Cached(record) | Status::Ran(record) => Some(record),
            Status::Failed(_) => None,
        }
    }
}

/// The end of a run.
pub struct RunReport<'a> {
    /// The run's id in the history.
    pub id: String,
    /// How each step ended, by its index in the pipeline. A step that was never reached is left
    /// out.
    pub steps: BTreeMap<usize, StepReport<'a>>,
    /// Why the run is not complete, if it is not. This only names the steps that failed; their own
    /// errors are in `steps`.
    pub error: Option<Error>,
}
