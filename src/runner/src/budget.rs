//! Estimates every step that is not cached. Each step describes its outputs to the steps after it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use pipe_contract::{Cost, Estimate, EstimateRequest, KnownInput};
use pipe_hash::Digest;
use pipe_machine::Assumptions;
use pipe_messages::Result;

use crate::{Planned, Planner, State};

/// The estimates for one or more pipelines, such as the variants of a run.
#[derive(Default)]
pub struct Budget {
    /// The work to be done, in order. Work that several variants share is listed once.
    pub items: Vec<BudgetItem>,
    counted: BTreeSet<Digest>,
}

pub struct BudgetItem {
    /// The label of the first variant that needs the step.
    pub variant: String,
    pub step: String,
    pub estimate: Estimate,
}

impl Budget {
    /// Adds the steps of `plan`, and returns the cost of each one that has no result, by its place in the pipeline.
    pub fn add(
        &mut self,
        planner: &Planner,
        plan: &[Planned],
        assumptions: Assumptions,
    ) -> Result<BTreeMap<usize, Cost>> {
        let mut estimates = BTreeMap::new();
        let mut costs = BTreeMap::new();
        if plan.iter().all(|planned| planned.record.is_some()) {
            return Ok(costs);
        }
        let definition_hashes = planner.definition_hashes();
        for planned in plan.iter().filter(|planned| planned.state != State::Cached) {
            let estimate = estimate_step(planner, planned, plan, &estimates, assumptions)?;
            if planned.record.is_none() {
                costs.insert(planned.index, estimate.cost.clone());
                if self.counted.insert(definition_hashes[&planned.index]) {
                    let variant = planner.pipeline.label();
                    self.items.push(BudgetItem {
                        variant,
                        step: planned.step.name.clone(),
                        estimate: estimate.clone(),
                    });
                }
            }
            estimates.insert(planned.index, estimate);
        }
        Ok(costs)
    }

    /// Adds up what is known. Steps run one after another, so the memory is that of the largest.
    pub fn total(&self) -> Cost {
        let costs = || self.items.iter().map(|item| &item.estimate.cost);
        Cost {
            seconds: costs()
                .filter_map(|cost| cost.seconds)
                .reduce(|sum, seconds| sum + seconds),
            bytes: costs()
                .filter_map(|cost| cost.bytes)
                .reduce(u64::saturating_add),
            memory_bytes: costs().filter_map(|cost| cost.memory_bytes).max(),
            gpu_memory_bytes: costs().filter_map(|cost| cost.gpu_memory_bytes).max(),
            download_bytes: costs()
                .filter_map(|cost| cost.download_bytes)
                .reduce(u64::saturating_add),
        }
    }
}

fn estimate_step(
    planner: &Planner,
    planned: &Planned,
    plan: &[Planned],
    earlier: &BTreeMap<usize, Estimate>,
    assumptions: Assumptions,
) -> Result<Estimate> {
    let mut local_files = BTreeMap::<String, Vec<&Path>>::new();
    for (file, found) in &planned.step.files {
        local_files
            .entry(file.setting.clone())
            .or_default()
            .push(&found.path);
    }
    let request = EstimateRequest {
        inputs: known_inputs(planner, planned, plan, earlier),
        local_files,
        work_left: planner.forecast(planned)?.work,
        assumptions,
    };
    // Whatever keeps a stage from estimating also stops its run, which then reports it.
    let mut estimate = planned.step.stage.estimate(&request).unwrap_or_default();
    if estimate.cost.seconds.is_none()
        && let Some(last) = planner.last_timed(planned.step)?
    {
        estimate.cost.seconds = Some(last.seconds);
        estimate.cost.bytes = Some(last.files.bytes());
        estimate.basis = Some("the time and size are those of its last run".to_owned());
    }
    Ok(estimate)
}

fn known_inputs(
    planner: &Planner,
    planned: &Planned,
    plan: &[Planned],
    earlier: &BTreeMap<usize, Estimate>,
) -> BTreeMap<String, KnownInput> {
    let mut inputs = BTreeMap::new();
    for wire in &planned.step.wires {
        let known = match earlier.get(&wire.from) {
            Some(estimate) => estimate
                .outputs
                .get(&wire.output.name)
                .cloned()
                .map(KnownInput::Described),
            None => {
                let source = plan.iter().find(|source| source.index == wire.from);
                let record = source.and_then(|source| source.record.as_ref());
                record.map(|record| {
                    KnownInput::Stored(
                        planner
                            .store
                            .object_path(record.output)
                            .join(&wire.output.path),
                    )
                })
            }
        };
        if let Some(known) = known {
            inputs.insert(wire.input.clone(), known);
        }
    }
    inputs
}
