//! `pipe job` is the hidden command that each Slurm job runs.

use clap::Args;
use pipe_app::cluster::run_job;
use pipe_hash::Digest;
use pipe_messages::Result;

use super::options::Places;
use crate::{screen, signals};

/// Run one submitted step. Only the jobs of `pipe run --executor slurm` use this command
#[derive(Args)]
pub struct Job {
    /// The hash under which the job's files are kept in the store
    definition_hash: Digest,
}

impl Job {
    pub fn run(self, places: &Places) -> Result<()> {
        let stop = signals::job_stop_flag()?;
        let store = places.store()?;
        run_job(
            &store,
            self.definition_hash,
            &stop,
            &screen::Stderr,
            screen::RANK_MESSAGES,
        )
    }
}
