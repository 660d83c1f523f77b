//! `pipe plan` shows what `pipe run` would do.

use std::sync::Arc;

use clap::Args;
use pipe_app::plan::{self, PipelinePlan, StepPlan, budget_warnings, machine_to_plan_for};
use pipe_contract::Cost;
use pipe_machine::{Assumptions, Machine};
use pipe_messages::Result;
use pipe_runner::{Budget, Pipeline};
use serde_json::{Value, json};

use super::hardware::Hardware;
use super::options::{Members, Places, RemoteArgument, Steps, Which};
use crate::screen;

/// Show which steps `pipe run` would run and why, and estimate their time, disk space and memory,
/// without running any
#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    steps: Steps,
    #[command(flatten)]
    members: Members,
    #[command(flatten)]
    remote: RemoteArgument,
    /// Estimate for this kind of GPU instead of this machine's device: h100, h200, a100, l40s, a10,
    /// l4, rtx4090, rtx3090 or t4
    #[arg(long, value_name = "NAME")]
    assume_gpu: Option<String>,
    /// Also count one update of each training on the assumed GPU, and print the launches, FLOPs,
    /// bytes and estimated time of each kind of kernel
    #[arg(long, requires = "assume_gpu")]
    kernels: bool,
    /// Print the plan and its estimates as one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hardware: Hardware,
}

impl Plan {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let mut family = self.which.load(&store)?;
        let pipelines = self.members.of(&mut family)?;
        let hardware = self.hardware.options()?;
        let assumed_gpu = self.assume_gpu.as_deref();
        let machine = Machine {
            mirror: places.mirror(),
            ..machine_to_plan_for(&hardware, assumed_gpu)?
        };
        let assumptions = Assumptions {
            machine: &machine,
            ranks: hardware.device.devices().len(),
            gpu: assumed_gpu,
            may_time: true,
        };
        let remote = self.remote.open(hardware.offline, &Arc::default())?;
        let steps = self.steps.choice();
        let plan = plan::plan(&pipelines, &steps, &store, remote.as_ref(), assumptions)?;

        if self.json {
            let mut document = json!({
                "pipeline": pipelines[0].name(),
                "steps": steps_json(&plan.pipelines),
                "estimate": cost_json(&plan.budget.total()),
            });
            if self.kernels {
                document["kernels"] = kernels_json(&plan.budget).into();
            }
            screen::json(&document)?;
        } else {
            screen::data(listing(&plan.pipelines))?;
            if !plan.budget.items.is_empty() {
                let table = screen::budget_table(&plan.budget, &pipelines);
                screen::data(format_args!("\n{table}"))?;
            }
            if self.kernels {
                let tables = screen::kernel_tables(&plan.budget, &pipelines);
                screen::data(format_args!("\n{tables}"))?;
            }
        }
        for warning in budget_warnings(&plan.budget, &store) {
            screen::warning(warning);
        }
        Ok(())
    }
}

/// Returns a line for each step, under the label of its variant if there are several.
fn listing(plans: &[PipelinePlan]) -> String {
    let mut lines = Vec::new();
    for plan in plans {
        if plans.len() > 1 {
            lines.push(format!("{}:", plan.pipeline.label()));
        }
        for step in &plan.steps {
            let mut line = format!("{:6}  {}", step.status, step.step.name);
            if !step.reasons.is_empty() {
                line += &format!(": {}", step.reasons.join("; "));
            }
            lines.push(line);
        }
    }
    lines.join("\n")
}

fn steps_json(plans: &[PipelinePlan]) -> Vec<Value> {
    let mut steps = Vec::new();
    for plan in plans {
        steps.extend(plan.steps.iter().map(|step| step_json(plan.pipeline, step)));
    }
    steps
}

fn step_json(pipeline: &Pipeline, plan: &StepPlan) -> Value {
    json!({
        "name": plan.step.name,
        "stage": plan.step.kind.name,
        "variant": pipeline.variant(),
        "seed": pipeline.seed(),
        "status": plan.status.to_string(),
        "reasons": plan.reasons,
        "key": plan.key,
        "path": plan.folder.as_ref().map(|folder| folder.display().to_string()),
        "estimate": plan.cost.as_ref().map(cost_json),
    })
}

fn kernels_json(budget: &Budget) -> Vec<Value> {
    let mut rows = Vec::new();
    for item in &budget.items {
        for cost in &item.estimate.kernels {
            rows.push(json!({
                "step": item.step,
                "variant": item.variant,
                "kernel": cost.kernel,
                "launches": cost.launches,
                "flops": cost.flops,
                "bytes": cost.bytes,
                "seconds": cost.seconds,
            }));
        }
    }
    rows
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
