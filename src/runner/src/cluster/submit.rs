//! Hands the uncached steps of some pipelines to Slurm, each once.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use pipe_contract::{Digest, Error, OnPath, Progress, Result};
use pipe_store::{Attempt, Lease, Record, Run, Store};
use serde_json::Value;

use super::job::{Job, Jobs, LOG, TICKET, Ticket};
use super::submissions::{Submission, SubmittedStep};
use super::{Resources, slurm};
use crate::journal::Journal;
use crate::pipeline::setting_error;
use crate::{Pipeline, Planned, Planner, Selection, Step};

/// Longer than Slurm's usual wait between SIGTERM and SIGKILL.
const LONGEST_CHANGE: Duration = Duration::from_secs(45);

pub struct Submitter<'a> {
    pub store: &'a Store,
    pub selection: Selection,
    pub only: bool,
    /// Reaches each job as [`Ticket::options`].
    pub options: Value,
    /// This program, and another build of it for steps that have GPUs.
    pub program: PathBuf,
    pub gpu_program: Option<PathBuf>,
    pub stop: &'a AtomicBool,
    pub progress: &'a dyn Progress,
}

/// What became of a step.
pub struct Placed<'a> {
    pub step: &'a Step,
    pub run: String,
    pub key: Option<Digest>,
    /// Set if it is cached. Otherwise it has a job.
    pub record: Option<Record>,
    pub job: Option<String>,
    /// Whether the job was made for this very step, and not by an earlier command or for another variant.
    pub is_new: bool,
    pub log: Option<PathBuf>,
}

impl Step {
    /// Whether it runs where the pipeline is submitted, and not as a job.
    pub fn runs_at_submission(&self) -> bool {
        self.stage.uses_network() && self.resources == Resources::default()
    }

    /// Its GPUs on each node, and its MPI processes.
    pub fn gpus_and_ranks(&self) -> (u32, u32) {
        (self.resources.gpus.unwrap_or(0), self.resources.ranks())
    }
}

impl Submitter<'_> {
    /// Finds what can be found before anything is downloaded or submitted.
    pub fn check(&self, pipelines: &[Pipeline]) -> Result<()> {
        for (pipeline, step) in pipelines.iter().flat_map(|one| one.steps.iter().map(move |step| (one, step))) {
            let table = format!("{}.resources", step.name);
            let placed = |error| setting_error(&pipeline.definition, &table, error);
            step.resources.check(step.stage.uses_ranks()).map_err(placed)?;
        }
        slurm::require()
    }

    /// The steps that have no result, and those that they will read but `gc` has taken.
    pub fn plan<'p>(&'p self, pipeline: &'p Pipeline) -> Result<Vec<Planned<'p>>> {
        let plan = Planner::new(pipeline, self.store, &self.selection, None)?.plan_ahead()?;
        if self.only { self.selection.require_inputs(&plan).map(|()| plan) } else { Ok(plan) }
    }

    /// `placed` hears of each step as soon as it has its job, since a later one may be refused.
    pub fn submit<'p>(
        &'p self,
        pipelines: &'p [Pipeline],
        placed: &mut dyn FnMut(&'p Pipeline, Placed<'p>),
    ) -> Result<()> {
        let (store, lease, time) = (self.store, &self.store.lease()?, Store::now());
        let _turn = self.take_turn(lease)?;
        let planners = pipelines.iter().map(|pipeline| Planner::new(pipeline, store, &self.selection, Some(lease)));
        let planners: Vec<_> = planners.collect::<Result<_>>()?;
        let recipes: Vec<_> = planners.iter().map(Planner::recipes).collect();
        // Before the plans, so that a job which ends in between counts as live, and not as neither live nor cached.
        let mut jobs = self.settled_jobs(recipes.iter().flat_map(BTreeMap::values).copied().collect())?;
        for ((pipeline, planner), recipes) in pipelines.iter().zip(&planners).zip(&recipes) {
            let plan = planner.plan_ahead()?;
            let run = self.note(lease, pipeline, planner, &plan, time)?;
            let mut ids = BTreeMap::<usize, String>::new();
            for Planned { index, step, record, keyed, .. } in plan {
                let (recipe, key) = (recipes[&index], keyed.map(|keyed| keyed.trace.key));
                let mut step = Placed { step, run: run.id.clone(), key, record, job: None, is_new: false, log: None };
                if step.record.is_none() {
                    let inputs = step.step.wires.iter().map(|wire| wire.from);
                    let after = inputs.filter_map(|from| Some((recipes[&from], ids.get(&from)?.clone()))).collect();
                    step.is_new = !jobs.0.get(&recipe).is_some_and(|job| serves(&jobs, job, &after));
                    if step.is_new {
                        let ticket = self.ticket(&run, step.step, recipe, after);
                        let job = self.replace(lease, recipe, ticket, step.step, jobs.0.get(&recipe));
                        jobs.0.insert(recipe, job.map_err(|error| error.within(&step.step.name))?);
                    }
                    let job = &jobs.0[&recipe];
                    (step.job, step.log) = (job.id().map(str::to_owned), Some(job.log.clone()));
                    ids.extend(step.job.clone().map(|id| (index, id)));
                }
                placed(pipeline, step);
            }
        }
        Ok(())
    }

    fn pause(&self) -> Result<()> {
        std::thread::sleep(Duration::from_millis(250));
        if self.stop.load(Ordering::Relaxed) { Err(Error::interrupted("interrupted while waiting")) } else { Ok(()) }
    }

    fn take_turn(&self, lease: &Lease) -> Result<File> {
        loop {
            match lease.try_lock(Digest::of("submitting"), "submitting jobs")? {
                Attempt::Taken(lock) => return Ok(lock),
                Attempt::Held(_) => self.pause()?,
            }
        }
    }

    fn settled_jobs(&self, recipes: Vec<Digest>) -> Result<Jobs> {
        let (start, mut told) = (Instant::now(), false);
        loop {
            let jobs = Jobs::read(self.store, recipes.iter().copied())?;
            let is_changing = |job: &&Job| job.is_live() && job.entry.as_ref().is_some_and(slurm::Entry::is_changing);
            let Some(job) = jobs.0.values().find(is_changing).filter(|_| start.elapsed() < LONGEST_CHANGE) else {
                return Ok(jobs);
            };
            if !std::mem::replace(&mut told, true) {
                self.progress.warn(&format!("waiting for job {}, which is being stopped", job.id().unwrap_or("")));
            }
            (0..4).try_for_each(|_| self.pause())?;
        }
    }

    /// Enters the run in the history, and for `status` and `cancel`, before any job can.
    fn note(&self, lease: &Lease, pipeline: &Pipeline, planner: &Planner, plan: &[Planned], time: f64) -> Result<Run> {
        let mut journal = Journal::new(pipeline, self.store, lease, planner)?;
        journal.note(plan)?;
        let is_cached = plan.iter().all(|planned| planned.record.is_some());
        journal.save(if is_cached { journal.end_of(&self.selection) } else { "submitted" })?;
        let recipes = planner.recipes();
        let step = |planned: &Planned| SubmittedStep {
            name: planned.step.name.clone(),
            stage: planned.step.kind.name.to_owned(),
            recipe: recipes[&planned.index],
            cached: planned.record.as_ref().map(Record::key),
        };
        let submission =
            Submission { run: journal.run, time, steps: plan.iter().map(step).collect(), cancelled: false };
        submission.save(lease)
    }

    fn ticket(&self, run: &Run, step: &Step, recipe: Digest, after: BTreeMap<Digest, String>) -> Ticket {
        let ((gpus, ranks), store) = (step.gpus_and_ranks(), self.store.root());
        let tag = Digest::of([store.as_os_str().as_encoded_bytes(), recipe.to_string().as_bytes()].concat()).short();
        let name = [Some(&step.name), run.variant.as_ref(), Some(&tag)].into_iter().flatten().cloned();
        Ticket {
            run: run.clone(),
            until: self.selection.until.clone(),
            step: step.name.clone(),
            forced: self.selection.force.contains(&step.name),
            options: self.options.clone(),
            gpus,
            ranks,
            name: name.collect::<Vec<_>>().join("-"),
            id: None,
            after,
            cancelled: false,
        }
    }

    fn replace(
        &self,
        lease: &Lease,
        recipe: Digest,
        mut ticket: Ticket,
        step: &Step,
        old: Option<&Job>,
    ) -> Result<Job> {
        slurm::cancel(old.filter(|old| old.is_live()).and_then(Job::id).as_slice())?;
        lease.clear_job(recipe)?;
        lease.save_job_file(recipe, TICKET, &ticket)?;
        let (folder, resources) = (self.store.job_folder(recipe), &step.resources);
        let (script, log, recipe_text) = (lease.draft()?.join("job.sh"), folder.join(LOG), recipe.to_string());
        fs::write(&script, slurm::SCRIPT).writing(&script)?;
        let mut launcher = Vec::new();
        if ticket.ranks > 1 {
            launcher
                .extend(["srun", "--kill-on-bad-exit=1"].map(String::from).into_iter().chain(resources.cpus_flag()));
            launcher.extend(std::env::var_os("SLURM_MPI_TYPE").is_none().then(|| "--mpi=pmix".to_owned()));
        }
        let program = self.gpu_program.as_ref().filter(|_| ticket.gpus > 0).unwrap_or(&self.program);
        let own =
            [program.as_ref(), "job".as_ref(), recipe_text.as_ref(), "--store".as_ref(), self.store.root().as_ref()];
        let command: Vec<&OsStr> =
            [script.as_ref()].into_iter().chain(launcher.iter().map(OsStr::new)).chain(own).collect();
        let after: Vec<_> = ticket.after.values().map(String::as_str).collect();
        let id = slurm::submit(&ticket.name, resources.flags(), &after, &log, &command).map_err(|error| {
            error.remedy("check its `resources`, and submit again; `pipe cancel` ends the jobs that were accepted")
        })?;
        let entry =
            slurm::Entry { id: id.clone(), name: ticket.name.clone(), state: "PENDING".into(), reason: "".into() };
        ticket.id = Some(id);
        lease.save_job_file(recipe, TICKET, &ticket)?;
        Ok(Job { ticket, report: None, entry: Some(entry), log })
    }
}

/// Whether a job will do the step, after the jobs that the step now needs.
fn serves(jobs: &Jobs, job: &Job, after: &BTreeMap<Digest, String>) -> bool {
    let waits_for_all = after.iter().all(|(recipe, id)| job.ticket.after.get(recipe) == Some(id));
    // One that has begun has its inputs.
    job.is_live() && !job.ticket.cancelled && (job.log.exists() || waits_for_all && jobs.obstacle(job).is_none())
}
