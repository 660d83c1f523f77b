//! Restores a training from its saved state, as the resume plan says.

use std::path::PathBuf;

use pipe_contract::SavedState;
use pipe_messages::Result;
use pipe_model::ModelFolder;

use super::checkpoints::Checkpoint;
use super::history::History;
use super::output::CheckpointFolders;
use super::resume_plan::ResumePlan;
use super::training::Training;
use super::validation::Validation;

/// Restores the history and the checkpoints of `training`. Returns the folder of the snapshot to
/// load the weights and the optimiser from, or `None` if training starts from the beginning.
pub fn restore(training: &mut Training) -> Result<Option<PathBuf>> {
    let job = training.job;
    let schedule = &training.settings.schedule;
    set_aside_incomplete_entries(job.saved_state)?;

    // Opening a damaged entry reports it and sets it aside, so each round has fewer to choose from.
    loop {
        let plan = ResumePlan::choose(
            training.settings,
            &training.validation_key(),
            job.saved_state,
        )?;
        let Some(snapshot) = &plan.snapshot else {
            if let Some(reason) = plan.describe_restart(schedule) {
                job.progress.note(&reason);
            }
            return Ok(None);
        };
        let folders = open_checkpoints(job.saved_state, &plan.to_open)?;
        let snapshot_folder = job.saved_state.open(&snapshot.name)?;
        let (Some(folders), Some(snapshot_folder)) = (folders, snapshot_folder) else {
            continue;
        };

        if let Some(description) = plan.describe_resume(schedule) {
            job.progress.note(&description);
        }
        training.history = History::read(&snapshot_folder)?;
        training.saved.folders = folders;
        training.saved.snapshot_update = snapshot.update;
        rebuild_chain(training, plan.checkpoints)?;
        return Ok(Some(snapshot_folder));
    }
}

/// Opens each entry that lacks a file, so that it is reported and not just passed over.
fn set_aside_incomplete_entries(saved_state: &dyn SavedState) -> Result<()> {
    for name in saved_state.names()? {
        if saved_state.peek(&name).is_none() {
            saved_state.open(&name)?;
        }
    }
    Ok(())
}

/// Returns this run's own copies of the checkpoints, or `None` if one of them is damaged.
fn open_checkpoints(
    saved_state: &dyn SavedState,
    checkpoints: &[Checkpoint],
) -> Result<Option<CheckpointFolders>> {
    let mut folders = CheckpointFolders::default();
    for checkpoint in checkpoints {
        let Some(folder) = saved_state.open(&checkpoint.entry_name())? else {
            return Ok(None);
        };
        folders.insert(checkpoint.update, folder);
    }
    Ok(Some(folders))
}

/// Adds the saved checkpoints to the chain in order, until the training would have stopped.
fn rebuild_chain(training: &mut Training, checkpoints: Vec<Checkpoint>) -> Result<()> {
    let schedule = &training.settings.schedule;
    for mut checkpoint in checkpoints {
        if training.is_finished() {
            break;
        }
        let validation = match checkpoint.validation(&training.validation_key(), schedule) {
            Some(validation) => validation,
            None => validate_again(training, &mut checkpoint)?,
        };
        training.saved.chain.push(checkpoint, validation, schedule);
    }
    Ok(())
}

/// Validates a checkpoint that was saved with another dev set or without a metric that is wanted,
/// and records the result in it.
fn validate_again(training: &Training, checkpoint: &mut Checkpoint) -> Result<Validation> {
    let model = ModelFolder::open(training.saved.folders.get(checkpoint.update))?;
    let network = training.runtime.network(&[model])?;
    let validation = training.validate(&*network, checkpoint.update)?;
    let validation_key = training.validation_key();
    checkpoint.validations.insert(validation_key, validation);
    Ok(validation)
}
