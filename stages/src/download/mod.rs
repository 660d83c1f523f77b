//! The `download` stage fetches files by URL, and checks each against its pinned checksum.
//!
//! Start reading at `sources`, which takes each file from the saved state, the `mirror` or the
//! network. For the network, `retry` decides which URL to request when, `http` makes one request,
//! and `partial` holds the bytes that have arrived.

mod estimate;
mod failure;
mod http;
mod mirror;
mod missing;
mod partial;
mod retry;
mod settings;
mod sources;
mod url;

use std::collections::BTreeMap;
use std::fs;

use pipe_contract::{
    Estimate, EstimateRequest, Input, Job, Outcome, Output, SavedStateKey, Settings, Stage,
    StageKind, schema,
};
use pipe_messages::{Error, OnPath, Result, SettingError, words};
use serde_json::{Value, json};

use crate::kind;
use settings::Download;
use sources::Sources;

/// Registers the stage under its name.
pub const KIND: StageKind = StageKind {
    name: "download",
    version: 1,
    configure,
    schema: schema::of::<Download>,
};

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let download: Download = settings.finish()?;
    download.check()?;
    Ok(Box::new(download))
}

impl Stage for Download {
    /// Returns only the names and the checksums, since where a file comes from changes nothing.
    fn keyed_settings(&self) -> Value {
        let mut checksums = BTreeMap::new();
        for (name, remote) in &self.files {
            // A null would drop out of the key, and the step would pass for one without this file.
            let checksum = match remote.sha256 {
                Some(digest) => json!(digest),
                None => json!("missing"),
            };
            checksums.insert(name, checksum);
        }
        json!({"files": checksums})
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn outputs(&self) -> Vec<Output> {
        let outputs = self.files.keys().map(|name| Output {
            needs_naming: self.files.len() > 1,
            ..Output::new(name, kind::FILE, name)
        });
        outputs.collect()
    }

    fn uses_network(&self) -> bool {
        true
    }

    /// Gives all `download` steps the same saved state, so that no file is fetched twice.
    fn saved_state_key(&self) -> Option<SavedStateKey> {
        Some(SavedStateKey {
            settings: json!({}),
            inputs: &[],
        })
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        estimate::estimate(self, request)
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let mut sources = Sources::find(job, &self.files, self.timeouts())?;
        let mut bytes = 0;
        let mut lines_to_paste = Vec::new();
        for (name, remote) in &self.files {
            let path = job.output.join(name);
            let digest = sources.provide(name, remote, &path)?;
            if remote.sha256.is_none() {
                lines_to_paste.push(format!("to files.{name}: sha256 = \"{digest}\""));
            }
            bytes += fs::metadata(&path).reading(&path)?.len();
        }
        if !lines_to_paste.is_empty() {
            return Err(unpinned_error(&lines_to_paste));
        }
        let files = words::count(self.files.len(), "file");
        let summary = format!("{files}, {}", words::size(bytes));
        Ok(Outcome::new(summary)
            .metric("files", self.files.len())
            .metric("bytes", bytes))
    }
}

/// Returns the error for files that were fetched without a `sha256`, given the line that pins each.
fn unpinned_error(lines_to_paste: &[String]) -> Error {
    let files = words::count(lines_to_paste.len(), "file");
    let lines = lines_to_paste.join(" and ");
    Error::usage(format!("{files} without a checksum"))
        .remedy(format!("if you trust what was fetched, add {lines}"))
}
