//! `pipe run` runs a pipeline in this process, or submits it to Slurm.

mod events;
mod json;
mod local;
mod ranking;
mod submitted;

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use pipe_messages::{Result, words};
use pipe_runner::{Family, Pipeline};
use pipe_store::Store;

use super::hardware::Hardware;
use super::options::{Members, Places, RemoteArgument, Steps, Which, count};
use crate::{screen, signals};

/// Run the steps of a pipeline that are not cached yet, and print its scores and its model's folder.
/// Several variants end with a table that ranks them on the dev set
#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    steps: Steps,
    #[command(flatten)]
    members: Members,
    /// Narrow the variants down by successive halving: all train briefly, the better half on the dev
    /// set goes on for twice as long, and so on, until one runs to its end
    #[arg(long, conflicts_with_all = ["until", "only", "force"])]
    halve: bool,
    #[command(flatten)]
    remote: RemoteArgument,
    /// Run up to N variants and seeds side by side, each GPU taking one, or else up to N steps that
    /// do not depend on each other. They share the threads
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
            Executor::Local => local::run(&self, places, &stop),
            Executor::Slurm => submitted::submit(&self, places, &stop),
        }
    }

    /// Returns the pipeline's family, and a pipeline for each chosen variant and seed.
    fn load(&self, store: &Store) -> Result<(Family, Vec<Pipeline>)> {
        let mut family = self.which.load(store)?;
        let pipelines = self.members.of(&mut family)?;
        self.steps.choice().check(&pipelines)?;
        Ok((family, pipelines))
    }
}

fn show_notice(pipeline: &Pipeline) {
    if let Some(notice) = pipeline.notice() {
        screen::message(words::printable(notice));
    }
}
