//! `pipe status` shows how the current runs stand, on Slurm and on this machine.

use clap::Args;
use pipe_app::cluster::{RunFilter, SubmittedRun, status};
use pipe_app::housekeeping::run_title;
use pipe_app::show::{ShownRun, ShownStep};
use pipe_messages::{Result, words};
use pipe_runner::cluster::{JobState, SubmittedStepStatus};
use pipe_store::{Presence, Run, Store};
use serde_json::{Value, json};

use super::options::{Places, seed};
use super::show;
use crate::screen;

const WIDEST_CELL: usize = 400;

/// Show the state and progress of each step of the runs that are under way or were submitted to
/// Slurm, and why any failed. If there are none, show the last run
#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    filter: Filter,
    /// Print the steps as one JSON document
    #[arg(long)]
    json: bool,
}

/// The arguments with which `status` and `cancel` choose among the runs.
#[derive(Args)]
pub struct Filter {
    /// Take only the runs of the pipeline with this name or file, or the run with this id
    /// [default: the runs of every pipeline]
    pipeline: Option<String>,
    /// Take only the runs that were submitted with this `--set`
    #[arg(long = "set", value_name = "STEP.KEY=VALUE")]
    overrides: Vec<String>,
    /// Take only the runs of these variants, separated by commas. `base` is the pipeline itself
    #[arg(long = "variant", value_name = "NAME", value_delimiter = ',')]
    variants: Vec<String>,
    /// Take only the runs that were submitted with one of these seeds
    #[arg(long, value_name = "N,N", value_delimiter = ',', value_parser = seed())]
    seeds: Vec<u64>,
    /// Take only the runs that were submitted with `--smoke`
    #[arg(long)]
    smoke: bool,
}

impl From<Filter> for RunFilter {
    fn from(filter: Filter) -> Self {
        Self {
            pipeline: filter.pipeline,
            overrides: filter.overrides,
            variants: filter.variants,
            seeds: filter.seeds,
            smoke: filter.smoke,
        }
    }
}

impl Status {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.existing_store()?;
        let runs = status(&store, &self.filter.into(), &screen::Stderr)?;
        if self.json {
            let mut steps = Vec::new();
            for submitted in &runs.submitted {
                for step in &submitted.steps {
                    steps.push(step_json(&submitted.run, step, &store));
                }
            }
            for shown in &runs.local {
                steps.extend(
                    shown
                        .steps
                        .iter()
                        .map(|step| local_step_json(shown, step, &store)),
                );
            }
            return screen::json(&json!({"steps": steps}));
        }
        let mut sections: Vec<String> = runs.submitted.iter().map(run_section).collect();
        for shown in &runs.local {
            sections.push(format!(
                "{}\n{}",
                show::heading(shown),
                show::step_table(shown)
            ));
        }
        if sections.is_empty() {
            return Ok(());
        }
        screen::data(sections.join("\n\n"))
    }
}

/// Has all the fields of a submitted step.
fn local_step_json(shown: &ShownRun, step: &ShownStep, store: &Store) -> Value {
    let mut fields = show::step_json(step, store);
    fields["pipeline"] = json!(shown.run.pipeline);
    fields["run"] = json!(shown.run.id);
    fields["variant"] = json!(shown.run.variant);
    fields["seed"] = json!(shown.run.seed);
    fields["job"] = Value::Null;
    fields["log"] = Value::Null;
    fields
}

fn step_json(run: &Run, step: &SubmittedStepStatus, store: &Store) -> Value {
    let record = step.record.as_ref();
    let whole_record = record.filter(|record| matches!(store.presence(record), Presence::Whole));
    let folder = whole_record.map(|record| store.object_path(record.output));
    let metrics = record.map(|record| record.outcome.metrics.clone());
    json!({
        "name": step.name,
        "stage": step.stage,
        "pipeline": run.pipeline,
        "run": run.id,
        "variant": run.variant,
        "seed": run.seed,
        "status": step.state,
        "job": step.job,
        "progress": step.progress,
        "reason": step.reason,
        "log": step.log.as_ref().map(|log| log.display().to_string()),
        "key": record.map(|record| record.key()),
        "path": folder.map(|folder| folder.display().to_string()),
        "metrics": metrics.unwrap_or_default(),
    })
}

/// Returns a run's heading, the table of its steps, and the logs of those that are not done.
fn run_section(submitted: &SubmittedRun) -> String {
    let SubmittedRun { run, steps } = submitted;
    let mut heading = run_title(run);
    for setting in &run.overrides {
        heading += &format!(" --set {setting}");
    }
    heading += &format!(" (run {})", run.id);

    let rows: Vec<Vec<Value>> = steps.iter().map(step_row).collect();
    let table = screen::table(&["step", "status", "job", ""], &rows, WIDEST_CELL);

    let mut lines = vec![words::printable(&heading), table];
    for step in steps {
        if step.state != JobState::Done
            && let Some(log) = &step.log
        {
            let line = format!("log of {}: {}", step.name, log.display());
            lines.push(words::printable(&line));
        }
    }
    lines.join("\n")
}

fn step_row(step: &SubmittedStepStatus) -> Vec<Value> {
    let mut remarks = Vec::new();
    remarks.extend(step.reason.as_deref());
    if step.state != JobState::Failed {
        remarks.extend(step.progress.as_deref());
    }
    vec![
        json!(step.name),
        json!(step.state),
        json!(step.job),
        json!(remarks.join("; ")),
    ]
}
