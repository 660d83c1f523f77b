//! A job's own side: it runs its one step, reports, and asks to be requeued if it was interrupted.

use std::env;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use pipe_hash::Digest;
use pipe_machine::Machine;
use pipe_messages::{Error, ErrorKind, Result, words};
use pipe_store::Store;

use super::job_files::{JobReport, JobSpec, LOOKUP_CACHE_TIME, REPORT_FILE, SPEC_FILE};
use super::log::ATTEMPT_HEADING;
use super::progress::{ProgressRecorder, without_step_name};
use super::saved_work::{Gain, SavedWork};
use super::slurm::{self, SlurmState};
use crate::pipeline::restore_run;
use crate::{Catalogue, Execution, Observer, Pipeline, Planned, Planner, Selection, Status};

/// A job fails at this many stalled attempts in a row. Otherwise it would be requeued forever.
const MOST_STALLED_ATTEMPTS: u32 = 3;

const INPUT_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// One attempt of a job, in the process that Slurm started for it.
pub struct JobRunner<'a> {
    store: &'a Store,
    definition_hash: Digest,
    /// What the job was asked to do.
    pub spec: JobSpec,
    slurm_id: String,
    /// What this attempt added to the step's saved work.
    gain: Gain,
}

impl<'a> JobRunner<'a> {
    /// Reads the spec of the job that is filed under `definition_hash`. It fails outside a Slurm
    /// job.
    pub fn open(store: &'a Store, definition_hash: Digest) -> Result<Self> {
        let Ok(slurm_id) = env::var("SLURM_JOB_ID") else {
            let error = Error::usage("only Slurm runs this command");
            return Err(error.remedy("use `pipe run --executor slurm`"));
        };
        let Some(spec) = store.job_file(definition_hash, SPEC_FILE)? else {
            let folder = store.job_folder(definition_hash);
            let error = Error::failure(format!("{} has no readable {SPEC_FILE}", folder.display()));
            return Err(error.remedy("the store must lie on a file system that every node has"));
        };
        Ok(Self {
            store,
            definition_hash,
            spec,
            slurm_id,
            gain: Gain::Nothing,
        })
    }

    /// Returns the line that must start this attempt's part of the log.
    pub fn attempt_heading(&self) -> String {
        let restarts = env::var("SLURM_RESTART_COUNT").unwrap_or_default();
        let attempt = restarts.parse::<u64>().unwrap_or(0) + 1;
        format!("{ATTEMPT_HEADING}{}, attempt {attempt}", self.slurm_id)
    }

    /// Returns the pipeline as it was when the job was submitted.
    pub fn pipeline(&self, catalogue: &Catalogue) -> Result<Pipeline> {
        let unchecked = restore_run(self.spec.run.clone(), self.store)?;
        Pipeline::check(&unchecked, catalogue.stages)
    }

    /// Runs the job's step, and returns its key. Pass the result to [`Self::conclude`].
    pub fn run(
        &mut self,
        pipeline: &Pipeline,
        machine: Machine,
        stop: &AtomicBool,
        observer: &dyn Observer,
        warn: &dyn Fn(&str),
    ) -> Result<Digest> {
        let store = self.store;
        let selection = self.own_selection();
        let planner = Planner::new(pipeline, store, &selection, None)?;
        let plan = self.plan_with_inputs(&planner, &selection, stop, warn)?;
        let saved_work = || SavedWork::read(store, plan.last()?);
        let saved_before = saved_work();

        let whole_run = Selection {
            until: self.spec.until.clone(),
            ..Selection::default()
        };
        let recorder = ProgressRecorder::new(&self.spec.step, observer);
        let execution = Execution {
            pipeline,
            store,
            remote: None,
            selection,
            part_of: Some(whole_run),
            only: true,
            machine,
            jobs: 1,
            stop,
        };
        let report =
            recorder.write_during(store, self.definition_hash, || execution.run(&recorder))?;
        if let (Some(before), Some(now)) = (saved_before, saved_work()) {
            self.gain = now.gain_since(&before);
        }

        let Some(step) = report.steps.get(&pipeline.position(&self.spec.step)?) else {
            return Err(report.error.unwrap_or_else(Error::own_fault));
        };
        if let Status::Failed(error) = &step.status {
            return Err(error.clone());
        }
        match report.error {
            Some(error) => Err(error),
            None => Ok(step.key),
        }
    }

    fn own_selection(&self) -> Selection {
        let mut selection = Selection {
            until: vec![self.spec.step.clone()],
            ..Selection::default()
        };
        if self.spec.forced {
            selection.force.push(self.spec.step.clone());
        }
        selection
    }

    /// Plans the step, and fails if another would have to run first, since this job's resources are
    /// for its own step only. NFS may hide the result of a job that has just ended on another node,
    /// so it waits for that.
    fn plan_with_inputs<'p>(
        &self,
        planner: &Planner<'p>,
        selection: &Selection,
        stop: &AtomicBool,
        warn: &dyn Fn(&str),
    ) -> Result<Vec<Planned<'p>>> {
        let start = Instant::now();
        let mut has_warned = false;
        loop {
            let plan = planner.plan()?;
            let Err(missing) = selection.require_inputs(&plan) else {
                return Ok(plan);
            };
            if start.elapsed() > LOOKUP_CACHE_TIME || self.dependency_results_are_visible()? {
                // The inputs may have appeared since the plan was made.
                let plan = planner.plan()?;
                selection
                    .require_inputs(&plan)
                    .map_err(|error| error.remedy("submit the pipeline again"))?;
                return Ok(plan);
            }
            if !has_warned {
                warn(&format!(
                    "{missing}; waiting up to a minute for it to show on this node"
                ));
                has_warned = true;
            }
            if stop.load(Ordering::Relaxed) {
                return Err(Error::interrupted("interrupted while waiting"));
            }
            thread::sleep(INPUT_POLL_INTERVAL);
        }
    }

    /// Says whether this node can read the record of each job that this one waited for.
    fn dependency_results_are_visible(&self) -> Result<bool> {
        for &dependency in self.spec.dependencies.keys() {
            let Some(JobReport::Done { key }) = self.store.job_file(dependency, REPORT_FILE)?
            else {
                return Ok(false);
            };
            if self.store.record(key)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Writes the job's report, or requeues the job if it was interrupted. Returns what the process
    /// should end with.
    pub fn conclude(&self, result: Result<Digest>) -> Result<()> {
        match result {
            Ok(key) => self.save_report(&JobReport::Done { key }),
            Err(error) if error.kind == ErrorKind::Interrupted => Err(self.conclude_interrupted()),
            Err(error) => Err(self.conclude_failed(error)),
        }
    }

    fn conclude_interrupted(&self) -> Error {
        if let Err(refusal) = self.requeue() {
            return self.conclude_failed(refusal);
        }
        let message = "the job resumes when Slurm starts it again, or when it is submitted again";
        Error {
            kind: ErrorKind::Interrupted,
            message: message.to_owned(),
            remedy: None,
        }
    }

    fn conclude_failed(&self, error: Error) -> Error {
        let cause = without_step_name(&error.message, &self.spec.step);
        let reason = match &error.remedy {
            Some(remedy) => format!("{cause}; {remedy}"),
            None => cause.to_owned(),
        };
        // The log has the cause too, which matters more than a full disk.
        drop(self.save_report(&JobReport::Failed { reason }));
        error
    }

    fn save_report(&self, report: &JobReport) -> Result<()> {
        let lease = self.store.lease()?;
        lease.save_job_file(self.definition_hash, REPORT_FILE, report)
    }

    fn requeue(&self) -> Result<()> {
        // If Slurm no longer counts the job as running, Slurm itself is ending or requeuing it.
        if self.is_cancelled()? || !self.is_running_in_slurm()? {
            return Ok(());
        }
        let stalled_attempts = self.count_stalled_attempts()?;
        if stalled_attempts >= MOST_STALLED_ATTEMPTS {
            return Err(self.stalled_error(stalled_attempts));
        }
        self.save_report(&JobReport::Stopped { stalled_attempts })?;
        slurm::requeue(&self.slurm_id)
            .map_err(|error| error.remedy("its work is saved, so submit it again"))
    }

    /// Reads the spec again, since `pipe cancel` marks it while the job runs.
    fn is_cancelled(&self) -> Result<bool> {
        let spec: Option<JobSpec> = self.store.job_file(self.definition_hash, SPEC_FILE)?;
        Ok(spec.is_some_and(|spec| spec.cancelled))
    }

    fn is_running_in_slurm(&self) -> Result<bool> {
        let queue = slurm::queue(&[&self.spec.name])?;
        Ok(queue
            .iter()
            .any(|entry| entry.id == self.slurm_id && entry.state == SlurmState::Running))
    }

    /// Counts the stalled attempts in a row, up to and including this one.
    fn count_stalled_attempts(&self) -> Result<u32> {
        let last_report = self.store.job_file(self.definition_hash, REPORT_FILE)?;
        if self.gain == Gain::Enough {
            return Ok(0);
        }
        match last_report {
            Some(JobReport::Stopped { stalled_attempts }) => Ok(stalled_attempts + 1),
            _ => Ok(1),
        }
    }

    fn stalled_error(&self, attempts: u32) -> Error {
        let stopped = format!("it was stopped {} in a row", words::count(attempts, "time"));
        let Gain::TooLittle { attempts_ahead } = self.gain else {
            return Error::failure(format!("{stopped} without saving any work"))
                .remedy("raise resources.time");
        };
        let ahead = words::number(attempts_ahead);
        let message = format!(
            "{stopped} with little done, and at this rate would be requeued {ahead} times more"
        );
        Error::failure(message).remedy(
            "its work is saved; give it GPUs, more CPUs or a longer resources.time, and submit it again",
        )
    }
}
