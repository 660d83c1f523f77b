//! Runs the variants and seeds of a pipeline, one after another.

use std::sync::atomic::AtomicBool;

use pipe_machine::Machine;
use pipe_messages::{Error, ErrorKind, Result};
use pipe_runner::{Budget, Execution, Pipeline, RunReport, Selection, Status};
use pipe_store::Store;

use super::preflight::preflight;
use super::results::PipelineRun;
use crate::{Reporter, StepChoice};

/// A request to run pipelines in this process.
pub struct LocalRun<'a> {
    /// The variants and seeds to run. Each finds cached the steps that it shares with earlier ones.
    pub pipelines: &'a [Pipeline],
    /// The steps to run of each pipeline.
    pub steps: &'a StepChoice,
    /// Where results are looked up and kept.
    pub store: &'a Store,
    /// What the steps compute on.
    pub machine: &'a Machine,
    /// The most steps that run side by side.
    pub jobs: usize,
    /// Once it is raised, the running steps save their work and the run ends.
    pub stop: &'a AtomicBool,
    /// Receives warnings and the progress of each step.
    pub reporter: &'a dyn Reporter,
}

/// What happens in the course of a [`LocalRun`], apart from the progress of its steps.
pub enum RunEvent<'a> {
    /// The work is expected to take minutes or more, and this is its estimate.
    LongRun(&'a Budget),
    /// A pipeline is about to run.
    Starting(&'a Pipeline),
    /// A pipeline has run as far as it can.
    Ended(&'a PipelineRun<'a>),
}

/// What a [`LocalRun`] did.
pub struct RunOutcome<'a> {
    /// The pipelines that ran, in order, whether or not all their steps succeeded.
    pub runs: Vec<PipelineRun<'a>>,
    /// Why the work is not complete, if it is not.
    pub error: Option<Error>,
}

impl<'a> LocalRun<'a> {
    /// Runs every pipeline. One that fails does not keep the others from running, but an
    /// interruption does, and so does an error from `on_event`.
    pub fn run(&self, mut on_event: impl FnMut(RunEvent) -> Result<()>) -> Result<RunOutcome<'a>> {
        let mut selection = self.steps.selection();
        if let Some(budget) = preflight(self.pipelines, self.store, &selection, self.machine)? {
            on_event(RunEvent::LongRun(&budget))?;
        }

        let mut runs = Vec::new();
        let mut errors = Vec::new();
        for pipeline in self.pipelines {
            on_event(RunEvent::Starting(pipeline))?;
            let report = match self.execute(pipeline, &selection) {
                Ok(report) => report,
                Err(error) if self.pipelines.len() == 1 => return Err(error),
                Err(error) => {
                    errors.push(self.name_pipeline_in(error, pipeline));
                    continue;
                }
            };
            remember_attempts(&mut selection, &report);
            if let Some(error) = &report.error {
                errors.push(self.name_pipeline_in(error.clone(), pipeline));
            }

            let run = PipelineRun { pipeline, report };
            on_event(RunEvent::Ended(&run))?;
            runs.push(run);
            if errors.last().is_some_and(is_interruption) {
                break;
            }
        }
        Ok(RunOutcome {
            runs,
            error: combine(errors),
        })
    }

    fn execute(&self, pipeline: &'a Pipeline, selection: &Selection) -> Result<RunReport<'a>> {
        let observer = self.reporter.step_observer(pipeline);
        let execution = Execution {
            pipeline,
            store: self.store,
            selection: selection.clone(),
            part_of: None,
            only: self.steps.requires_cached_inputs(),
            machine: self.machine.clone(),
            jobs: self.jobs,
            stop: self.stop,
        };
        execution.look_up_hosted_sources(observer.as_ref())?;
        let report = execution.run(observer.as_ref())?;

        // A run's id covers the user's files, so repeating a run gives a new id if they changed.
        let is_whole_pipeline = selection.until.is_empty();
        if let Some(recorded) = pipeline.recorded()
            && recorded.id != report.id
            && is_whole_pipeline
        {
            self.reporter.warn(&format!(
                "run {} read other files than these; this run is {}",
                recorded.id, report.id
            ));
        }
        Ok(report)
    }

    /// Says which variant and seed an error is about, if there are several.
    fn name_pipeline_in(&self, error: Error, pipeline: &Pipeline) -> Error {
        if self.pipelines.len() > 1 {
            error.within(pipeline.label())
        } else {
            error
        }
    }
}

/// Keeps later pipelines from forcing a step again that has just run, or retrying one that failed.
fn remember_attempts(selection: &mut Selection, report: &RunReport) {
    for step in report.steps.values() {
        match &step.status {
            Status::Ran(_) => {
                selection.fresh.insert(step.key);
            }
            Status::Failed(error) => {
                selection.failed.insert(step.key, error.kind);
            }
            Status::Cached(_) => {}
        }
    }
}

fn is_interruption(error: &Error) -> bool {
    error.kind == ErrorKind::Interrupted
}

/// Joins the errors' messages. The first error gives the kind and the remedy.
fn combine(errors: Vec<Error>) -> Option<Error> {
    let messages: Vec<&str> = errors.iter().map(|error| error.message.as_str()).collect();
    let message = messages.join("; ");
    let first = errors.into_iter().next()?;
    Some(Error { message, ..first })
}
