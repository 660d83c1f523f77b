//! Takes from a remote what a plan counts on.

use std::collections::BTreeSet;

use pipe_hash::Digest;
use pipe_messages::{Progress, Result, words};
use pipe_remote::{Download, Fetched, Remote};
use pipe_store::Lease;

use super::execution::Execution;
use super::report::Observer;
use crate::plan::{Planned, Planner, State};

/// Fetches records, outputs and saved state for one run.
pub struct Fetcher<'a> {
    lease: &'a Lease<'a>,
    observer: &'a dyn Observer,
    /// The keys of the saved states that have been asked for.
    tried: BTreeSet<Digest>,
}

impl<'a> Fetcher<'a> {
    pub fn new(lease: &'a Lease<'a>, observer: &'a dyn Observer) -> Self {
        Self {
            lease,
            observer,
            tried: BTreeSet::new(),
        }
    }

    /// Takes the records that `plan` found on the remote, the outputs that it needs, and the saved
    /// state of the steps that must run. Returns whether the plan still stands.
    pub fn supply(&mut self, planner: &Planner, plan: &[Planned]) -> Result<bool> {
        let Some(remote) = planner.remote else {
            return Ok(true);
        };
        let mut still_stands = true;
        for planned in plan {
            let supplied = self.supply_step(remote, planner, planned);
            supplied.map_err(|error| error.within(&planned.step.name))?;
            still_stands &= planned.state != State::Fetch;
        }
        Ok(still_stands)
    }

    fn supply_step(&mut self, remote: &Remote, planner: &Planner, planned: &Planned) -> Result<()> {
        match (planned.state, &planned.record, planned.trace()) {
            (State::Collected, Some(record), _) => self.lease.adopt_record(record),
            (State::Fetch, Some(record), _) => {
                self.fetch(remote, planned, |download| download.output(record))
            }
            (State::Run, _, Some(trace)) => {
                let key = trace.saved_state;
                if !self.tried.insert(key) || !planner.has_saved_state_on_remote(planned)? {
                    return Ok(());
                }
                self.fetch(remote, planned, |download| download.saved_state(key))
            }
            _ => Ok(()),
        }
    }

    /// Runs one download, and tells the user of it. If the remote's files are unusable, the next plan
    /// computes them here.
    fn fetch(
        &self,
        remote: &Remote,
        planned: &Planned,
        work: impl FnOnce(&mut Download) -> Result<Fetched>,
    ) -> Result<()> {
        let progress = self.observer.fetching(planned.step);
        let progress: &dyn Progress = progress.as_ref();
        let mut download = Download::new(remote, self.lease, progress)?;
        if let Fetched::Missing(problem) | Fetched::Damaged(problem) = work(&mut download)? {
            progress.warn(&format!("{problem}, so it is not used"));
        } else if download.transferred.bytes > 0 {
            let size = words::size(download.transferred.bytes);
            progress.note(&format!("fetched {size} from {}", remote.name()));
        }
        Ok(())
    }
}

impl Execution<'_> {
    /// Takes from the remote all that a cluster's jobs may read, since they do not use it themselves.
    pub fn fetch_for_jobs(&self, observer: &dyn Observer) -> Result<()> {
        if self.remote.is_none() {
            return Ok(());
        }
        let lease = self.store.lease()?;
        let planner = Planner::new(self.pipeline, self.store, &self.selection, Some(&lease))?;
        let planner = planner.with_remote(self.remote.as_ref())?;
        let mut fetcher = Fetcher::new(&lease, observer);
        while !fetcher.supply(&planner, &planner.plan_ahead()?)? {}
        Ok(())
    }
}
