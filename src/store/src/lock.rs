//! Locks of the operating system, which end with their process. They only save repeated work.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;

use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};

use crate::store::Area;
use crate::{Lease, Store, disk, lease};

pub enum Attempt {
    /// Held until it is dropped. Where the file system has no locks, everyone gets one.
    Taken(File),
    /// Says by whom.
    Held(String),
}

pub fn open(path: &Path) -> Result<File> {
    disk::make_folder(disk::parent(path))?;
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .writing(path)
}

impl Lease<'_> {
    pub fn try_lock(&self, work: Digest, purpose: &str) -> Result<Attempt> {
        let path = self.store.area(Area::Locks).join(work.to_string());
        let mut file = open(&path)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            let holder = fs::read_to_string(&path)
                .ok()
                .filter(|holder| !holder.is_empty());
            return Ok(Attempt::Held(
                holder.unwrap_or_else(|| "another process".to_owned()),
            ));
        }
        let holder = format!(
            "process {} on {} ({purpose})",
            std::process::id(),
            lease::host()
        );
        file.set_len(0)
            .and_then(|()| file.write_all(holder.as_bytes()))
            .writing(&path)?;
        Ok(Attempt::Taken(file))
    }

    /// While this is held, `gc` does not decide what is garbage. It is held for moments only.
    pub fn pause_cleaning(&self) -> Result<File> {
        self.store
            .cleaning_lock()
            .inspect(|file| drop(file.lock_shared()))
    }
}

impl Store {
    pub(crate) fn cleaning_lock(&self) -> Result<File> {
        open(&self.area(Area::Locks).join("gc"))
    }
}
