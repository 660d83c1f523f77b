use std::collections::{BTreeMap, BTreeSet};

use clap::Args;
use pipe_hash::Digest;
use pipe_messages::{Error, Result, words};
use pipe_runner::cluster::Submissions;
use pipe_store::{Run, Store, Sweep};
use serde_json::{Value, json};

use super::options::Places;
use crate::screen;

/// Free space. Pins, live runs, each pipeline's latest run and every trained model stay
#[derive(Args)]
pub struct Gc {
    /// Show what would go; remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Also remove this trained model, by its key; or by a run's id, the models that no other run shares
    #[arg(long = "model", value_name = "KEY|RUN")]
    models: Vec<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Gc {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let (runs, mut models) = (store.runs()?, BTreeSet::new());
        for name in &self.models {
            models.extend(named_models(&store, &runs, name)?);
        }
        let clean = if self.dry_run || !store.exists() {
            Store::survey
        } else {
            Store::collect
        };
        let sweep = clean(&store, &models, &Submissions::in_use(&store)?)?;
        let mut sizes = BTreeMap::<&str, [u64; 2]>::new();
        for (column, items) in [&sweep.removed, &sweep.kept].into_iter().enumerate() {
            items
                .iter()
                .for_each(|item| sizes.entry(&item.step).or_default()[column] += item.bytes);
        }
        let freed: u64 = sweep.removed.iter().map(|item| item.bytes).sum();
        if self.json {
            let steps = sizes
                .iter()
                .map(|(step, [freed, kept])| json!({"step": step, "freed_bytes": freed, "kept_bytes": kept}));
            let models = sweep
                .unused_models
                .iter()
                .map(|(key, step)| json!({"key": key, "step": step}));
            let (steps, models): (Value, Value) = (steps.collect(), models.collect());
            return screen::json(
                &json!({"dry_run": self.dry_run, "freed_bytes": freed, "steps": steps, "unused_models": models}),
            );
        }
        let rows: Vec<_> = sizes
            .iter()
            .map(|(step, [freed, kept])| {
                vec![
                    (*step).into(),
                    words::size(*freed).into(),
                    words::size(*kept).into(),
                ]
            })
            .collect();
        let verb = if self.dry_run { "would free" } else { "freed" };
        screen::data(format_args!(
            "{}\n{verb} {}",
            screen::table(&["step", verb, "kept"], &rows, 60),
            words::size(freed)
        ))?;
        show_unused_models(&sweep, &runs)
    }
}

fn uses(run: &Run, key: Digest) -> bool {
    run.steps
        .values()
        .any(|trace| trace.key == key || trace.saved_state == key)
        || run.outputs.values().any(|output| *output == key)
}

fn named_models(store: &Store, runs: &[Run], name: &str) -> Result<Vec<Digest>> {
    let mut keys = store.model_keys()?;
    if let Some(run) = runs.iter().find(|run| run.id == name) {
        keys.retain(|key| {
            uses(run, *key)
                && !runs
                    .iter()
                    .any(|other| other.id != name && uses(other, *key))
        });
        let shared = || {
            Error::usage(format!("run {name} has no model that is its alone"))
                .remedy("name the model by its key")
        };
        return if keys.is_empty() {
            Err(shared())
        } else {
            Ok(keys)
        };
    }
    keys.retain(|key| name.len() >= 8 && key.to_string().starts_with(name));
    match keys.len() {
        1 => Ok(keys),
        found => Err(Error::usage(format!("`{name}` names {}", words::count(found, "model")))
            .remedy("give a key from `pipe gc --dry-run`, with 8 digits or more, or an id from `pipe runs`")),
    }
}

fn show_unused_models(sweep: &Sweep, runs: &[Run]) -> Result<()> {
    if sweep.unused_models.is_empty() {
        return Ok(());
    }
    let row = |(key, step): &(Digest, String)| {
        let ids: Vec<_> = runs
            .iter()
            .filter(|run| uses(run, *key))
            .map(|run| run.id.as_str())
            .collect();
        vec![
            key.short().into(),
            step.as_str().into(),
            ids.join(" ").into(),
        ]
    };
    let table = screen::table(
        &["key", "step", "runs"],
        &sweep.unused_models.iter().map(row).collect::<Vec<_>>(),
        60,
    );
    screen::data(format_args!(
        "\nOlder trained models stay until `pipe gc --model KEY` removes them:\n{table}"
    ))
}
