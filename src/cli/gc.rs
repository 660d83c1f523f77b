//! `pipe gc` frees space in the store.

use clap::Args;
use pipe_app::housekeeping::{AffectedRun, Collection, GcOptions, UnusedModel, collect_garbage};
use pipe_messages::{Result, words};
use serde_json::{Value, json};

use super::options::Places;
use crate::screen;

const WIDEST_CELL: usize = 60;

/// Free disk space by removing old results. It keeps pinned results, runs in progress, each
/// pipeline's latest run, every trained model, and the translations and scores of all runs
#[derive(Args)]
pub struct Gc {
    /// Show how much space would be freed and which runs would lose an output, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Also remove the trained model with this key, which `--dry-run` lists. Given an id from
    /// `pipe runs`, remove the models that only that run uses
    #[arg(long = "model", value_name = "KEY|RUN")]
    models: Vec<String>,
    /// Print the sizes and the unused models as one JSON document
    #[arg(long)]
    json: bool,
}

impl Gc {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let options = GcOptions {
            dry_run: self.dry_run,
            models: self.models,
        };
        let collection = collect_garbage(&store, &options)?;
        if self.json {
            return screen::json(&document(&collection, &options));
        }
        print_sizes(&collection, &options)?;
        if !collection.affected_runs.is_empty() {
            print_affected_runs(&collection.affected_runs)?;
        }
        if !collection.unused_models.is_empty() {
            print_unused_models(&collection.unused_models)?;
        }
        Ok(())
    }
}

fn document(collection: &Collection, options: &GcOptions) -> Value {
    let mut steps = Vec::new();
    for (step, space) in &collection.steps {
        steps.push(json!({
            "step": step,
            "freed_bytes": space.freed_bytes,
            "kept_bytes": space.kept_bytes,
        }));
    }
    let mut unused_models = Vec::new();
    for model in &collection.unused_models {
        unused_models.push(json!({"key": model.key, "step": model.step}));
    }
    let mut runs = Vec::new();
    for run in &collection.affected_runs {
        runs.push(json!({"id": run.id, "title": run.title, "steps": run.steps}));
    }
    json!({
        "runs": runs,
        "dry_run": options.dry_run,
        "freed_bytes": collection.freed_bytes(),
        "steps": steps,
        "unused_models": unused_models,
    })
}

fn print_sizes(collection: &Collection, options: &GcOptions) -> Result<()> {
    let mut rows = Vec::new();
    for (step, space) in &collection.steps {
        rows.push(vec![
            json!(step),
            json!(words::size(space.freed_bytes)),
            json!(words::size(space.kept_bytes)),
        ]);
    }
    let verb = if options.dry_run {
        "would free"
    } else {
        "freed"
    };
    screen::data(screen::table(&["step", verb, "kept"], &rows, WIDEST_CELL))?;
    let total = words::size(collection.freed_bytes());
    screen::data(format_args!("{verb} {total}"))
}

fn print_affected_runs(runs: &[AffectedRun]) -> Result<()> {
    let mut rows = Vec::new();
    for run in runs {
        let steps = run.steps.join(" ");
        rows.push(vec![json!(run.id), json!(run.title), json!(steps)]);
    }
    screen::data("\nThese runs lose outputs, which `pipe run ID` can rebuild:")?;
    screen::data(screen::table(
        &["id", "pipeline", "steps"],
        &rows,
        WIDEST_CELL,
    ))
}

fn print_unused_models(models: &[UnusedModel]) -> Result<()> {
    let mut rows = Vec::new();
    for model in models {
        rows.push(vec![
            json!(model.key.short()),
            json!(model.step),
            json!(model.runs.join(" ")),
        ]);
    }
    screen::data("\nOlder trained models stay until `pipe gc --model KEY` removes them:")?;
    screen::data(screen::table(&["key", "step", "runs"], &rows, WIDEST_CELL))
}
