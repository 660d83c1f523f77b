//! Finds a pipeline's entry in the history of runs.

use pipe_messages::Result;
use pipe_runner::{Pipeline, Planner, Selection};
use pipe_store::{Run, RunStatus, Store};

/// Returns the run that an id named. For any other pipeline it returns the run with today's settings
/// and files, with the keys and results that the store now has, even if other runs made those.
pub fn run_as_it_stands(pipeline: &Pipeline, store: &Store) -> Result<Run> {
    if let Some(recorded) = pipeline.recorded() {
        return Ok(recorded.clone());
    }
    let planner = Planner::new(pipeline, store, &Selection::default(), None)?;
    let new_run = Run {
        status: RunStatus::Partial,
        ..planner.to_run()
    };
    let mut run = store.run(&new_run.id)?.unwrap_or(new_run);
    for planned in planner.plan()? {
        let name = &planned.step.name;
        if let Some(trace) = planned.trace() {
            run.steps.insert(name.clone(), trace);
            if let Some(record) = store.record(trace.key)? {
                run.outputs.insert(name.clone(), record.output);
            }
        }
    }
    Ok(run)
}
