//! `pipe push` copies runs to a remote.

use clap::Args;
use pipe_app::housekeeping::run_title;
use pipe_app::remote::{Copied, push, runs_to_push};
use pipe_messages::{Result, words};
use pipe_remote::Remote;
use serde_json::{Value, json};

use super::options::{Members, Places, Which};
use crate::{screen, signals};

/// Copy a pipeline's runs to a remote, with their results and any unfinished training. Only the
/// files that the remote lacks are sent
#[derive(Args)]
pub struct Push {
    #[command(flatten)]
    which: Which,
    /// A folder, or s3://BUCKET/PREFIX with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and
    /// AWS_ENDPOINT_URL as usual
    #[arg(env = "PIPE_REMOTE", hide_env_values = true)]
    remote: String,
    #[command(flatten)]
    members: Members,
    /// Send every file, which mends those that are damaged on the remote
    #[arg(long)]
    force: bool,
    /// Print the runs, and how much was sent, as one JSON document
    #[arg(long)]
    json: bool,
}

impl Push {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.existing_store()?;
        let mut family = self.which.load(&store)?;
        let pipelines = self.members.with_points_tried(&mut family, &store)?;
        let runs = runs_to_push(&pipelines, &store)?;
        let remote = Remote::create(&self.remote, signals::stop_flag()?)?;
        let display = screen::StepDisplay::alone();
        let progress = display.progress_of("push");
        let copied = push(runs, &store, &remote, self.force, progress.as_ref())?;
        drop(progress);
        print_copied(&copied, "sent", self.json)
    }
}

/// Lists the runs that a push or a pull copied, and says how much it has `moved`.
pub fn print_copied(copied: &Copied, moved: &str, as_json: bool) -> Result<()> {
    let transferred = copied.transferred;
    if as_json {
        let ids: Vec<Value> = copied.runs.iter().map(|run| json!(run.id)).collect();
        let document = json!({"runs": ids, "files": transferred.files, "bytes": transferred.bytes});
        return screen::json(&document);
    }
    for run in &copied.runs {
        screen::data(words::printable(&format!("{}  {}", run.id, run_title(run))))?;
    }
    let files = words::count(transferred.files, "file");
    let size = words::size(transferred.bytes);
    screen::message(format_args!("{moved} {files}, {size}"));
    Ok(())
}
