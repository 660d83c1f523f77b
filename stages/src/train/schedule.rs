//! The stopping and checkpoint settings: when a training validates and ends, and what it keeps.
//!
//! They change no weights. So they are in the step's key, but not in the key of its saved state.

use pipe_messages::SettingError;
use pipe_text::Tokenize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::setting::{at_least, is_default};

/// When a training makes checkpoints, which of them it keeps, and when it stops.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CheckpointSchedule {
    /// How many updates to train for. Raising it later continues the same training.
    pub updates: u64,
    /// The number of updates between checkpoints. Each checkpoint is validated on the dev set.
    pub checkpoint_every: u64,
    /// How many of the last checkpoints to keep in the output, besides that of the final update.
    /// An `average` step can use at most this many.
    pub keep: u64,
    /// Stops early after this many checkpoints in a row that are no better than the best so far.
    /// If unset, all `updates` are run.
    pub patience: Option<u64>,
    /// Whether validation also measures the BLEU of greedy translations of the dev set.
    pub dev_bleu: bool,
    /// The dev metric that chooses the output `best` and that `patience` watches. `bleu` turns
    /// `dev_bleu` on.
    pub best_by: Criterion,
    /// How dev BLEU splits text into words. If unset, it is the `tokenize` of the `score` step that
    /// scores this model.
    #[serde(skip_serializing_if = "is_default")]
    pub dev_tokenize: Tokenize,
}

/// The dev metrics by which checkpoints can be compared.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Criterion {
    Perplexity,
    Bleu,
}

impl Default for CheckpointSchedule {
    fn default() -> Self {
        Self {
            updates: 100_000,
            checkpoint_every: 1500,
            keep: 20,
            patience: None,
            dev_bleu: false,
            best_by: Criterion::Perplexity,
            dev_tokenize: Tokenize::default(),
        }
    }
}

impl CheckpointSchedule {
    /// Checks that no count is zero.
    pub fn check(&self) -> Result<(), SettingError> {
        at_least(1, self.updates, "updates")?;
        at_least(1, self.checkpoint_every, "checkpoint_every")?;
        at_least(1, self.keep, "keep")?;
        at_least(1, self.patience.unwrap_or(1), "patience")
    }

    /// Returns the name under which a checkpoint records its validation, given the digests of the
    /// step's inputs. It changes with the dev set, and with the way in which BLEU is counted.
    pub fn validation_key(&self, key_inputs: &Value) -> String {
        let dev_digest = key_inputs["dev"].as_str().unwrap_or_default();
        if is_default(&self.dev_tokenize) {
            return dev_digest.to_owned();
        }
        format!("{dev_digest} {}", json!(self.dev_tokenize))
    }

    /// Returns whether a checkpoint is made after `update`. The final update always has one.
    pub fn is_checkpoint(&self, update: u64) -> bool {
        update.is_multiple_of(self.checkpoint_every) || update == self.updates
    }

    /// Returns the updates that have a checkpoint, up to and including `last`.
    pub fn checkpoints_until(&self, last: u64) -> impl Iterator<Item = u64> {
        let interval = self.checkpoint_every;
        let regular_count = last.min(self.updates) / interval;
        let regular = (1..=regular_count).map(move |multiple| multiple * interval);
        let has_irregular_end = last >= self.updates && !self.updates.is_multiple_of(interval);
        regular.chain(has_irregular_end.then_some(self.updates))
    }

    /// Returns whether a training that ends at `end` has the checkpoint of `update` in its output.
    pub fn keeps(&self, update: u64, end: u64) -> bool {
        let interval = self.checkpoint_every;
        update == end || end / interval - update / interval < self.keep
    }
}
