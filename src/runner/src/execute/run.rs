//! Runs one pipeline in this process, and says how the run ended.

use std::collections::BTreeMap;
use std::thread;

use pipe_messages::{Error, ErrorKind, Result};
use pipe_store::RunStatus;

use super::execution::Execution;
use super::journal::Journal;
use super::report::{Observer, RunReport, Status, StepReport};
use super::scheduler::Scheduler;
use crate::plan::{Planner, is_complete};

impl<'a> Execution<'a> {
    /// Runs the selected steps that are not cached, and tells `observer` when they start and end.
    ///
    /// A step's failure stops only the steps that depend on it, and is returned in the report.
    /// This function itself fails if the run cannot be planned, or the store cannot be used.
    pub fn run(&self, observer: &dyn Observer) -> Result<RunReport<'a>> {
        let lease = match self.store.lease() {
            Ok(lease) => lease,
            Err(error) => return self.report_if_cached(observer)?.ok_or(error),
        };
        let planner_for = |steps| Planner::new(self.pipeline, self.store, steps, Some(&lease));
        let planner = planner_for(&self.selection)?.with_remote(self.remote.as_ref())?;
        let whole_planner = self.part_of.as_ref().map(planner_for).transpose()?;
        let run_planner = whole_planner.as_ref().unwrap_or(&planner);
        let mut journal = Journal::new(self.pipeline, self.store, &lease, run_planner)?;

        let mut scheduler = Scheduler::new(self, observer, &lease, planner);
        let last_plan = thread::scope(|threads| scheduler.run_steps(threads, &mut journal))?;
        let steps = scheduler.reports;

        journal.note_failures(steps.values());

        let mut error = summarise_failures(&steps);
        let status = if error.is_some() {
            RunStatus::Failed
        } else if is_complete(&last_plan) {
            journal.end_of(self.part_of.as_ref().unwrap_or(&self.selection))
        } else {
            error = Some(Error::interrupted("interrupted; the work so far is saved"));
            RunStatus::Interrupted
        };
        let saved = match whole_planner {
            Some(whole) => whole
                .plan()
                .and_then(|plan| journal.save_after_job(status, &plan)),
            None => journal.save(status),
        };
        Ok(RunReport {
            id: journal.run.id,
            steps,
            // A step's failure, such as a full disk, says more than the failure to note it.
            error: error.or(saved.err()),
        })
    }

    /// Reports the run without writing to the store, if all its steps are cached. This lets a
    /// read-only store serve its results.
    fn report_if_cached(&self, observer: &dyn Observer) -> Result<Option<RunReport<'a>>> {
        let planner = Planner::new(self.pipeline, self.store, &self.selection, None)?;
        let plan = planner.plan()?;
        if !is_complete(&plan) {
            return Ok(None);
        }
        let mut steps = BTreeMap::new();
        for planned in plan {
            let record = planned.record.expect("a complete plan has every record");
            let report = StepReport {
                step: planned.step,
                key: record.key(),
                status: Status::Cached(record),
            };
            observer.ended(&report);
            steps.insert(planned.index, report);
        }
        Ok(Some(RunReport {
            id: planner.to_run().id,
            steps,
            error: None,
        }))
    }
}

/// Returns an error that names the failed steps, if there are any. It has the kind of the first
/// one's error. An interruption does not count as a failure.
fn summarise_failures(reports: &BTreeMap<usize, StepReport>) -> Option<Error> {
    let mut names = Vec::new();
    let mut kinds = Vec::new();
    for report in reports.values() {
        if let Status::Failed(error) = &report.status
            && error.kind != ErrorKind::Interrupted
        {
            names.push(report.step.name.as_str());
            kinds.push(error.kind);
        }
    }
    let kind = *kinds.first()?;
    Some(Error::new(kind, format!("{} failed", names.join(" and "))))
}
