//! Writes a checkpoint and a snapshot into the saved state.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use pipe_contract::Job;
use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};
use pipe_model::{ModelFolder, State};

use super::checkpoints::{Checkpoint, CheckpointChain};
use super::history::History;
use super::output::{self, CheckpointFolders};
use super::settings::Train;
use super::snapshot::{self, Snapshot, SnapshotKind};
use super::validation::Validation;

/// What a training has saved so far.
#[derive(Clone, Default)]
pub struct SavedProgress {
    pub chain: CheckpointChain,
    pub folders: CheckpointFolders,
    /// The update of the newest snapshot that this run has saved or resumed from, or 0.
    pub snapshot_update: u64,
}

/// One save. It has its own copy of all that changes during training, so another thread can write
/// it while training continues.
pub struct PendingSave<'a> {
    pub settings: &'a Train,
    pub job: &'a Job<'a>,
    pub tokenizer: &'a Path,
    pub vocabulary_digest: Digest,
    /// What was saved before. Writing adds to it.
    pub saved: SavedProgress,
    /// The metrics up to and including the update that is saved.
    pub history: History,
    /// The dev metrics, if the schedule has a checkpoint at this update.
    pub validation: Option<Validation>,
}

impl PendingSave<'_> {
    /// Saves `state`, prunes older saves, and returns all that is saved afterwards.
    ///
    /// The weights are published before the snapshot, so a snapshot never names missing weights.
    pub fn write(mut self, state: &State) -> Result<SavedProgress> {
        let saved_state = self.job.saved_state;
        let schedule = &self.settings.schedule;
        // The model is written once, into a folder that this run keeps. Both entries link to it.
        let model_folder = saved_state.draft()?;
        let weights_draft = saved_state.draft()?;
        let snapshot_draft = saved_state.draft()?;

        state.save_model(&model_folder, self.tokenizer, self.vocabulary_digest)?;
        let checkpoint = self.describe_checkpoint(&model_folder)?;
        if let Some(validation) = self.validation {
            let chain = &mut self.saved.chain;
            chain.push(checkpoint.clone(), validation, schedule);
        }
        output::link_model(&model_folder, &weights_draft)?;
        saved_state.publish(&weights_draft, &checkpoint.entry_name())?;

        output::link_model(&model_folder, &snapshot_draft)?;
        state.save_optimiser(&snapshot_draft)?;
        self.write_history(&snapshot_draft)?;
        let snapshot = self.describe_snapshot(checkpoint);
        let name = snapshot.write(&snapshot_draft, self.snapshot_kind())?;
        saved_state.publish(&snapshot_draft, &name)?;

        // The snapshot before this one stays, in case this one turns out to be damaged.
        let mut saved = self.saved;
        snapshot::prune(
            saved_state,
            self.settings.learning_rates(),
            saved.snapshot_update,
        )?;
        saved.snapshot_update = snapshot.update;
        saved.folders.insert(snapshot.update, model_folder);
        saved.folders.remove_unneeded(&saved.chain, schedule)?;
        Ok(saved)
    }

    fn validation_key(&self) -> String {
        self.settings.schedule.validation_key(&self.job.key_inputs)
    }

    fn describe_checkpoint(&self, model_folder: &Path) -> Result<Checkpoint> {
        let weights = model_folder.join(ModelFolder::WEIGHTS);
        let mut validations = BTreeMap::new();
        if let Some(validation) = self.validation {
            validations.insert(self.validation_key(), validation);
        }
        Ok(Checkpoint {
            update: self.history.last_update(),
            weights_sha256: Digest::of_file(&weights).reading(model_folder)?,
            validations,
        })
    }

    fn write_history(&self, folder: &Path) -> Result<()> {
        let validation_key = self.validation_key();
        let chain = &self.saved.chain;
        let schedule = &self.settings.schedule;
        let validation_at = |update| chain.validation_at(update, &validation_key, schedule);
        self.history
            .write(folder, self.settings.learning_rates(), validation_at)
    }

    /// Returns the snapshot whose own weights are `newest`.
    fn describe_snapshot(&self, newest: Checkpoint) -> Snapshot {
        let update = newest.update;
        let kept = self.saved.chain.kept(&self.settings.schedule, update);
        let mut retains: BTreeSet<_> = kept.map(Checkpoint::entry_name).collect();
        retains.insert(newest.entry_name());

        let mut chain = self.saved.chain.checkpoints.clone();
        // Weights that were validated are in the chain already.
        if self.validation.is_none() {
            chain.push(newest);
        }
        Snapshot {
            format_version: snapshot::FORMAT_VERSION,
            update,
            chain,
            retains,
            cooldown_end: self.settings.learning_rates().cooldown_end_at(update),
        }
    }

    fn snapshot_kind(&self) -> SnapshotKind {
        let update = self.history.last_update();
        let cools_down_next = self.settings.learning_rates().cools_down_after(update);
        if cools_down_next || self.saved.chain.is_finished(&self.settings.schedule) {
            SnapshotKind::Final
        } else {
            SnapshotKind::Intermediate
        }
    }
}
