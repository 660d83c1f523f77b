//! The stored record of which steps of one run were submitted, and under which definition hashes.

use std::collections::BTreeSet;

use pipe_hash::Digest;
use pipe_messages::Result;
use pipe_store::{Lease, Run};
use serde::{Deserialize, Serialize};

use super::job::Job;
use super::job_files::JobReport;
use super::jobs::Jobs;

/// The last time that one run was submitted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Submission {
    /// The run's entry in the history, as it was at that time.
    pub run: Run,
    /// It is the same for all variants and seeds of one command, and later than that of every
    /// command before.
    pub(super) time: f64,
    pub(super) steps: Vec<SubmittedStep>,
    /// Whether it has every step of its pipeline.
    pub(super) is_whole: bool,
    pub(super) cancelled: bool,
}

/// One step of a [`Submission`].
#[derive(Clone, Serialize, Deserialize)]
pub struct SubmittedStep {
    pub name: String,
    pub stage: String,
    #[serde(rename = "recipe")]
    pub definition_hash: Digest,
    /// The step's key, if it was cached and so needed no job.
    pub cached: Option<Digest>,
    /// Why the step got no job, although it needed one.
    pub refusal: Option<String>,
}

impl Submission {
    pub(super) fn save(&self, lease: &Lease) -> Result<()> {
        lease.save_submission(&self.run.id, self)
    }

    /// Returns the definition hashes of the steps that got a job.
    pub(super) fn job_hashes(&self) -> impl Iterator<Item = Digest> {
        self.steps
            .iter()
            .filter(|step| step.cached.is_none() && step.refusal.is_none())
            .map(|step| step.definition_hash)
    }

    /// Returns the definition hashes of its live jobs. A job that a later command made for the same
    /// step is not its.
    pub(super) fn live_job_hashes(&self, jobs: &Jobs) -> BTreeSet<Digest> {
        let is_own_and_live = |job: &Job| job.is_live() && job.spec.time <= self.time;
        self.job_hashes()
            .filter(|&hash| jobs.get(hash).is_some_and(is_own_and_live))
            .collect()
    }

    pub(super) fn has_live_job(&self, jobs: &Jobs) -> bool {
        !self.live_job_hashes(jobs).is_empty()
    }
}

impl SubmittedStep {
    /// Returns the step's key if the step is done.
    pub fn key(&self, jobs: &Jobs) -> Option<Digest> {
        if self.cached.is_some() {
            return self.cached;
        }
        match jobs.get(self.definition_hash)?.report {
            Some(JobReport::Done { key }) => Some(key),
            _ => None,
        }
    }
}
