//! Keeps a run's entry in the history, and its pipeline's latest state, up to date while it goes on.

use pipe_contract::Result;
use pipe_store::{Latest, Lease, Run, Store};

use crate::{Pipeline, Planned, Planner};

pub struct Journal<'a> {
    lease: &'a Lease<'a>,
    pipeline: &'a Pipeline,
    latest: Latest,
    pub run: Run,
}

impl<'a> Journal<'a> {
    pub fn new(pipeline: &'a Pipeline, store: &Store, lease: &'a Lease<'a>, planner: &Planner) -> Result<Self> {
        let (mut run, latest) = (planner.to_run(), planner.latest.clone());
        // A run of some steps leaves what is known of the others.
        if let Some(earlier) = store.run(&run.id)? {
            (run.steps, run.outputs, run.scores) = (earlier.steps, earlier.outputs, earlier.scores);
        }
        Ok(Self { lease, pipeline, latest, run })
    }

    pub fn note(&mut self, plan: &[Planned]) -> Result<()> {
        let mut latest = self.latest.clone();
        latest.attempted.retain(|name, _| self.pipeline.position(name).is_ok());
        for planned in plan {
            let name = &planned.step.name;
            let Some(trace) = planned.trace() else { continue };
            self.run.steps.insert(name.clone(), trace);
            latest.attempted.insert(name.clone(), trace);
            if let Some(record) = &planned.record {
                self.run.outputs.insert(name.clone(), record.output);
                latest.finished.insert(name.clone(), trace.key);
                latest.timed.extend((record.outcome.work != Some(0)).then(|| (name.clone(), trace.key)));
                let scores = planned.step.stage.makes_scores().then(|| (name.clone(), record.outcome.metrics.clone()));
                self.run.scores.extend(scores);
            }
        }
        if latest != self.latest {
            self.lease.save_latest(&self.pipeline.lineage(), &latest)?;
            self.latest = latest;
        }
        Ok(())
    }

    pub fn save(&mut self, status: &str) -> Result<()> {
        self.run.status = status.to_owned();
        self.lease.save_run(&self.run)
    }
}
