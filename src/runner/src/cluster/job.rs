//! One job: what it was asked, what it reported, and what Slurm says of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use pipe_hash::Digest;
use pipe_messages::Result;
use pipe_store::{Run, Store};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::log::LogTail;
use super::slurm::{self, Entry};

pub const TICKET: &str = "ticket.json";
pub const REPORT: &str = "report.json";
pub const LOG: &str = "log.txt";

/// How long an NFS client may go on saying that a file does not exist after another host has made it.
pub const LOOKUP_CACHE_TIME: Duration = Duration::from_secs(60);

/// The ids of the jobs that one waits for, by recipe.
pub type After = BTreeMap<Digest, String>;

/// All that a job needs. Only the submitting side writes it.
#[derive(Clone, Serialize, Deserialize)]
pub struct JobSpec {
    /// Holds the resolved pipeline, so the files that it came from may change.
    pub(super) run: Run,
    /// Where the whole run ends.
    pub(super) until: Vec<String>,
    pub step: String,
    pub(super) forced: bool,
    /// The command's flags that are not the runner's business.
    pub options: Value,
    pub gpus: u32,
    pub ranks: u32,
    /// Slurm knows the job by this too, should its submitter die before it notes the id.
    pub(super) name: String,
    pub(super) id: Option<String>,
    /// Of the submission that made it.
    pub(super) time: f64,
    /// What it asked Slurm for.
    pub(super) flags: Vec<String>,
    pub(super) after: After,
    pub(super) cancelled: bool,
}

/// How a job's last attempt ended. Only the job writes it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Report {
    Done {
        key: Digest,
    },
    Failed {
        reason: String,
    },
    /// With the number of attempts in a row that saved nothing, or next to nothing.
    Stopped {
        fruitless: u32,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Unsubmitted,
    /// For other jobs.
    Waits,
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
}

pub struct Job {
    pub spec: JobSpec,
    pub report: Option<Report>,
    pub entry: Option<Entry>,
    pub log: PathBuf,
}

/// By recipe.
#[derive(Default)]
pub struct Jobs(pub BTreeMap<Digest, Job>);

impl Job {
    pub fn id(&self) -> Option<&str> {
        self.entry
            .as_ref()
            .map(|entry| entry.id.as_str())
            .or(self.spec.id.as_deref())
    }

    /// Slurm makes the log when it first starts the job.
    pub fn has_begun(&self) -> bool {
        self.log.exists()
    }

    pub fn has_reported_its_end(&self) -> bool {
        matches!(
            self.report,
            Some(Report::Done { .. } | Report::Failed { .. })
        )
    }

    pub fn is_live(&self) -> bool {
        !self.has_reported_its_end() && self.entry.as_ref().is_some_and(|entry| !entry.has_ended())
    }

    /// The last thing that the step said.
    pub fn progress(&self) -> Option<String> {
        LogTail::read(&self.log).progress(&self.spec.step)
    }

    /// Says whether it has just ended without a sign of failure, so that NFS may still be hiding its report.
    fn report_may_be_hidden(&self) -> bool {
        if self.has_reported_its_end() || self.is_live() || self.spec.cancelled {
            return false;
        }
        let log = LogTail::read(&self.log);
        let is_recent = |age| age < LOOKUP_CACHE_TIME;
        match &self.entry {
            // The log may be hidden too.
            Some(entry) => entry.state == "COMPLETED" && log.age.is_none_or(is_recent),
            None => {
                log.age.is_some_and(is_recent) && log.failure("").is_none() && !log.is_cancelled()
            }
        }
    }

    /// Explains why it ended without a report.
    fn silent_end(&self) -> (JobState, String) {
        let log = LogTail::read(&self.log);
        let state = self.entry.as_ref().map_or("", |entry| &entry.state);
        if let Some(failure) = log.failure(state) {
            return (JobState::Failed, failure.to_owned());
        }
        if state == "CANCELLED" || log.is_cancelled() || state.is_empty() && !self.has_begun() {
            return (JobState::Cancelled, "by scancel or by Slurm".to_owned());
        }
        let last = log
            .last_line()
            .map(|line| format!("; its log ends with: {line}"))
            .unwrap_or_default();
        (
            JobState::Failed,
            format!("it ended without a report, as a killed job does{last}"),
        )
    }
}

impl Jobs {
    /// Without asking Slurm.
    pub fn stored(
        store: &Store,
        definition_hashes: impl IntoIterator<Item = Digest>,
    ) -> Result<Self> {
        let mut jobs = Self::default();
        for recipe in BTreeSet::from_iter(definition_hashes) {
            let Some(spec) = store.job_file(recipe, TICKET)? else {
                continue;
            };
            let (report, log) = (
                store.job_file(recipe, REPORT)?,
                store.job_folder(recipe).join(LOG),
            );
            jobs.0.insert(
                recipe,
                Job {
                    spec,
                    report,
                    entry: None,
                    log,
                },
            );
        }
        Ok(jobs)
    }

    pub fn read(
        store: &Store,
        definition_hashes: impl IntoIterator<Item = Digest>,
    ) -> Result<Self> {
        let mut jobs = Self::stored(store, definition_hashes)?;
        let open = jobs.0.values().filter(|job| !job.has_reported_its_end());
        let entries = slurm::queue(&open.map(|job| job.spec.name.as_str()).collect::<Vec<_>>())?;
        for (recipe, job) in jobs
            .0
            .iter_mut()
            .filter(|(_, job)| !job.has_reported_its_end())
        {
            let JobSpec { name, id, .. } = &job.spec;
            let is_own =
                |entry: &&Entry| id.as_ref().map_or(!entry.has_ended(), |id| *id == entry.id);
            job.entry = entries
                .iter()
                .filter(|entry| entry.name == *name)
                .find(is_own)
                .cloned();
            // A job reports before it ends, so one that has just left the queue has a report by now. Opening its
            // folder makes most NFS clients notice the change there, and forget that the report was missing.
            drop(fs::read_dir(store.job_folder(*recipe)));
            job.report = store.job_file(*recipe, REPORT)?;
        }
        Ok(jobs)
    }

    /// The job that keeps this one from ever starting, even if Slurm has yet to notice.
    pub fn obstacle<'a>(&'a self, job: &'a Job) -> Option<&'a Job> {
        job.spec
            .after
            .iter()
            .find_map(|(recipe, id)| match self.0.get(recipe)? {
                Job {
                    report: Some(Report::Done { .. }),
                    ..
                } => None,
                earlier if earlier.id() == Some(id) && earlier.report_may_be_hidden() => None,
                earlier if !earlier.is_live() || earlier.id() != Some(id) => {
                    self.obstacle(earlier).or(Some(earlier))
                }
                earlier => self.obstacle(earlier),
            })
    }

    /// Of the jobs that it was told to wait for, those that have yet to end.
    pub fn awaited(&self, job: &Job) -> After {
        let is_live = |(recipe, _): &(Digest, String)| self.0.get(recipe).is_some_and(Job::is_live);
        job.spec.after.clone().into_iter().filter(is_live).collect()
    }

    /// With the reason.
    pub fn state(&self, job: &Job) -> (JobState, Option<String>) {
        let live = job.entry.as_ref().filter(|_| job.is_live());
        let (state, reason) = match (&job.report, live, self.obstacle(job)) {
            (Some(Report::Done { .. }), ..) => return (JobState::Done, None),
            (Some(Report::Failed { reason }), ..) => (JobState::Failed, reason.clone()),
            _ if job.spec.cancelled => (JobState::Cancelled, "by `pipe cancel`".to_owned()),
            (_, None, _) if job.spec.id.is_none() => return (JobState::Unsubmitted, None),
            _ if job.report_may_be_hidden() => (
                JobState::Running,
                "it has ended, and its report has yet to show on this host".to_owned(),
            ),
            (_, _, Some(earlier)) if !job.has_begun() => (
                JobState::Cancelled,
                format!("it needs {}, which did not finish", earlier.spec.step),
            ),
            (_, None, _) => job.silent_end(),
            (_, Some(entry), _) => match (entry.state.as_str(), entry.reason.as_str()) {
                ("RUNNING", _) => return (JobState::Running, None),
                // Slurm gives a reason only once it has tried to place the job.
                ("PENDING", _) if !self.awaited(job).is_empty() => return (JobState::Waits, None),
                ("PENDING", "BeginTime") if job.has_begun() => {
                    (JobState::Queued, "requeued".to_owned())
                }
                ("PENDING", "None" | "Dependency") => return (JobState::Queued, None),
                (
                    "PENDING",
                    limit @ ("PartitionConfig" | "PartitionNodeLimit" | "PartitionTimeLimit"),
                ) => (
                    JobState::Queued,
                    format!("{limit}: it asks for more than its partition gives"),
                ),
                ("PENDING", reason) => (JobState::Queued, reason.to_owned()),
                (other, _) => (JobState::Running, other.to_lowercase()),
            },
        };
        (state, Some(reason))
    }
}
