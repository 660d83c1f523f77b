//! Garbage collection: removes what [`Store::survey`] finds to be unused.
//!
//! Records always stay, so the keys of later steps can still be computed without the files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};

use crate::store::{Area, Store};
use crate::survey::Sweep;
use crate::{disk, process};

impl Store {
    /// Removes the garbage, and returns what was removed and what was kept. The arguments are
    /// those of [`Self::survey`].
    ///
    /// It is safe beside running pipelines. They delay it only while they plan or publish, and it
    /// delays them only until it has renamed the garbage.
    pub fn collect(&self, models: &BTreeSet<Digest>, wanted: &BTreeSet<Digest>) -> Result<Sweep> {
        self.clear_dead_leases()?;
        let lock = self.open_gc_lock()?;
        // This fails only where there are no locks.
        let _ = lock.lock();
        let sweep = self.survey(models, wanted)?;
        let mut withdrawn = Vec::new();
        for garbage in &sweep.removed {
            if let Some(path) = self.withdraw_garbage(&garbage.path)? {
                withdrawn.push(path);
            }
        }
        drop(lock);

        for path in &withdrawn {
            disk::remove(path)?;
        }
        Ok(sweep)
    }

    /// Renames garbage into `tmp`, and returns its new path if it still existed.
    ///
    /// Nothing here may need a free block, because users run `gc` when the disk is full.
    fn withdraw_garbage(&self, path: &Path) -> Result<Option<PathBuf>> {
        if disk::parent(path) == self.area(Area::Objects)
            && let Ok(output) = disk::name(path).parse()
        {
            disk::write_synced(&self.collected_marker(output), b"")?;
        }
        let temporary = self.area(Area::Temporary);
        let to = temporary.join(process::unique_name());
        disk::make_folder(&temporary)?;
        let renamed = disk::unless_missing(fs::rename(path, &to)).writing(path)?;
        Ok(renamed.map(|()| to))
    }
}
