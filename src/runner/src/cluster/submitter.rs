//! Hands the uncached steps of some pipelines to Slurm, each once.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use pipe_hash::Digest;
use pipe_messages::{Error, Result};
use pipe_store::{Attempt, Lease, Record, RunStatus, Store};

use super::job_command::JobCommand;
use super::job_files::Dependencies;
use super::jobs::Jobs;
use super::placer::{AssignedJob, JobRequest, Placer};
use super::slurm;
use super::submission::{Submission, SubmittedStep};
use crate::execute::Journal;
use crate::{Pipeline, Planned, Planner, Selection, Step};

/// How long to wait for a job that is being stopped. It is longer than Slurm's usual time from
/// SIGTERM to SIGKILL.
const LONGEST_WAIT_FOR_STOP: Duration = Duration::from_secs(45);

/// How often a wait looks whether the user has interrupted it.
const PAUSE: Duration = Duration::from_millis(250);
const PAUSES_BETWEEN_QUERIES: usize = 4;

/// Submits the pipelines of one command.
pub struct Submitter<'a> {
    pub store: &'a Store,
    pub selection: Selection,
    /// Whether the selection's steps must do without running what they need.
    pub only: bool,
    pub command: JobCommand,
    /// Ends any wait when it is raised.
    pub stop: &'a AtomicBool,
    /// Shows a warning to the user.
    pub warn: &'a dyn Fn(&str),
}

/// What became of one step of a submitted pipeline.
pub struct PlacedStep<'a> {
    pub pipeline: &'a Pipeline,
    pub step: &'a Step,
    pub run_id: &'a str,
    /// It is unset while the key depends on a step that has yet to run.
    pub key: Option<Digest>,
    pub placement: Placement<'a>,
}

/// Where a submitted step gets its result from.
pub enum Placement<'a> {
    Cached(&'a Record),
    Job(AssignedJob),
}

/// One pipeline on its way to Slurm.
struct PendingRun<'a> {
    pipeline: &'a Pipeline,
    planner: Planner<'a>,
    id: String,
    /// The definition hash of each selected step, by the step's index.
    definition_hashes: BTreeMap<usize, Digest>,
}

impl Submitter<'_> {
    /// Finds the mistakes that can be found before anything is downloaded or submitted.
    pub fn check(&self, pipelines: &[Pipeline]) -> Result<()> {
        for pipeline in pipelines {
            for step in &pipeline.steps {
                if let Err(error) = step.resources.check(step.stage.uses_ranks()) {
                    let table = format!("{}.resources", step.name);
                    return Err(pipeline.definition.setting_error(&table, error));
                }
            }
        }
        slurm::require()
    }

    /// Plans a pipeline. The steps to run are those that have no result, and those they will read
    /// that `gc` has taken.
    pub fn plan<'p>(&'p self, pipeline: &'p Pipeline) -> Result<Vec<Planned<'p>>> {
        let plan = Planner::new(pipeline, self.store, &self.selection, None)?.plan_ahead()?;
        if self.only {
            self.selection.require_inputs(&plan)?;
        }
        Ok(plan)
    }

    /// Submits the pipelines. `on_placed` hears of each step as soon as it has its job, since a
    /// later one may be refused.
    pub fn submit(
        &self,
        pipelines: &[Pipeline],
        on_placed: &mut dyn FnMut(PlacedStep),
    ) -> Result<()> {
        let lease = self.store.lease()?;
        let _lock = self.wait_for_other_submitters(&lease)?;
        let mut runs = Vec::new();
        for pipeline in pipelines {
            let planner = Planner::new(pipeline, self.store, &self.selection, Some(&lease))?;
            runs.push(PendingRun {
                pipeline,
                id: planner.to_run().id,
                definition_hashes: planner.definition_hashes(),
                planner,
            });
        }

        let mut earlier: Vec<Submission> = self.store.submissions()?;
        let time = time_after(&earlier);
        earlier.retain(|one| !one.cancelled && runs.iter().any(|run| run.id == one.run.id));

        let mut hashes: BTreeSet<Digest> =
            earlier.iter().flat_map(Submission::job_hashes).collect();
        for run in &runs {
            hashes.extend(run.definition_hashes.values());
        }
        // The jobs are read before the plans are made, so that a job which ends in between counts
        // as live, and not as neither live nor cached.
        let jobs = self.read_settled_jobs(&hashes)?;
        let mut placer = Placer {
            store: self.store,
            lease: &lease,
            selection: &self.selection,
            command: &self.command,
            warn: self.warn,
            time,
            jobs,
            warned: BTreeSet::new(),
        };
        for run in &runs {
            let earlier = earlier.iter().find(|one| one.run.id == run.id);
            run.submit(&mut placer, earlier, on_placed)?;
        }
        Ok(())
    }

    /// Returns the lock that lets one command at a time submit from this store.
    fn wait_for_other_submitters(&self, lease: &Lease) -> Result<File> {
        loop {
            match lease.try_lock(Digest::of("submitting"), "submitting jobs")? {
                Attempt::Taken(lock) => return Ok(lock),
                Attempt::Held(_) => self.pause()?,
            }
        }
    }

    /// Reads the jobs once none is being stopped, since it is not known until then whether it ends
    /// or is requeued.
    fn read_settled_jobs(&self, definition_hashes: &BTreeSet<Digest>) -> Result<Jobs> {
        let start = Instant::now();
        let mut has_warned = false;
        loop {
            let jobs = Jobs::read(self.store, definition_hashes)?;
            if start.elapsed() >= LONGEST_WAIT_FOR_STOP {
                return Ok(jobs);
            }
            let Some(job) = jobs.iter().find(|job| job.is_being_stopped()) else {
                return Ok(jobs);
            };
            if !has_warned {
                let id = job.id().unwrap_or_default();
                (self.warn)(&format!("waiting for job {id}, which is being stopped"));
                has_warned = true;
            }
            for _ in 0..PAUSES_BETWEEN_QUERIES {
                self.pause()?;
            }
        }
    }

    fn pause(&self) -> Result<()> {
        thread::sleep(PAUSE);
        if self.stop.load(Ordering::Relaxed) {
            return Err(Error::interrupted("interrupted while waiting"));
        }
        Ok(())
    }
}

/// Returns the present time, or one just after every `earlier` submission, since the clocks of two
/// hosts may differ.
fn time_after(earlier: &[Submission]) -> f64 {
    let times = earlier.iter().map(|submission| submission.time + 0.001);
    times.fold(Store::now(), f64::max)
}

impl PendingRun<'_> {
    /// Gives a job to each step that is not cached. `earlier` is the last submission of the same
    /// run.
    fn submit(
        &self,
        placer: &mut Placer,
        earlier: Option<&Submission>,
        on_placed: &mut dyn FnMut(PlacedStep),
    ) -> Result<()> {
        let plan = self.planner.plan_ahead()?;
        let mut submission = self.save_submission(placer, &plan, earlier)?;
        let mut job_ids = BTreeMap::new();
        for (position, planned) in plan.iter().enumerate() {
            let placement = if let Some(record) = &planned.record {
                Placement::Cached(record)
            } else {
                let request = JobRequest {
                    run: &submission.run,
                    step: planned.step,
                    definition_hash: self.definition_hashes[&planned.index],
                    dependencies: self.dependencies(planned.step, &job_ids),
                };
                let job = placer.place(request).map_err(|error| {
                    save_refusal(placer, &mut submission, &plan[position..], &error);
                    error.within(&planned.step.name)
                })?;
                job_ids.insert(planned.index, job.id.clone());
                Placement::Job(job)
            };
            on_placed(PlacedStep {
                pipeline: self.pipeline,
                step: planned.step,
                run_id: &self.id,
                key: planned.trace().map(|trace| trace.key),
                placement,
            });
        }
        Ok(())
    }

    /// Returns the jobs that make the inputs of `step`. `job_ids` has the jobs so far, by the index
    /// of their step.
    fn dependencies(&self, step: &Step, job_ids: &BTreeMap<usize, String>) -> Dependencies {
        let mut dependencies = Dependencies::new();
        for source in step.sources() {
            if let Some(id) = job_ids.get(&source) {
                dependencies.insert(self.definition_hashes[&source], id.clone());
            }
        }
        dependencies
    }

    /// Enters the run in the history, and saves it for `status` and `cancel`, before any of its
    /// jobs can start.
    fn save_submission(
        &self,
        placer: &Placer,
        plan: &[Planned],
        earlier: Option<&Submission>,
    ) -> Result<Submission> {
        let steps = self.submitted_steps(plan, earlier, &placer.jobs);
        let mut journal = Journal::new(self.pipeline, placer.store, placer.lease, &self.planner)?;
        journal.note(plan)?;
        let status = if steps.iter().all(|step| step.cached.is_some()) {
            journal.end_of(placer.selection)
        } else {
            RunStatus::Submitted
        };
        journal.save(status)?;

        let submission = Submission {
            run: journal.run,
            time: placer.time,
            is_whole: steps.len() == self.pipeline.steps.len(),
            steps,
            cancelled: false,
        };
        submission.save(placer.lease)?;
        Ok(submission)
    }

    fn submitted_steps(
        &self,
        plan: &[Planned],
        earlier: Option<&Submission>,
        jobs: &Jobs,
    ) -> Vec<SubmittedStep> {
        let mut steps = Vec::new();
        for planned in plan {
            steps.push(SubmittedStep {
                name: planned.step.name.clone(),
                stage: planned.step.kind.name.to_owned(),
                definition_hash: self.definition_hashes[&planned.index],
                cached: planned.record.as_ref().map(Record::key),
                refusal: None,
            });
        }
        // A submission of fewer steps than the last must not lose sight of the other steps' jobs.
        if let Some(earlier) = earlier {
            let live = earlier.live_job_hashes(jobs);
            for step in &earlier.steps {
                if !has_step(plan, &step.name) && live.contains(&step.definition_hash) {
                    steps.push(step.clone());
                }
            }
            steps.sort_by_key(|step| self.pipeline.position(&step.name).ok());
        }
        steps
    }
}

/// Notes that the first of the `remaining` steps failed to get a job, and that the others get none.
fn save_refusal(
    placer: &Placer,
    submission: &mut Submission,
    remaining: &[Planned],
    error: &Error,
) {
    let refused = &remaining[0].step.name;
    let live = submission.live_job_hashes(&placer.jobs);
    for step in &mut submission.steps {
        let needs_job = step.cached.is_none() && !live.contains(&step.definition_hash);
        if !needs_job || !has_step(remaining, &step.name) {
            continue;
        }
        step.refusal = if step.name == *refused {
            Some(error.message.clone())
        } else {
            Some(format!("{refused} got no job"))
        };
    }
    // The refusal matters more than a failure to note it.
    drop(submission.save(placer.lease));
}

fn has_step(plan: &[Planned], name: &str) -> bool {
    plan.iter().any(|planned| planned.step.name == name)
}
