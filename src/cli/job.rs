use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clap::Args;
use pipe_hash::Digest;
use pipe_machine::{Device, Machine};
use pipe_messages::{Error, Result};
use pipe_model::Gpu;
use pipe_ranks::{HAS_MPI, Launcher};
use pipe_runner::cluster::{JobRunner, JobSpec};
use serde::{Deserialize, Serialize};

use super::hardware::Hardware;
use super::job_devices;
use super::options::Places;
use super::workers::Workers;
use crate::{screen, signals};
use pipe_app::CATALOGUE;

/// What a submitted job runs
#[derive(Args)]
pub struct Job {
    recipe: Digest,
}

/// The flags of `run` that hold for each of its jobs.
#[derive(Serialize, Deserialize)]
pub struct Options {
    pub hardware: Hardware,
    pub mirror: Option<PathBuf>,
    pub tensorboard: Option<PathBuf>,
}

impl Job {
    pub fn run(self, places: &Places) -> Result<()> {
        let (stop, store) = (signals::patient_stop_flag()?, places.store()?);
        let mut job = JobRunner::open(&store, self.recipe)?;
        let launcher = Launcher::find().filter(|_| job.spec.ranks > 1);
        if launcher.as_ref().is_none_or(|launcher| launcher.rank == 0) {
            screen::message(job.opening());
        }
        work(&mut job, launcher, &stop)
            .transpose()
            .map_or(Ok(()), |result| job.conclude(result))
    }
}

/// The step's key, on rank 0.
fn work(
    job: &mut JobRunner,
    launcher: Option<Launcher>,
    stop: &Arc<AtomicBool>,
) -> Result<Option<Digest>> {
    if launcher.is_some() && !HAS_MPI {
        return Err(pipe_ranks::without_mpi());
    }
    let Options {
        hardware,
        mirror,
        tensorboard,
    } = serde_json::from_value(job.spec.options.clone()).map_err(Error::failure)?;
    let Some(workers) = Workers::gather(&allotted(hardware, &job.spec), launcher, "", stop)? else {
        return Ok(None);
    };
    let (pipeline, machine) = (
        job.pipeline(&CATALOGUE)?,
        Machine {
            mirror,
            tensorboard,
            ..workers.machine.clone()
        },
    );
    // The submitter cannot tell what --gpu-program was built for.
    if job.spec.gpus > 0 && machine.device != Device::Cpu && !Gpu::is_supported() {
        let step = &pipeline.steps[pipeline.position(&job.spec.step)?];
        job_devices::refuse_long_training(&pipeline, step)?;
    }
    job.run(
        &pipeline,
        machine,
        stop,
        &screen::Steps::new(&pipeline),
        &screen::Warnings,
    )
    .map(Some)
}

/// Not every cluster keeps a job to its own cores, so it keeps to their number.
fn allotted(mut hardware: Hardware, spec: &JobSpec) -> Hardware {
    let cpus = std::env::var("SLURM_CPUS_PER_TASK")
        .ok()
        .and_then(|count| count.parse().ok())
        .unwrap_or(1);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    hardware.threads.get_or_insert(cores.min(cpus));
    hardware.place.device = match hardware.place.device.as_str() {
        "auto" if !Gpu::is_supported() => "auto".to_owned(),
        device if device == "cpu" || spec.gpus == 0 => "cpu".to_owned(),
        _ if spec.ranks > 1 => "cuda".to_owned(),
        // The GPUs are named, so that one which cannot be opened fails the job and does not leave it on the CPU.
        _ => format!(
            "cuda:{}",
            (0..spec.gpus)
                .map(|gpu| gpu.to_string())
                .collect::<Vec<_>>()
                .join(",")
        ),
    };
    hardware
}
