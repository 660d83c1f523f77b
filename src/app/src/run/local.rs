//! Runs the variants and seeds of a pipeline, one after another or side by side.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

use pipe_machine::{Device, Machine};
use pipe_messages::{Error, ErrorKind, Result};
use pipe_remote::Remote;
use pipe_runner::{Budget, Execution, Observer, Pipeline, RunReport, Selection, Status};
use pipe_store::Store;

use super::preflight::preflight;
use super::results::PipelineRun;
use crate::remote::use_for;
use crate::{Reporter, StepChoice};

/// A request to run pipelines in this process.
pub struct LocalRun<'a> {
    /// The variants and seeds to run. Each finds cached the steps that it shares with earlier ones.
    pub pipelines: &'a [Pipeline],
    /// The steps to run of each pipeline.
    pub steps: &'a StepChoice,
    /// Where results are looked up and kept.
    pub store: &'a Store,
    /// Where to take the results from that the store lacks.
    pub remote: Option<&'a Remote>,
    /// What the steps compute on.
    pub machine: &'a Machine,
    /// A device for each of the pipelines that may run side by side, which share the threads. If it
    /// is empty, they run one after another on the whole machine.
    pub side_by_side: &'a [Device],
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

/// The runs and the errors of the pipelines that have ended, each by the pipeline's index.
#[derive(Default)]
struct Ended<'a> {
    runs: BTreeMap<usize, PipelineRun<'a>>,
    errors: BTreeMap<usize, Error>,
}

type OnEvent<'f> = &'f mut dyn FnMut(RunEvent) -> Result<()>;

impl<'a> LocalRun<'a> {
    /// Runs every pipeline. One that fails does not keep the others from running, but an
    /// interruption does, and so does an error from `on_event`.
    pub fn run(&self, mut on_event: impl FnMut(RunEvent) -> Result<()>) -> Result<RunOutcome<'a>> {
        if let Some(budget) = preflight(self)? {
            on_event(RunEvent::LongRun(&budget))?;
        }
        let mut ended = Ended::default();
        let devices = &self.side_by_side[..self.side_by_side.len().min(self.pipelines.len())];
        if devices.len() > 1 {
            self.run_side_by_side(devices, &mut ended, &mut on_event)?;
        } else {
            self.run_in_turn(&mut ended, &mut on_event)?;
        }
        Ok(RunOutcome {
            runs: ended.runs.into_values().collect(),
            error: combine(ended.errors.into_values().collect()),
        })
    }

    fn run_in_turn(&self, ended: &mut Ended<'a>, on_event: OnEvent) -> Result<()> {
        let mut selection = self.steps.selection();
        for (index, pipeline) in self.pipelines.iter().enumerate() {
            on_event(RunEvent::Starting(pipeline))?;
            let observer = self.reporter.step_observer(pipeline);
            let execution = self.execution(pipeline, &selection);
            let result = self.execute(&execution, observer.as_ref());
            if let Ok(report) = &result {
                remember_attempts(&mut selection, report);
            }
            self.note_end(index, result, ended, on_event)?;
            if ended.errors.get(&index).is_some_and(is_interruption) {
                break;
            }
        }
        Ok(())
    }

    /// Starts a thread for each device, which takes the next pipeline whenever it is free. A step
    /// that several pipelines share runs once, since the others wait for its lock.
    fn run_side_by_side(
        &self,
        devices: &[Device],
        ended: &mut Ended<'a>,
        on_event: OnEvent,
    ) -> Result<()> {
        let next = AtomicUsize::new(0);
        let (sender, results) = mpsc::channel();
        thread::scope(|threads| {
            for &device in devices {
                let machine = Machine {
                    device,
                    threads: (self.machine.threads / devices.len()).max(1),
                    ..self.machine.clone()
                };
                let sender = sender.clone();
                let next = &next;
                threads.spawn(move || self.take_pipelines(next, &machine, &sender));
            }
            drop(sender);
            for (index, result) in results {
                self.note_end(index, result, ended, on_event)?;
            }
            Ok(())
        })
    }

    /// Runs pipelines until none is left, one is interrupted, or nobody receives their results.
    fn take_pipelines(
        &self,
        next: &AtomicUsize,
        machine: &Machine,
        results: &mpsc::Sender<(usize, Result<RunReport<'a>>)>,
    ) {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(pipeline) = self.pipelines.get(index) else {
                return;
            };
            let observer = self.reporter.labelled_step_observer(pipeline);
            let execution = Execution {
                machine: machine.clone(),
                jobs: 1,
                ..self.execution(pipeline, &self.steps.selection())
            };
            let result = self.execute(&execution, observer.as_ref());
            let was_interrupted = error_of(&result).is_some_and(is_interruption);
            if results.send((index, result)).is_err() || was_interrupted {
                return;
            }
        }
    }

    /// Keeps the result of the pipeline at `index`, and announces it if it ran at all.
    fn note_end(
        &self,
        index: usize,
        result: Result<RunReport<'a>>,
        ended: &mut Ended<'a>,
        on_event: OnEvent,
    ) -> Result<()> {
        let pipeline = &self.pipelines[index];
        if let Some(error) = error_of(&result) {
            let error = self.name_pipeline_in(error.clone(), pipeline);
            ended.errors.insert(index, error);
        }
        let report = match result {
            Ok(report) => report,
            Err(error) if self.pipelines.len() == 1 => return Err(error),
            Err(_) => return Ok(()),
        };
        let run = PipelineRun { pipeline, report };
        on_event(RunEvent::Ended(&run))?;
        ended.runs.insert(index, run);
        Ok(())
    }

    fn execution(&self, pipeline: &'a Pipeline, selection: &Selection) -> Execution<'a> {
        Execution {
            pipeline,
            store: self.store,
            remote: use_for(self.remote, pipeline),
            selection: selection.clone(),
            part_of: None,
            only: self.steps.requires_cached_inputs(),
            machine: self.machine.clone(),
            jobs: self.jobs,
            stop: self.stop,
        }
    }

    fn execute(&self, execution: &Execution<'a>, observer: &dyn Observer) -> Result<RunReport<'a>> {
        execution.look_up_hosted_sources(observer)?;
        let report = execution.run(observer)?;

        // A run's id covers the user's files, so repeating a run gives a new id if they changed.
        let is_whole_pipeline = execution.selection.until.is_empty();
        if let Some(recorded) = execution.pipeline.recorded()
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

/// Returns why a pipeline could not run, or did not run to its end.
fn error_of<'r>(result: &'r Result<RunReport>) -> Option<&'r Error> {
    match result {
        Ok(report) => report.error.as_ref(),
        Err(error) => Some(error),
    }
}

fn is_interruption(error: &Error) -> bool {
    error.kind == ErrorKind::Interrupted
}

/// Joins the errors' messages. The first error gives the kind and the remedy.
pub fn combine(errors: Vec<Error>) -> Option<Error> {
    let messages: Vec<&str> = errors.iter().map(|error| error.message.as_str()).collect();
    let message = messages.join("; ");
    let first = errors.into_iter().next()?;
    Some(Error { message, ..first })
}
