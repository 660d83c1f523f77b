//! One job as the submitting side sees it: its files, and what Slurm says of it.

use std::path::PathBuf;

use serde::Serialize;

use super::job_files::{JobReport, JobSpec, LOOKUP_CACHE_TIME};
use super::log::LogTail;
use super::slurm::{QueueEntry, SlurmState};

/// How a submitted step stands, in the words of `pipe status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    /// The step got no job.
    Unsubmitted,
    /// The job waits for other jobs.
    Waits,
    /// The job waits for resources.
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
}

/// A job's state, with the reason for it if there is one to give.
pub struct JobStatus {
    pub state: JobState,
    pub reason: Option<String>,
}

impl JobStatus {
    /// Returns a status that needs no explanation.
    pub fn plain(state: JobState) -> Self {
        Self {
            state,
            reason: None,
        }
    }

    /// Returns a status with its explanation.
    pub fn because(state: JobState, reason: impl Into<String>) -> Self {
        Self {
            state,
            reason: Some(reason.into()),
        }
    }
}

/// What is known of one job.
pub struct Job {
    pub spec: JobSpec,
    pub report: Option<JobReport>,
    /// It is unset if Slurm has forgotten the job, or was not asked.
    pub queue_entry: Option<QueueEntry>,
    pub log: PathBuf,
}

impl Job {
    /// Returns the job's id in Slurm.
    pub fn id(&self) -> Option<&str> {
        match &self.queue_entry {
            Some(entry) => Some(&entry.id),
            None => self.spec.id.as_deref(),
        }
    }

    /// Says whether Slurm has ever started the job, which is when it makes the log.
    pub fn has_begun(&self) -> bool {
        self.log.exists()
    }

    /// Says whether the job has reported success or failure.
    pub fn has_reported_its_end(&self) -> bool {
        matches!(
            self.report,
            Some(JobReport::Done { .. } | JobReport::Failed { .. })
        )
    }

    /// Says whether the job is queued or running.
    pub fn is_live(&self) -> bool {
        let is_in_queue = self.slurm_state().is_some_and(|state| !state.has_ended());
        is_in_queue && !self.has_reported_its_end()
    }

    /// Says whether Slurm is stopping the job's processes. It does not show yet whether the job
    /// ends or is requeued.
    pub fn is_being_stopped(&self) -> bool {
        self.is_live() && self.slurm_state() == Some(&SlurmState::Completing)
    }

    /// Says whether the job has just ended without a sign of failure, so that NFS may still be
    /// hiding its report.
    pub fn report_may_be_hidden(&self) -> bool {
        if self.has_reported_its_end() || self.is_live() || self.spec.cancelled {
            return false;
        }
        let log = LogTail::read(&self.log);
        let is_recent = |age| age < LOOKUP_CACHE_TIME;
        match self.slurm_state() {
            // The log may be hidden too.
            Some(state) => *state == SlurmState::Completed && log.age.is_none_or(is_recent),
            None => {
                let shows_trouble = log.failure(None).is_some() || log.is_cancelled();
                log.age.is_some_and(is_recent) && !shows_trouble
            }
        }
    }

    /// Explains why the job ended without a report.
    pub fn status_without_report(&self) -> JobStatus {
        let log = LogTail::read(&self.log);
        let slurm_state = self.slurm_state();
        if let Some(failure) = log.failure(slurm_state) {
            return JobStatus::because(JobState::Failed, failure);
        }

        let is_cancelled = slurm_state == Some(&SlurmState::Cancelled) || log.is_cancelled();
        let left_the_queue_unstarted = slurm_state.is_none() && !self.has_begun();
        if is_cancelled || left_the_queue_unstarted {
            return JobStatus::because(JobState::Cancelled, "by scancel or by Slurm");
        }

        let mut reason = "it ended without a report, as a killed job does".to_owned();
        if let Some(line) = log.last_line() {
            reason += &format!("; its log ends with: {line}");
        }
        JobStatus::because(JobState::Failed, reason)
    }

    fn slurm_state(&self) -> Option<&SlurmState> {
        self.queue_entry.as_ref().map(|entry| &entry.state)
    }
}
