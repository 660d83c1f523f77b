//! `pipe pull` copies runs from a remote.

use clap::Args;
use pipe_app::remote::pull;
use pipe_messages::Result;
use pipe_remote::Remote;

use super::options::Places;
use super::push::print_copied;
use crate::{screen, signals};

/// Copy runs from a remote into the store, with their results and any unfinished training. Only the
/// files that the store lacks are fetched
#[derive(Args)]
pub struct Pull {
    /// A folder, or s3://BUCKET/PREFIX, that `pipe push` has filled
    #[arg(env = "PIPE_REMOTE", hide_env_values = true)]
    remote: String,
    /// A run's id, or a pipeline's name with or without :VARIANT [default: every run]
    run: Option<String>,
    /// Print the runs, and how much was fetched, as one JSON document
    #[arg(long)]
    json: bool,
}

impl Pull {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let remote = Remote::open(&self.remote, signals::stop_flag()?)?;
        let display = screen::StepDisplay::alone();
        let progress = display.progress_of("pull");
        let copied = pull(&remote, self.run.as_deref(), &store, progress.as_ref())?;
        drop(progress);
        print_copied(&copied, "fetched", self.json)
    }
}
