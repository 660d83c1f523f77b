//! Gathers all that is known of one run: its settings, and what became of each step.

use pipe_contract::Metrics;
use pipe_hash::Digest;
use pipe_messages::{Error, Result};
use pipe_runner::{Pipeline, Step};
use pipe_store::{Presence, Record, Run, RunStatus, Store};
use serde_json::Value;

use crate::housekeeping::list_runs;
use crate::results::{ResultStatus, StepResult, StepResults, run_as_it_stands};

/// One run.
pub struct ShownRun {
    pub run: Run,
    /// How the run stands. It is unset if the pipeline has never run with these settings.
    pub status: Option<RunStatus>,
    pub pins: Vec<String>,
    pub note: Option<String>,
    /// The steps, in the pipeline's order.
    pub steps: Vec<ShownStep>,
}

/// One step of a run.
pub struct ShownStep {
    pub name: String,
    pub stage: &'static str,
    /// Its settings, with the defaults filled in.
    pub settings: Value,
    pub status: StepStatus,
    /// Why the run started it, or else why it has yet to run.
    pub reason: Option<String>,
    pub error: Option<String>,
    /// Which saved work it would go on from.
    pub resumes: Option<String>,
    pub key: Option<Digest>,
    /// The record of its result, whichever run made that.
    pub record: Option<Record>,
    /// Whether the store has the files of that result.
    pub has_files: bool,
}

/// What became of a step in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepStatus {
    /// This run made its result.
    Done,
    /// Another run made its result.
    Cached,
    Running,
    Failed,
    /// A signal or a kill ended it.
    Interrupted,
    /// The run has not reached it.
    NotRun,
}

impl StepStatus {
    /// Returns the word that stands for the status, in JSON and on the screen.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Cached => "cached",
            Self::Running => "running",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::NotRun => "not run",
        }
    }
}

impl ShownRun {
    /// Describes the run that `pipeline` stands for.
    pub fn of(pipeline: &Pipeline, store: &Store) -> Result<Self> {
        let run = run_as_it_stands(pipeline, store)?;
        let listed = list_runs(store, Some(&run.id))?.pop();
        let mut shown = Self {
            status: listed.as_ref().map(|listed| listed.status),
            pins: listed.map(|listed| listed.pins).unwrap_or_default(),
            note: store.note(&run.id)?,
            steps: Vec::new(),
            run,
        };
        // An earlier run can be shown even if the files that it read are gone.
        let planned = StepResults::of(pipeline, store, None).ok();
        for (index, step) in pipeline.steps.iter().enumerate() {
            let planned = planned.as_ref().map(|results| &results.all()[index]);
            let step = shown.describe(pipeline, step, planned, store)?;
            shown.steps.push(step);
        }
        Ok(shown)
    }

    /// Attaches a note to the run, in place of any other. An empty one removes it.
    pub fn set_note(&mut self, note: &str, store: &Store) -> Result<()> {
        if self.status.is_none() {
            let problem = format!("{} has not run with these settings", self.run.pipeline);
            return Err(Error::usage(problem).remedy("name an id from `pipe runs`"));
        }
        store.lease()?.save_note(&self.run.id, note)?;
        self.note = store.note(&self.run.id)?;
        Ok(())
    }

    fn describe(
        &self,
        pipeline: &Pipeline,
        step: &Step,
        planned: Option<&StepResult>,
        store: &Store,
    ) -> Result<ShownStep> {
        let record = store.result(&self.run, &step.name)?;
        let attempt = self.run.attempts.get(&step.name);
        let status = match (&record, attempt) {
            (Some(_), Some(_)) => StepStatus::Done,
            (Some(_), None) => StepStatus::Cached,
            (None, None) => StepStatus::NotRun,
            (None, Some(attempt)) if attempt.interrupted => StepStatus::Interrupted,
            (None, Some(attempt)) if attempt.error.is_some() => StepStatus::Failed,
            (None, Some(_)) if self.status == Some(RunStatus::Running) => StepStatus::Running,
            (None, Some(_)) => StepStatus::Interrupted,
        };

        let pending = planned.filter(|_| record.is_none());
        let is_unfinished = pending.is_some_and(|one| one.status == ResultStatus::Unfinished);
        let summary = pending.map(|pending| pending.summary.clone());
        let reason = match attempt {
            Some(attempt) if attempt.reasons.is_empty() => Some("no earlier result".to_owned()),
            Some(attempt) => Some(attempt.reasons.join("; ")),
            None => summary.clone().filter(|_| !is_unfinished),
        };
        let is_whole = |record| matches!(store.presence(record), Presence::Whole);
        Ok(ShownStep {
            name: step.name.clone(),
            stage: step.kind.name,
            settings: pipeline.settings_of(step),
            status,
            reason,
            error: attempt.and_then(|attempt| attempt.error.clone()),
            resumes: summary.filter(|_| is_unfinished),
            key: self.run.steps.get(&step.name).map(|trace| trace.key),
            has_files: record.as_ref().is_some_and(is_whole),
            record,
        })
    }
}

impl ShownStep {
    /// Returns the metrics of its result, together with the throughput of the run that made it.
    pub fn metrics(&self) -> Metrics {
        let Some(record) = &self.record else {
            return Metrics::new();
        };
        let mut metrics = record.outcome.metrics.clone();
        metrics.extend(record.outcome.throughput.clone());
        metrics
    }
}
