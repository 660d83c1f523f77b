//! Reports how the submitted runs of a store stand, and cancels them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use pipe_hash::Digest;
use pipe_messages::Result;
use pipe_store::{Record, Run, RunStatus, Store};

use super::job::{Job, JobState, JobStatus};
use super::job_files::{JobSpec, SPEC_FILE};
use super::jobs::Jobs;
use super::progress::JobProgress;
use super::slurm;
use super::submission::{Submission, SubmittedStep};

/// How one step of a submitted run stands.
pub struct SubmittedStepStatus {
    pub name: String,
    pub stage: String,
    pub state: JobState,
    /// Why the step is in that state, if there is more to say.
    pub reason: Option<String>,
    /// The summary of a step that is done, or else the last thing that the step made known.
    pub progress: Option<String>,
    /// The id of the step's job in Slurm.
    pub job: Option<String>,
    /// The job's log, once the job has begun.
    pub log: Option<PathBuf>,
    /// The record of a step that is done.
    pub record: Option<Record>,
}

/// The Slurm ids of the jobs that a cancellation was about.
pub struct CancelledJobs {
    /// The jobs that were ended.
    pub cancelled: Vec<String>,
    /// The jobs that were left, because other runs need them too.
    pub left: Vec<String>,
}

/// Every submission of a store, oldest first, with the jobs as they stood when they were read.
pub struct Submissions<'a> {
    store: &'a Store,
    all: Vec<Submission>,
    jobs: Jobs,
}

impl<'a> Submissions<'a> {
    /// Reads the submissions, and asks Slurm about their unfinished jobs.
    pub fn read(store: &'a Store) -> Result<Self> {
        let mut all: Vec<Submission> = store.submissions()?;
        all.sort_by(|one, other| {
            let by_command = one.time.total_cmp(&other.time);
            by_command.then(one.run.started.total_cmp(&other.run.started))
        });
        let hashes = all.iter().flat_map(Submission::job_hashes).collect();
        let jobs = Jobs::read(store, &hashes)?;
        Ok(Self { store, all, jobs })
    }

    /// Returns the keys of the results that jobs may still read, which `gc` must keep.
    pub fn keys_in_use(store: &Store) -> Result<BTreeSet<Digest>> {
        let all: Vec<Submission> = store.submissions()?;
        let hashes = all.iter().flat_map(Submission::job_hashes).collect();
        if let Ok(jobs) = Jobs::read(store, &hashes) {
            return Ok(keys_of_live_submissions(&all, &jobs, Job::is_live));
        }
        // Where Slurm does not answer, any unfinished job may be live.
        let jobs = Jobs::read_files(store, &hashes)?;
        let may_be_live = |job: &Job| !job.has_reported_its_end() && !job.spec.cancelled;
        Ok(keys_of_live_submissions(&all, &jobs, may_be_live))
    }

    /// Works out how a run ended whose jobs are all gone. Its entry in the history does not say so
    /// if they died, or if they were another run's.
    pub fn end_of(&self, run: &Run) -> Option<RunStatus> {
        let submission = self
            .all
            .iter()
            .find(|one| one.run.id == run.id && !one.has_live_job(&self.jobs))?;
        let steps = submission.steps.iter();
        let states: Vec<JobState> = steps.map(|step| self.job_status(step).state).collect();

        let are_all_done = states.iter().all(|state| *state == JobState::Done);
        if are_all_done && submission.is_whole {
            Some(RunStatus::Done)
        } else if are_all_done {
            Some(RunStatus::Partial)
        } else if states.contains(&JobState::Failed) || states.contains(&JobState::Unsubmitted) {
            Some(RunStatus::Failed)
        } else if states.contains(&JobState::Cancelled) {
            Some(RunStatus::Cancelled)
        } else {
            None
        }
    }

    /// Among the wanted runs, returns those that have a live job, and those of each pipeline's last
    /// command.
    pub fn current(&self, is_wanted: impl Fn(&Run) -> bool) -> Vec<&Submission> {
        let wanted: Vec<&Submission> = self.all.iter().filter(|one| is_wanted(&one.run)).collect();
        let is_superseded = |one: &Submission| {
            wanted
                .iter()
                .any(|other| other.run.pipeline == one.run.pipeline && other.time > one.time)
        };
        wanted
            .iter()
            .copied()
            .filter(|one| !is_superseded(one) || one.has_live_job(&self.jobs))
            .collect()
    }

    /// Returns the status of each step of a submission, in the pipeline's order.
    pub fn steps(&self, submission: &Submission) -> Result<Vec<SubmittedStepStatus>> {
        let steps = submission.steps.iter();
        steps.map(|step| self.step_status(step)).collect()
    }

    fn step_status(&self, step: &SubmittedStep) -> Result<SubmittedStepStatus> {
        let job = self.job(step);
        let JobStatus { state, reason } = self.job_status(step);
        let record = match step.key(&self.jobs) {
            Some(key) if state == JobState::Done => self.store.record(key)?,
            _ => None,
        };
        let progress = if let Some(record) = &record {
            Some(record.outcome.summary.clone())
        } else if job.is_some() {
            JobProgress::read(self.store, step.definition_hash).map(|progress| progress.to_string())
        } else {
            None
        };
        Ok(SubmittedStepStatus {
            name: step.name.clone(),
            stage: step.stage.clone(),
            state,
            reason,
            progress,
            job: job.and_then(Job::id).map(str::to_owned),
            log: job.filter(|job| job.has_begun()).map(|job| job.log.clone()),
            record,
        })
    }

    fn job(&self, step: &SubmittedStep) -> Option<&Job> {
        if step.refusal.is_some() {
            return None;
        }
        self.jobs.get(step.definition_hash)
    }

    fn job_status(&self, step: &SubmittedStep) -> JobStatus {
        if step.cached.is_some() {
            return JobStatus::plain(JobState::Done);
        }
        match self.job(step) {
            Some(job) => self.jobs.status(job),
            None => JobStatus {
                state: JobState::Unsubmitted,
                reason: step.refusal.clone(),
            },
        }
    }

    /// Ends the live jobs of the `chosen` submissions, except those that another run needs too.
    pub fn cancel(&self, chosen: &[&Submission]) -> Result<CancelledJobs> {
        let mut needed_by_others = BTreeSet::new();
        for submission in &self.all {
            let is_chosen = chosen.iter().any(|one| one.run.id == submission.run.id);
            if !is_chosen && !submission.cancelled {
                needed_by_others.extend(submission.live_job_hashes(&self.jobs));
            }
        }
        let live: BTreeSet<Digest> = chosen
            .iter()
            .flat_map(|one| one.live_job_hashes(&self.jobs))
            .collect();
        let to_cancel = &live - &needed_by_others;
        let to_leave = &live & &needed_by_others;

        // Slurm is told first, since a full disk must not keep jobs alive.
        slurm::cancel(&self.slurm_ids(&to_cancel))?;
        for submission in chosen {
            if submission.has_live_job(&self.jobs) {
                self.mark_cancelled(submission, &to_cancel)?;
            }
        }
        let owned_ids = |hashes| self.slurm_ids(hashes).into_iter().map(str::to_owned);
        Ok(CancelledJobs {
            cancelled: owned_ids(&to_cancel).collect(),
            left: owned_ids(&to_leave).collect(),
        })
    }

    fn slurm_ids(&self, hashes: &BTreeSet<Digest>) -> Vec<&str> {
        let jobs = hashes.iter().filter_map(|&hash| self.jobs.get(hash));
        jobs.filter_map(Job::id).collect()
    }

    /// Notes the cancellation in the specs of the `cancelled` jobs, in the submission and in the
    /// history.
    fn mark_cancelled(&self, submission: &Submission, cancelled: &BTreeSet<Digest>) -> Result<()> {
        let lease = self.store.lease()?;
        for hash in submission.job_hashes() {
            if cancelled.contains(&hash)
                && let Some(job) = self.jobs.get(hash)
            {
                let spec = JobSpec {
                    cancelled: true,
                    ..job.spec.clone()
                };
                lease.save_job_file(hash, SPEC_FILE, &spec)?;
            }
        }

        let mut submission = submission.clone();
        submission.cancelled = true;
        submission.save(&lease)?;

        let stored_run = self.store.run(&submission.run.id)?;
        let mut run = stored_run.unwrap_or(submission.run);
        run.status = RunStatus::Cancelled;
        lease.save_run(&run)
    }
}

/// Returns the keys of the finished steps of each submission that has a job for which `is_live`
/// holds.
fn keys_of_live_submissions(
    submissions: &[Submission],
    jobs: &Jobs,
    is_live: impl Fn(&Job) -> bool,
) -> BTreeSet<Digest> {
    let mut keys = BTreeSet::new();
    for submission in submissions {
        let mut own_jobs = submission.job_hashes().filter_map(|hash| jobs.get(hash));
        if own_jobs.any(&is_live) {
            keys.extend(submission.steps.iter().filter_map(|step| step.key(jobs)));
        }
    }
    keys
}
