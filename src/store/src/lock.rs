//! File locks, which the operating system releases when their process ends.
//!
//! Locks only save repeated work. Results are right on a file system that has none.

use std::fs::{self, File, TryLockError};
use std::io::Write;

use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};

use crate::lease::Lease;
use crate::store::{Area, Store};
use crate::{disk, process};

/// The result of trying to take a lock.
pub enum Attempt {
    /// The lock is held until this file is dropped. Where the file system has no locks, every
    /// attempt succeeds.
    Taken(File),
    /// Another process holds the lock, and this text describes it.
    Held(String),
}

impl Lease<'_> {
    /// Tries to take the lock for `work`, without waiting. The `purpose` is shown to other
    /// processes that find the lock held.
    pub fn try_lock(&self, work: Digest, purpose: &str) -> Result<Attempt> {
        let path = self.store.area(Area::Locks).join(work.to_string());
        let mut file = disk::open_for_locking(&path)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            let holder = match fs::read_to_string(&path) {
                Ok(holder) if !holder.is_empty() => holder,
                _ => "another process".to_owned(),
            };
            return Ok(Attempt::Held(holder));
        }
        let holder = format!(
            "process {} on {} ({purpose})",
            std::process::id(),
            process::host()
        );
        file.set_len(0).writing(&path)?;
        file.write_all(holder.as_bytes()).writing(&path)?;
        Ok(Attempt::Taken(file))
    }

    /// Keeps `gc` from deciding what is garbage, until the returned file is dropped. Hold it for
    /// moments only.
    pub fn pause_cleaning(&self) -> Result<File> {
        let file = self.store.open_gc_lock()?;
        // This fails only where there are no locks.
        let _ = file.lock_shared();
        Ok(file)
    }
}

impl Store {
    /// Opens the file that `gc` locks exclusively, and that runs lock shared to pause it.
    pub(crate) fn open_gc_lock(&self) -> Result<File> {
        disk::open_for_locking(&self.area(Area::Locks).join("gc"))
    }
}
