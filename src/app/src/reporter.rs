//! How long work tells its caller what is going on.

use pipe_messages::{Progress, Silent};
use pipe_runner::{Observer, Pipeline, Planned, Step, StepReport};

/// Receives the messages of a command while it works. The CLI's reporter writes them to stderr.
pub trait Reporter: Sync {
    /// Takes a line of information.
    fn note(&self, message: &str);

    /// Takes a warning, after which the work goes on.
    fn warn(&self, message: &str);

    /// Returns the observer of the steps of `pipeline`, which is about to run.
    fn step_observer(&self, pipeline: &Pipeline) -> Box<dyn Observer>;

    /// Does the same for one of several pipelines that run side by side.
    fn labelled_step_observer(&self, pipeline: &Pipeline) -> Box<dyn Observer> {
        self.step_observer(pipeline)
    }
}

/// A reporter that drops every message.
pub struct Quiet;

impl Reporter for Quiet {
    fn note(&self, _message: &str) {}

    fn warn(&self, _message: &str) {}

    fn step_observer(&self, _pipeline: &Pipeline) -> Box<dyn Observer> {
        Box::new(Self)
    }
}

impl Observer for Quiet {
    fn started(&self, _planned: &Planned) -> Box<dyn Progress + Send + '_> {
        Box::new(Silent)
    }

    fn fetching(&self, _step: &Step) -> Box<dyn Progress + Send + '_> {
        Box::new(Silent)
    }

    fn ended(&self, _report: &StepReport) {}
}
