//! Gives each step of one command its job: one that is queued already, or a new one.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use pipe_store::{Lease, Record, Run};

use super::job::{After, Job, JobSpec, Jobs, LOG, TICKET};
use super::submissions::{Submission, SubmittedStep};
use super::{Submitter, slurm};
use crate::execute::Journal;
use crate::{Pipeline, Planned, Planner, Step};

pub struct Placer<'a> {
    pub submitter: &'a Submitter<'a>,
    pub lease: &'a Lease<'a>,
    pub time: f64,
    pub jobs: Jobs,
    /// The recipes whose jobs have other resources than their steps now ask for.
    pub warned: BTreeSet<Digest>,
}

impl Placer<'_> {
    /// Enters the run in the history, and for `status` and `cancel`, before any job can.
    pub fn note(
        &self,
        pipeline: &Pipeline,
        planner: &Planner,
        plan: &[Planned],
        definition_hashes: &BTreeMap<usize, Digest>,
        earlier: Option<&Submission>,
    ) -> Result<Submission> {
        let step = |planned: &Planned| SubmittedStep {
            name: planned.step.name.clone(),
            stage: planned.step.kind.name.to_owned(),
            recipe: definition_hashes[&planned.index],
            cached: planned.record.as_ref().map(Record::key),
            refusal: None,
        };
        let mut steps: Vec<_> = plan.iter().map(step).collect();
        // A submission of fewer steps must not lose sight of the others' jobs.
        if let Some(earlier) = earlier {
            let live = earlier.live_recipes(&self.jobs);
            let is_left_out =
                |step: &&SubmittedStep| plan.iter().all(|planned| planned.step.name != step.name);
            steps.extend(
                earlier
                    .steps
                    .iter()
                    .filter(is_left_out)
                    .filter(|step| live.contains(&step.recipe))
                    .cloned(),
            );
            steps.sort_by_key(|step| pipeline.position(&step.name).ok());
        }
        let mut journal = Journal::new(pipeline, self.submitter.store, self.lease, planner)?;
        journal.note(plan)?;
        let is_cached = steps.iter().all(|step| step.cached.is_some());
        journal.save(if is_cached {
            journal.end_of(&self.submitter.selection)
        } else {
            pipe_store::RunStatus::Submitted
        })?;
        let is_whole = steps.len() == pipeline.steps.len();
        let submission = Submission {
            run: journal.run,
            time: self.time,
            steps,
            is_whole,
            cancelled: false,
        };
        submission.save(self.lease).map(|()| submission)
    }

    /// Notes that the first of the `rest` failed to get a job, and that the others get none.
    pub fn refuse(&self, submission: &mut Submission, rest: &[Planned], error: Error) -> Error {
        let (refused, live) = (&rest[0].step.name, submission.live_recipes(&self.jobs));
        let is_among_rest =
            |step: &SubmittedStep| rest.iter().any(|planned| planned.step.name == step.name);
        for step in submission
            .steps
            .iter_mut()
            .filter(|step| is_among_rest(step) && !live.contains(&step.recipe))
        {
            let why = if step.name == *refused {
                error.message.clone()
            } else {
                format!("{refused} got no job")
            };
            step.refusal = step.cached.is_none().then_some(why);
        }
        // The refusal matters more than a failure to note it.
        drop(submission.save(self.lease));
        error.within(refused)
    }

    /// Says whether the job is a new one.
    pub fn place(&mut self, run: &Run, step: &Step, recipe: Digest, after: After) -> Result<bool> {
        // One that has begun has its inputs.
        let can_run = |job: &&Job| job.has_begun() || self.jobs.obstacle(job).is_none();
        let old = self.jobs.0.get(&recipe).filter(|job| job.is_live());
        let Some(job) = old.filter(|job| !job.spec.cancelled).filter(can_run) else {
            slurm::cancel(old.and_then(Job::id).as_slice())?;
            let job = self.submit(recipe, self.spec(run, step, recipe, after), step)?;
            self.jobs.0.insert(recipe, job);
            return Ok(true);
        };
        let id = job.id().unwrap_or_default();
        if job.spec.time < self.time
            && job.spec.flags != step.resources.flags()
            && self.warned.insert(recipe)
        {
            let warning = format!(
                "{}: job {id} keeps its resources; cancel it first to change them",
                step.name
            );
            self.submitter.progress.warn(&warning);
        }
        // An input is made again. Replacing the job would cancel other runs' jobs that wait for it.
        if !job.has_begun()
            && after
                .iter()
                .any(|(recipe, id)| job.spec.after.get(recipe) != Some(id))
        {
            let after: After = self.jobs.awaited(job).into_iter().chain(after).collect();
            let delayed = slurm::wait_for(id, &Vec::from_iter(after.values().map(String::as_str)));
            delayed.or_else(|error| if job.has_begun() { Ok(()) } else { Err(error) })?;
            let spec = JobSpec {
                after,
                ..job.spec.clone()
            };
            self.lease.save_job_file(recipe, TICKET, &spec)?;
            self.jobs.0.entry(recipe).and_modify(|job| job.spec = spec);
        }
        Ok(false)
    }

    fn spec(&self, run: &Run, step: &Step, recipe: Digest, after: After) -> JobSpec {
        let (
            Submitter {
                store,
                selection,
                options,
                ..
            },
            (gpus, ranks),
        ) = (self.submitter, step.gpus_and_ranks());
        let root = store.root().as_os_str().as_encoded_bytes();
        let tag = Digest::of([root, recipe.to_string().as_bytes()].concat()).short();
        let name = [Some(&step.name), run.variant.as_ref(), Some(&tag)]
            .into_iter()
            .flatten()
            .cloned();
        JobSpec {
            run: run.clone(),
            until: selection.until.clone(),
            step: step.name.clone(),
            forced: selection.force.contains(&step.name),
            options: options.clone(),
            gpus,
            ranks,
            name: name.collect::<Vec<_>>().join("-"),
            id: None,
            time: self.time,
            flags: step.resources.flags(),
            after,
            cancelled: false,
        }
    }

    fn submit(&self, recipe: Digest, mut spec: JobSpec, step: &Step) -> Result<Job> {
        let (
            Submitter {
                store,
                program,
                gpu_program,
                ..
            },
            lease,
        ) = (self.submitter, self.lease);
        lease.clear_job(recipe)?;
        lease.save_job_file(recipe, TICKET, &spec)?;
        let (folder, resources) = (store.job_folder(recipe), &step.resources);
        let (script, log, recipe_text) = (
            lease.draft()?.join("job.sh"),
            folder.join(LOG),
            recipe.to_string(),
        );
        fs::write(&script, slurm::SCRIPT).writing(&script)?;
        let mut launcher = Vec::new();
        if spec.ranks > 1 {
            launcher.extend(
                ["srun", "--kill-on-bad-exit=1"]
                    .map(String::from)
                    .into_iter()
                    .chain(resources.cpus_flag()),
            );
            launcher.extend(
                std::env::var_os("SLURM_MPI_TYPE")
                    .is_none()
                    .then(|| "--mpi=pmix".to_owned()),
            );
        }
        let program = gpu_program
            .as_ref()
            .filter(|_| spec.gpus > 0)
            .unwrap_or(program);
        let own = [
            program.as_ref(),
            "job".as_ref(),
            recipe_text.as_ref(),
            "--store".as_ref(),
            store.root().as_ref(),
        ];
        let command: Vec<&OsStr> = [script.as_ref()]
            .into_iter()
            .chain(launcher.iter().map(OsStr::new))
            .chain(own)
            .collect();
        let after: Vec<_> = spec.after.values().map(String::as_str).collect();
        let id = slurm::submit(&spec.name, spec.flags.clone(), &after, &log, &command).map_err(|error| {
            error.remedy("check its `resources`, and submit again; `pipe cancel` ends the jobs that were accepted")
        })?;
        let entry = slurm::Entry {
            id: id.clone(),
            name: spec.name.clone(),
            state: "PENDING".into(),
            reason: "".into(),
        };
        spec.id = Some(id);
        lease.save_job_file(recipe, TICKET, &spec)?;
        Ok(Job {
            spec,
            report: None,
            entry: Some(entry),
            log,
        })
    }
}
