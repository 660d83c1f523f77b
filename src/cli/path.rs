//! `pipe path` prints where a step's output is.

use clap::Args;
use pipe_app::results::{locate, locate_output};
use pipe_messages::Result;

use super::options::{Member, Places, Which};
use crate::screen;

/// Print the folder that holds a step's output. For an unfinished training, print its newest
/// snapshot
#[derive(Args)]
pub struct Path {
    #[command(flatten)]
    which: Which,
    /// The step's name, such as `train`, or STEP:OUTPUT for one of its outputs, such as
    /// `train:best`
    step: String,
    #[command(flatten)]
    member: Member,
}

impl Path {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.existing_store()?;
        let family = self.which.load(&store)?;
        let pipeline = self.member.of(&family)?;
        let (step, located) = match self.step.split_once(':') {
            Some((step, output)) => (step, locate_output(&pipeline, &store, step, output)?),
            None => (self.step.as_str(), locate(&pipeline, &store, &self.step)?),
        };
        if located.is_snapshot() {
            announce_snapshot(step);
        }
        screen::data(located.path.display())
    }
}

/// Tells the user that what follows is not the step's final output.
pub fn announce_snapshot(step: &str) {
    screen::message(format_args!(
        "{step} has not finished; this is its newest snapshot, which later ones replace"
    ));
}
