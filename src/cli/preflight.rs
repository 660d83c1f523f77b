//! What `run` checks and shows before it starts: that the GPU opens, and what a long job will cost.

use pipe_machine::{Assumptions, Machine};
use pipe_messages::Result;
use pipe_runner::{Budget, Pipeline, Planned, Planner, Selection};
use pipe_store::Store;

use super::hardware::require_gpu_for;
use crate::screen;

/// A job that is expected to take less than this starts without a budget.
const LONG_JOB_SECONDS: f64 = 120.0;

pub fn preflight(
    pipelines: &[Pipeline],
    store: &Store,
    selection: &Selection,
    machine: &Machine,
) -> Result<()> {
    // The lease lets the planner note the digests of the user's files, so that the run does not hash them again.
    let lease = store.lease()?;
    let mut plans = Vec::new();
    for pipeline in pipelines {
        // A variant that cannot be planned fails when its turn comes, and must not keep the others from running.
        let Ok(planner) = Planner::new(pipeline, store, selection, Some(&lease)) else {
            continue;
        };
        let Ok(plan) = planner.plan() else { continue };
        require_gpu_for(&plan, machine)?;
        plans.push((planner, plan));
    }

    let ranks = machine
        .rank_group
        .as_ref()
        .map_or(1, |rank_group| rank_group.ranks.count());
    let threads = machine
        .rank_group
        .as_ref()
        .map_or(machine.threads, |rank_group| rank_group.threads);
    let machine = &Machine {
        threads,
        ..machine.clone()
    };
    // Timing takes a second or two, which a job that is short even on a slow machine is spared.
    let untimed = Assumptions {
        machine,
        ranks,
        gpu: None,
        may_time: false,
    };
    let Some(budget) = budget_if_long(&plans, untimed).and_then(|_| {
        budget_if_long(
            &plans,
            Assumptions {
                may_time: true,
                ..untimed
            },
        )
    }) else {
        return Ok(());
    };
    screen::message(screen::budget_table(&budget, pipelines.len() > 1));
    for warning in screen::budget_warnings(&budget, store.free_bytes()) {
        screen::warning(warning);
    }
    Ok(())
}

fn budget_if_long(plans: &[(Planner, Vec<Planned>)], assumptions: Assumptions) -> Option<Budget> {
    let mut budget = Budget::default();
    for (planner, plan) in plans {
        budget.add(planner, plan, assumptions).ok()?;
    }
    (budget.total().seconds? >= LONG_JOB_SECONDS).then_some(budget)
}
