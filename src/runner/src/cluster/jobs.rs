//! A set of jobs. A job's status depends on the jobs that it waits for, so it is worked out here.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use pipe_hash::Digest;
use pipe_messages::Result;
use pipe_store::Store;

use super::job::{Job, JobState, JobStatus};
use super::job_files::{Dependencies, JobReport, JobSpec, LOG_FILE, REPORT_FILE, SPEC_FILE};
use super::slurm::{self, QueueEntry, SlurmState};

/// Jobs by their definition hashes.
pub struct Jobs {
    by_hash: BTreeMap<Digest, Job>,
}

impl Jobs {
    /// Reads the jobs' files, and does not ask Slurm. A definition hash that has no job is left
    /// out.
    pub fn read_files(store: &Store, definition_hashes: &BTreeSet<Digest>) -> Result<Self> {
        let mut by_hash = BTreeMap::new();
        for &hash in definition_hashes {
            let Some(spec) = store.job_file(hash, SPEC_FILE)? else {
                continue;
            };
            let job = Job {
                spec,
                report: store.job_file(hash, REPORT_FILE)?,
                queue_entry: None,
                log: store.job_folder(hash).join(LOG_FILE),
            };
            by_hash.insert(hash, job);
        }
        Ok(Self { by_hash })
    }

    /// Reads the jobs' files, and asks Slurm about the jobs that have not reported their end.
    pub fn read(store: &Store, definition_hashes: &BTreeSet<Digest>) -> Result<Self> {
        let mut jobs = Self::read_files(store, definition_hashes)?;
        let unfinished = jobs.iter().filter(|job| !job.has_reported_its_end());
        let names: Vec<&str> = unfinished.map(|job| job.spec.name.as_str()).collect();
        let queue = slurm::queue(&names)?;

        for (&hash, job) in &mut jobs.by_hash {
            if job.has_reported_its_end() {
                continue;
            }
            job.queue_entry = find_entry(&queue, &job.spec).cloned();
            // A job reports before it ends, so one that has just left the queue has a report by
            // now. Opening its folder makes most NFS clients notice the change there, and forget
            // that the report was missing.
            drop(fs::read_dir(store.job_folder(hash)));
            job.report = store.job_file(hash, REPORT_FILE)?;
        }
        Ok(jobs)
    }

    /// Returns the job that is filed under a definition hash.
    pub fn get(&self, definition_hash: Digest) -> Option<&Job> {
        self.by_hash.get(&definition_hash)
    }

    /// Returns the job that is filed under a definition hash, for changing.
    pub fn get_mut(&mut self, definition_hash: Digest) -> Option<&mut Job> {
        self.by_hash.get_mut(&definition_hash)
    }

    /// Files a job under a definition hash, in place of any earlier one.
    pub fn insert(&mut self, definition_hash: Digest, job: Job) {
        self.by_hash.insert(definition_hash, job);
    }

    /// Iterates over the jobs in the order of their definition hashes.
    pub fn iter(&self) -> impl Iterator<Item = &Job> {
        self.by_hash.values()
    }

    /// Returns the job that keeps `job` from ever starting, even if Slurm has yet to notice.
    pub fn failed_dependency<'a>(&'a self, job: &'a Job) -> Option<&'a Job> {
        for (&hash, awaited_id) in &job.spec.dependencies {
            let Some(dependency) = self.get(hash) else {
                continue;
            };
            let is_done = matches!(dependency.report, Some(JobReport::Done { .. }));
            // Another id means that the awaited job has been replaced.
            let is_awaited_job = dependency.id() == Some(awaited_id);
            if is_done || (is_awaited_job && dependency.report_may_be_hidden()) {
                continue;
            }
            if let Some(root_cause) = self.failed_dependency(dependency) {
                return Some(root_cause);
            }
            if !dependency.is_live() || !is_awaited_job {
                return Some(dependency);
            }
        }
        None
    }

    /// Returns those of the job's dependencies that have yet to end.
    pub fn live_dependencies(&self, job: &Job) -> Dependencies {
        let mut dependencies = job.spec.dependencies.clone();
        dependencies.retain(|&hash, _| self.get(hash).is_some_and(Job::is_live));
        dependencies
    }

    /// Works out how a job stands from its report, its log, Slurm's queue and its dependencies.
    pub fn status(&self, job: &Job) -> JobStatus {
        match &job.report {
            Some(JobReport::Done { .. }) => return JobStatus::plain(JobState::Done),
            Some(JobReport::Failed { reason }) => {
                return JobStatus::because(JobState::Failed, reason);
            }
            Some(JobReport::Stopped { .. }) | None => {}
        }
        if job.spec.cancelled {
            return JobStatus::because(JobState::Cancelled, "by `pipe cancel`");
        }
        if !job.is_live() && job.spec.id.is_none() {
            return JobStatus::plain(JobState::Unsubmitted);
        }
        if job.report_may_be_hidden() {
            let reason = "it has ended, and its report has yet to show on this host";
            return JobStatus::because(JobState::Running, reason);
        }
        if let Some(dependency) = self.failed_dependency(job)
            && !job.has_begun()
        {
            let reason = format!("it needs {}, which did not finish", dependency.spec.step);
            return JobStatus::because(JobState::Cancelled, reason);
        }

        let Some(entry) = &job.queue_entry else {
            return job.status_without_report();
        };
        match &entry.state {
            SlurmState::Running => JobStatus::plain(JobState::Running),
            SlurmState::Pending => self.pending_status(job, &entry.reason),
            SlurmState::Completing => JobStatus::because(JobState::Running, "completing"),
            SlurmState::OtherLive(name) => {
                JobStatus::because(JobState::Running, name.to_lowercase())
            }
            _ended => job.status_without_report(),
        }
    }

    fn pending_status(&self, job: &Job, slurm_reason: &str) -> JobStatus {
        // Slurm gives a reason only once it has tried to schedule the job.
        if !self.live_dependencies(job).is_empty() {
            return JobStatus::plain(JobState::Waits);
        }
        match slurm_reason {
            "BeginTime" if job.has_begun() => JobStatus::because(JobState::Queued, "requeued"),
            "None" | "Dependency" => JobStatus::plain(JobState::Queued),
            "PartitionConfig" | "PartitionNodeLimit" | "PartitionTimeLimit" => {
                let reason = format!("{slurm_reason}: it asks for more than its partition gives");
                JobStatus::because(JobState::Queued, reason)
            }
            _ => JobStatus::because(JobState::Queued, slurm_reason),
        }
    }
}

/// Finds a job in the queue. Earlier jobs for the same step have the same name, so the id decides
/// if it is known.
fn find_entry<'a>(queue: &'a [QueueEntry], spec: &JobSpec) -> Option<&'a QueueEntry> {
    let mut namesakes = queue.iter().filter(|entry| entry.name == spec.name);
    match &spec.id {
        Some(id) => namesakes.find(|entry| entry.id == *id),
        None => namesakes.find(|entry| !entry.state.has_ended()),
    }
}
