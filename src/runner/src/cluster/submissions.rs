//! What was submitted, and how it stands.

use std::collections::BTreeSet;
use std::path::PathBuf;

use pipe_hash::Digest;
use pipe_messages::Result;
use pipe_store::{Lease, Record, Run, Store};
use serde::{Deserialize, Serialize};

use super::job::{Job, JobSpec, JobState, Jobs, Report, TICKET};
use super::slurm;

/// The last time that one run was submitted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Submission {
    pub run: Run,
    /// The same for all variants and seeds of one command, and later than that of every command before.
    pub(super) time: f64,
    pub(super) steps: Vec<SubmittedStep>,
    /// Whether it has every step of its pipeline.
    pub(super) is_whole: bool,
    pub(super) cancelled: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SubmittedStep {
    pub name: String,
    pub stage: String,
    pub recipe: Digest,
    /// The key of a step that needed no job.
    pub cached: Option<Digest>,
    /// Why it got no job.
    pub refusal: Option<String>,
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
    pub(super) fn save(&self, lease: &Lease) -> Result<()> {
        lease.save_submission(&self.run.id, self)
    }

    pub(super) fn definition_hashes(&self) -> impl Iterator<Item = Digest> {
        self.steps
            .iter()
            .filter(|step| step.cached.is_none() && step.refusal.is_none())
            .map(|step| step.recipe)
    }

    /// Those with a live job. One that a later command made for the same step is not its own.
    pub(super) fn live_recipes(&self, jobs: &Jobs) -> BTreeSet<Digest> {
        let is_own_and_live = |job: &Job| job.is_live() && job.spec.time <= self.time;
        self.definition_hashes()
            .filter(|recipe| jobs.0.get(recipe).is_some_and(is_own_and_live))
            .collect()
    }

    fn is_live(&self, jobs: &Jobs) -> bool {
        !self.live_recipes(jobs).is_empty()
    }
}

impl SubmittedStep {
    /// Of a step that is done.
    fn key(&self, jobs: &Jobs) -> Option<Digest> {
        self.cached
            .or_else(|| match jobs.0.get(&self.recipe)?.report {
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
        all.sort_by(|one, other| {
            one.time
                .total_cmp(&other.time)
                .then(one.run.started.total_cmp(&other.run.started))
        });
        Ok(Self {
            store,
            jobs: Jobs::read(store, all.iter().flat_map(Submission::definition_hashes))?,
            all,
        })
    }

    /// The keys of what jobs may still read, for `gc` to keep. Where Slurm does not answer, any job may be live.
    pub fn in_use(store: &Store) -> Result<BTreeSet<Digest>> {
        let all: Vec<Submission> = store.submissions()?;
        let definition_hashes = || all.iter().flat_map(Submission::definition_hashes);
        let (jobs, is_live): (_, fn(&Job) -> bool) = match Jobs::read(store, definition_hashes()) {
            Ok(jobs) => (jobs, Job::is_live),
            Err(_) => (Jobs::stored(store, definition_hashes())?, |job| {
                !job.has_reported_its_end() && !job.spec.cancelled
            }),
        };
        let live = all.iter().filter(|one| {
            one.definition_hashes()
                .filter_map(|recipe| jobs.0.get(&recipe))
                .any(is_live)
        });
        Ok(live
            .flat_map(|one| &one.steps)
            .filter_map(|step| step.key(&jobs))
            .collect())
    }

    /// For the history: how a run ended whose jobs are all gone, if none of them said so: they died, or were
    /// another run's.
    pub fn silent_end(&self, run: &Run) -> Option<&'static str> {
        let submission = self
            .all
            .iter()
            .find(|one| one.run.id == run.id && !one.is_live(&self.jobs))?;
        let states: Vec<_> = submission
            .steps
            .iter()
            .map(|step| self.state(step).0)
            .collect();
        if states.iter().all(|state| *state == JobState::Done) {
            Some(if submission.is_whole {
                "done"
            } else {
                "partial"
            })
        } else if states
            .iter()
            .any(|state| matches!(state, JobState::Failed | JobState::Unsubmitted))
        {
            Some("failed")
        } else {
            states.contains(&JobState::Cancelled).then_some("cancelled")
        }
    }

    fn job(&self, step: &SubmittedStep) -> Option<&Job> {
        self.jobs
            .0
            .get(&step.recipe)
            .filter(|_| step.refusal.is_none())
    }

    fn state(&self, step: &SubmittedStep) -> (JobState, Option<String>) {
        match self.job(step) {
            _ if step.cached.is_some() => (JobState::Done, None),
            Some(job) => self.jobs.state(job),
            None => (JobState::Unsubmitted, step.refusal.clone()),
        }
    }

    /// Of the `wanted` runs, those that have a live job, and those of each pipeline's last command.
    pub fn current(&self, wanted: impl Fn(&Run) -> bool) -> Vec<&Submission> {
        let found: Vec<_> = self.all.iter().filter(|one| wanted(&one.run)).collect();
        let is_last = |one: &Submission| {
            !found
                .iter()
                .any(|other| other.run.pipeline == one.run.pipeline && other.time > one.time)
        };
        found
            .iter()
            .copied()
            .filter(|one| is_last(one) || one.is_live(&self.jobs))
            .collect()
    }

    pub fn steps(&self, submission: &Submission) -> Result<Vec<StepStatus>> {
        let status = |step: &SubmittedStep| {
            let (job, (state, reason)) = (self.job(step), self.state(step));
            let record = step
                .key(&self.jobs)
                .filter(|_| state == JobState::Done)
                .map(|key| self.store.record(key))
                .transpose()?
                .flatten();
            Ok(StepStatus {
                name: step.name.clone(),
                stage: step.stage.clone(),
                state,
                reason,
                progress: record
                    .as_ref()
                    .map(|record| record.outcome.summary.clone())
                    .or_else(|| job?.progress()),
                job: job.and_then(Job::id).map(str::to_owned),
                log: job.filter(|job| job.has_begun()).map(|job| job.log.clone()),
                record,
            })
        };
        submission.steps.iter().map(status).collect()
    }

    /// Returns the ids of the jobs that it ended, and of those that it left because other runs need them too.
    pub fn cancel(&self, chosen: &[&Submission]) -> Result<[Vec<&str>; 2]> {
        let is_chosen = |one: &Submission| chosen.iter().any(|other| other.run.id == one.run.id);
        let others = self
            .all
            .iter()
            .filter(|one| !one.cancelled && !is_chosen(one));
        let needed: BTreeSet<_> = others
            .flat_map(|one| one.live_recipes(&self.jobs))
            .collect();
        let live: Vec<_> = chosen
            .iter()
            .filter(|one| one.is_live(&self.jobs))
            .collect();
        let definition_hashes: BTreeSet<_> = live
            .iter()
            .flat_map(|one| one.live_recipes(&self.jobs))
            .collect();
        let (ended, left): (Vec<_>, Vec<_>) = definition_hashes
            .into_iter()
            .partition(|recipe| !needed.contains(recipe));
        let ids = [&ended, &left]
            .map(|part| Vec::from_iter(part.iter().filter_map(|recipe| self.jobs.0[recipe].id())));
        // First, since a full disk must not keep jobs alive.
        slurm::cancel(&ids[0])?;
        for submission in live {
            let lease = self.store.lease()?;
            for recipe in submission
                .definition_hashes()
                .filter(|recipe| ended.contains(recipe))
            {
                lease.save_job_file(
                    recipe,
                    TICKET,
                    &JobSpec {
                        cancelled: true,
                        ..self.jobs.0[&recipe].spec.clone()
                    },
                )?;
            }
            Submission {
                cancelled: true,
                ..(*submission).clone()
            }
            .save(&lease)?;
            let run = self
                .store
                .run(&submission.run.id)?
                .unwrap_or_else(|| submission.run.clone());
            lease.save_run(&Run {
                status: pipe_store::RunStatus::Cancelled,
                ..run
            })?;
        }
        Ok(ids)
    }
}
