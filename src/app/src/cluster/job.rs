//! What the process of a Slurm job does.

use std::env;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pipe_hash::Digest;
use pipe_machine::{Device, Machine};
use pipe_messages::{Error, Result};
use pipe_model::Gpu;
use pipe_ranks::{HAS_MPI, Launcher};
use pipe_runner::cluster::{JobRunner, JobSpec};
use pipe_store::Store;

use super::devices::refuse_long_training;
use super::job_options::JobOptions;
use crate::hardware::{DeviceChoice, HardwareOptions, RankMessages, Workers, available_cores};
use crate::{CATALOGUE, Reporter};

/// Runs the job that is filed under `definition_hash`, and writes its report.
///
/// The reporter's notes must go to the job's log, in which they mark the start of each attempt.
pub fn run_job(
    store: &Store,
    definition_hash: Digest,
    stop: &Arc<AtomicBool>,
    reporter: &dyn Reporter,
    rank_messages: RankMessages,
) -> Result<()> {
    let mut job = JobRunner::open(store, definition_hash)?;
    let launcher = Launcher::find().filter(|_| job.spec.ranks > 1);
    let is_rank_0 = launcher.as_ref().is_none_or(|launcher| launcher.rank == 0);
    if is_rank_0 {
        reporter.note(&job.attempt_heading());
    }
    match run_step(&mut job, launcher, stop, reporter, rank_messages) {
        Ok(Some(key)) => job.conclude(Ok(key)),
        Ok(None) => Ok(()),
        Err(error) => job.conclude(Err(error)),
    }
}

/// Runs the job's step. Rank 0 returns the step's key, and any other rank returns `None`.
fn run_step(
    job: &mut JobRunner,
    launcher: Option<Launcher>,
    stop: &Arc<AtomicBool>,
    reporter: &dyn Reporter,
    rank_messages: RankMessages,
) -> Result<Option<Digest>> {
    if launcher.is_some() && !HAS_MPI {
        return Err(pipe_ranks::without_mpi());
    }
    let options: JobOptions =
        serde_json::from_value(job.spec.options.clone()).map_err(Error::failure)?;
    let hardware = allotted_hardware(options.hardware, &job.spec);
    // All ranks read one spec, so they cannot disagree about their work.
    let work = "";
    let Some(workers) = Workers::gather(&hardware, launcher, work, stop, rank_messages)? else {
        return Ok(None);
    };
    let machine = Machine {
        mirror: options.mirror,
        tensorboard: options.tensorboard,
        ..workers.machine.clone()
    };

    let pipeline = job.pipeline(&CATALOGUE)?;
    // The submitter cannot tell what --gpu-program was built for.
    if job.spec.gpus > 0 && machine.device != Device::Cpu && !Gpu::is_supported() {
        let step = &pipeline.steps[pipeline.position(&job.spec.step)?];
        refuse_long_training(&pipeline, step)?;
    }

    let observer = reporter.step_observer(&pipeline);
    let warn = |message: &str| reporter.warn(message);
    let key = job.run(&pipeline, machine, stop, &*observer, &warn)?;
    Ok(Some(key))
}

/// Fits the user's options to what Slurm gave the job.
fn allotted_hardware(asked: HardwareOptions, spec: &JobSpec) -> HardwareOptions {
    HardwareOptions {
        threads: Some(asked.threads.unwrap_or_else(allotted_cores)),
        device: allotted_device(&asked.device, spec),
        ..asked
    }
}

/// Not every cluster confines a job to its own cores, so the job keeps to their number itself.
fn allotted_cores() -> usize {
    let cpus_per_task = env::var("SLURM_CPUS_PER_TASK").unwrap_or_default();
    available_cores().min(cpus_per_task.parse().unwrap_or(1))
}

fn allotted_device(asked: &DeviceChoice, spec: &JobSpec) -> DeviceChoice {
    if *asked == DeviceChoice::Auto && !Gpu::is_supported() {
        DeviceChoice::Auto
    } else if *asked == DeviceChoice::Cpu || spec.gpus == 0 {
        DeviceChoice::Cpu
    } else if spec.ranks > 1 {
        DeviceChoice::AnyGpu
    } else {
        // The GPUs are named, so that one which cannot be opened fails the job and does not leave
        // it on the CPU.
        DeviceChoice::Gpus((0..spec.gpus as usize).collect())
    }
}
