//! What a run finds out before it starts: that the GPU opens, and what long work will cost.

use pipe_machine::Assumptions;
use pipe_messages::Result;
use pipe_runner::{Budget, Planned, Planner};

use super::local::LocalRun;
use crate::hardware::require_gpu_for;
use crate::remote::use_for;

/// A run that is expected to take less than this starts without a budget.
const LONG_RUN_SECONDS: f64 = 120.0;

struct PlannedPipeline<'a> {
    planner: Planner<'a>,
    plan: Vec<Planned<'a>>,
}

/// Fails if a step will need a GPU that cannot be opened. Returns the budget if the run is long.
pub fn preflight(run: &LocalRun) -> Result<Option<Budget>> {
    let LocalRun { store, machine, .. } = *run;
    let selection = run.steps.selection();
    // With a lease, the planner notes the digests of the user's files, so that the run does not
    // hash them again. A read-only store gives no lease, and may still have every result.
    let lease = store.lease().ok();
    let mut planned_pipelines = Vec::new();
    for pipeline in run.pipelines {
        // A variant that cannot be planned fails when its turn comes, and must not keep the others
        // from running.
        let Ok(planner) = Planner::new(pipeline, store, &selection, lease.as_ref()) else {
            continue;
        };
        let planner = planner.with_remote(use_for(run.remote, pipeline).as_ref())?;
        let Ok(plan) = planner.plan() else {
            continue;
        };
        require_gpu_for(&plan, machine)?;
        planned_pipelines.push(PlannedPipeline { planner, plan });
    }

    let mut machine_of_rank = machine.clone();
    let mut ranks = 1;
    if let Some(rank_group) = &machine.rank_group {
        machine_of_rank.threads = rank_group.threads;
        ranks = rank_group.ranks.count();
    }
    let mut assumptions = Assumptions {
        machine: &machine_of_rank,
        ranks,
        gpu: None,
        may_time: false,
    };
    // Timing the machine takes a second or two, so skip it if the run is short even on a slow one.
    if budget_if_long(&planned_pipelines, assumptions).is_none() {
        return Ok(None);
    }
    assumptions.may_time = true;
    Ok(budget_if_long(&planned_pipelines, assumptions))
}

/// Returns `None` if the run is short, or cannot be estimated.
fn budget_if_long(pipelines: &[PlannedPipeline], assumptions: Assumptions) -> Option<Budget> {
    let mut budget = Budget::default();
    for PlannedPipeline { planner, plan } in pipelines {
        budget.add(planner, plan, assumptions).ok()?;
    }
    let seconds = budget.total().seconds?;
    (seconds >= LONG_RUN_SECONDS).then_some(budget)
}
