//! Takes in the outputs and the saved state that another store has made.
//!
//! Files gather in the folder `incoming`, named by their digests, and stay there if the process is
//! killed. They enter the store only once all files of an output are there and have been checked.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use pipe_contract::{SavedState, link_or_copy};
use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result, Silent, words};

use crate::lease::Lease;
use crate::lock::Attempt;
use crate::manifest::{Check, Checksum, Manifest};
use crate::record::{IfRecorded, Record};
use crate::saved_state::{self, SavedEntries};
use crate::store::{Area, Store};
use crate::{disk, record_file};

const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// The folder of incoming files, which one process at a time may use.
pub struct Incoming<'a> {
    lease: &'a Lease<'a>,
    /// Where the store should have a file with each digest.
    known_files: HashMap<Digest, PathBuf>,
    _lock: File,
}

impl Lease<'_> {
    /// Waits for the folder of incoming files, for as long as `may_wait` allows.
    pub fn incoming(&self, may_wait: impl Fn() -> Result<()>) -> Result<Incoming<'_>> {
        let lock = loop {
            match self.try_lock(Digest::of("incoming"), "a download")? {
                Attempt::Taken(lock) => break lock,
                Attempt::Held(_) => may_wait()?,
            }
            thread::sleep(LOCK_RETRY_INTERVAL);
        };
        disk::make_folder(&self.store.area(Area::Incoming))?;
        Ok(Incoming {
            lease: self,
            known_files: self.store.files_by_digest()?,
            _lock: lock,
        })
    }

    /// Files another store's record without its output, which then counts as collected. A record
    /// that this store has for the same key stays.
    pub fn adopt_record(&self, record: &Record) -> Result<()> {
        if self.store.record(record.key())?.is_some() {
            return Ok(());
        }
        if !self.store.object_path(record.output).exists() {
            disk::make_folder(&self.store.area(Area::Objects))?;
            disk::write_synced(&self.store.collected_marker(record.output), b"")?;
        }
        self.write_record(record.clone(), IfRecorded::Keep)?;
        Ok(())
    }
}

impl Incoming<'_> {
    /// Returns the file to append the bytes to. It holds whatever an earlier attempt got.
    pub fn partial_path(&self, file: Checksum) -> PathBuf {
        self.whole_path(file).with_extension("partial")
    }

    fn whole_path(&self, file: Checksum) -> PathBuf {
        let folder = self.lease.store.area(Area::Incoming);
        folder.join(file.sha256.to_string())
    }

    /// Returns whether a file is ready, because it came earlier or the store has the same bytes.
    pub fn has_file(&self, file: Checksum) -> Result<bool> {
        let path = self.whole_path(file);
        if is_intact(&path, file) {
            return Ok(true);
        }
        disk::remove(&path)?;
        match self.known_files.get(&file.sha256) {
            Some(known) if is_intact(known, file) => link_or_copy(known, &path).map(|()| true),
            _ => Ok(false),
        }
    }

    /// Makes a partial file ready if it has the right bytes, and else removes it.
    pub fn accept(&self, file: Checksum) -> Result<bool> {
        let partial = self.partial_path(file);
        if !is_intact(&partial, file) {
            disk::remove(&partial)?;
            return Ok(false);
        }
        fs::rename(&partial, self.whole_path(file)).writing(&partial)?;
        Ok(true)
    }

    /// Returns whether the store has this very record's output, whole.
    pub fn has_output(&self, record: &Record) -> Result<bool> {
        let own = self.lease.store.whole_record(record.key())?;
        Ok(own.is_some_and(|own| own.output == record.output))
    }

    /// Files a record and its output, all of whose files are ready.
    pub fn publish_output(&mut self, record: &Record) -> Result<()> {
        let lease = self.lease;
        let draft = self.assemble(&record.files)?;
        let filed = lease.publish(&draft, IfRecorded::Keep, |output, files| Record {
            output,
            files,
            ..record.clone()
        })?;
        // This store has its own result for the key. The other one stays within reach of its run.
        if filed.output != record.output {
            let path = lease.store.json_path(Area::Replaced, record.output);
            lease.write_json(&path, &record_file::contents(record))?;
        }
        self.release(&record.files, &lease.store.object_path(record.output))
    }

    /// Returns whether the store has an entry of some saved state.
    pub fn has_entry(&self, key: Digest, name: &str) -> bool {
        words::is_name(name) && self.lease.store.saved_state(key).peek(name).is_some()
    }

    /// Files the entry `name` of some saved state, all of whose files are ready.
    pub fn publish_entry(&mut self, key: Digest, listed: &SavedEntries, name: &str) -> Result<()> {
        let files = &listed.entries[name];
        if !words::is_name(name) || files.names().any(|file| file == saved_state::MANIFEST) {
            let name = words::printable(name);
            return Err(Error::usage(format!("`{name}` is no entry of saved state")));
        }
        let saved_state = self
            .lease
            .saved_state(key, &listed.step, listed.is_model, &Silent);
        saved_state.publish(&self.assemble(files)?, name)?;
        self.release(files, &self.lease.store.saved_state_path(key).join(name))
    }

    /// Returns a draft that has each of the files under its name.
    fn assemble(&self, files: &Manifest) -> Result<PathBuf> {
        let draft = self.lease.draft()?;
        for (name, file) in files.checksums() {
            let path = draft.join(name);
            fs::create_dir_all(disk::parent(&path)).writing(&path)?;
            link_or_copy(&self.whole_path(file), &path)?;
        }
        // Where there are no locks, another process may have changed a file since it was checked.
        files.require_intact(&draft)?;
        Ok(draft)
    }

    /// Removes the incoming copies of files that are now in the store's `folder`.
    fn release(&mut self, files: &Manifest, folder: &Path) -> Result<()> {
        for (name, file) in files.checksums() {
            disk::remove(&self.whole_path(file))?;
            self.known_files.insert(file.sha256, folder.join(name));
        }
        Ok(())
    }
}

fn is_intact(path: &Path, file: Checksum) -> bool {
    file.find_damage(path.to_owned(), Check::Contents).is_none()
}

impl Store {
    /// Returns a path for the digest of each file of the outputs and of the saved state.
    fn files_by_digest(&self) -> Result<HashMap<Digest, PathBuf>> {
        let mut folders = Vec::new();
        for filed in self.records()? {
            folders.push((self.object_path(filed.record.output), filed.record.files));
        }
        for saved_state in disk::list(&self.area(Area::SavedStates))? {
            for entry in saved_state::entries(&saved_state)? {
                if let Some(files) = disk::read_json(&entry.join(saved_state::MANIFEST))? {
                    folders.push((entry, files));
                }
            }
        }
        let mut paths = HashMap::new();
        for (folder, files) in folders.iter().filter(|(folder, _)| folder.exists()) {
            for (name, file) in files.checksums() {
                paths.insert(file.sha256, folder.join(name));
            }
        }
        Ok(paths)
    }
}
