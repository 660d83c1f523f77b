use clap::Args;
use pipe_messages::{Error, Result, words};
use pipe_runner::{Pipeline, Planner, Selection, State};
use pipe_store::{Run, Store};
use serde_json::Value;

use super::options::{Member, Places};
use crate::screen;
use pipe_app::CATALOGUE;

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
    #[command(flatten)]
    member: Member,
    /// What to call it [default: the run's id]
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
                    [
                        name,
                        run.id.clone(),
                        super::runs::title(&run),
                        run.overrides.join(" "),
                    ]
                    .map(Value::from)
                    .into()
                };
                let rows: Vec<_> = pins.into_iter().map(row).collect();
                screen::data(screen::table(
                    &["name", "run", "pipeline", "overrides"],
                    &rows,
                    200,
                ))
            }
        }
    }

    fn add(&self, store: &Store, wanted: &str) -> Result<()> {
        let family = CATALOGUE.load(wanted, &self.overrides, store)?;
        if self.member.variant.is_none() && family.names().count() > 1 {
            screen::warning("this pins the base alone; --variant pins another");
        }
        let (pipeline, lease) = (self.member.of(&family)?, store.lease()?);
        let _no_cleaning = lease.pause_cleaning()?;
        let mut run = match pipeline.recorded() {
            Some(recorded) if self.step.is_none() => recorded.clone(),
            _ => self.cached_steps(&pipeline, store)?,
        };
        if run.outputs.is_empty() {
            return Err(
                Error::usage(format!("{wanted} has no results with these settings"))
                    .remedy("run it first"),
            );
        }
        let name = self.name.clone().unwrap_or_else(|| run.id.clone());
        let earlier = store.pin(&name)?.map(|pin| pin.run);
        let is_pipeline =
            name.ends_with(".toml") || CATALOGUE.list().iter().any(|listed| listed.name == name);
        let differs = |earlier: &Run| {
            earlier.id != run.id
                || run
                    .outputs
                    .iter()
                    .any(|(step, new)| earlier.outputs.get(step).is_some_and(|old| old != new))
        };
        if is_pipeline || name.is_empty() || earlier.as_ref().is_some_and(differs) {
            return Err(Error::usage(format!("the name `{name}` is taken"))
                .remedy("choose another with --name"));
        }
        // Pinning again only ever adds steps.
        if let Some(earlier) = earlier {
            run.steps.extend(earlier.steps);
            run.outputs.extend(earlier.outputs);
        }
        let message = format!(
            "pinned {} as {}",
            words::count(run.outputs.len(), "step"),
            words::printable(&name)
        );
        lease
            .pin(&pipe_store::Pin { name, run })
            .map(|()| screen::message(message))
    }

    fn cached_steps(&self, pipeline: &Pipeline, store: &Store) -> Result<Run> {
        let selection = Selection {
            until: self.step.iter().cloned().collect(),
            ..Selection::default()
        };
        let planner = Planner::new(pipeline, store, &selection, None)?;
        let mut run = planner.to_run();
        for planned in planner
            .plan()?
            .iter()
            .filter(|planned| planned.state == State::Cached)
        {
            run.steps.extend(
                planned
                    .trace()
                    .map(|trace| (planned.step.name.clone(), trace)),
            );
            run.outputs.extend(
                planned
                    .record
                    .as_ref()
                    .map(|record| (planned.step.name.clone(), record.output)),
            );
        }
        Ok(run)
    }
}
