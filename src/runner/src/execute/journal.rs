//! Keeps a run's entry in the history, and its pipeline's latest state, up to date.

use pipe_messages::{ErrorKind, Result};
use pipe_store::{Latest, Lease, Run, RunStatus, StepAttempt, Store};

use super::report::{Status, StepReport};
use crate::graph::Step;
use crate::pipeline::Pipeline;
use crate::plan::{Planned, Planner, Selection, is_complete};

/// Writes the history of one run.
pub struct Journal<'a> {
    pipeline: &'a Pipeline,
    store: &'a Store,
    lease: &'a Lease<'a>,
    /// The pipeline's latest state, as it was last saved.
    latest: Latest,
    /// The run's entry, which [`Self::save`] writes.
    pub run: Run,
}

impl<'a> Journal<'a> {
    /// Begins the entry for a run of the steps that `planner` has selected.
    pub fn new(
        pipeline: &'a Pipeline,
        store: &'a Store,
        lease: &'a Lease<'a>,
        planner: &Planner,
    ) -> Result<Self> {
        let mut run = planner.to_run();
        // A run of only some steps keeps what an earlier attempt knew about the others.
        if let Some(earlier) = store.run(&run.id)? {
            run.steps = earlier.steps;
            run.outputs = earlier.outputs;
            run.scores = earlier.scores;
            run.attempts = earlier.attempts;
        }
        Ok(Self {
            pipeline,
            store,
            lease,
            latest: planner.latest.clone(),
            run,
        })
    }

    /// Notes the keys and results in a plan, and saves the pipeline's latest state if it changed.
    pub fn note(&mut self, plan: &[Planned]) -> Result<()> {
        let mut latest = self.latest.clone();
        // A step that was removed from the pipeline must not keep its output from `gc`.
        let tables = &self.pipeline.definition.tables;
        latest.attempted.retain(|name, _| tables.contains_key(name));
        for planned in plan {
            self.note_step(planned, &mut latest);
        }
        if latest != self.latest {
            let name = self.pipeline.identity.latest_name();
            self.lease.save_latest(&name, &latest)?;
            self.latest = latest;
        }
        Ok(())
    }

    fn note_step(&mut self, planned: &Planned, latest: &mut Latest) {
        let name = &planned.step.name;
        let Some(trace) = planned.trace() else {
            return;
        };
        self.run.steps.insert(name.clone(), trace);
        latest.attempted.insert(name.clone(), trace);

        let Some(record) = &planned.record else {
            return;
        };
        self.run.outputs.insert(name.clone(), record.output);
        if let Some(attempt) = self.run.attempts.get_mut(name) {
            attempt.error = None;
        }
        latest.finished.insert(name.clone(), trace.key);
        if record.outcome.work != Some(0) {
            latest.timed.insert(name.clone(), trace.key);
        }
        if planned.step.stage.makes_scores() {
            let scores = record.outcome.metrics.clone();
            self.run.scores.insert(name.clone(), scores);
        }
    }

    /// Notes why a step is about to run.
    pub fn note_start(&mut self, planned: &Planned) {
        let attempt = StepAttempt {
            reasons: planned.rerun_reasons(),
            ..StepAttempt::default()
        };
        self.run.attempts.insert(planned.step.name.clone(), attempt);
    }

    /// Notes that a step which was about to run turned out to be cached.
    pub fn forget_start(&mut self, step: &Step) {
        self.run.attempts.remove(&step.name);
    }

    /// Notes the error of each step that failed.
    pub fn note_failures<'r>(&mut self, reports: impl Iterator<Item = &'r StepReport<'r>>) {
        for report in reports {
            if let Status::Failed(error) = &report.status {
                let attempt = self.run.attempts.entry(report.step.name.clone());
                let attempt = attempt.or_default();
                attempt.error = Some(error.message.clone());
                attempt.interrupted = error.kind == ErrorKind::Interrupted;
            }
        }
    }

    /// Returns the status of a run in which every selected step has a result. It is partial if
    /// some other step has none.
    pub fn end_of(&self, selection: &Selection) -> RunStatus {
        if selection.until.is_empty() || self.is_every_step_cached().unwrap_or(false) {
            RunStatus::Done
        } else {
            RunStatus::Partial
        }
    }

    fn is_every_step_cached(&self) -> Result<bool> {
        let every_step = Selection::default();
        let planner = Planner::new(self.pipeline, self.store, &every_step, Some(self.lease))?;
        Ok(is_complete(&planner.plan()?))
    }

    /// Writes the run's entry with the given status.
    pub fn save(&mut self, status: RunStatus) -> Result<()> {
        self.run.status = status;
        self.lease.save_run(&self.run)
    }

    /// Writes the run's entry at the end of one of its cluster jobs, given the whole run's plan.
    /// The job's `status` becomes the run's only if the job failed or was the last one.
    pub fn save_after_job(&mut self, status: RunStatus, whole_plan: &[Planned]) -> Result<()> {
        self.note(whole_plan)?;
        let mut status_so_far = RunStatus::Partial;
        if let Some(stored) = self.store.run(&self.run.id)? {
            self.run.started = stored.started;
            status_so_far = stored.status;
            // Other jobs of the run may have ended in the meantime.
            for (step, attempt) in stored.attempts {
                self.run.attempts.entry(step).or_insert(attempt);
            }
        }
        if status == RunStatus::Failed || is_complete(whole_plan) {
            self.save(status)
        } else {
            self.save(status_so_far)
        }
    }
}
