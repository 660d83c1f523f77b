//! What was run, what each pipeline ran last, and what the user keeps.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pipe_contract::Metrics;
use pipe_hash::Digest;
use pipe_messages::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::store::Area;
use crate::{Lease, Store, disk};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct StepTrace {
    pub key: Digest,
    #[serde(rename = "shelf")]
    pub saved_state: Digest,
}

/// The last attempt at one resolved pipeline.
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub pipeline: String,
    pub overrides: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// If `--seeds` set it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub smoke: bool,
    pub started: f64,
    pub status: String,
    pub steps: BTreeMap<String, StepTrace>,
    /// The digest of each finished step's output, which a later forced run does not change.
    pub outputs: BTreeMap<String, Digest>,
    /// By step.
    pub scores: BTreeMap<String, Metrics>,
    /// The resolved pipeline, in the runner's own form.
    pub definition: Value,
}

/// Where one pipeline stands.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Latest {
    /// Each step as it was last attempted. `gc` keeps these.
    pub attempted: BTreeMap<String, StepTrace>,
    /// Each step's last key that has a record, which a rerun is explained against.
    pub finished: BTreeMap<String, Digest>,
    /// Each step's last key whose run did some work, which estimates are scaled from.
    pub timed: BTreeMap<String, Digest>,
}

#[derive(Serialize, Deserialize)]
pub struct Pin {
    pub name: String,
    pub run: Run,
}

impl Store {
    /// Oldest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        let mut runs: Vec<Run> = disk::read_every_json(&self.area(Area::Runs))?;
        runs.sort_by(|a, b| a.started.total_cmp(&b.started));
        Ok(runs)
    }

    pub fn run(&self, id: &str) -> Result<Option<Run>> {
        disk::read_json(&self.named_path(Area::Runs, id))
    }

    /// Whether a live process is at this run.
    pub fn is_running(&self, id: &str) -> Result<bool> {
        Ok(self.in_use()?.contains(&Digest::of(id)))
    }

    pub fn latest(&self, pipeline: &str) -> Result<Latest> {
        Ok(disk::read_json(&self.named_path(Area::Latest, pipeline))?.unwrap_or_default())
    }

    pub fn pins(&self) -> Result<Vec<Pin>> {
        disk::read_every_json(&self.area(Area::Pins))
    }

    pub fn pin(&self, name: &str) -> Result<Option<Pin>> {
        disk::read_json(&self.named_path(Area::Pins, name))
    }

    /// Names are users' text, so they are hashed and never become paths.
    fn named_path(&self, area: Area, name: &str) -> PathBuf {
        self.json_path(area, Digest::of(name))
    }
}

impl Lease<'_> {
    pub fn save_run(&self, run: &Run) -> Result<()> {
        self.protect([Digest::of(&run.id)])?;
        self.write_json(&self.store.named_path(Area::Runs, &run.id), run)
    }

    pub fn save_latest(&self, pipeline: &str, latest: &Latest) -> Result<()> {
        self.write_json(&self.store.named_path(Area::Latest, pipeline), latest)
    }

    pub fn pin(&self, pin: &Pin) -> Result<()> {
        self.write_json(&self.store.named_path(Area::Pins, &pin.name), pin)
    }

    pub fn unpin(&self, name: &str) -> Result<()> {
        disk::remove(&self.store.named_path(Area::Pins, name))
    }
}
