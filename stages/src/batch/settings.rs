//! The settings of a `batch` step.

use pipe_contract::Settings;
use pipe_messages::SettingError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::setting::at_least;

/// Encodes the training and dev pairs as token ids, and groups pairs of similar length for
/// batching.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Batch {
    /// The batch size: how many source tokens, and how many target tokens, one update trains on.
    pub tokens: usize,
    /// Whether padding counts towards `tokens`, as it does if unset. If false, the two sides of an
    /// update have that many real tokens on average.
    pub count_padding: Option<bool>,
    /// The most subwords on either side of a training pair, without EOS. A longer pair is dropped
    /// as `too_long`, and one that exceeds `tokens` by itself is dropped as `over_budget`.
    pub max_length: usize,
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            tokens: 25_000,
            count_padding: None,
            max_length: 250,
        }
    }
}

impl Batch {
    /// Reads and checks a step's settings.
    pub fn new(settings: Settings) -> Result<Self, SettingError> {
        let mut batch: Self = settings.finish()?;
        // Spelling out the default must not change the key.
        if batch.counts_padding() {
            batch.count_padding = None;
        }
        at_least(2, batch.tokens, "tokens")?;
        let is_valid = (1..=8192).contains(&batch.max_length);
        SettingError::unless(is_valid, "max_length", "must be from 1 to 8192")?;
        Ok(batch)
    }

    /// Returns whether padding counts towards `tokens`.
    pub fn counts_padding(&self) -> bool {
        self.count_padding.unwrap_or(true)
    }

    /// Returns the length of the longest side that a training pair may have, with EOS.
    pub fn longest_side(&self) -> usize {
        (self.max_length + 1).min(self.tokens)
    }
}
