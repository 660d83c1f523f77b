//! A process's own folder in the store, which holds its drafts and lists what it uses.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};
use serde::Serialize;

use crate::damage::Damage;
use crate::liveness::{Heartbeat, Liveness, USES};
use crate::store::{Area, Store};
use crate::{disk, process};

/// The right to write to a store.
///
/// A lease owns a folder below `tmp`, in which everything is written before it gets its final
/// name. That folder is removed when the lease is dropped or, after a crash, by the next process.
pub struct Lease<'a> {
    pub(crate) store: &'a Store,
    folder: PathBuf,
    /// The number that names the next draft.
    next_draft: AtomicU64,
    protected: Mutex<ProtectedKeys>,
    _heartbeat: Heartbeat,
}

/// The open file [`USES`], and the keys that have been written to it.
struct ProtectedKeys {
    file: File,
    keys: BTreeSet<Digest>,
}

impl Store {
    /// Takes a lease. This creates the store if need be, and removes what dead processes left.
    pub fn lease(&self) -> Result<Lease<'_>> {
        self.create()?;
        self.clear_dead_leases()?;
        let folder = self.area(Area::Temporary).join(process::unique_name());

        // The file gets its name only once it is locked, so that no other process takes the new
        // lease for a dead one.
        let new_path = folder.join("new");
        let file = disk::open_for_locking(&new_path)?;
        // This fails only where there are no locks.
        let _ = file.try_lock();
        fs::rename(new_path, folder.join(USES)).writing(&folder)?;
        let heartbeat = Heartbeat::start(&folder)?;

        Ok(Lease {
            store: self,
            _heartbeat: heartbeat,
            folder,
            next_draft: AtomicU64::new(0),
            protected: Mutex::new(ProtectedKeys {
                file,
                keys: BTreeSet::new(),
            }),
        })
    }

    /// Removes the folders of leases whose processes have died.
    pub(crate) fn clear_dead_leases(&self) -> Result<()> {
        for folder in disk::list(&self.area(Area::Temporary))? {
            if Liveness::of(&folder) == Liveness::Dead {
                // Another process may be removing it too, or it may belong to another user.
                let _ = disk::remove(&folder);
            }
        }
        Ok(())
    }

    /// Returns every key that is [protected](Lease::protect) by a lease that may be alive.
    pub(crate) fn in_use(&self) -> Result<BTreeSet<Digest>> {
        self.protected_keys(|liveness| liveness != Liveness::Dead)
    }

    /// Returns the keys that those leases protect whose liveness `counts`.
    pub(crate) fn protected_keys(&self, counts: fn(Liveness) -> bool) -> Result<BTreeSet<Digest>> {
        let mut keys = BTreeSet::new();
        for folder in disk::list(&self.area(Area::Temporary))? {
            if folder.is_dir() && counts(Liveness::of(&folder)) {
                let read = fs::read_to_string(folder.join(USES));
                let text = disk::unless_missing(read).reading(&folder)?;
                let text = text.unwrap_or_default();
                keys.extend(text.lines().filter_map(|line| line.parse::<Digest>().ok()));
            }
        }
        Ok(keys)
    }
}

impl Lease<'_> {
    /// Keeps `gc` from removing the outputs and saved states of these keys while the lease lives.
    pub fn protect(&self, keys: impl IntoIterator<Item = Digest>) -> Result<()> {
        let mut protected = self
            .protected
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let mut new_lines = String::new();
        for key in keys {
            if protected.keys.insert(key) {
                new_lines += &format!("{key}\n");
            }
        }
        let written = protected.file.write_all(new_lines.as_bytes());
        written.writing(&self.folder)
    }

    /// Returns a new, empty folder on the store's file system.
    pub fn draft(&self) -> Result<PathBuf> {
        let folder = self.unused_path();
        fs::create_dir(&folder).writing(&folder)?;
        Ok(folder)
    }

    /// Moves a damaged or superseded file or folder out of use. It stays until the next `gc`.
    pub fn set_aside(&self, path: &Path) -> Result<()> {
        let aside = self.store.area(Area::Aside);
        let to = aside.join(format!("{}-{}", process::unique_name(), disk::name(path)));
        disk::make_folder(&aside)?;
        disk::unless_missing(fs::rename(path, &to)).writing(&to)?;
        Ok(())
    }

    /// Renames a sealed draft to `to`. A folder that is already there stays, unless `find_damage`
    /// proves it damaged. Either way the draft is gone afterwards.
    pub(crate) fn install(
        &self,
        draft: &Path,
        to: &Path,
        find_damage: impl FnOnce() -> Option<Damage>,
    ) -> Result<()> {
        let was_renamed = disk::rename_if_free(draft, to)?;
        if !was_renamed && let Some(damage) = find_damage() {
            damage.proven()?;
            self.set_aside(to)?;
            disk::rename_if_free(draft, to)?;
        }
        disk::remove(draft)
    }

    /// Moves a folder into the lease, if it exists, and returns its new path. Removing it from
    /// there means that no other process ever sees it half removed.
    pub(crate) fn withdraw(&self, path: &Path) -> Result<PathBuf> {
        let to = self.unused_path();
        disk::unless_missing(fs::rename(path, &to)).writing(path)?;
        Ok(to)
    }

    /// Writes a synced JSON file in the lease's folder, and returns its path.
    pub(crate) fn draft_json(&self, value: &impl Serialize) -> Result<PathBuf> {
        let path = self.unused_path();
        let contents = serde_json::to_vec_pretty(value).expect("the store's files are plain data");
        disk::write_synced(&path, &contents)?;
        Ok(path)
    }

    /// Writes or replaces a JSON file atomically.
    pub(crate) fn write_json(&self, path: &Path, value: &impl Serialize) -> Result<()> {
        disk::rename(&self.draft_json(value)?, path)
    }

    fn unused_path(&self) -> PathBuf {
        let number = self.next_draft.fetch_add(1, Ordering::Relaxed);
        self.folder.join(number.to_string())
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // If this fails, the next process removes the folder.
        let _ = disk::remove(&self.folder);
    }
}
