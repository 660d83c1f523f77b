//! `pipe plan`

use std::collections::BTreeMap;

use clap::Args;
use pipe_contract::Cost;
use pipe_hash::Digest;
use pipe_machine::{Assumptions, Machine};
use pipe_messages::Result;
use pipe_model::GpuModel;
use pipe_runner::{Budget, Pipeline, Planned, Planner, Reason, Selection, State};
use pipe_store::Store;
use serde_json::{Value, json};

use super::hardware::{Hardware, require_gpu_for};
use super::options::{Members, Places, Steps, Which};
use crate::screen;

/// Show what would run and why, and estimate its time, disk and memory; run nothing
#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    steps: Steps,
    #[command(flatten)]
    members: Members,
    /// Estimate for a GPU that is not here: h100, h200, a100, l40s, a10, l4, rtx4090, rtx3090 or t4
    #[arg(long, value_name = "NAME")]
    assume_gpu: Option<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hardware: Hardware,
}

impl Plan {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let pipelines = self.members.of(&self.which.load(&store)?)?;
        let machine = Machine {
            mirror: places.mirror(),
            ..self.machine()?
        };
        let assumptions = Assumptions {
            machine: &machine,
            ranks: self.hardware.place.devices()?.len(),
            gpu: self.assume_gpu.as_deref(),
            may_time: true,
        };
        let mut listing = Listing::default();
        for pipeline in &pipelines {
            if pipelines.len() > 1 {
                listing.lines.push(format!("{}:", pipeline.label()));
            }
            listing.add(pipeline, &store, &self.steps.selection(), assumptions)?;
        }

        let Listing {
            steps,
            lines,
            budget,
            ..
        } = listing;
        if self.json {
            let total = cost_json(&budget.total());
            screen::json(
                &json!({"pipeline": pipelines[0].name(), "steps": steps, "estimate": total}),
            )?;
        } else {
            screen::data(lines.join("\n"))?;
            if !budget.items.is_empty() {
                screen::data(format_args!(
                    "\n{}",
                    screen::budget_table(&budget, pipelines.len() > 1)
                ))?;
            }
        }
        for warning in screen::budget_warnings(&budget, store.free_bytes()) {
            screen::warning(warning);
        }
        Ok(())
    }

    /// Checks the devices as `run` does, unless the estimate is for a GPU that is not here.
    fn machine(&self) -> Result<Machine> {
        if let Some(name) = &self.assume_gpu {
            GpuModel::named(name).map_err(|error| error.within("--assume-gpu"))?;
            return self.hardware.machine(pipe_machine::Device::Cpu);
        }
        let devices = self.hardware.place.devices()?;
        for device in &devices[1..] {
            self.hardware.require(*device)?;
        }
        self.hardware.machine(devices[0])
    }
}

#[derive(Default)]
struct Listing {
    steps: Vec<Value>,
    lines: Vec<String>,
    budget: Budget,
    /// For each key that would run, the variant that would run it.
    runners: BTreeMap<Digest, String>,
}

impl Listing {
    fn add(
        &mut self,
        pipeline: &Pipeline,
        store: &Store,
        selection: &Selection,
        assumptions: Assumptions,
    ) -> Result<()> {
        let planner = Planner::new(pipeline, store, selection, None)?;
        let plan = planner.plan()?;
        require_gpu_for(&plan, assumptions.machine)?;
        let costs = self.budget.add(&planner, &plan, assumptions)?;
        for planned in &plan {
            let runner = self.earlier_runner(pipeline, planned);
            let cost = costs.get(&planned.index).filter(|_| runner.is_none());
            let (status, reasons) = match runner {
                Some(runner) => ("waits", vec![format!("shared with {runner}")]),
                None => status_and_reasons(&planner, planned)?,
            };
            let why = if reasons.is_empty() {
                String::new()
            } else {
                format!(": {}", reasons.join("; "))
            };
            self.lines
                .push(format!("{status:6}  {}{why}", planned.step.name));

            let record = planned
                .record
                .as_ref()
                .filter(|_| planned.state == State::Cached);
            self.steps.push(json!({
                "name": planned.step.name,
                "stage": planned.step.kind.name,
                "variant": pipeline.variant(),
                "seed": pipeline.seed(),
                "status": status,
                "reasons": reasons,
                "key": planned.trace().map(|trace| trace.key),
                "path": record.map(|record| store.object_path(record.output).display().to_string()),
                "estimate": cost.map(cost_json),
            }));
        }
        Ok(())
    }

    /// Returns the label of an earlier variant that would run the same step.
    fn earlier_runner(&mut self, pipeline: &Pipeline, planned: &Planned) -> Option<String> {
        let key = planned.trace().filter(|_| planned.state == State::Run)?.key;
        let runner = self.runners.entry(key).or_insert_with(|| pipeline.label());
        (*runner != pipeline.label()).then(|| runner.clone())
    }
}

fn status_and_reasons(planner: &Planner, planned: &Planned) -> Result<(&'static str, Vec<String>)> {
    let forecast = planner.forecast(planned)?;
    let status = match planned.state {
        State::Cached | State::Collected => "cached",
        State::Run if forecast.resumes.is_some() => "resume",
        State::Run => "run",
        State::Waits => "waits",
    };
    let saved = forecast.resumes.or(forecast.restarts).map(Reason::Saved);
    Ok((
        status,
        planned
            .reasons
            .iter()
            .chain(&saved)
            .map(Reason::to_string)
            .collect(),
    ))
}

fn cost_json(cost: &Cost) -> Value {
    json!({
        "seconds": cost.seconds,
        "bytes": cost.bytes,
        "memory_bytes": cost.memory_bytes,
        "gpu_memory_bytes": cost.gpu_memory_bytes,
        "download_bytes": cost.download_bytes,
    })
}
