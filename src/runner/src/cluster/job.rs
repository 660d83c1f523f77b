//! One job: what it was asked, what it reported, and what Slurm says of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use pipe_contract::{Digest, Result};
use pipe_store::{Run, Store};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::slurm::{self, Entry};

pub const TICKET: &str = "ticket.json";
pub const REPORT: &str = "report.json";
pub const LOG: &str = "log.txt";

/// The ids of the jobs that one waits for, by recipe.
pub type After = BTreeMap<Digest, String>;

/// All that a job needs. Only the submitting side writes it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    /// Holds the resolved pipeline, so the files that it came from may change.
    pub(super) run: Run,
    /// Where the whole run ends.
    pub(super) until: Vec<String>,
    pub(super) step: String,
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
    /// With the number of attempts in a row that saved nothing.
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
    pub ticket: Ticket,
    pub report: Option<Report>,
    pub entry: Option<Entry>,
    pub log: PathBuf,
}

/// By recipe.
#[derive(Default)]
pub struct Jobs(pub BTreeMap<Digest, Job>);

impl Job {
    pub fn id(&self) -> Option<&str> {
        self.entry.as_ref().map(|entry| entry.id.as_str()).or(self.ticket.id.as_deref())
    }

    /// Slurm makes the log when it first starts the job.
    pub fn has_begun(&self) -> bool {
        self.log.exists()
    }

    pub fn has_reported_its_end(&self) -> bool {
        matches!(self.report, Some(Report::Done { .. } | Report::Failed { .. }))
    }

    pub fn is_live(&self) -> bool {
        !self.has_reported_its_end() && self.entry.as_ref().is_some_and(|entry| !entry.has_ended())
    }

    /// Last first.
    fn last_lines(&self) -> Vec<String> {
        let mut end = Vec::new();
        if let Ok(mut file) = File::open(&self.log) {
            // A shorter file is read from its start.
            drop(file.seek(SeekFrom::End(-16_384)));
            drop(file.read_to_end(&mut end));
        }
        String::from_utf8_lossy(&end).lines().rev().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect()
    }

    /// The last thing that the step said.
    pub fn progress(&self) -> Option<String> {
        let openings = [format!("{}  ", self.ticket.step), format!("stopped: {}: ", self.ticket.step)];
        let own = |line: &String| Some(openings.iter().find_map(|start| line.strip_prefix(start))?.trim().to_owned());
        self.last_lines().iter().filter_map(own).find(|line| line != "running")
    }

    /// Why it ended without a report. Without accounting, only the log remembers what Slurm did to it.
    fn silent_end(&self) -> (JobState, String) {
        let (lines, state) = (self.last_lines(), self.entry.as_ref().map_or("", |entry| &entry.state));
        let attempt: Vec<_> = lines.iter().take_while(|line| !line.starts_with(super::inside::OPENING)).collect();
        let logged = |words: &str| attempt.iter().any(|line| line.starts_with("slurmstepd") && line.contains(words));
        let ends = [
            ("OUT_OF_MEMORY", "oom", "it ran out of memory; raise resources.memory"),
            ("TIMEOUT", "TIME LIMIT", "it reached its time limit before it could save; submit it again"),
            ("NODE_FAIL", "NODE FAILURE", "its node failed; submit it again"),
            ("PREEMPTED", "PREEMPTION", "it was preempted, and the cluster did not requeue it; submit it again"),
        ];
        let error = attempt.iter().rev().find_map(|line| line.strip_prefix("error: "));
        match (ends.iter().find(|(end, words, _)| state == *end || logged(words)), error) {
            (Some((.., why)), _) => (JobState::Failed, (*why).to_owned()),
            (_, Some(error)) => (JobState::Failed, error.to_owned()),
            _ if state == "CANCELLED" || logged("CANCELLED") || state.is_empty() && !self.has_begun() => {
                (JobState::Cancelled, "by scancel or by Slurm".to_owned())
            }
            _ => {
                let last = attempt.first().map(|line| format!("; its log ends with: {line}")).unwrap_or_default();
                (JobState::Failed, format!("it ended without a report, as a killed job does{last}"))
            }
        }
    }
}

impl Jobs {
    /// Without asking Slurm.
    pub fn stored(store: &Store, recipes: impl IntoIterator<Item = Digest>) -> Result<Self> {
        let mut jobs = Self::default();
        for recipe in BTreeSet::from_iter(recipes) {
            let Some(ticket) = store.job_file(recipe, TICKET)? else { continue };
            let (report, log) = (store.job_file(recipe, REPORT)?, store.job_folder(recipe).join(LOG));
            jobs.0.insert(recipe, Job { ticket, report, entry: None, log });
        }
        Ok(jobs)
    }

    pub fn read(store: &Store, recipes: impl IntoIterator<Item = Digest>) -> Result<Self> {
        let mut jobs = Self::stored(store, recipes)?;
        let open = jobs.0.values().filter(|job| !job.has_reported_its_end());
        let entries = slurm::queue(&open.map(|job| job.ticket.name.as_str()).collect::<Vec<_>>())?;
        for (recipe, job) in jobs.0.iter_mut().filter(|(_, job)| !job.has_reported_its_end()) {
            let Ticket { name, id, .. } = &job.ticket;
            let is_own = |entry: &&Entry| id.as_ref().map_or(!entry.has_ended(), |id| *id == entry.id);
            job.entry = entries.iter().filter(|entry| entry.name == *name).find(is_own).cloned();
            // A job reports before it ends, so one that has just left the queue has a report by now.
            job.report = store.job_file(*recipe, REPORT)?;
        }
        Ok(jobs)
    }

    /// The job that keeps this one from ever starting, even if Slurm has yet to notice.
    pub fn obstacle<'a>(&'a self, job: &'a Job) -> Option<&'a Job> {
        job.ticket.after.iter().find_map(|(recipe, id)| match self.0.get(recipe)? {
            Job { report: Some(Report::Done { .. }), .. } => None,
            earlier if !earlier.is_live() || earlier.id() != Some(id) => self.obstacle(earlier).or(Some(earlier)),
            earlier => self.obstacle(earlier),
        })
    }

    /// Of the jobs that it was told to wait for, those that have yet to end.
    pub fn awaited(&self, job: &Job) -> After {
        let is_live = |(recipe, _): &(Digest, String)| self.0.get(recipe).is_some_and(Job::is_live);
        job.ticket.after.clone().into_iter().filter(is_live).collect()
    }

    /// With the reason.
    pub fn state(&self, job: &Job) -> (JobState, Option<String>) {
        let live = job.entry.as_ref().filter(|_| job.is_live());
        let (state, reason) = match (&job.report, live, self.obstacle(job)) {
            (Some(Report::Done { .. }), ..) => return (JobState::Done, None),
            (Some(Report::Failed { reason }), ..) => (JobState::Failed, reason.clone()),
            _ if job.ticket.cancelled => (JobState::Cancelled, "by `pipe cancel`".to_owned()),
            (_, None, _) if job.ticket.id.is_none() => return (JobState::Unsubmitted, None),
            (_, _, Some(earlier)) if !job.has_begun() => {
                (JobState::Cancelled, format!("it needs {}, which did not finish", earlier.ticket.step))
            }
            (_, None, _) => job.silent_end(),
            (_, Some(entry), _) => match (entry.state.as_str(), entry.reason.as_str()) {
                ("RUNNING", _) => return (JobState::Running, None),
                // Slurm gives a reason only once it has tried to place the job.
                ("PENDING", _) if !self.awaited(job).is_empty() => return (JobState::Waits, None),
                ("PENDING", "BeginTime") if job.has_begun() => (JobState::Queued, "requeued".to_owned()),
                ("PENDING", "None" | "Dependency") => return (JobState::Queued, None),
                ("PENDING", limit @ ("PartitionConfig" | "PartitionNodeLimit" | "PartitionTimeLimit")) => {
                    (JobState::Queued, format!("{limit}: it asks for more than its partition gives"))
                }
                ("PENDING", reason) => (JobState::Queued, reason.to_owned()),
                (other, _) => (JobState::Running, other.to_lowercase()),
            },
        };
        (state, Some(reason))
    }
}
