//! Says what a run would do and why, and what it would cost, without running anything.

mod warnings;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::PathBuf;

use pipe_contract::Cost;
use pipe_hash::Digest;
use pipe_machine::{Assumptions, Device, Machine};
use pipe_messages::{Result, words};
use pipe_model::GpuModel;
use pipe_remote::Remote;
use pipe_runner::{Budget, Pipeline, Planned, Planner, Reason, State, Step};
use pipe_store::Store;

use crate::StepChoice;
use crate::hardware::{HardwareOptions, require_gpu_for};
use crate::remote::use_for;

pub use warnings::budget_warnings;

/// What a run of some pipelines would do.
pub struct Plan<'a> {
    /// The plan of each variant and seed, in the order in which they would run.
    pub pipelines: Vec<PipelinePlan<'a>>,
    /// The estimated cost of the steps that are not cached.
    pub budget: Budget,
}

/// What a run of one variant and seed would do.
pub struct PipelinePlan<'a> {
    pub pipeline: &'a Pipeline,
    /// The chosen steps, in the pipeline's order.
    pub steps: Vec<StepPlan<'a>>,
}

/// What a run would do with one step.
pub struct StepPlan<'a> {
    pub step: &'a Step,
    pub status: PlanStatus,
    /// Why the step would run or wait, in words.
    pub reasons: Vec<String>,
    /// The step's key. It is unset while it depends on a step that has yet to run.
    pub key: Option<Digest>,
    /// The folder of the step's output, if it is in the store.
    pub folder: Option<PathBuf>,
    /// The estimated cost, unless the step is cached or an earlier variant would run it.
    pub cost: Option<Cost>,
}

/// Whether a step would run. It is displayed as the word that `pipe plan` shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlanStatus {
    /// It has a result.
    Cached,
    /// It would run from its start.
    Run,
    /// It would go on from saved work.
    Resume,
    /// Whether it runs depends on a step before it.
    Waits,
}

impl Display for PlanStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Cached => "cached",
            Self::Run => "run",
            Self::Resume => "resume",
            Self::Waits => "waits",
        })
    }
}

/// Returns the machine to estimate for. It checks the devices as a run does, unless the estimate
/// is for `assumed_gpu`, a GPU that is not here.
pub fn machine_to_plan_for(
    hardware: &HardwareOptions,
    assumed_gpu: Option<&str>,
) -> Result<Machine> {
    if let Some(name) = assumed_gpu {
        GpuModel::named(name).map_err(|error| error.within("--assume-gpu"))?;
        return hardware.machine(Device::Cpu);
    }
    let devices = hardware.device.devices();
    for &device in &devices[1..] {
        hardware.require(device)?;
    }
    hardware.machine(devices[0])
}

/// Plans the chosen steps of each pipeline. It changes nothing in the store.
pub fn plan<'a>(
    pipelines: &'a [Pipeline],
    steps: &StepChoice,
    store: &'a Store,
    remote: Option<&'a Remote>,
    assumptions: Assumptions,
) -> Result<Plan<'a>> {
    let selection = steps.selection();
    let mut budget = Budget::default();
    let mut first_to_run = FirstToRun::default();
    let mut pipeline_plans = Vec::new();
    for pipeline in pipelines {
        let planner = Planner::new(pipeline, store, &selection, None)?;
        let planner = planner.with_remote(use_for(remote, pipeline).as_ref())?;
        let planned_steps = planner.plan()?;
        require_gpu_for(&planned_steps, assumptions.machine)?;
        let mut costs = budget.add(&planner, &planned_steps, assumptions)?;

        let mut steps = Vec::new();
        for planned in &planned_steps {
            let step = match first_to_run.claim(pipeline, planned) {
                Some(earlier_variant) => StepPlan::shared(planned, &earlier_variant),
                None => StepPlan::own(&planner, planned, costs.remove(&planned.index), store)?,
            };
            steps.push(step);
        }
        pipeline_plans.push(PipelinePlan { pipeline, steps });
    }
    Ok(Plan {
        pipelines: pipeline_plans,
        budget,
    })
}

/// Holds the label of the variant that would run each key.
#[derive(Default)]
struct FirstToRun(BTreeMap<Digest, String>);

impl FirstToRun {
    /// Notes that `pipeline` would run the step, or returns the earlier variant that would.
    fn claim(&mut self, pipeline: &Pipeline, planned: &Planned) -> Option<String> {
        if planned.state != State::Run {
            return None;
        }
        let label = pipeline.label();
        let first = self.0.entry(key_of(planned)?).or_insert(label.clone());
        (*first != label).then(|| first.clone())
    }
}

impl<'a> StepPlan<'a> {
    /// Describes a step that an earlier variant would run.
    fn shared(planned: &Planned<'a>, earlier_variant: &str) -> Self {
        Self {
            step: planned.step,
            status: PlanStatus::Waits,
            reasons: vec![format!("shared with {earlier_variant}")],
            key: key_of(planned),
            folder: None,
            cost: None,
        }
    }

    /// Describes a step that no earlier variant would run.
    fn own(
        planner: &Planner,
        planned: &Planned<'a>,
        cost: Option<Cost>,
        store: &Store,
    ) -> Result<Self> {
        let forecast = planner.forecast(planned)?;
        let status = match planned.state {
            State::Cached | State::Collected | State::Fetch => PlanStatus::Cached,
            State::Run if forecast.resumes.is_some() => PlanStatus::Resume,
            State::Run => PlanStatus::Run,
            State::Waits => PlanStatus::Waits,
        };
        let saved_work = match forecast.resumes.or(forecast.restarts) {
            Some(saved_here) => Some(saved_here),
            None if planner.has_saved_state_on_remote(planned)? => {
                Some("the remote has saved work to go on from".to_owned())
            }
            None => None,
        };
        // A step that has saved work has run before, even if never to its end.
        let mut reasons = match saved_work {
            Some(_) => planned.rerun_reasons(),
            None => planned.reasons.iter().map(Reason::to_string).collect(),
        };
        reasons.extend(saved_work.map(|phrase| Reason::Saved(phrase).to_string()));
        reasons.extend(describe_remote_result(planned));
        let folder = match &planned.record {
            Some(record) if planned.state == State::Cached => {
                Some(store.object_path(record.output))
            }
            _ => None,
        };
        Ok(Self {
            step: planned.step,
            status,
            reasons,
            key: key_of(planned),
            folder,
            cost,
        })
    }
}

fn describe_remote_result(planned: &Planned) -> Option<String> {
    let record = planned.record.as_ref().filter(|_| planned.is_on_remote)?;
    if planned.state != State::Fetch {
        return Some("on the remote, and not needed here".to_owned());
    }
    let size = words::size(record.files.bytes());
    Some(format!("on the remote; fetches up to {size}"))
}

fn key_of(planned: &Planned) -> Option<Digest> {
    planned.trace().map(|trace| trace.key)
}
