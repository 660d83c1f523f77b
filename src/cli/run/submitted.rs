//! Describes a submission to Slurm for a person.

use pipe_app::cluster::SubmitOutcome;
use pipe_app::run::{JobOrigin, StepOutcome};
use pipe_messages::words;
use serde_json::json;

use super::json::status_word;
use crate::screen;

const WIDEST_CELL: usize = 60;

/// Lists each step with its job.
pub fn table(outcome: &SubmitOutcome) -> String {
    let mut rows = Vec::new();
    for step in &outcome.steps {
        let (status, job) = match &step.outcome {
            StepOutcome::Submitted { job, origin, .. } => (job_status(*origin), job.as_str()),
            without_job => (status_word(without_job), ""),
        };
        rows.push(vec![
            json!(step.label),
            json!(step.name),
            json!(status),
            json!(job),
        ]);
    }
    screen::table(&["variant", "step", "status", "job"], &rows, WIDEST_CELL)
}

fn job_status(origin: JobOrigin) -> &'static str {
    match origin {
        JobOrigin::New => "submitted",
        JobOrigin::Earlier => "submitted before",
        JobOrigin::Shared => "shared",
    }
}

/// Says how many jobs there are, and what to do next.
pub fn closing_line(outcome: &SubmitOutcome) -> String {
    let new = words::count(outcome.new_jobs.len(), "job");
    let earlier = outcome.earlier_jobs.len();
    if earlier > 0 {
        format!("submitted {new}, beside {earlier} from before; `pipe status` shows them")
    } else if !outcome.new_jobs.is_empty() {
        format!("submitted {new}; `pipe status` shows them")
    } else {
        "every step is cached; without --executor, the same command shows the results".to_owned()
    }
}
