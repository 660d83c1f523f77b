//! `pipe cancel` ends the Slurm jobs of submitted runs.

use clap::Args;
use pipe_app::cluster::cancel;
use pipe_messages::{Result, words};
use serde_json::json;

use super::options::Places;
use super::status::Filter;
use crate::screen;

/// End the Slurm jobs of submitted runs. A training saves its work first, and resumes when it is
/// submitted again
#[derive(Args)]
pub struct Cancel {
    #[command(flatten)]
    filter: Filter,
    /// Print the ids of the jobs that were ended, and of those that other runs still need, as one
    /// JSON document
    #[arg(long)]
    json: bool,
}

impl Cancel {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let jobs = cancel(&store, &self.filter.into(), &screen::Stderr)?;
        if self.json {
            return screen::json(&json!({"cancelled": jobs.cancelled, "left": jobs.left}));
        }
        let mut line = format!("cancelled {}", words::count(jobs.cancelled.len(), "job"));
        if !jobs.left.is_empty() {
            let left = words::count(jobs.left.len(), "job");
            line += &format!("; left {left} that other runs need");
        }
        screen::data(line)
    }
}
