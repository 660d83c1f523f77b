//! Holds a run's own copies of its checkpoints, and links them into the step's output folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use pipe_contract::link_or_copy;
use pipe_messages::{OnPath, Result};
use pipe_model::ModelFolder;
use serde_json::json;

use super::checkpoints::{Checkpoint, CheckpointChain};
use super::schedule::CheckpointSchedule;
use super::snapshot::FORMAT_VERSION;

/// The subfolder of the output that holds the checkpoint with the best dev metric.
pub const BEST: &str = "best";
/// The subfolder of the output that holds a model folder for each checkpoint that is kept.
pub const CHECKPOINTS: &str = "checkpoints";

/// Makes `to` a model folder with the files of `from`, as hard links where possible.
pub fn link_model(from: &Path, to: &Path) -> Result<()> {
    for file in ModelFolder::FILES {
        link_or_copy(&from.join(file), &to.join(file))?;
    }
    Ok(())
}

/// Model folders that belong to this run, by update. They stay even if another process prunes the
/// saved state.
#[derive(Clone, Default)]
pub struct CheckpointFolders(BTreeMap<u64, PathBuf>);

impl CheckpointFolders {
    /// Takes over the folder that has the weights of `update`.
    pub fn insert(&mut self, update: u64, folder: PathBuf) {
        self.0.insert(update, folder);
    }

    /// Returns the folder of `update`, which must have been inserted.
    pub fn get(&self, update: u64) -> &Path {
        &self.0[&update]
    }

    /// Returns the number of folders.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Deletes the folders that cannot end up in the output.
    pub fn remove_unneeded(
        &mut self,
        chain: &CheckpointChain,
        schedule: &CheckpointSchedule,
    ) -> Result<()> {
        let needed: Vec<u64> = chain.needed(schedule).map(|needed| needed.update).collect();
        for (_, folder) in self.0.extract_if(.., |update, _| !needed.contains(update)) {
            fs::remove_dir_all(&folder).writing(&folder)?;
        }
        Ok(())
    }

    /// Fills `output` with the last model, the best one, and the checkpoints that are kept.
    pub fn link_into(
        &self,
        output: &Path,
        chain: &CheckpointChain,
        schedule: &CheckpointSchedule,
    ) -> Result<()> {
        let best = chain.best().expect("a finished training has a checkpoint");
        let last_update = chain.last_update();
        link_model(self.get(last_update), output)?;
        link_model(self.get(best.update), &output.join(BEST))?;

        let mut previous = None;
        for checkpoint in &chain.checkpoints {
            if schedule.keeps(checkpoint.update, last_update) {
                let name = format!("{:08}", checkpoint.update);
                let folder = output.join(CHECKPOINTS).join(name);
                link_model(self.get(checkpoint.update), &folder)?;
                write_description(&folder, checkpoint, previous)?;
            }
            previous = Some(checkpoint);
        }
        Ok(())
    }
}

/// Writes `checkpoint.json`, which identifies a checkpoint and the one before it.
fn write_description(
    folder: &Path,
    checkpoint: &Checkpoint,
    previous: Option<&Checkpoint>,
) -> Result<()> {
    let mut description = json!({
        "format_version": FORMAT_VERSION,
        "update": checkpoint.update,
        "weights_sha256": checkpoint.weights_sha256,
        "previous_sha256": previous.map(|previous| previous.weights_sha256),
    });
    description.sort_all_objects();
    fs::write(folder.join("checkpoint.json"), format!("{description:#}\n")).writing(folder)
}
