//! `pipe show` describes one run.

use std::collections::BTreeMap;

use clap::Args;
use pipe_app::compare::insert_leaves;
use pipe_app::housekeeping::run_title;
use pipe_app::show::{ShownRun, ShownStep};
use pipe_messages::{Result, words};
use pipe_store::Store;
use serde_json::{Map, Value, json};

use super::options::{Member, Places, Which};
use super::runs::utc_date;
use crate::screen;

const WIDEST_CELL: usize = 400;

/// Show one run: its resolved settings, its note, and for each step why it ran, its error, time, size
/// and metrics
#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    member: Member,
    /// Attach this note to the run, in place of any other. An empty one removes it
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Print the run as one JSON document
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.existing_store()?;
        let pipeline = self.member.of(&self.which.load(&store)?)?;
        let mut shown = ShownRun::of(&pipeline, &store)?;
        if let Some(note) = &self.note {
            shown.set_note(note, &store)?;
        }
        if self.json {
            return screen::json(&run_json(&shown, &store));
        }
        let mut blocks = vec![heading(&shown), step_table(&shown)];
        blocks.extend(shown.steps.iter().map(step_details));
        screen::data(blocks.join("\n\n"))
    }
}

fn status_word(shown: &ShownRun) -> &'static str {
    shown.status.map_or("not run", |status| status.as_str())
}

fn run_json(shown: &ShownRun, store: &Store) -> Value {
    let run = &shown.run;
    let steps = shown.steps.iter();
    let settings = steps.map(|step| (step.name.clone(), step.settings.clone()));
    let steps: Vec<Value> = shown
        .steps
        .iter()
        .map(|one| step_json(one, store))
        .collect();
    json!({
        "id": run.id,
        "date": shown.status.map(|_| utc_date(run.started)),
        "pipeline": run.pipeline,
        "overrides": run.overrides,
        "variant": run.variant,
        "seed": run.seed,
        "smoke": run.smoke,
        "status": status_word(shown),
        "scores": run.scores,
        "pins": shown.pins,
        "note": shown.note,
        "settings": Map::from_iter(settings),
        "steps": steps,
    })
}

/// Describes one step. `pipe status` has the same fields for a run without Slurm.
pub fn step_json(step: &ShownStep, store: &Store) -> Value {
    let record = step.record.as_ref();
    let whole_record = record.filter(|_| step.has_files);
    let folder = whole_record.map(|record| store.object_path(record.output));
    json!({
        "name": step.name,
        "stage": step.stage,
        "status": step.status.as_str(),
        "reason": step.reason,
        "error": step.error,
        "progress": step.resumes,
        "key": step.key,
        "path": folder.map(|folder| folder.display().to_string()),
        "seconds": record.map(|record| record.seconds),
        "bytes": record.map(|record| record.files.bytes()),
        "metrics": step.metrics(),
        "runtime": record.map(|record| &record.outcome.runtime),
    })
}

/// Names the run, says how it stands, and gives its note.
pub fn heading(shown: &ShownRun) -> String {
    let run = &shown.run;
    let mut title = run_title(run);
    for setting in &run.overrides {
        title += &format!(" --set {setting}");
    }
    title += &format!(" (run {}): {}", run.id, status_word(shown));
    if shown.status.is_some() {
        title += &format!(", started {}", utc_date(run.started));
    }
    let mut lines = vec![title];
    lines.extend(shown.pins.iter().map(|pin| format!("pinned as {pin}")));
    lines.extend(shown.note.iter().map(|note| format!("note: {note}")));
    let lines: Vec<String> = lines.iter().map(|line| words::printable(line)).collect();
    lines.join("\n")
}

/// Has a row for each step.
pub fn step_table(shown: &ShownRun) -> String {
    let rows: Vec<Vec<Value>> = shown.steps.iter().map(step_row).collect();
    screen::table(
        &["step", "status", "time", "size", "why"],
        &rows,
        WIDEST_CELL,
    )
}

fn step_row(step: &ShownStep) -> Vec<Value> {
    let record = step.record.as_ref();
    let mut remarks: Vec<String> = step.reason.iter().cloned().collect();
    remarks.extend(step.error.iter().map(|error| format!("error: {error}")));
    remarks.extend(
        step.resumes
            .iter()
            .map(|saved| format!("a restart {saved}")),
    );
    if record.is_some() && !step.has_files {
        remarks.push("its files are not in the store".to_owned());
    }
    vec![
        json!(step.name),
        json!(step.status.as_str()),
        json!(record.map(|record| words::duration(record.seconds))),
        json!(record.map(|record| words::size(record.files.bytes()))),
        json!(remarks.join("; ")),
    ]
}

/// Writes a step's settings as a table of a pipeline file, and its metrics as comments.
fn step_details(step: &ShownStep) -> String {
    let mut lines = vec![format!("[{}]", step.name)];
    lines.extend(assignments(step.settings.clone()));
    let metrics = assignments(step.metrics().into());
    lines.extend(metrics.iter().map(|metric| format!("# {metric}")));
    lines.join("\n")
}

/// Returns `PATH = VALUE` for each value that is set.
fn assignments(table: Value) -> Vec<String> {
    let mut leaves = BTreeMap::new();
    insert_leaves(&mut leaves, "", table);
    leaves.retain(|_, value| !value.is_null());
    let line = |(path, value): (String, Value)| {
        words::printable(&format!("{} = {value}", path.trim_start_matches('.')))
    };
    leaves.into_iter().map(line).collect()
}
