//! Opens a remote, and reads and writes its JSON documents.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pipe_contract::HostedFiles;
use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use pipe_store::{Record, Run, SavedEntries, Store};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::bucket::{Bucket, S3_SCHEME};

const FORMAT_VERSION: u64 = 1;
const MARKER: &str = "remote.json";

/// A folder or a bucket that stores push to and pull from.
pub struct Remote {
    pub(crate) bucket: Bucket,
    memory: Mutex<Memory>,
}

/// What this process has found out about the remote, so that it asks only once.
#[derive(Default)]
struct Memory {
    /// The records of each key.
    records: BTreeMap<Digest, Vec<Record>>,
    /// The outputs whose files turned out to be missing or damaged.
    unusable_outputs: BTreeSet<Digest>,
}

/// A run as a remote holds it.
#[derive(Serialize, Deserialize)]
pub struct SharedRun {
    pub run: Run,
    pub note: Option<String>,
}

/// The form in which every document is stored.
#[derive(Serialize, Deserialize)]
struct Checked {
    /// The digest of `contents`.
    checksum: Digest,
    contents: Value,
}

impl Remote {
    /// Opens a remote for reading. It may be empty. Setting `stop` ends any wait for it.
    pub fn open(name: &str, stop: Arc<AtomicBool>) -> Result<Self> {
        if Store::is_at(Path::new(name)) {
            let error = Error::usage(format!("{name} is a store, and not a remote"));
            return Err(error.remedy("push that store to a new folder, or use it with --store"));
        }
        let remote = Self {
            bucket: Bucket::open(name, stop)?,
            memory: Mutex::default(),
        };
        let marker = remote.bucket.get(MARKER)?.unwrap_or_default();
        let marker: Value = serde_json::from_slice(&marker).unwrap_or_default();
        match marker["format_version"].as_u64() {
            Some(newer) if newer > FORMAT_VERSION => {
                Err(Error::newer_format(Path::new(name), newer, FORMAT_VERSION))
            }
            _ => Ok(remote),
        }
    }

    /// Opens a remote for writing. A folder is made if need be, but a bucket must exist.
    pub fn create(name: &str, stop: Arc<AtomicBool>) -> Result<Self> {
        if !name.contains("://") {
            fs::create_dir_all(name).writing(Path::new(name))?;
        }
        let remote = Self::open(name, stop)?;
        let marker = format!("{}\n", json!({"format_version": FORMAT_VERSION}));
        remote
            .bucket
            .put_all(vec![(MARKER.into(), marker.into())])?;
        Ok(remote)
    }

    /// Returns whether the remote of this name is reached through the network.
    pub fn needs_network(name: &str) -> bool {
        name.starts_with(S3_SCHEME)
    }

    /// Returns the remote's name, in a form to show.
    pub fn name(&self) -> &str {
        &self.bucket.name
    }

    /// Returns the records of a key whose files are not known to be unusable. There can be several,
    /// since two machines may round differently.
    pub fn records(&self, key: Digest) -> Result<Vec<Record>> {
        let mut memory = self.memory();
        let mut records = match memory.records.get(&key) {
            Some(known) => known.clone(),
            None => self.read_folder(&format!("records/{key}"))?,
        };
        records.retain(|record| record.is_sound_for(key));
        memory.records.insert(key, records.clone());
        records.retain(|record| !memory.unusable_outputs.contains(&record.output));
        Ok(records)
    }

    /// Returns the entries that any store has pushed of some saved state.
    pub fn saved_entries(&self, key: Digest) -> Result<Vec<SavedEntries>> {
        self.read_folder(&format!("saved/{key}"))
    }

    /// Returns every run, oldest first.
    pub fn runs(&self) -> Result<Vec<SharedRun>> {
        let mut runs: Vec<SharedRun> = self.read_folder("runs")?;
        runs.sort_by(|one, other| one.run.started.total_cmp(&other.run.started));
        Ok(runs)
    }

    /// Returns what a hosted source stood for in the last store that pushed it.
    pub fn hosted_files(&self, source: &str) -> Result<Option<HostedFiles>> {
        let bytes = self.bucket.get(&hosted_path(source))?;
        Ok(bytes.and_then(|bytes| parse(&bytes)))
    }

    /// Writes what a hosted source stands for.
    pub fn save_hosted_files(&self, source: &str, files: &HostedFiles) -> Result<()> {
        self.write(hosted_path(source), files)
    }

    pub(crate) fn save_record(&self, record: &Record) -> Result<()> {
        let path = format!("records/{}/{}.json", record.key(), record.output);
        self.write(path, record)
    }

    /// Replaces what this `store` has pushed of some saved state, and leaves that of other stores.
    pub(crate) fn save_entries(
        &self,
        key: Digest,
        store: &Store,
        entries: &SavedEntries,
    ) -> Result<()> {
        let path = format!("saved/{key}/{}.json", store.identity().short());
        self.write(path, entries)
    }

    pub(crate) fn save_run(&self, shared: &SharedRun) -> Result<()> {
        self.write(format!("runs/{}.json", shared.run.id), shared)
    }

    pub(crate) fn mark_unusable(&self, output: Digest) {
        self.memory().unusable_outputs.insert(output);
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the documents in a folder. One that is damaged counts as missing.
    fn read_folder<T: DeserializeOwned>(&self, folder: &str) -> Result<Vec<T>> {
        let mut documents = Vec::new();
        for name in self.bucket.list(folder)?.keys() {
            let bytes = self.bucket.get(&format!("{folder}/{name}"))?;
            documents.extend(bytes.and_then(|bytes| parse(&bytes)));
        }
        Ok(documents)
    }

    fn write(&self, path: String, document: &impl Serialize) -> Result<()> {
        let contents = json!(document);
        let checked = Checked {
            checksum: Digest::of_document(&contents),
            contents,
        };
        let bytes = json!(checked).to_string().into_bytes();
        self.bucket.put_all(vec![(path, bytes)])
    }
}

fn hosted_path(source: &str) -> String {
    format!("hosted/{}.json", Digest::of(source))
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let checked: Checked = serde_json::from_slice(bytes).ok()?;
    if Digest::of_document(&checked.contents) != checked.checksum {
        return None;
    }
    serde_json::from_value(checked.contents).ok()
}
