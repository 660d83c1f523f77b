//! Writes a pipeline into the store's history of runs, and reads it back from there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use pipe_hash::Digest;
use pipe_messages::{Error, Result};
use pipe_store::{Run, RunStatus, Store};
use serde::{Deserialize, Serialize};

use super::checked::Pipeline;
use super::identity::{Identity, Unchecked};
use crate::definition::Definition;

/// The contents of [`Run::definition`].
#[derive(Serialize, Deserialize)]
struct StoredPipeline {
    /// See [`Identity::source`].
    #[serde(rename = "lineage")]
    source: String,
    #[serde(flatten)]
    definition: Definition,
}

impl Pipeline {
    /// Returns the history's entry for a run that is about to start. Its id follows from the
    /// pipeline's name and settings, and from `file_digests`, which are those of the user's files.
    pub(crate) fn to_run(&self, store: &Store, file_digests: BTreeSet<Digest>) -> Run {
        let identity = &self.identity;
        let id = Digest::of_document(&(&identity.name, &self.definition.tables, file_digests));

        let project = project_folder(store);
        let mut definition = self.definition.clone();
        definition.change_folders(|folder| portable_path(folder, &project));
        let stored = StoredPipeline {
            source: identity.source.clone(),
            definition,
        };
        Run {
            id: id.short(),
            pipeline: identity.name.clone(),
            overrides: identity.overrides.clone(),
            variant: identity.variant.clone(),
            seed: identity.seed,
            smoke: identity.smoke,
            started: Store::now(),
            status: RunStatus::Running,
            steps: BTreeMap::new(),
            outputs: BTreeMap::new(),
            scores: BTreeMap::new(),
            attempts: BTreeMap::new(),
            // This fails only if a folder's name is not UTF-8. The run is then still listed, but
            // its id cannot be used to load the pipeline.
            definition: serde_json::to_value(stored).unwrap_or_default(),
        }
    }

    /// Returns the seeds that earlier runs of a pipeline of this name have set, either by
    /// `--seeds` or as a setting.
    pub fn seeds_tried(&self, store: &Store) -> Result<BTreeSet<u64>> {
        let mut seeds = BTreeSet::new();
        for run in store.runs()? {
            if run.pipeline != self.name() {
                continue;
            }
            for step in &self.steps {
                if step.stage.is_seeded()
                    && let Some(seed) = run.definition["tables"][&step.name]["seed"].as_u64()
                {
                    seeds.insert(seed);
                }
            }
        }
        Ok(seeds)
    }
}

/// Returns the pipeline of an earlier run, with the settings that it had then.
pub fn restore_run(run: Run, store: &Store) -> Result<Unchecked> {
    let stored = StoredPipeline::deserialize(&run.definition).map_err(|cause| {
        let id = &run.id;
        Error::usage(format!(
            "the stored pipeline of run {id} is damaged: {cause}"
        ))
    })?;
    let project = project_folder(store);
    let mut definition = stored.definition;
    definition.change_folders(|folder| project.join(folder));
    let identity = Identity {
        name: run.pipeline.clone(),
        source: stored.source,
        overrides: run.overrides.clone(),
        variant: run.variant.clone(),
        seed: run.seed,
        smoke: run.smoke,
        recorded: Some(run),
    };
    Ok(Unchecked {
        identity,
        definition,
    })
}

/// Makes a path relative to the project's folder if it lies below that, so that the project and
/// its store can move together.
pub fn portable_path(path: &Path, project: &Path) -> PathBuf {
    path.strip_prefix(project).unwrap_or(path).to_owned()
}

/// Returns the project's folder, which is the one that holds the store.
pub fn project_folder(store: &Store) -> PathBuf {
    let folder = store.root().parent().unwrap_or(store.root());
    fs::canonicalize(folder).unwrap_or_else(|_| folder.to_owned())
}
