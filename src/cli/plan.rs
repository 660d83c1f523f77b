use std::collections::BTreeMap;

use clap::Args;
use pipe_contract::{Digest, Result, words};
use pipe_runner::{Pipeline, Planner, Reason, Selection, State};
use pipe_store::Store;
use serde_json::{Value, json};

use super::hardware::Hardware;
use super::options::{Members, Places, Steps, Which};
use crate::screen;

/// Show what would run and why; run nothing
#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    steps: Steps,
    #[command(flatten)]
    members: Members,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Taken so that a `run` line can be planned as it is.
    #[command(flatten)]
    _hardware: Hardware,
}

impl Plan {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let (pipelines, mut listing) = (self.members.of(&self.which.load(&store)?)?, Listing::default());
        for pipeline in &pipelines {
            listing.lines.extend((pipelines.len() > 1).then(|| format!("{}:", pipeline.label())));
            listing.add(pipeline, &store, &self.steps.selection())?;
        }
        if self.json {
            screen::json(&json!({"pipeline": pipelines[0].name(), "steps": listing.steps}))
        } else {
            screen::data(listing.lines.join("\n"))
        }
    }
}

#[derive(Default)]
struct Listing {
    steps: Vec<Value>,
    lines: Vec<String>,
    /// For each key that would run, the variant that would run it.
    runners: BTreeMap<Digest, String>,
}

impl Listing {
    fn add(&mut self, pipeline: &Pipeline, store: &Store, selection: &Selection) -> Result<()> {
        let (planner, Self { steps, lines, runners }) = (Planner::new(pipeline, store, selection, None)?, self);
        for planned in planner.plan()? {
            let key = planned.trace().filter(|_| planned.state == State::Run).map(|trace| trace.key);
            let runner = key.map(|key| runners.entry(key).or_insert_with(|| pipeline.label()).clone());
            let shared =
                runner.filter(|runner| *runner != pipeline.label()).map(|runner| format!("shared with {runner}"));
            let forecast = planner.forecast(&planned)?;
            let estimate = planner.estimate(&planned, &forecast)?.filter(|_| shared.is_none());
            let status = match planned.state {
                _ if shared.is_some() => "waits",
                State::Cached | State::Collected => "cached",
                State::Run if forecast.resumes.is_some() => "resume",
                State::Run => "run",
                State::Waits => "waits",
            };
            let saved = forecast.resumes.or(forecast.restarts).map(Reason::Saved);
            let reasons: Vec<_> = planned.reasons.iter().chain(&saved).map(Reason::to_string).collect();
            let reasons = shared.map_or(reasons, |shared| vec![shared]);
            let folder = planned
                .record
                .as_ref()
                .filter(|_| planned.state == State::Cached)
                .map(|record| store.object_path(record.output));
            let why = if reasons.is_empty() { String::new() } else { format!(": {}", reasons.join("; ")) };
            let cost = estimate
                .as_ref()
                .map(|cost| format!(" (about {}, {})", words::duration(cost.seconds), words::size(cost.bytes)));
            lines.push(format!("{status:6}  {}{why}{}", planned.step.name, cost.unwrap_or_default()));
            steps.push(json!({
                "name": planned.step.name, "stage": planned.step.kind.name, "variant": pipeline.variant(), "seed": pipeline.seed(),
                "status": status, "reasons": reasons,
                "key": planned.trace().map(|trace| trace.key),
                "path": folder.map(|folder| folder.display().to_string()),
                "estimate": estimate.map(|cost| json!({"seconds": cost.seconds, "bytes": cost.bytes})),
            }));
        }
        Ok(())
    }
}
