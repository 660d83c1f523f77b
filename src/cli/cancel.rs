use clap::Args;
use pipe_messages::{Result, words};
use pipe_runner::cluster::Submissions;
use serde_json::json;

use super::options::Places;
use super::status::Filter;
use crate::screen;

/// End the jobs of submitted runs. A training saves first, and goes on when it is submitted again
#[derive(Args)]
pub struct Cancel {
    #[command(flatten)]
    filter: Filter,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Cancel {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let submissions = Submissions::read(&store)?;
        let [ended, left] = submissions.cancel(&self.filter.choose(&submissions, &store)?)?;
        if self.json {
            return screen::json(&json!({"cancelled": ended, "left": left}));
        }
        let left = (!left.is_empty()).then(|| {
            format!(
                "; left {} that other runs need",
                words::count(left.len(), "job")
            )
        });
        screen::data(format_args!(
            "cancelled {}{}",
            words::count(ended.len(), "job"),
            left.unwrap_or_default()
        ))
    }
}
