//! Names a run's results, so that `gc` keeps them.

use pipe_messages::{Error, Result, words};
use pipe_runner::{Pipeline, Planner, Selection, State};
use pipe_store::{Pin, Run, Store};

use crate::{CATALOGUE, Reporter};

/// What to pin, and under which name.
#[derive(Default)]
pub struct PinRequest {
    /// A pipeline's name or file, or a run's id.
    pub pipeline: String,
    /// Arguments of `--set`.
    pub overrides: Vec<String>,
    /// The variant. The default is the base pipeline.
    pub variant: Option<String>,
    /// The seed. The default is the pipeline's own.
    pub seed: Option<u64>,
    /// If it is set, only this step and the steps that it needs are pinned.
    pub step: Option<String>,
    /// The pin's name. The default is the run's id.
    pub name: Option<String>,
}

/// Pins the results that the store has of a pipeline. Pinning again under one name only adds steps.
pub fn pin(store: &Store, request: &PinRequest, reporter: &dyn Reporter) -> Result<Pin> {
    let family = CATALOGUE.load(&request.pipeline, &request.overrides, store)?;
    if request.variant.is_none() && family.chosen().is_none() && family.names().count() > 1 {
        reporter.warn("this pins the base alone; --variant pins another");
    }
    let pipeline = family.one_member(request.variant.as_deref(), request.seed)?;

    let lease = store.lease()?;
    let _no_cleaning = lease.pause_cleaning()?;
    let mut run = match pipeline.recorded() {
        Some(recorded) if request.step.is_none() => recorded.clone(),
        _ => run_of_cached_steps(&pipeline, request.step.as_deref(), store)?,
    };
    if run.outputs.is_empty() {
        let message = format!("{} has no results with these settings", request.pipeline);
        return Err(Error::usage(message).remedy("run it first"));
    }

    let name = request.name.clone().unwrap_or_else(|| run.id.clone());
    let earlier = store.pin(&name)?;
    let pins_other_results = earlier.as_ref().is_some_and(|pin| differ(&pin.run, &run));
    if name.is_empty() || names_a_pipeline(&name) || pins_other_results {
        let error = Error::usage(format!("the name `{name}` is taken"));
        return Err(error.remedy("choose another with --name"));
    }
    if let Some(earlier) = earlier {
        run.steps.extend(earlier.run.steps);
        run.outputs.extend(earlier.run.outputs);
    }
    let pin = Pin { name, run };
    lease.pin(&pin)?;
    Ok(pin)
}

/// Removes a pin. Its results stay until the next `gc`.
pub fn unpin(store: &Store, name: &str) -> Result<()> {
    if store.pin(name)?.is_some() {
        return store.lease()?.unpin(name);
    }
    let pins = store.pins()?;
    let suggestion = words::suggest(name, pins.iter().map(|pin| &pin.name));
    Err(Error::usage(format!("there is no pin `{name}`")).remedy(suggestion))
}

/// Returns a run that holds the cached steps of `pipeline`, up to the step `until` if there is one.
fn run_of_cached_steps(pipeline: &Pipeline, until: Option<&str>, store: &Store) -> Result<Run> {
    let selection = Selection {
        until: Vec::from_iter(until.map(str::to_owned)),
        ..Selection::default()
    };
    let planner = Planner::new(pipeline, store, &selection, None)?;
    let mut run = planner.to_run();
    for planned in planner.plan()? {
        if planned.state == State::Cached
            && let Some(trace) = planned.trace()
            && let Some(record) = &planned.record
        {
            run.steps.insert(planned.step.name.clone(), trace);
            run.outputs.insert(planned.step.name.clone(), record.output);
        }
    }
    Ok(run)
}

/// A pin's name stands for its pipeline in every command, so it must not be that of another.
fn names_a_pipeline(name: &str) -> bool {
    name.ends_with(".toml") || CATALOGUE.list().iter().any(|listed| listed.name == name)
}

/// Says whether the two are different runs, or have different outputs for some step.
fn differ(earlier: &Run, later: &Run) -> bool {
    let has_changed = |(step, output)| earlier.outputs.get(step).is_some_and(|old| old != output);
    earlier.id != later.id || later.outputs.iter().any(has_changed)
}
