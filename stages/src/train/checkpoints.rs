//! Tracks a training's checkpoints: which is best, which are kept, and whether to stop.

use std::collections::BTreeMap;

use pipe_hash::Digest;
use serde::{Deserialize, Serialize};

use super::schedule::CheckpointSchedule;
use super::validation::Validation;

/// The start of the name of each saved-state entry that holds a checkpoint's weights.
pub const ENTRY_PREFIX: &str = "weights-";

/// Describes the weights that were saved after an update. It is stored in `snapshot.json`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub update: u64,
    pub weights_sha256: Digest,
    /// The dev metrics, by the digest of the dev set that they were measured on.
    pub validations: BTreeMap<String, Validation>,
}

impl Checkpoint {
    /// Returns the dev metrics that `schedule` asks for, if all of them have been measured.
    pub fn validation(
        &self,
        validation_key: &str,
        schedule: &CheckpointSchedule,
    ) -> Option<Validation> {
        self.validations.get(validation_key)?.for_schedule(schedule)
    }

    /// Returns the name of the saved-state entry that holds the weights.
    pub fn entry_name(&self) -> String {
        let digest = self.weights_sha256.short();
        format!("{ENTRY_PREFIX}{}-{digest}", self.update)
    }
}

/// Returns the checkpoint of `update` from a list that is sorted by update.
pub fn find(checkpoints: &[Checkpoint], update: u64) -> Option<&Checkpoint> {
    let index = checkpoints.binary_search_by_key(&update, |checkpoint| checkpoint.update);
    Some(&checkpoints[index.ok()?])
}

/// The validated checkpoints of one training so far.
#[derive(Clone, Default)]
pub struct CheckpointChain {
    /// The checkpoints, oldest first.
    pub checkpoints: Vec<Checkpoint>,
    best: Option<Best>,
}

#[derive(Clone, Copy)]
struct Best {
    index: usize,
    validation: Validation,
}

impl CheckpointChain {
    /// Appends a checkpoint, and notes whether it is the best so far.
    pub fn push(
        &mut self,
        checkpoint: Checkpoint,
        validation: Validation,
        schedule: &CheckpointSchedule,
    ) {
        let is_best = self
            .best
            .is_none_or(|best| validation.beats(best.validation, schedule.best_by));
        if is_best {
            let index = self.checkpoints.len();
            self.best = Some(Best { index, validation });
        }
        self.checkpoints.push(checkpoint);
    }

    /// Returns the dev metrics after `update`. They are empty unless it has a checkpoint.
    pub fn validation_at(
        &self,
        update: u64,
        validation_key: &str,
        schedule: &CheckpointSchedule,
    ) -> Validation {
        find(&self.checkpoints, update)
            .and_then(|checkpoint| checkpoint.validation(validation_key, schedule))
            .unwrap_or_default()
    }

    /// Returns the checkpoint with the best dev metric.
    pub fn best(&self) -> Option<&Checkpoint> {
        self.best.map(|best| &self.checkpoints[best.index])
    }

    /// Returns the update of the newest checkpoint, or 0 if there is none.
    pub fn last_update(&self) -> u64 {
        self.checkpoints.last().map_or(0, |last| last.update)
    }

    /// Returns whether the chain reaches the final update or exhausts `patience`.
    pub fn is_finished(&self, schedule: &CheckpointSchedule) -> bool {
        let checkpoints_since_best = match self.best {
            Some(best) => (self.checkpoints.len() - 1 - best.index) as u64,
            None => 0,
        };
        let is_out_of_patience = schedule
            .patience
            .is_some_and(|patience| checkpoints_since_best >= patience);
        self.last_update() == schedule.updates || is_out_of_patience
    }

    /// Returns the checkpoints that a training which ends at `end` has in its output.
    pub fn kept(
        &self,
        schedule: &CheckpointSchedule,
        end: u64,
    ) -> impl Iterator<Item = &Checkpoint> {
        let best_update = self.best().map(|best| best.update);
        self.checkpoints.iter().filter(move |checkpoint| {
            schedule.keeps(checkpoint.update, end) || Some(checkpoint.update) == best_update
        })
    }

    /// Returns the checkpoints that may still end up in the output.
    pub fn needed(&self, schedule: &CheckpointSchedule) -> impl Iterator<Item = &Checkpoint> {
        // With patience, the end can come at any checkpoint.
        let earliest_end = match schedule.patience {
            Some(_) => self.last_update(),
            None => schedule.updates,
        };
        self.kept(schedule, earliest_end)
    }
}
