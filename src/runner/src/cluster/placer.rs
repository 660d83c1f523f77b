//! Gives each step of one command its job: one that is queued already, or a new one.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};
use pipe_store::{Lease, Run, Store};

use super::job::Job;
use super::job_command::JobCommand;
use super::job_files::{Dependencies, JobSpec, LOG_FILE, SPEC_FILE};
use super::jobs::Jobs;
use super::slurm::{self, BatchRequest, QueueEntry, SlurmState};
use crate::{Selection, Step};

/// The job that will run a step.
pub struct AssignedJob {
    /// The job's id in Slurm.
    pub id: String,
    /// Whether the job was made for this very step, and not by an earlier command or for another
    /// variant.
    pub is_new: bool,
    /// Where the job will write its log.
    pub log: PathBuf,
}

/// A step that needs a job.
pub struct JobRequest<'a> {
    pub run: &'a Run,
    pub step: &'a Step,
    pub definition_hash: Digest,
    /// The jobs that make the step's inputs.
    pub dependencies: Dependencies,
}

/// The state of one command's submitting.
pub struct Placer<'a> {
    pub store: &'a Store,
    pub lease: &'a Lease<'a>,
    pub selection: &'a Selection,
    pub command: &'a JobCommand,
    pub warn: &'a dyn Fn(&str),
    /// The time of this command's submissions.
    pub time: f64,
    /// The jobs of earlier commands, and those made so far.
    pub jobs: Jobs,
    /// The jobs of which the user has been told that they keep other resources than their steps now
    /// ask for.
    pub warned: BTreeSet<Digest>,
}

impl Placer<'_> {
    /// Returns the live job that will run the step, or else submits one.
    pub fn place(&mut self, request: JobRequest) -> Result<AssignedJob> {
        let Some(job) = self.jobs.get(request.definition_hash) else {
            return self.submit(request);
        };
        if !job.is_live() {
            return self.submit(request);
        }
        // A job that has begun has its inputs.
        let can_run = job.has_begun() || self.jobs.failed_dependency(job).is_none();
        if job.spec.cancelled || !can_run {
            slurm::cancel(job.id().as_slice())?;
            return self.submit(request);
        }

        let assigned = AssignedJob {
            id: job.id().unwrap_or_default().to_owned(),
            is_new: false,
            log: job.log.clone(),
        };
        let is_from_earlier_command = job.spec.time < self.time;
        let has_other_resources = job.spec.flags != request.step.resources.sbatch_flags();
        if is_from_earlier_command
            && has_other_resources
            && self.warned.insert(request.definition_hash)
        {
            (self.warn)(&format!(
                "{}: job {} keeps its resources; cancel it first to change them",
                request.step.name, assigned.id
            ));
        }
        if let Some(spec) = self.add_dependencies(job, &request)?
            && let Some(job) = self.jobs.get_mut(request.definition_hash)
        {
            job.spec = spec;
        }
        Ok(assigned)
    }

    /// Makes a queued job wait for the inputs that are being made again, and returns its new spec
    /// if there are any.
    ///
    /// Replacing the job instead would cancel other runs' jobs that wait for it.
    fn add_dependencies(&self, job: &Job, request: &JobRequest) -> Result<Option<JobSpec>> {
        let waits_for_all = request
            .dependencies
            .iter()
            .all(|(hash, id)| job.spec.dependencies.get(hash) == Some(id));
        if job.has_begun() || waits_for_all {
            return Ok(None);
        }

        let mut dependencies = self.jobs.live_dependencies(job);
        dependencies.extend(request.dependencies.clone());
        let id = job.id().unwrap_or_default();
        // Slurm refuses if the job has begun meanwhile, and then the job has its inputs.
        if let Err(error) = slurm::set_dependencies(id, &slurm_ids(&dependencies))
            && !job.has_begun()
        {
            return Err(error);
        }
        let spec = JobSpec {
            dependencies,
            ..job.spec.clone()
        };
        self.lease
            .save_job_file(request.definition_hash, SPEC_FILE, &spec)?;
        Ok(Some(spec))
    }

    fn submit(&mut self, request: JobRequest) -> Result<AssignedJob> {
        let hash = request.definition_hash;
        let mut spec = self.new_spec(&request);
        // The spec is saved before Slurm can start the job, and again once the job has an id.
        self.lease.clear_job(hash)?;
        self.lease.save_job_file(hash, SPEC_FILE, &spec)?;

        let script = self.lease.draft()?.join("job.sh");
        fs::write(&script, slurm::SCRIPT).writing(&script)?;
        let log = self.store.job_folder(hash).join(LOG_FILE);
        let batch = BatchRequest {
            name: &spec.name,
            resource_flags: &spec.flags,
            dependencies: &slurm_ids(&spec.dependencies),
            log: &log,
            script: &script,
            command: &self.command.line(request.step, hash, self.store),
        };
        let remedy = "check its `resources`, and submit again; `pipe cancel` ends the jobs that were accepted";
        let id = slurm::submit(&batch).map_err(|error| error.remedy(remedy))?;
        spec.id = Some(id.clone());
        self.lease.save_job_file(hash, SPEC_FILE, &spec)?;

        let queue_entry = QueueEntry {
            id: id.clone(),
            name: spec.name.clone(),
            state: SlurmState::Pending,
            reason: String::new(),
        };
        let job = Job {
            spec,
            report: None,
            queue_entry: Some(queue_entry),
            log: log.clone(),
        };
        self.jobs.insert(hash, job);
        Ok(AssignedJob {
            id,
            is_new: true,
            log,
        })
    }

    fn new_spec(&self, request: &JobRequest) -> JobSpec {
        let step = request.step;
        JobSpec {
            run: request.run.clone(),
            until: self.selection.until.clone(),
            step: step.name.clone(),
            forced: self.selection.force.contains(&step.name),
            options: self.command.options.clone(),
            gpus: step.gpus(),
            ranks: step.ranks(),
            name: self.job_name(request),
            id: None,
            time: self.time,
            flags: step.resources.sbatch_flags(),
            dependencies: request.dependencies.clone(),
            cancelled: false,
        }
    }

    /// Returns `STEP-TAG` or `STEP-VARIANT-TAG`. The tag tells apart jobs of other stores and other
    /// settings.
    fn job_name(&self, request: &JobRequest) -> String {
        let root = self.store.root().as_os_str().as_encoded_bytes();
        let hash = request.definition_hash.to_string();
        let tag = Digest::of([root, hash.as_bytes()].concat()).short();
        let step = &request.step.name;
        match &request.run.variant {
            Some(variant) => format!("{step}-{variant}-{tag}"),
            None => format!("{step}-{tag}"),
        }
    }
}

fn slurm_ids(dependencies: &Dependencies) -> Vec<&str> {
    dependencies.values().map(String::as_str).collect()
}
