//! Hands the uncached steps of some pipelines to Slurm, each once.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use pipe_hash::Digest;
use pipe_messages::{Error, Progress, Result};
use pipe_store::{Attempt, Lease, Record, Store};
use serde_json::Value;

use super::job::{Job, Jobs};
use super::placer::Placer;
use super::submissions::Submission;
use super::{Resources, slurm};
use crate::{Pipeline, Planned, Planner, Selection, Step};

/// Longer than Slurm's usual wait between SIGTERM and SIGKILL.
const LONGEST_CHANGE: Duration = Duration::from_secs(45);

pub struct Submitter<'a> {
    pub store: &'a Store,
    pub selection: Selection,
    pub only: bool,
    /// Reaches each job as [`super::JobSpec::options`].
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

    /// Says whether its `resources` name a number of CPUs. Without one, each of its processes gets one core.
    pub fn asks_for_cpus(&self) -> bool {
        self.resources.cpus.is_some()
    }

    /// Makes its job ask for no GPUs, whatever its `resources` say.
    pub fn release_gpus(&mut self) {
        self.resources.release_gpus();
    }
}

impl Submitter<'_> {
    /// Finds what can be found before anything is downloaded or submitted.
    pub fn check(&self, pipelines: &[Pipeline]) -> Result<()> {
        for (pipeline, step) in pipelines
            .iter()
            .flat_map(|one| one.steps.iter().map(move |step| (one, step)))
        {
            let table = format!("{}.resources", step.name);
            let placed = |error| pipeline.definition.setting_error(&table, error);
            step.resources
                .check(step.stage.uses_ranks())
                .map_err(placed)?;
        }
        slurm::require()
    }

    /// The steps that have no result, and those that they will read but `gc` has taken.
    pub fn plan<'p>(&'p self, pipeline: &'p Pipeline) -> Result<Vec<Planned<'p>>> {
        let plan = Planner::new(pipeline, self.store, &self.selection, None)?.plan_ahead()?;
        if self.only {
            self.selection.require_inputs(&plan).map(|()| plan)
        } else {
            Ok(plan)
        }
    }

    /// `placed` hears of each step as soon as it has its job, since a later one may be refused.
    pub fn submit<'p>(
        &'p self,
        pipelines: &'p [Pipeline],
        placed: &mut dyn FnMut(&'p Pipeline, Placed<'p>),
    ) -> Result<()> {
        let (store, lease) = (self.store, &self.store.lease()?);
        let _turn = self.take_turn(lease)?;
        let planners = pipelines
            .iter()
            .map(|pipeline| Planner::new(pipeline, store, &self.selection, Some(lease)));
        let planners: Vec<_> = planners.collect::<Result<_>>()?;
        let runs: Vec<_> = planners.iter().map(|planner| planner.to_run().id).collect();
        let mut earlier: Vec<Submission> = store.submissions()?;
        // The clocks of two hosts may differ.
        let time = earlier
            .iter()
            .map(|one| one.time + 0.001)
            .fold(Store::now(), f64::max);
        earlier.retain(|one| !one.cancelled && runs.contains(&one.run.id));
        let definition_hashes: Vec<_> = planners.iter().map(Planner::definition_hashes).collect();
        let wanted = definition_hashes.iter().flat_map(BTreeMap::values).copied();
        // Before the plans, so that a job which ends in between counts as live, and not as neither live nor cached.
        let jobs = self.settled_jobs(
            wanted
                .chain(earlier.iter().flat_map(Submission::definition_hashes))
                .collect(),
        )?;
        let mut placer = Placer {
            submitter: self,
            lease,
            time,
            jobs,
            warned: BTreeSet::new(),
        };
        for (((pipeline, planner), run), definition_hashes) in pipelines
            .iter()
            .zip(&planners)
            .zip(&runs)
            .zip(&definition_hashes)
        {
            let (plan, earlier) = (
                planner.plan_ahead()?,
                earlier.iter().find(|one| one.run.id == *run),
            );
            let mut submission =
                placer.note(pipeline, planner, &plan, definition_hashes, earlier)?;
            let mut ids = BTreeMap::<usize, String>::new();
            for (
                place,
                Planned {
                    index,
                    step,
                    record,
                    keyed,
                    ..
                },
            ) in plan.iter().cloned().enumerate()
            {
                let (recipe, key) = (
                    definition_hashes[&index],
                    keyed.map(|keyed| keyed.trace.key),
                );
                let mut step = Placed {
                    step,
                    run: run.clone(),
                    key,
                    record,
                    job: None,
                    is_new: false,
                    log: None,
                };
                if step.record.is_none() {
                    let inputs = step.step.sources();
                    let after = inputs
                        .filter_map(|from| {
                            Some((definition_hashes[&from], ids.get(&from)?.clone()))
                        })
                        .collect();
                    let is_new = placer.place(&submission.run, step.step, recipe, after);
                    step.is_new = is_new
                        .map_err(|error| placer.refuse(&mut submission, &plan[place..], error))?;
                    let job = &placer.jobs.0[&recipe];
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
        if self.stop.load(Ordering::Relaxed) {
            Err(Error::interrupted("interrupted while waiting"))
        } else {
            Ok(())
        }
    }

    fn take_turn(&self, lease: &Lease) -> Result<File> {
        loop {
            match lease.try_lock(Digest::of("submitting"), "submitting jobs")? {
                Attempt::Taken(lock) => return Ok(lock),
                Attempt::Held(_) => self.pause()?,
            }
        }
    }

    fn settled_jobs(&self, definition_hashes: Vec<Digest>) -> Result<Jobs> {
        let (start, mut told) = (Instant::now(), false);
        loop {
            let jobs = Jobs::read(self.store, definition_hashes.iter().copied())?;
            let is_changing = |job: &&Job| {
                job.is_live() && job.entry.as_ref().is_some_and(slurm::Entry::is_changing)
            };
            let Some(job) = jobs
                .0
                .values()
                .find(is_changing)
                .filter(|_| start.elapsed() < LONGEST_CHANGE)
            else {
                return Ok(jobs);
            };
            if !std::mem::replace(&mut told, true) {
                self.progress.warn(&format!(
                    "waiting for job {}, which is being stopped",
                    job.id().unwrap_or("")
                ));
            }
            (0..4).try_for_each(|_| self.pause())?;
        }
    }
}
