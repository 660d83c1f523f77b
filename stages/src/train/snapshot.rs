//! A training's shelf holds two kinds of entry, each named by its update and its contents.
//!
//! - `weights-…` is a model folder.
//! - `state-…` is a model folder with the optimiser, the metrics so far and a [`Snapshot`]. `final-…` is the same at
//!   the end of a training, and is kept so that the training can be extended.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use pipe_contract::SavedState;
use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::settings::Horizon;
use super::validation::Validation;

pub const FORMAT_VERSION: u64 = 1;
const FILE: &str = "snapshot.json";

/// Weights that were saved.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mark {
    pub update: u64,
    pub weights_sha256: Digest,
    /// By the digest of the dev data.
    pub validations: BTreeMap<String, Validation>,
}

impl Mark {
    pub fn validation(&self, dev: &str, horizon: &Horizon) -> Option<Validation> {
        self.validations.get(dev)?.for_horizon(horizon)
    }

    pub fn entry(&self) -> String {
        format!("weights-{}-{}", self.update, self.weights_sha256.short())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub format_version: u64,
    pub update: u64,
    /// Every checkpoint that led here, and last its own weights. A run follows one chain, never a mix.
    pub chain: Vec<Mark>,
    /// The weights that its training still needed.
    pub retains: BTreeSet<String>,
}

impl Snapshot {
    /// Writes it into a draft, and returns the name for that.
    pub fn write(&self, draft: &Path, finished: bool) -> Result<String> {
        let text = serde_json::to_string_pretty(self).map_err(Error::failure)?;
        fs::write(draft.join(FILE), &text).writing(&draft.join(FILE))?;
        Ok(format!(
            "{}-{}-{}",
            if finished { "final" } else { "state" },
            self.update,
            Digest::of(text).short()
        ))
    }

    /// Unset if the entry is damaged or gone.
    pub fn read(saved_state: &dyn SavedState, entry: &str) -> Result<Option<Self>> {
        let Some(path) = saved_state.peek(entry).map(|folder| folder.join(FILE)) else {
            return Ok(None);
        };
        let fields: Value = fs::read(&path)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default();
        match fields["format_version"].as_u64() {
            Some(newer) if newer > FORMAT_VERSION => {
                Err(Error::newer_format(&path, newer, FORMAT_VERSION))
            }
            _ => Ok(serde_json::from_value(fields).ok()),
        }
    }
}

/// The entries with a full state and their updates, newest first.
pub fn states(saved_state: &dyn SavedState) -> Result<Vec<(u64, String)>> {
    let update = |name: &str| {
        name.strip_prefix("state-")
            .or(name.strip_prefix("final-"))?
            .split('-')
            .next()?
            .parse()
            .ok()
    };
    let mut states: Vec<_> = saved_state
        .names()?
        .into_iter()
        .filter_map(|name| Some((update(&name)?, name)))
        .collect();
    states.sort_by_key(|(update, _)| Reverse(*update));
    Ok(states)
}

pub fn newest(saved_state: &dyn SavedState, last_update: u64) -> Result<Option<String>> {
    let usable =
        |(update, name): &(u64, String)| *update <= last_update && saved_state.peek(name).is_some();
    Ok(states(saved_state)?
        .into_iter()
        .find(usable)
        .map(|(_, name)| name))
}

/// Removes the unfinished states before `oldest_kept`, and then the weights that no state needs.
pub fn prune(saved_state: &dyn SavedState, oldest_kept: u64) -> Result<()> {
    let mut needed = BTreeSet::new();
    for (update, entry) in states(saved_state)? {
        if update < oldest_kept && entry.starts_with("state-") {
            saved_state.remove(&entry)?;
        } else {
            needed.extend(
                Snapshot::read(saved_state, &entry)?
                    .into_iter()
                    .flat_map(|snapshot| snapshot.retains),
            );
        }
    }
    let unused = saved_state
        .names()?
        .into_iter()
        .filter(|name| name.starts_with("weights-") && !needed.contains(name));
    unused
        .into_iter()
        .try_for_each(|name| saved_state.remove(&name))
}
