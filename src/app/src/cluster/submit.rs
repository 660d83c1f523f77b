//! Submits the steps of some pipelines as Slurm jobs, after running their downloads here.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{self, PathBuf};
use std::sync::atomic::AtomicBool;

use pipe_hash::Digest;
use pipe_machine::{Device, Machine};
use pipe_messages::{Error, OnPath, Result};
use pipe_remote::Remote;
use pipe_runner::cluster::{AssignedJob, JobCommand, PlacedStep, Placement, Submitter};
use pipe_runner::{Execution, Pipeline, State};
use pipe_store::{Record, Store};

use super::devices::JobDevices;
use super::job_options::JobOptions;
use crate::remote::use_for;
use crate::run::{FinishedStep, JobOrigin, StepOutcome, StepSummary};
use crate::{Reporter, StepChoice};

/// The records of the steps that ran on the submitting host, by their keys.
type Downloads = BTreeMap<Digest, Record>;

/// A request to run pipelines as Slurm jobs.
pub struct SlurmRun<'a> {
    /// The steps to run of each pipeline.
    pub steps: &'a StepChoice,
    /// Where results are kept. It must lie on a file system that every node has.
    pub store: &'a Store,
    /// Where to take the results from that the store lacks, before any job is submitted.
    pub remote: Option<&'a Remote>,
    /// The options that each job runs with.
    pub options: JobOptions,
    /// The `pipe` program that the jobs run.
    pub program: PathBuf,
    /// A CUDA build of it, which the jobs with GPUs run instead.
    pub gpu_program: Option<PathBuf>,
    /// Once it is raised, any download or wait ends.
    pub stop: &'a AtomicBool,
    /// Receives warnings and the progress of downloads.
    pub reporter: &'a dyn Reporter,
}

/// What a [`SlurmRun`] did.
#[derive(Default)]
pub struct SubmitOutcome {
    /// The steps that have a result or a job, in order.
    pub steps: Vec<StepSummary>,
    /// The ids of the jobs that this command submitted.
    pub new_jobs: BTreeSet<String>,
    /// The ids of the jobs of earlier commands that serve this one too.
    pub earlier_jobs: BTreeSet<String>,
    /// Why the remaining steps got no job, if there are any.
    pub error: Option<Error>,
}

impl SlurmRun<'_> {
    /// Gives a job to each chosen step that is not cached. It does not wait for the jobs.
    pub fn submit(&self, mut pipelines: Vec<Pipeline>) -> Result<SubmitOutcome> {
        let warn = |message: &str| self.reporter.warn(message);
        let mut submitter = Submitter {
            store: self.store,
            selection: self.steps.selection(),
            only: self.steps.requires_cached_inputs(),
            command: self.job_command()?,
            stop: self.stop,
            warn: &warn,
        };

        let hardware = &self.options.hardware;
        let devices = JobDevices::new(&hardware.device, self.gpu_program.is_some())?;
        for warning in devices.check_trainings(&submitter, &pipelines)? {
            warn(&warning);
        }
        for pipeline in &mut pipelines {
            devices.release_unused_gpus(pipeline);
        }
        submitter.check(&pipelines)?;

        let machine = Machine {
            mirror: absolute(&self.options.mirror)?,
            ..hardware.machine(Device::Cpu)?
        };
        let mut downloads = Downloads::new();
        for pipeline in &pipelines {
            downloads.extend(self.download(&submitter, pipeline, &machine)?);
            submitter.selection.fresh.extend(downloads.keys());
        }

        let mut outcome = SubmitOutcome::default();
        let submitted = submitter.submit(&pipelines, &mut |placed| {
            outcome.add(placed, &mut downloads, self.store);
        });
        outcome.error = submitted.err();
        Ok(outcome)
    }

    /// Returns what each job runs. Its paths are absolute, since a job may start in another folder.
    fn job_command(&self) -> Result<JobCommand> {
        let options = JobOptions {
            hardware: self.options.hardware.clone(),
            mirror: absolute(&self.options.mirror)?,
            tensorboard: absolute(&self.options.tensorboard)?,
        };
        let options = serde_json::to_value(&options).map_err(Error::usage)?;
        let gpu_program = absolute(&self.gpu_program)?;
        if let Some(gpu_program) = &gpu_program {
            fs::metadata(gpu_program).reading(gpu_program)?;
        }
        Ok(JobCommand {
            program: self.program.clone(),
            gpu_program,
            options,
        })
    }

    /// Runs the steps that need the network on this host, since a cluster's nodes often have none.
    fn download(
        &self,
        submitter: &Submitter,
        pipeline: &Pipeline,
        machine: &Machine,
    ) -> Result<Downloads> {
        let whole_run = &submitter.selection;
        let observer = self.reporter.step_observer(pipeline);
        let mut execution = Execution {
            pipeline,
            store: self.store,
            remote: use_for(self.remote, pipeline),
            selection: whole_run.clone(),
            part_of: Some(whole_run.clone()),
            only: false,
            machine: machine.clone(),
            jobs: 1,
            stop: self.stop,
        };
        execution.look_up_hosted_sources(observer.as_ref())?;
        execution.fetch_for_jobs(observer.as_ref())?;

        let mut names = Vec::new();
        for planned in submitter.plan(pipeline)? {
            if planned.state == State::Run && planned.step.runs_at_submission() {
                names.push(planned.step.name.clone());
            }
        }
        if names.is_empty() {
            return Ok(Downloads::new());
        }
        let selection = &mut execution.selection;
        selection.force.retain(|name| names.contains(name));
        selection.until = names;
        let report = execution.run(observer.as_ref())?;
        if let Some(error) = report.error {
            return Err(error);
        }

        let mut downloads = Downloads::new();
        for step in report.steps.values() {
            if let Some(record) = step.record() {
                downloads.insert(step.key, record.clone());
            }
        }
        Ok(downloads)
    }
}

impl SubmitOutcome {
    /// Lists a step. A download counts as run for the first pipeline that has it, and as cached for
    /// the others.
    fn add(&mut self, placed: PlacedStep, downloads: &mut Downloads, store: &Store) {
        let outcome = match placed.placement {
            Placement::Job(job) => StepOutcome::Submitted {
                origin: self.add_job(&job),
                job: job.id,
                log: job.log,
            },
            Placement::Cached(record) => match downloads.remove(&record.key()) {
                Some(download) => StepOutcome::Finished(FinishedStep::ran(&download, store)),
                None => StepOutcome::Finished(FinishedStep::cached(record, store)),
            },
        };
        self.steps.push(StepSummary::new(
            placed.pipeline,
            placed.step,
            placed.run_id,
            placed.key,
            outcome,
        ));
    }

    /// Counts a job once, however many steps it serves.
    fn add_job(&mut self, job: &AssignedJob) -> JobOrigin {
        if self.new_jobs.contains(&job.id) || self.earlier_jobs.contains(&job.id) {
            JobOrigin::Shared
        } else if job.is_new {
            self.new_jobs.insert(job.id.clone());
            JobOrigin::New
        } else {
            self.earlier_jobs.insert(job.id.clone());
            JobOrigin::Earlier
        }
    }
}

fn absolute(path: &Option<PathBuf>) -> Result<Option<PathBuf>> {
    match path {
        Some(path) => path::absolute(path).reading(path).map(Some),
        None => Ok(None),
    }
}
