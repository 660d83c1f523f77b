//! Copies a run and its results from a store to a remote.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use pipe_hash::Digest;
use pipe_messages::{OnPath, Progress, Result};
use pipe_store::{Checksum, Lease, Manifest, Presence, Record, Run, StepTrace, Store};

use crate::documents::{Remote, SharedRun};
use crate::parts::{PARTS_AT_ONCE, Part, Transferred, folder_of, parts_of};

/// Sends what a remote lacks.
pub struct Upload<'a> {
    remote: &'a Remote,
    store: &'a Store,
    lease: Lease<'a>,
    progress: &'a dyn Progress,
    /// Whether to send again the files that the remote has, which mends damaged ones.
    replaces: bool,
    pub transferred: Transferred,
}

impl<'a> Upload<'a> {
    pub fn new(
        remote: &'a Remote,
        store: &'a Store,
        replaces: bool,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        progress.begin(0, None, "bytes");
        Ok(Self {
            remote,
            store,
            lease: store.lease()?,
            progress,
            replaces,
            transferred: Transferred::default(),
        })
    }

    /// Sends each step's output and saved state, and then the run itself.
    pub fn run(&mut self, run: &Run) -> Result<()> {
        self.lease
            .protect(run.steps.values().flat_map(StepTrace::keys))?;
        for (step, trace) in &run.steps {
            let record = self.store.result(run, step)?;
            if let Some(record) = &record {
                self.record(record).map_err(|error| error.within(step))?;
            }
            // A finished training keeps its saved state, so that anyone can extend it.
            self.saved_state(trace.saved_state)?;
        }
        self.remote.save_run(&SharedRun {
            run: run.clone(),
            note: self.store.note(&run.id)?,
        })
    }

    /// Sends a record even if this store lacks its output, since it gives later steps their keys.
    fn record(&mut self, record: &Record) -> Result<()> {
        if !matches!(self.store.presence(record), Presence::Collected) {
            self.folder(&self.store.object_path(record.output), &record.files)?;
        }
        self.remote.save_record(record)
    }

    fn saved_state(&mut self, key: Digest) -> Result<()> {
        let Some(copy) = self.lease.copy_saved_state(key, self.progress)? else {
            return Ok(());
        };
        for (name, folder) in &copy.folders {
            self.folder(folder, &copy.listed.entries[name])?;
        }
        self.remote.save_entries(key, self.store, &copy.listed)
    }

    fn folder(&mut self, folder: &Path, files: &Manifest) -> Result<()> {
        for (name, checksum) in files.checksums() {
            let parts = self.missing_parts(checksum)?;
            if parts.is_empty() {
                continue;
            }
            files.filter(|other| other == name).require_intact(folder)?;
            self.send(&folder.join(name), checksum, &parts)?;
            self.transferred.files += 1;
        }
        Ok(())
    }

    fn missing_parts(&self, file: Checksum) -> Result<Vec<Part>> {
        let sizes = self.remote.bucket.list(&folder_of(file))?;
        let is_there = |part: &Part| sizes.get(&part.number.to_string()) == Some(&part.bytes);
        let parts = parts_of(file, 0).filter(|part| self.replaces || !is_there(part));
        Ok(parts.collect())
    }

    fn send(&mut self, path: &Path, checksum: Checksum, parts: &[Part]) -> Result<()> {
        let file = File::open(path).reading(path)?;
        for group in parts.chunks(PARTS_AT_ONCE) {
            let mut objects = Vec::new();
            for part in group {
                let mut bytes = vec![0; part.bytes as usize];
                file.read_exact_at(&mut bytes, part.offset).reading(path)?;
                objects.push((format!("{}/{}", folder_of(checksum), part.number), bytes));
                self.transferred.bytes += part.bytes;
            }
            self.remote.bucket.put_all(objects)?;
            self.progress.advance(self.transferred.bytes, "");
        }
        Ok(())
    }
}
