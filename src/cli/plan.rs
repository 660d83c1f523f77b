use clap::Args;
use pipe_contract::{Result, words};
use pipe_runner::{Planner, Reason, State};
use serde_json::json;

use super::options::{Hardware, Places, Steps, Which};
use crate::screen;

/// Show what would run and why; run nothing
#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    steps: Steps,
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
        let pipeline = self.which.load(&store)?;
        let planner = Planner::new(&pipeline, &store, &self.steps.selection(), None)?;
        let (mut steps, mut lines) = (Vec::new(), Vec::new());
        for planned in planner.plan()? {
            let forecast = planner.forecast(&planned)?;
            let estimate = planner.estimate(&planned, &forecast)?;
            let status = match planned.state {
                State::Cached | State::Collected => "cached",
                State::Run if forecast.resumes.is_some() => "resume",
                State::Run => "run",
                State::Waits => "waits",
            };
            let saved = forecast.resumes.or(forecast.restarts).map(Reason::Saved);
            let reasons: Vec<_> = planned.reasons.iter().chain(&saved).map(Reason::to_string).collect();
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
                "name": planned.step.name, "stage": planned.step.kind.name, "variant": null, "seed": null,
                "status": status, "reasons": reasons,
                "key": planned.trace().map(|trace| trace.key),
                "path": folder.map(|folder| folder.display().to_string()),
                "estimate": estimate.map(|cost| json!({"seconds": cost.seconds, "bytes": cost.bytes})),
            }));
        }
        if self.json {
            screen::json(&json!({"pipeline": pipeline.name(), "steps": steps}))
        } else {
            screen::data(lines.join("\n"))
        }
    }
}
