//! Connects the libraries' callbacks to stderr.

use pipe_app::Reporter;
use pipe_app::hardware::RankMessages;
use pipe_messages::{Progress, words};
use pipe_runner::{Observer, Pipeline};

use super::progress::StepDisplay;
use super::stderr;

/// Shows the warnings and the last error of a training's ranks.
pub const RANK_MESSAGES: RankMessages = RankMessages {
    warnings: &Warnings,
    on_abort: stderr::error,
};

/// Shows all that a command reports while it works.
pub struct Stderr;

impl Reporter for Stderr {
    fn note(&self, message: &str) {
        stderr::message(message);
    }

    fn warn(&self, message: &str) {
        stderr::warning(message);
    }

    fn step_observer(&self, pipeline: &Pipeline) -> Box<dyn Observer> {
        Box::new(StepDisplay::new(pipeline, String::new()))
    }

    fn labelled_step_observer(&self, pipeline: &Pipeline) -> Box<dyn Observer> {
        let label = words::printable(&pipeline.label());
        Box::new(StepDisplay::new(pipeline, format!("{label}: ")))
    }
}

/// Shows the warnings of work that is no step of a pipeline, and none of its progress.
pub struct Warnings;

impl Progress for Warnings {
    fn begin(&self, _done: u64, _total: Option<u64>, _unit: &str) {}

    fn advance(&self, _done: u64, _detail: &str) {}

    fn note(&self, _message: &str) {}

    fn warn(&self, message: &str) {
        stderr::warning(message);
    }
}
