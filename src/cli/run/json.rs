//! The document of `pipe run --json`. Its fields are a stable interface.

use pipe_app::cluster::SubmitOutcome;
use pipe_app::run::{ResultOrigin, StepOutcome, StepSummary};
use pipe_messages::ErrorKind;
use serde_json::{Value, json};

/// Describes a submission to Slurm.
pub fn submission(pipeline: &str, outcome: &SubmitOutcome) -> Value {
    let id = outcome.steps.first().map(|step| step.run_id.as_str());
    document(id, pipeline, &outcome.steps)
}

/// Describes any steps of a pipeline's runs.
pub fn document(first_run_id: Option<&str>, pipeline: &str, steps: &[StepSummary]) -> Value {
    let steps: Vec<Value> = steps.iter().map(step_json).collect();
    json!({"id": first_run_id, "pipeline": pipeline, "steps": steps})
}

fn step_json(step: &StepSummary) -> Value {
    let mut fields = json!({
        "name": step.name,
        "stage": step.stage,
        "run": step.run_id,
        "variant": step.variant,
        "seed": step.seed,
        "status": status_word(&step.outcome),
        "key": step.key,
        "path": null,
        "seconds": 0.0,
        "metrics": {},
    });
    match &step.outcome {
        StepOutcome::Finished(finished) => {
            let folder = finished.folder.as_ref();
            fields["path"] = json!(folder.map(|folder| folder.display().to_string()));
            fields["seconds"] = json!(finished.seconds);
            fields["metrics"] = json!(finished.metrics);
            fields["runtime"] = json!(finished.runtime);
        }
        StepOutcome::Failed(error) => {
            fields["error"] = json!(error.message);
            fields["interrupted"] = json!(error.kind == ErrorKind::Interrupted);
        }
        StepOutcome::Submitted { job, log, .. } => {
            fields["job"] = json!(job);
            fields["log"] = json!(log.display().to_string());
        }
    }
    fields
}

/// Returns the value of a step's `status` field.
pub fn status_word(outcome: &StepOutcome) -> &'static str {
    match outcome {
        StepOutcome::Finished(finished) => match finished.origin {
            ResultOrigin::Cached => "cached",
            ResultOrigin::Ran => "ran",
            ResultOrigin::Resumed => "resumed",
        },
        StepOutcome::Failed(_) => "failed",
        StepOutcome::Submitted { .. } => "submitted",
    }
}
