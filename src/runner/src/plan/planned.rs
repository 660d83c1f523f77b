//! One step's entry in a plan.

use pipe_store::{Record, StepTrace};

use super::key::Keyed;
use super::reason::Reason;
use crate::graph::Step;

/// What a run would do about a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Its output is in the store.
    Cached,
    /// It has a record, but the store lacks its output. Nothing needs that output, so it need not run.
    Collected,
    /// A remote has its output, which is needed.
    Fetch,
    /// It has to run.
    Run,
    /// Its key depends on a step that has yet to run. It may turn out to be cached.
    Waits,
}

/// A step, with what the store holds for it.
#[derive(Clone)]
pub struct Planned<'a> {
    /// The step's index in the pipeline.
    pub index: usize,
    /// The step itself.
    pub step: &'a Step,
    /// What a run would do about it.
    pub state: State,
    /// Why it runs or waits.
    pub reasons: Vec<Reason>,
    /// Its record, unless it runs or waits.
    pub record: Option<Record>,
    /// Whether a remote has the record, and the store lacks its output.
    pub is_on_remote: bool,
    /// Its keys and inputs, unless it waits.
    pub(crate) keyed: Option<Keyed>,
}

impl Planned<'_> {
    /// Returns why the step runs again, as sentences. A step that has never run has no such reason.
    pub fn rerun_reasons(&self) -> Vec<String> {
        self.reasons
            .iter()
            .filter(|reason| !matches!(reason, Reason::NeverRun))
            .map(Reason::to_string)
            .collect()
    }

    /// Returns the keys of the step and of its saved state, unless it waits.
    pub fn trace(&self) -> Option<StepTrace> {
        self.keyed.as_ref().map(|keyed| keyed.trace)
    }
}

/// Returns whether every step of a plan has a result, so that nothing is left to run.
pub fn is_complete(plan: &[Planned]) -> bool {
    plan.iter().all(|planned| planned.record.is_some())
}
