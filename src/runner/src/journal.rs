//! Keeps a run's entry in the history, and its pipeline's latest state, up to date while it goes on.

use pipe_contract::Result;
use pipe_store::{Latest, Lease, Run, Store};

use crate::{Pipeline, Planned};

pub struct Journal<'a> {
    lease: &'a Lease<'a>,
    pipeline: &'a Pipeline,
    latest: Latest,
    pub run: Run,
}

impl<'a> Journal<'a> {
    pub fn new(pipeline: &'a Pipeline, store: &Store, lease: &'a Lease<'a>, latest: Latest) -> Result<Self> {
        let mut run = pipeline.to_run(store);
        // A run of some steps leaves what is known of the others.
        if let Some(earlier) = store.run(&run.id)? {
            (run.steps, run.scores) = (earlier.steps, earlier.scores);
        }
        Ok(Self { lease, pipeline, latest, run })
    }

    pub fn note(&mut self, plan: &[Planned]) -> Result<()> {
        let mut latest = self.latest.clone();
        latest.attempted.retain(|name, _| self.pipeline.position(name).is_ok());
        for planned in plan {
            let name = &planned.step.name;
            self.run.scores.remove(name);
            let Some(trace) = planned.trace() else { continue };
            self.run.steps.insert(name.clone(), trace);
            latest.attempted.insert(name.clone(), trace);
            if let Some(record) = &planned.record {
                latest.finished.insert(name.clone(), trace.key);
                latest.timed.extend((record.outcome.work != Some(0)).then(|| (name.clone(), trace.key)));
                let scores = planned.step.stage.makes_scores().then(|| (name.clone(), record.outcome.metrics.clone()));
                self.run.scores.extend(scores);
            }
        }
        if latest != self.latest {
            self.lease.save_latest(&self.pipeline.identity.lineage, &latest)?;
            self.latest = latest;
        }
        Ok(())
    }

    pub fn save(&mut self, status: &str) -> Result<()> {
        self.run.status = status.to_owned();
        self.lease.save_run(&self.run)
    }
}
