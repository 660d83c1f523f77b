use clap::Args;
use pipe_contract::{Error, Result, words};
use pipe_runner::{Planner, Selection, State};
use pipe_store::Store;
use serde_json::Value;

use super::options::{CATALOGUE, Places};
use crate::screen;

/// Keep a pipeline's results from `gc`, under a name that stands for the pipeline; with no arguments, list the pins
#[derive(Args)]
pub struct Pin {
    /// A pipeline, or an id from `pipe runs`
    pipeline: Option<String>,
    /// Only this step and what it needs
    step: Option<String>,
    /// Override a setting; VALUE is TOML, or else a string
    #[arg(long = "set", value_name = "STEP.KEY=VALUE", requires = "pipeline")]
    overrides: Vec<String>,
    /// [default: the run's id]
    #[arg(long, requires = "pipeline")]
    name: Option<String>,
    /// Release a pin; its results stay until the next `gc`
    #[arg(long, value_name = "NAME", conflicts_with = "pipeline")]
    remove: Option<String>,
}

impl Pin {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let pins = store.pins()?;
        match (&self.pipeline, &self.remove) {
            (Some(pipeline), _) => self.add(&store, pipeline),
            (_, Some(name)) if store.pin(name)?.is_some() => store.lease()?.unpin(name),
            (_, Some(name)) => Err(Error::usage(format!("there is no pin `{name}`"))
                .remedy(words::suggest(name, pins.iter().map(|pin| &pin.name)))),
            (None, None) => {
                let row = |pipe_store::Pin { name, run }| {
                    [name, run.id, run.pipeline, run.overrides.join(" ")].map(Value::from).into()
                };
                let rows: Vec<_> = pins.into_iter().map(row).collect();
                screen::data(screen::table(&["name", "run", "pipeline", "overrides"], &rows, 200))
            }
        }
    }

    fn add(&self, store: &Store, wanted: &str) -> Result<()> {
        let pipeline = CATALOGUE.load(wanted, &self.overrides, store)?;
        let (lease, mut run) = (store.lease()?, pipeline.to_run(store));
        let name = self.name.clone().unwrap_or_else(|| run.id.clone());
        let is_pipeline = name.ends_with(".toml") || CATALOGUE.list().iter().any(|listed| listed.name == name);
        if is_pipeline || name.is_empty() || store.pin(&name)?.is_some_and(|pin| pin.run.id != run.id) {
            return Err(Error::usage(format!("the name `{name}` is taken")).remedy("choose another"));
        }
        let _no_cleaning = lease.pause_cleaning()?;
        let selection = Selection { until: self.step.iter().cloned().collect(), force: Vec::new() };
        // What an id or a pin ran stays pinnable when the user's files have since changed or gone.
        let recorded = store.pin(wanted)?.map(|pin| pin.run).or(store.run(wanted)?);
        run.steps = match recorded.filter(|recorded| recorded.id == run.id && self.step.is_none()) {
            Some(recorded) => recorded.steps,
            None => {
                let plan = Planner::new(&pipeline, store, &selection, Some(&lease))?.plan()?;
                let cached = plan.iter().filter(|planned| planned.state == State::Cached);
                cached.filter_map(|planned| Some((planned.step.name.clone(), planned.trace()?))).collect()
            }
        };
        if run.steps.is_empty() {
            return Err(Error::usage(format!("{wanted} has no results with these settings")).remedy("run it first"));
        }
        screen::message(format_args!(
            "pinned {} as {}",
            words::count(run.steps.len(), "step"),
            words::printable(&name)
        ));
        lease.pin(&pipe_store::Pin { name, run })
    }
}
