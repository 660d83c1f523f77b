//! `pipe runs` shows the store's history.

use chrono::{DateTime, SecondsFormat};
use clap::Args;
use pipe_app::housekeeping::{Differences, ListedRun, list_runs, run_title};
use pipe_messages::{Result, words};
use pipe_stages::metrics::Scores;
use pipe_store::Run;
use serde_json::{Value, json};

use super::options::Places;
use crate::screen;

const COLUMNS: [&str; 10] = [
    "id",
    "date",
    "pipeline",
    "status",
    "scores",
    "overrides",
    "pins",
    "size",
    "differs",
    "note",
];
const WIDEST_CELL: usize = 200;

/// List earlier runs with their status, scores and size, and how each differs from the first run of
/// its pipeline. Any command that takes a pipeline also takes a
/// run's id, and then uses that run's settings
#[derive(Args)]
pub struct Runs {
    /// List only the runs of this pipeline, or the run with this id or pin
    pipeline: Option<String>,
    /// Print the list as one JSON document
    #[arg(long)]
    json: bool,
}

impl Runs {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.existing_store()?;
        let runs = list_runs(&store, self.pipeline.as_deref())?;
        if self.json {
            let runs: Vec<Value> = runs.iter().map(run_json).collect();
            return screen::json(&json!({"runs": runs}));
        }
        let rows: Vec<Vec<Value>> = runs.iter().map(run_row).collect();
        screen::data(screen::table(&COLUMNS, &rows, WIDEST_CELL))
    }
}

fn run_json(listed: &ListedRun) -> Value {
    let run = &listed.run;
    json!({
        "id": run.id,
        "date": utc_date(run.started),
        "pipeline": run.pipeline,
        "overrides": run.overrides,
        "variant": run.variant,
        "seed": run.seed,
        "smoke": run.smoke,
        "status": listed.status.as_str(),
        "scores": run.scores,
        "pins": listed.pins,
        "bytes": listed.bytes,
        "differs": listed.differences.settings,
        "other_files": listed.differences.has_other_files,
        "note": listed.note,
    })
}

fn run_row(listed: &ListedRun) -> Vec<Value> {
    let run = &listed.run;
    vec![
        json!(run.id),
        json!(utc_date(run.started)),
        json!(run_title(run)),
        json!(listed.status.as_str()),
        json!(scores_cell(run)),
        json!(run.overrides.join(" ")),
        json!(listed.pins.join(" ")),
        json!(words::size(listed.bytes)),
        json!(differences_cell(&listed.differences)),
        json!(listed.note),
    ]
}

fn differences_cell(differences: &Differences) -> String {
    if differences.has_other_files {
        return "the files that it read".to_owned();
    }
    let mut parts = Vec::new();
    for (path, value) in &differences.settings {
        parts.push(match value {
            Value::Null => format!("{path} unset"),
            other => format!("{path}={other}"),
        });
    }
    parts.join(" ")
}

/// Lists a run's scores, with the names of their steps if there are several.
fn scores_cell(run: &Run) -> String {
    let mut parts = Vec::new();
    for (step, metrics) in &run.scores {
        let scores = Scores::of(metrics);
        if run.scores.len() == 1 {
            parts.push(scores.to_string());
        } else {
            parts.push(format!("{step}: {scores}"));
        }
    }
    parts.join("; ")
}

/// Writes a time, in seconds since 1970, as RFC 3339 does.
pub fn utc_date(seconds: f64) -> String {
    // The cast saturates, so that even a damaged time gives a date.
    let whole_seconds = i64::from(seconds as u32);
    let date = DateTime::from_timestamp(whole_seconds, 0).unwrap_or_default();
    date.to_rfc3339_opts(SecondsFormat::Secs, true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_follow_leap_years() {
        assert_eq!(utc_date(951_782_400.0), "2000-02-29T00:00:00Z");
        assert_eq!(utc_date(1_735_689_599.9), "2024-12-31T23:59:59Z");
    }
}
