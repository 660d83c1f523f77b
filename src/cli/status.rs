use clap::Args;
use pipe_messages::{Result, words};
use pipe_runner::cluster::{JobState, StepStatus, Submission, Submissions};
use pipe_store::{Presence, Run, Store};
use serde_json::{Value, json};

use super::options::{Places, seed};
use super::runs::{pipeline_name, title};
use crate::screen;
use pipe_app::CATALOGUE;

/// Show the steps of submitted runs: state, progress, log, and the reason for a failure
#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    filter: Filter,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

/// It compares with what was submitted, so the pipeline's file may have changed since.
#[derive(Args)]
pub struct Filter {
    /// A pipeline's name or file, or a run's id [default: every pipeline of the store]
    pipeline: Option<String>,
    /// Only runs that were submitted with this override
    #[arg(long = "set", value_name = "STEP.KEY=VALUE")]
    overrides: Vec<String>,
    /// Only these variants; `base` is the pipeline without one
    #[arg(long = "variant", value_name = "NAME", value_delimiter = ',')]
    variants: Vec<String>,
    /// Only these seeds
    #[arg(long, value_name = "N,N", value_delimiter = ',', value_parser = seed())]
    seeds: Vec<u64>,
    /// Only trials
    #[arg(long)]
    smoke: bool,
}

impl Filter {
    fn takes(&self, run: &Run) -> bool {
        let variant = run.variant.as_deref().unwrap_or(pipe_runner::Family::BASE);
        self.pipeline
            .as_deref()
            .map(pipeline_name)
            .is_none_or(|name| name == run.pipeline || name == run.id)
            && self
                .overrides
                .iter()
                .all(|setting| run.overrides.contains(setting))
            && (self.variants.is_empty() || self.variants.iter().any(|name| name == variant))
            && (self.seeds.is_empty() || run.seed.is_some_and(|seed| self.seeds.contains(&seed)))
            && (run.smoke || !self.smoke)
    }

    pub fn choose<'a>(
        &self,
        submissions: &'a Submissions,
        store: &Store,
    ) -> Result<Vec<&'a Submission>> {
        let chosen = submissions.current(|run| self.takes(run));
        if chosen.is_empty() {
            // A misspelt name should not pass for an idle pipeline.
            if let Some(pipeline) = &self.pipeline {
                CATALOGUE
                    .load(pipeline, &self.overrides, store)?
                    .members(&self.variants, &self.seeds)?;
            }
            screen::message(format_args!(
                "no such run was submitted from {}",
                store.root().display()
            ));
        }
        Ok(chosen)
    }
}

impl Status {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let (submissions, mut steps, mut pages) =
            (Submissions::read(&store)?, Vec::new(), Vec::new());
        for submission @ Submission { run, .. } in self.filter.choose(&submissions, &store)? {
            let own = submissions.steps(submission)?;
            steps.extend(own.iter().map(|step| step_json(run, step, &store)));
            pages.push(page(run, &own));
        }
        match self.json {
            true => screen::json(&json!({"steps": steps})),
            false if pages.is_empty() => Ok(()),
            false => screen::data(pages.join("\n\n")),
        }
    }
}

fn step_json(run: &Run, step: &StepStatus, store: &Store) -> Value {
    let record = step.record.as_ref();
    let folder = record.filter(|record| matches!(store.presence(record), Presence::Whole));
    json!({
        "name": step.name, "stage": step.stage, "pipeline": run.pipeline, "run": run.id, "variant": run.variant,
        "seed": run.seed, "status": step.state, "job": step.job, "progress": step.progress, "reason": step.reason,
        "log": step.log.as_ref().map(|log| log.display().to_string()),
        "key": record.map(|record| record.key()),
        "path": folder.map(|record| store.object_path(record.output).display().to_string()),
        "metrics": record.map(|record| record.outcome.metrics.clone()).unwrap_or_default(),
    })
}

fn page(run: &Run, steps: &[StepStatus]) -> String {
    let row = |step: &StepStatus| {
        let progress = step
            .progress
            .as_deref()
            .filter(|_| step.state != JobState::Failed);
        let said = step
            .reason
            .as_deref()
            .into_iter()
            .chain(progress)
            .collect::<Vec<_>>()
            .join("; ");
        vec![
            json!(step.name),
            json!(step.state),
            json!(step.job),
            json!(said),
        ]
    };
    let table = screen::table(
        &["step", "status", "job", ""],
        &steps.iter().map(row).collect::<Vec<_>>(),
        400,
    );
    let overrides = run
        .overrides
        .iter()
        .map(|setting| format!(" --set {setting}"))
        .collect::<String>();
    let heading = format!("{}{overrides} (run {})", title(run), run.id);
    let open = steps.iter().filter(|step| step.state != JobState::Done);
    let logs = open.filter_map(|step| {
        Some(format!(
            "log of {}: {}",
            step.name,
            step.log.as_ref()?.display()
        ))
    });
    let logs = logs.map(|line| words::printable(&line));
    [words::printable(&heading), table]
        .into_iter()
        .chain(logs)
        .collect::<Vec<_>>()
        .join("\n")
}
