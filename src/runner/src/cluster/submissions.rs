//! What was submitted, and how it stands.

use std::collections::BTreeSet;
use std::path::PathBuf;

use pipe_contract::{Digest, Result};
use pipe_store::{Lease, Record, Run, Store};
use serde::{Deserialize, Serialize};

use super::job::{Job, JobState, Jobs, Report, TICKET, Ticket};
use super::slurm;

/// The last time that one run was submitted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Submission {
    pub run: Run,
    /// The same for all variants and seeds of one command.
    pub(super) time: f64,
    pub(super) steps: Vec<SubmittedStep>,
    pub(super) cancelled: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SubmittedStep {
    pub name: String,
    pub stage: String,
    pub recipe: Digest,
    /// The key of a step that needed no job.
    pub cached: Option<Digest>,
}

pub struct StepStatus {
    pub name: String,
    pub stage: String,
    pub state: JobState,
    pub reason: Option<String>,
    pub progress: Option<String>,
    pub job: Option<String>,
    pub log: Option<PathBuf>,
    pub record: Option<Record>,
}

impl Submission {
    pub(super) fn save(self, lease: &Lease) -> Result<Run> {
        lease.save_submission(&self.run.id, &self).map(|()| self.run)
    }

    fn recipes(&self) -> impl Iterator<Item = Digest> {
        self.steps.iter().filter(|step| step.cached.is_none()).map(|step| step.recipe)
    }
}

impl SubmittedStep {
    /// Of a step that is done.
    fn key(&self, jobs: &Jobs) -> Option<Digest> {
        self.cached.or_else(|| match jobs.0.get(&self.recipe)?.report {
            Some(Report::Done { key }) => Some(key),
            _ => None,
        })
    }
}

/// Those of a store, oldest first.
pub struct Submissions<'a> {
    store: &'a Store,
    all: Vec<Submission>,
    jobs: Jobs,
}

impl<'a> Submissions<'a> {
    pub fn read(store: &'a Store) -> Result<Self> {
        let mut all: Vec<Submission> = store.submissions()?;
        all.sort_by(|one, other| one.time.total_cmp(&other.time).then(one.run.started.total_cmp(&other.run.started)));
        Ok(Self {
            store,
            jobs: Jobs::read(store, all.iter().flat_map(Submission::recipes).collect::<BTreeSet<_>>())?,
            all,
        })
    }

    /// The keys of what jobs may still read, for `gc` to keep. Where Slurm does not answer, any job may be live.
    pub fn in_use(store: &Store) -> Result<BTreeSet<Digest>> {
        let all: Vec<Submission> = store.submissions()?;
        let recipes = || all.iter().flat_map(Submission::recipes);
        let (jobs, is_live): (_, fn(&Job) -> bool) = match Jobs::read(store, recipes()) {
            Ok(jobs) => (jobs, Job::is_live),
            Err(_) => (Jobs::stored(store, recipes())?, |job| !job.has_reported_its_end() && !job.ticket.cancelled),
        };
        let live = all.iter().filter(|one| one.recipes().filter_map(|recipe| jobs.0.get(&recipe)).any(is_live));
        Ok(live.flat_map(|one| &one.steps).filter_map(|step| step.key(&jobs)).collect())
    }

    fn live_jobs(&self, submission: &Submission) -> impl Iterator<Item = (Digest, &Job)> {
        let jobs = submission.recipes().filter_map(|recipe| Some((recipe, self.jobs.0.get(&recipe)?)));
        jobs.filter(|(_, job)| job.is_live())
    }

    /// Of the `wanted` runs, those that have a live job, and those of each pipeline's last command.
    pub fn current(&self, wanted: impl Fn(&Run) -> bool) -> Vec<&Submission> {
        let found: Vec<_> = self.all.iter().filter(|one| wanted(&one.run)).collect();
        let is_last = |one: &Submission| {
            !found.iter().any(|other| other.run.pipeline == one.run.pipeline && other.time > one.time)
        };
        found.iter().copied().filter(|one| is_last(one) || self.live_jobs(one).next().is_some()).collect()
    }

    pub fn steps(&self, submission: &Submission) -> Result<Vec<StepStatus>> {
        let status = |step: &SubmittedStep| {
            let job = self.jobs.0.get(&step.recipe);
            let (state, reason) = match job {
                _ if step.cached.is_some() => (JobState::Done, None),
                Some(job) => self.jobs.state(job),
                None => (JobState::Unsubmitted, None),
            };
            let record = step.key(&self.jobs).map(|key| self.store.record(key)).transpose()?.flatten();
            Ok(StepStatus {
                name: step.name.clone(),
                stage: step.stage.clone(),
                state,
                reason,
                progress: record.as_ref().map(|record| record.outcome.summary.clone()).or_else(|| job?.progress()),
                job: job.and_then(Job::id).map(str::to_owned),
                log: job.map(|job| job.log.clone()).filter(|log| log.exists()),
                record,
            })
        };
        submission.steps.iter().map(status).collect()
    }

    /// Returns the ids of the jobs that it ended, and of those that it left because other runs need them too.
    pub fn cancel(&self, chosen: &[&Submission]) -> Result<[Vec<&str>; 2]> {
        let is_chosen = |one: &Submission| chosen.iter().any(|other| other.run.id == one.run.id);
        let others = self.all.iter().filter(|one| !one.cancelled && !is_chosen(one));
        let needed: BTreeSet<_> = others.flat_map(Submission::recipes).collect();
        let live: Vec<_> = chosen.iter().filter(|one| self.live_jobs(one).next().is_some()).collect();
        let recipes: BTreeSet<_> = live.iter().flat_map(|one| self.live_jobs(one)).map(|(recipe, _)| recipe).collect();
        let (ended, left): (Vec<_>, Vec<_>) = recipes.into_iter().partition(|recipe| !needed.contains(recipe));
        let ids = [&ended, &left].map(|part| Vec::from_iter(part.iter().filter_map(|recipe| self.jobs.0[recipe].id())));
        // First, since a full disk must not keep jobs alive.
        slurm::cancel(&ids[0])?;
        for submission in live {
            let lease = self.store.lease()?;
            for recipe in submission.recipes().filter(|recipe| ended.contains(recipe)) {
                lease.save_job_file(
                    recipe,
                    TICKET,
                    &Ticket { cancelled: true, ..self.jobs.0[&recipe].ticket.clone() },
                )?;
            }
            let run = Submission { cancelled: true, ..(*submission).clone() }.save(&lease)?;
            lease.save_run(&Run { status: "cancelled".to_owned(), ..self.store.run(&run.id)?.unwrap_or(run) })?;
        }
        Ok(ids)
    }
}
