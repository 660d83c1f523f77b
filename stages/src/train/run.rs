//! Runs a `train` step: restores what is saved, trains the remaining updates, and writes the
//! output.

use std::fs;
use std::path::Path;

use pipe_contract::{Job, Outcome};
use pipe_messages::{Error, OnPath, Result};
use pipe_model::{
    DataParallelTrainer, ModelFolder, Origin, Processor, Trainer, Update, require_host_memory,
};

use super::data::Data;
use super::settings::Train;
use super::training::Training;
use super::{outcome, resume, training_loop};
use crate::estimate::BatchesSize;

/// Runs the step. Its saved state may already hold some or all of its updates.
pub fn run(settings: &Train, job: &Job) -> Result<Outcome> {
    let parent_config = match job.inputs.get("parent") {
        Some(folder) => Some(ModelFolder::open(folder)?.config),
        None => None,
    };
    let settings = match &parent_config {
        Some(config) => settings.with_parent_shape(config)?,
        None => settings.clone(),
    };
    let schedule = &settings.schedule;

    let data = Data::read(job)?;
    if data.dev.is_empty() && (schedule.patience.is_some() || schedule.dev_bleu) {
        let problem = "`patience` and dev BLEU need a dev set";
        return Err(Error::usage(problem).remedy("add one to the corpus"));
    }
    let config = match parent_config {
        Some(config) => config,
        None => {
            let config = settings.hyperparameters.model.config_for(&data.subwords);
            config.map_err(|error| {
                Error::usage(format!("{} {}", error.path.join("."), error.problem))
            })?
        }
    };

    let mut training = Training::new(&settings, job, &data, config)?;
    let snapshot_folder = resume::restore(&mut training)?;
    if !training.is_finished() {
        train_remaining_updates(&mut training, snapshot_folder.as_deref())?;
    }
    write_output(&mut training)?;
    Ok(Outcome {
        resumed: snapshot_folder.is_some(),
        ..outcome::summarise(&training)
    })
}

fn train_remaining_updates(training: &mut Training, snapshot_folder: Option<&Path>) -> Result<()> {
    require_memory(training)?;
    require_disk_space(training)?;

    let origin = match (snapshot_folder, training.job.inputs.get("parent")) {
        (Some(folder), _) => Origin::Saved(folder),
        (None, Some(folder)) => Origin::Parent(folder),
        (None, None) => Origin::Fresh {
            config: training.config.clone(),
            seed: training.settings.hyperparameters.seed,
        },
    };
    let mut trainer = create_trainer(training, origin)?;
    // The folder is this run's own copy of the snapshot, and the trainer has loaded it.
    if let Some(folder) = snapshot_folder {
        fs::remove_dir_all(folder).writing(folder)?;
    }
    training_loop::run(training, &mut *trainer)
}

/// Refuses to start if the model and one micro-batch's activations will not fit in memory.
fn require_memory(training: &Training) -> Result<()> {
    let corpus = BatchesSize::measure(training.job.input("train"))?;
    let tokens = training
        .data
        .batching
        .usual_real_tokens()
        .min(corpus.tokens());
    let whole_update = training.settings.hyperparameters.update_size(
        tokens,
        corpus.sentence_length,
        Some(training.micro_batch_tokens),
    );
    let update = Update {
        tokens: (whole_update.tokens / training.rank_count() as f64).max(1.0),
        ..whole_update
    };
    let processor = Processor::Timed(training.runtime.clone());
    let memory =
        processor.training_memory(&training.config, training.trained_parameters()?, &update);
    require_host_memory(
        memory.host_bytes,
        "make the model or `micro_batch_tokens` smaller, `freeze` parts of it",
    )
}

/// Refuses to start if the checkpoints and snapshots to come will clearly not fit on the disk.
fn require_disk_space(training: &Training) -> Result<()> {
    let schedule = &training.settings.schedule;
    let saved = &training.saved;
    let all_checkpoints = schedule.updates.div_ceil(schedule.checkpoint_every);
    let checkpoints_to_come = all_checkpoints - saved.chain.checkpoints.len() as u64;
    let left_to_keep = schedule.keep.saturating_sub(saved.folders.count() as u64);
    let new_checkpoints = checkpoints_to_come
        .min(left_to_keep.max(1))
        .min(schedule.patience.unwrap_or(u64::MAX));
    // Two snapshots are kept, and a new one is written before the oldest is removed.
    let new_snapshots = if saved.snapshot_update == 0 {
        checkpoints_to_come.min(3)
    } else {
        1
    };
    // A snapshot adds Adam's two moments, each of which is as large as the trained weights.
    let weights_bytes = 4 * training.config.parameters() as u64;
    let moments_bytes = 2 * 4 * training.trained_parameters()? as u64;
    let checkpoints_bytes = weights_bytes.saturating_mul(new_checkpoints);
    let bytes = checkpoints_bytes.saturating_add(moments_bytes * new_snapshots);
    training.job.require_space(bytes, ", or lower `keep`")
}

/// Creates a trainer for this process alone or, if there are several ranks, one that leads them.
fn create_trainer<'a>(
    training: &mut Training<'a>,
    origin: Origin,
) -> Result<Box<dyn Trainer + 'a>> {
    let job = training.job;
    let frozen = &training.settings.hyperparameters.freeze;
    let Some(rank_group) = &job.machine.rank_group else {
        return training.runtime.trainer(origin, frozen);
    };
    let trainer = DataParallelTrainer::new(rank_group, &training.runtime, origin, frozen)?;
    if training.runtime.is_gpu() && trainer.collective != "nccl" {
        job.progress.warn(
            "gradients are summed through the host, which is slow; \
             NCCL needs a build with `--features nccl`, and the fused engine on every GPU",
        );
    }
    let note = format!("{} ranks share each update", training.rank_count());
    job.progress.note(&note);
    training.collective = Some(trainer.collective);
    Ok(Box::new(trainer))
}

fn write_output(training: &mut Training) -> Result<()> {
    let settings = training.settings;
    let output = training.job.output;
    let chain = &training.saved.chain;
    training
        .saved
        .folders
        .link_into(output, chain, &settings.schedule)?;

    // A longer training's snapshot, or early stopping, leaves metrics beyond the last checkpoint.
    training.history.truncate(chain.last_update());
    training.write_tensorboard();
    let validation_at = |update| training.validation_at(update);
    training
        .history
        .write(output, settings.learning_rates(), validation_at)
}
