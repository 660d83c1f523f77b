//! Estimates the cost of every step that is not cached.
//!
//! Most such steps read outputs that do not exist yet. So each stage also describes its future
//! outputs, and those descriptions are handed to the steps after it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use pipe_contract::{Cost, Estimate, EstimateRequest, KnownInput};
use pipe_hash::Digest;
use pipe_machine::Assumptions;
use pipe_messages::Result;

use super::planned::{Planned, State, is_complete};
use super::planner::Planner;
use crate::graph::Edge;

/// The estimates for one or more pipelines, such as the variants of a run.
#[derive(Default)]
pub struct Budget {
    /// The work to be done, in order. Work that several variants share is listed once.
    pub items: Vec<BudgetItem>,
    /// The definition hashes of the steps in `items`.
    counted: BTreeSet<Digest>,
}

/// The estimate for one step.
pub struct BudgetItem {
    /// The label of the first variant that needs the step.
    pub variant: String,
    /// The step's name in that variant.
    pub step: String,
    /// What its stage expects.
    pub estimate: Estimate,
}

impl Budget {
    /// Adds the steps of `plan` that have no result, and returns the cost of each by its index.
    pub fn add(
        &mut self,
        planner: &Planner,
        plan: &[Planned],
        assumptions: Assumptions,
    ) -> Result<BTreeMap<usize, Cost>> {
        let mut costs = BTreeMap::new();
        if is_complete(plan) {
            return Ok(costs);
        }
        let definition_hashes = planner.definition_hashes();
        let mut estimates = BTreeMap::new();
        for planned in plan.iter().filter(|planned| planned.state != State::Cached) {
            let estimate = estimate_step(planner, planned, plan, &estimates, assumptions)?;
            // A collected step costs nothing, and is estimated only to describe its outputs.
            if planned.record.is_none() {
                costs.insert(planned.index, estimate.cost.clone());
                let is_new = self.counted.insert(definition_hashes[&planned.index]);
                if is_new {
                    self.items.push(BudgetItem {
                        variant: planner.pipeline.label(),
                        step: planned.step.name.clone(),
                        estimate: estimate.clone(),
                    });
                }
            }
            estimates.insert(planned.index, estimate);
        }
        Ok(costs)
    }

    /// Adds up the costs that are known. Steps run one after another, so the memory is that of the
    /// largest step.
    pub fn total(&self) -> Cost {
        let mut total = Cost::default();
        for item in &self.items {
            let cost = &item.estimate.cost;
            if let Some(seconds) = cost.seconds {
                total.seconds = Some(total.seconds.unwrap_or(0.0) + seconds);
            }
            total.bytes = add_known(total.bytes, cost.bytes);
            total.download_bytes = add_known(total.download_bytes, cost.download_bytes);
            total.memory_bytes = total.memory_bytes.max(cost.memory_bytes);
            total.gpu_memory_bytes = total.gpu_memory_bytes.max(cost.gpu_memory_bytes);
        }
        total
    }
}

/// Adds two sizes. The sum is unknown only if both are.
fn add_known(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.saturating_add(b)),
        _ => a.or(b),
    }
}

/// Asks a step's stage for its estimate. `earlier` has those of the steps before it that are not
/// cached, by their index.
fn estimate_step(
    planner: &Planner,
    planned: &Planned,
    plan: &[Planned],
    earlier: &BTreeMap<usize, Estimate>,
    assumptions: Assumptions,
) -> Result<Estimate> {
    let step = planned.step;
    let mut inputs = BTreeMap::new();
    for edge in &step.edges {
        if let Some(known) = known_input(planner, edge, plan, earlier) {
            inputs.insert(edge.input.clone(), known);
        }
    }
    let mut local_files = BTreeMap::<String, Vec<&Path>>::new();
    for file in &step.files {
        let setting = file.declared.setting.clone();
        let paths = local_files.entry(setting).or_default();
        paths.push(&file.found.path);
    }
    let request = EstimateRequest {
        inputs,
        local_files,
        work_left: planner.forecast(planned)?.work,
        assumptions,
    };

    // Whatever keeps a stage from estimating also stops its run, which then reports it.
    let mut estimate = step.stage.estimate(&request).unwrap_or_default();
    if estimate.cost.seconds.is_none()
        && let Some(last) = planner.last_timed(step)?
    {
        estimate.cost.seconds = Some(last.seconds);
        estimate.cost.bytes = Some(last.files.bytes());
        estimate.basis = Some("the time and size are those of its last run".to_owned());
    }
    Ok(estimate)
}

/// Returns the description of the output that an edge reads, or its path if it is cached.
fn known_input(
    planner: &Planner,
    edge: &Edge,
    plan: &[Planned],
    earlier: &BTreeMap<usize, Estimate>,
) -> Option<KnownInput> {
    if let Some(estimate) = earlier.get(&edge.source) {
        let description = estimate.outputs.get(&edge.output.name)?;
        return Some(KnownInput::Described(description.clone()));
    }
    let source = plan.iter().find(|planned| planned.index == edge.source)?;
    let folder = planner.store.object_path(source.record.as_ref()?.output);
    Some(KnownInput::Stored(folder.join(&edge.output.path)))
}
