//! Lists the runs that the store remembers, and how each stands.

use std::cell::LazyCell;

use pipe_messages::Result;
use pipe_runner::cluster::Submissions;
use pipe_runner::{Family, is_pipeline_file};
use pipe_store::{Run, RunStatus, Store};

use super::differences::{Differences, differences};

/// One run of the history.
pub struct ListedRun {
    /// The run as the store has it.
    pub run: Run,
    /// How the run stands. A run that died had no chance to note that in its own entry.
    pub status: RunStatus,
    /// The names of the run's pins.
    pub pins: Vec<String>,
    pub note: Option<String>,
    /// The size of the outputs that the run made or found cached.
    pub bytes: u64,
    /// How the run differs from the first run of the same pipeline.
    pub differences: Differences,
}

/// Returns the runs, oldest first. With `only`, it returns those of one pipeline, id or pin.
pub fn list_runs(store: &Store, only: Option<&str>) -> Result<Vec<ListedRun>> {
    let all_pins = store.pins()?;
    // Slurm is asked only if a run was submitted. Where it does not answer, the run stays so.
    let submissions = LazyCell::new(|| Submissions::read(store).ok());

    let mut listed = Vec::new();
    let all_runs = store.runs()?;
    for run in &all_runs {
        let own_pins = all_pins.iter().filter(|pin| pin.run.id == run.id);
        let pins: Vec<String> = own_pins.map(|pin| pin.name.clone()).collect();
        if let Some(name) = only {
            let is_pin = pins.iter().any(|pin| pin == name);
            if !names_run(name, run) && !is_pin {
                continue;
            }
        }

        let status = match run.status {
            RunStatus::Running if !store.is_running(&run.id)? => RunStatus::Killed,
            RunStatus::Submitted => {
                let end = submissions.as_ref().and_then(|all| all.end_of(run));
                end.unwrap_or(RunStatus::Submitted)
            }
            recorded => recorded,
        };
        let is_alike = |other: &&Run| other.pipeline == run.pipeline && other.smoke == run.smoke;
        let first = all_runs.iter().find(is_alike).unwrap_or(run);
        listed.push(ListedRun {
            run: run.clone(),
            status,
            pins,
            note: store.note(&run.id)?,
            bytes: output_bytes(run, store)?,
            differences: differences(first, run),
        });
    }
    Ok(listed)
}

fn output_bytes(run: &Run, store: &Store) -> Result<u64> {
    let mut bytes = 0;
    for step in run.outputs.keys() {
        bytes += store
            .result(run, step)?
            .map_or(0, |record| record.files.bytes());
    }
    Ok(bytes)
}

/// Returns whether `wanted` is the run's id, or its pipeline's name or file with or without
/// `:VARIANT`.
pub fn names_run(wanted: &str, run: &Run) -> bool {
    let variant = run.variant.as_deref().unwrap_or(Family::BASE);
    let without_variant = wanted.strip_suffix(&format!(":{variant}"));
    let mut names = std::iter::once(wanted).chain(without_variant);
    names.any(|name| name == run.id || name_in_history(name) == run.pipeline)
}

/// Returns the name that the history has for a pipeline, given its name or the path of its file.
/// The file need not exist any more.
fn name_in_history(name_or_path: &str) -> &str {
    let file_name = name_or_path.rsplit('/').next().unwrap_or(name_or_path);
    if is_pipeline_file(file_name) {
        &file_name[..file_name.len() - ".toml".len()]
    } else {
        file_name
    }
}

/// Names a run's pipeline with its variant and seed, as in `multi30k:one_head, seed 2`.
pub fn run_title(run: &Run) -> String {
    let mut title = run.pipeline.clone();
    if let Some(variant) = &run.variant {
        title += &format!(":{variant}");
    }
    if let Some(seed) = run.seed {
        title += &format!(", seed {seed}");
    }
    if run.smoke {
        title += ", smoke";
    }
    title
}
