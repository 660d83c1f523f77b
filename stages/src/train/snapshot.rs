//! Names, reads and prunes the snapshots in a training's saved state.
//!
//! The saved state has three kinds of entry, each named by its update and a digest of its contents:
//!
//! - `weights-…` is a checkpoint: a model folder.
//! - `state-…` is a snapshot: a model folder with the optimiser, the metrics so far and a
//!   [`Snapshot`] file.
//! - `final-…` is the snapshot at the end of a training, or at the start of its cooldown. It is never
//!   pruned, so that the training can be extended.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use pipe_contract::SavedState;
use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checkpoints::{self, Checkpoint};
use super::learning_rates::LearningRates;

/// The version of the formats of `snapshot.json` and `checkpoint.json`.
pub const FORMAT_VERSION: u64 = 1;

const FILE: &str = "snapshot.json";

/// The contents of `snapshot.json`.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub format_version: u64,
    pub update: u64,
    /// Every checkpoint that led here, ending with the snapshot's own weights. A run follows the
    /// chain of one snapshot, and never mixes the checkpoints of several.
    pub chain: Vec<Checkpoint>,
    /// The names of the `weights-…` entries that its training still needed.
    pub retains: BTreeSet<String>,
    /// The last update of its training, if the snapshot was taken during a cooldown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cooldown_end: Option<u64>,
}

/// Whether a snapshot only guards against an interruption, or a longer training would start from it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SnapshotKind {
    Intermediate,
    Final,
}

impl SnapshotKind {
    fn prefix(self) -> &'static str {
        match self {
            Self::Intermediate => "state",
            Self::Final => "final",
        }
    }
}

/// An entry of the saved state that holds a snapshot.
pub struct SnapshotEntry {
    pub name: String,
    pub update: u64,
    kind: SnapshotKind,
}

impl SnapshotEntry {
    /// Reads a name of the form `KIND-UPDATE-DIGEST`. Returns `None` if it is not a snapshot's.
    fn parse(name: String) -> Option<Self> {
        let mut parts = name.split('-');
        let prefix = parts.next()?;
        let kind = [SnapshotKind::Intermediate, SnapshotKind::Final]
            .into_iter()
            .find(|kind| kind.prefix() == prefix)?;
        let update = parts.next()?.parse().ok()?;
        Some(Self { name, update, kind })
    }
}

impl Snapshot {
    /// Returns whether a training with these `learning_rates` passes through this snapshot.
    pub fn is_reached_with(&self, learning_rates: LearningRates) -> bool {
        self.cooldown_end == learning_rates.cooldown_end_at(self.update)
    }

    /// Writes the file into `draft`, and returns the name to publish that folder under.
    pub fn write(&self, draft: &Path, kind: SnapshotKind) -> Result<String> {
        let text = serde_json::to_string_pretty(self).map_err(Error::failure)?;
        let path = draft.join(FILE);
        fs::write(&path, &text).writing(&path)?;
        let digest = Digest::of(text);
        Ok(format!(
            "{}-{}-{}",
            kind.prefix(),
            self.update,
            digest.short()
        ))
    }

    /// Reads the file of the entry `name`. Returns `None` if the entry is damaged or gone.
    pub fn read(saved_state: &dyn SavedState, name: &str) -> Result<Option<Self>> {
        let Some(folder) = saved_state.peek(name) else {
            return Ok(None);
        };
        let path = folder.join(FILE);
        let Ok(bytes) = fs::read(&path) else {
            return Ok(None);
        };
        let Ok(fields) = serde_json::from_slice::<Value>(&bytes) else {
            return Ok(None);
        };
        if let Some(version) = fields["format_version"].as_u64()
            && version > FORMAT_VERSION
        {
            return Err(Error::newer_format(&path, version, FORMAT_VERSION));
        }
        Ok(serde_json::from_value(fields).ok())
    }
}

/// Returns the snapshots in the saved state, newest first.
pub fn list(saved_state: &dyn SavedState) -> Result<Vec<SnapshotEntry>> {
    let names = saved_state.names()?;
    let mut entries: Vec<_> = names.into_iter().filter_map(SnapshotEntry::parse).collect();
    entries.sort_by_key(|entry| Reverse(entry.update));
    Ok(entries)
}

/// Returns the name of the newest intact snapshot that a training passes on its way to `last_update`.
pub fn newest(
    saved_state: &dyn SavedState,
    learning_rates: LearningRates,
    last_update: u64,
) -> Result<Option<String>> {
    for entry in list(saved_state)? {
        if entry.update <= last_update
            && let Some(snapshot) = Snapshot::read(saved_state, &entry.name)?
            && snapshot.is_reached_with(learning_rates)
        {
            return Ok(Some(entry.name));
        }
    }
    Ok(None)
}

/// Removes the intermediate snapshots that a training has passed before the update `oldest_kept`,
/// and then the checkpoints that no remaining snapshot needs.
pub fn prune(
    saved_state: &dyn SavedState,
    learning_rates: LearningRates,
    oldest_kept: u64,
) -> Result<()> {
    let mut needed = BTreeSet::new();
    for entry in list(saved_state)? {
        let snapshot = Snapshot::read(saved_state, &entry.name)?;
        let is_old = entry.update < oldest_kept && entry.kind == SnapshotKind::Intermediate;
        // An interrupted training of another length may need one that this training never passed.
        let is_of_other_training = snapshot
            .as_ref()
            .is_some_and(|snapshot| !snapshot.is_reached_with(learning_rates));
        if is_old && !is_of_other_training {
            saved_state.remove(&entry.name)?;
        } else if let Some(snapshot) = snapshot {
            needed.extend(snapshot.retains);
        }
    }
    for name in saved_state.names()? {
        if name.starts_with(checkpoints::ENTRY_PREFIX) && !needed.contains(&name) {
            saved_state.remove(&name)?;
        }
    }
    Ok(())
}
