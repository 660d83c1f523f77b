//! `pipe run` runs a pipeline in this process, or submits it to Slurm.

mod json;
mod local;
mod submitted;

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clap::{Args, ValueEnum};
use pipe_app::cluster::{JobOptions, SlurmRun};
use pipe_app::hardware::Workers;
use pipe_app::run::LocalRun;
use pipe_machine::Machine;
use pipe_messages::{Error, OnPath, Result, words};
use pipe_ranks::Launcher;
use pipe_runner::Pipeline;
use pipe_store::Store;

use super::hardware::Hardware;
use super::options::{Members, Places, Steps, Which, count};
use crate::{screen, signals};

/// Run the steps of a pipeline that are not cached yet, and print its scores and its model's folder
#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    steps: Steps,
    #[command(flatten)]
    members: Members,
    /// Run up to N steps at once if they do not depend on each other. They share the threads
    #[arg(long, value_name = "N", default_value = "1", value_parser = count())]
    jobs: usize,
    /// Whether to run the steps on this machine or on a Slurm cluster
    #[arg(long, default_value = "local")]
    executor: Executor,
    /// With `--executor slurm`, the CUDA build of pipe that the jobs with GPUs should run
    /// [default: this program]
    #[arg(long, value_name = "FILE")]
    gpu_program: Option<PathBuf>,
    /// Also write each training's curves as TensorBoard event files below this folder
    #[arg(long, value_name = "DIR")]
    tensorboard: Option<PathBuf>,
    /// Print each step's status, key, folder and metrics as one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hardware: Hardware,
}

#[derive(Clone, Copy, ValueEnum)]
enum Executor {
    /// Run the steps in this process, and wait for them
    Local,
    /// Submit each step as a Slurm job, and return. `pipe status` shows the jobs, and `pipe cancel`
    /// ends them
    Slurm,
}

impl Run {
    pub fn run(self, places: &Places) -> Result<()> {
        let stop = signals::stop_flag()?;
        match self.executor {
            Executor::Local => self.run_here(places, &stop),
            Executor::Slurm => self.submit(places, &stop),
        }
    }

    fn run_here(&self, places: &Places, stop: &Arc<AtomicBool>) -> Result<()> {
        if self.gpu_program.is_some() {
            let error = Error::usage("--gpu-program is only for jobs");
            return Err(error.remedy("add --executor slurm"));
        }
        let hardware = self.hardware.options()?;
        let work = format!("{:?} {:?} {:?}", self.which, self.members, self.steps);
        let launcher = Launcher::find();
        let workers = Workers::gather(&hardware, launcher, &work, stop, screen::RANK_MESSAGES)?;
        let Some(workers) = workers else {
            // This process was one of the other ranks, and has done its part.
            return Ok(());
        };
        let machine = Machine {
            mirror: places.mirror(),
            tensorboard: self.tensorboard.clone(),
            ..workers.machine.clone()
        };

        let store = places.store()?;
        let pipelines = self.load_pipelines(&store)?;
        let run = LocalRun {
            pipelines: &pipelines,
            steps: &self.steps.choice(),
            store: &store,
            machine: &machine,
            jobs: self.jobs,
            stop,
            reporter: &screen::Stderr,
        };
        let outcome = run.run(|event| {
            local::show_progress(&event, &pipelines, &store);
            if self.json {
                return Ok(());
            }
            local::print_results(&event, &pipelines, &store)
        })?;
        if self.json {
            screen::json(&json::local_run(pipelines[0].name(), &outcome, &store))?;
        }
        outcome.error.map_or(Ok(()), Err)
    }

    fn submit(&self, places: &Places, stop: &AtomicBool) -> Result<()> {
        let store = places.store()?;
        let pipelines = self.load_pipelines(&store)?;
        let name = pipelines[0].name().to_owned();
        let run = SlurmRun {
            steps: &self.steps.choice(),
            store: &store,
            options: JobOptions {
                hardware: self.hardware.options()?,
                mirror: places.mirror(),
                tensorboard: self.tensorboard.clone(),
            },
            program: env::current_exe().reading(Path::new("this program"))?,
            gpu_program: self.gpu_program.clone(),
            stop,
            reporter: &screen::Stderr,
        };
        let outcome = run.submit(pipelines)?;

        // The steps that got a job are listed even if a later one was refused.
        if self.json {
            screen::json(&json::submission(&name, &outcome))?;
        } else if !outcome.steps.is_empty() {
            screen::data(submitted::table(&outcome))?;
        }
        if let Some(error) = outcome.error {
            return Err(error);
        }
        screen::message(submitted::closing_line(&outcome));
        Ok(())
    }

    /// Returns a pipeline for each chosen variant and seed, and shows the pipeline's notice.
    fn load_pipelines(&self, store: &Store) -> Result<Vec<Pipeline>> {
        let family = self.which.load(store)?;
        let pipelines = self.members.of(&family)?;
        self.steps.choice().check(&pipelines)?;
        if let Some(notice) = pipelines[0].notice() {
            screen::message(words::printable(notice));
        }
        Ok(pipelines)
    }
}
