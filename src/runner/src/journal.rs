//! Keeps a run's entry in the history, and its pipeline's latest state, up to date while it goes on.

use pipe_messages::Result;
use pipe_store::{Latest, Lease, Run, RunStatus, Store};

use crate::{Pipeline, Planned, Planner, Selection};

pub struct Journal<'a> {
    lease: &'a Lease<'a>,
    pipeline: &'a Pipeline,
    store: &'a Store,
    latest: Latest,
    pub run: Run,
}

impl<'a> Journal<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        store: &'a Store,
        lease: &'a Lease<'a>,
        planner: &Planner,
    ) -> Result<Self> {
        let (mut run, latest) = (planner.to_run(), planner.latest.clone());
        // A run of some steps leaves what is known of the others.
        if let Some(earlier) = store.run(&run.id)? {
            (run.steps, run.outputs, run.scores) = (earlier.steps, earlier.outputs, earlier.scores);
        }
        Ok(Self {
            lease,
            pipeline,
            store,
            latest,
            run,
        })
    }

    pub fn note(&mut self, plan: &[Planned]) -> Result<()> {
        let mut latest = self.latest.clone();
        latest
            .attempted
            .retain(|name, _| self.pipeline.position(name).is_ok());
        for planned in plan {
            let name = &planned.step.name;
            let Some(trace) = planned.trace() else {
                continue;
            };
            self.run.steps.insert(name.clone(), trace);
            latest.attempted.insert(name.clone(), trace);
            if let Some(record) = &planned.record {
                self.run.outputs.insert(name.clone(), record.output);
                latest.finished.insert(name.clone(), trace.key);
                latest
                    .timed
                    .extend((record.outcome.work != Some(0)).then(|| (name.clone(), trace.key)));
                let scores = planned
                    .step
                    .stage
                    .makes_scores()
                    .then(|| (name.clone(), record.outcome.metrics.clone()));
                self.run.scores.extend(scores);
            }
        }
        if latest != self.latest {
            self.lease.save_latest(&self.pipeline.lineage(), &latest)?;
            self.latest = latest;
        }
        Ok(())
    }

    /// The status of a run in which every selected step has a result.
    pub fn end_of(&self, selection: &Selection) -> RunStatus {
        let is_all_cached = || {
            let planner = Planner::new(
                self.pipeline,
                self.store,
                &Selection::default(),
                Some(self.lease),
            );
            planner
                .and_then(|all| all.plan())
                .is_ok_and(|plan| plan.iter().all(|planned| planned.record.is_some()))
        };
        if selection.until.is_empty() || is_all_cached() {
            RunStatus::Done
        } else {
            RunStatus::Partial
        }
    }

    /// For one of a run's jobs, with the `whole` run's plan. The status changes only if this job fails or is the last.
    pub fn save_piece(&mut self, status: RunStatus, whole: &[Planned]) -> Result<()> {
        self.note(whole)?;
        let decides =
            status == RunStatus::Failed || whole.iter().all(|planned| planned.record.is_some());
        let Some(stored) = self.store.run(&self.run.id)? else {
            return self.save(if decides { status } else { RunStatus::Partial });
        };
        self.run.started = stored.started;
        self.save(if decides { status } else { stored.status })
    }

    pub fn save(&mut self, status: RunStatus) -> Result<()> {
        self.run.status = status;
        self.lease.save_run(&self.run)
    }
}
