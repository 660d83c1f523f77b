//! Removes the results that nothing needs.

use std::collections::{BTreeMap, BTreeSet};

use pipe_hash::Digest;
use pipe_messages::{Error, Result, words};
use pipe_runner::cluster::Submissions;
use pipe_stages::stage;
use pipe_store::{Record, Run, Store, Sweep};

use super::history::run_title;

/// The fewest leading digits of a key that can name a model.
const SHORTEST_KEY_PREFIX: usize = 8;

/// The stages whose outputs are an experiment's findings, as opposed to its prepared data.
const RESULT_STAGES: [&str; 3] = [stage::DECODE.name, stage::SCORE.name, stage::COMMAND.name];
/// Such an output is kept for every run if it is no larger than this.
const SMALL_RESULT_BYTES: u64 = 32_000_000;

/// What to remove.
#[derive(Default)]
pub struct GcOptions {
    /// Whether to only find out what would be removed.
    pub dry_run: bool,
    /// The trained models to remove too, each named by the start of its key or by a run's id.
    pub models: Vec<String>,
}

/// What was removed, or would be.
pub struct Collection {
    /// The space that each step's results take, by the step's name.
    pub steps: BTreeMap<String, StepSpace>,
    /// The trained models that nothing needs. They stay until they are named.
    pub unused_models: Vec<UnusedModel>,
    /// The runs that lose an output.
    pub affected_runs: Vec<AffectedRun>,
}

/// A run that loses some of its outputs.
pub struct AffectedRun {
    pub id: String,
    /// The pipeline's name, with the variant and the seed.
    pub title: String,
    /// The names of the steps whose outputs go.
    pub steps: Vec<String>,
}

/// The space that the results of all steps with one name take.
#[derive(Clone, Copy, Default)]
pub struct StepSpace {
    pub freed_bytes: u64,
    pub kept_bytes: u64,
}

/// A trained model that belongs to no pin, no live run and no pipeline's latest run.
pub struct UnusedModel {
    pub key: Digest,
    /// The name of the step that made it.
    pub step: String,
    /// The ids of the runs that used it.
    pub runs: Vec<String>,
}

/// Frees space. Pins, live runs, each pipeline's latest run, small results and all trained
/// models but `options.models` stay.
pub fn collect_garbage(store: &Store, options: &GcOptions) -> Result<Collection> {
    if options.dry_run {
        store.require_existing()?;
    }
    let runs = store.runs()?;
    let mut models_to_remove = BTreeSet::new();
    for name in &options.models {
        if let Some(run) = runs.iter().find(|run| run.id == *name) {
            models_to_remove.extend(models_of_run_alone(store, run, &runs)?);
        } else {
            models_to_remove.insert(model_with_key_prefix(store, name)?);
        }
    }
    let mut to_keep = Submissions::keys_in_use(store)?;
    to_keep.extend(store.outputs_where(is_small_result)?);
    // Collecting would create a store where there is none.
    let sweep = if options.dry_run || !store.exists() {
        store.survey(&models_to_remove, &to_keep)?
    } else {
        store.collect(&models_to_remove, &to_keep)?
    };
    Ok(Collection::new(sweep, &runs, store))
}

/// Returns whether a record's output holds translations, scores or the like, and is small.
fn is_small_result(record: &Record) -> bool {
    let stage = record.document["stage"].as_str().unwrap_or_default();
    RESULT_STAGES.contains(&stage) && record.files.bytes() <= SMALL_RESULT_BYTES
}

fn affected_runs(sweep: &Sweep, runs: &[Run], store: &Store) -> Vec<AffectedRun> {
    let removed: BTreeSet<_> = sweep.removed.iter().map(|item| &item.path).collect();
    let mut affected = Vec::new();
    for run in runs {
        let mut steps = Vec::new();
        for (step, &output) in &run.outputs {
            if removed.contains(&store.object_path(output)) {
                steps.push(step.clone());
            }
        }
        if !steps.is_empty() {
            affected.push(AffectedRun {
                id: run.id.clone(),
                title: run_title(run),
                steps,
            });
        }
    }
    affected
}

impl Collection {
    fn new(sweep: Sweep, runs: &[Run], store: &Store) -> Self {
        let affected_runs = affected_runs(&sweep, runs, store);
        let mut steps = BTreeMap::<String, StepSpace>::new();
        for item in sweep.removed {
            steps.entry(item.step).or_default().freed_bytes += item.bytes;
        }
        for item in sweep.kept {
            steps.entry(item.step).or_default().kept_bytes += item.bytes;
        }
        let mut unused_models = Vec::new();
        for (key, step) in sweep.unused_models {
            let users = runs.iter().filter(|run| uses(run, key));
            let runs = users.map(|run| run.id.clone()).collect();
            unused_models.push(UnusedModel { key, step, runs });
        }
        Self {
            steps,
            unused_models,
            affected_runs,
        }
    }

    /// Returns the space that was freed in all.
    pub fn freed_bytes(&self) -> u64 {
        self.steps.values().map(|space| space.freed_bytes).sum()
    }
}

/// Returns the keys of the models that `run` uses and no other run does. There is at least one.
fn models_of_run_alone(store: &Store, run: &Run, all_runs: &[Run]) -> Result<Vec<Digest>> {
    let is_shared = |key| {
        let mut others = all_runs.iter().filter(|other| other.id != run.id);
        others.any(|other| uses(other, key))
    };
    let mut keys = store.model_keys()?;
    keys.retain(|&key| uses(run, key) && !is_shared(key));
    if keys.is_empty() {
        let error = Error::usage(format!("run {} has no model that is its alone", run.id));
        return Err(error.remedy("name the model by its key"));
    }
    Ok(keys)
}

fn model_with_key_prefix(store: &Store, prefix: &str) -> Result<Digest> {
    let mut keys = store.model_keys()?;
    keys.retain(|key| prefix.len() >= SHORTEST_KEY_PREFIX && key.to_string().starts_with(prefix));
    if let [key] = keys[..] {
        return Ok(key);
    }
    let models = words::count(keys.len(), "model");
    Err(Error::usage(format!("`{prefix}` names {models}")).remedy(
        "give a key from `pipe gc --dry-run`, with 8 digits or more, or an id from `pipe runs`",
    ))
}

/// Says whether `key` is that of one of the run's records, saved states or outputs.
fn uses(run: &Run, key: Digest) -> bool {
    let mut traces = run.steps.values();
    let is_traced = traces.any(|trace| trace.key == key || trace.saved_state == key);
    is_traced || run.outputs.values().any(|&output| output == key)
}
