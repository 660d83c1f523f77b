//! The store's implementation of [`SavedState`], and what a forced run does to it.
//!
//! One saved state is a folder `shelves/KEY`. It holds a [`Label`], and a subfolder for each
//! entry. Each entry holds its own manifest.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use pipe_contract::{SavedState, link_or_copy};
use pipe_hash::Digest;
use pipe_messages::{Error, Progress, Result};
use serde::{Deserialize, Serialize};

use crate::damage::{Damage, Problem};
use crate::disk;
use crate::lease::Lease;
use crate::manifest::{Check, Manifest};
use crate::store::{Area, Store};

/// The name of the manifest in each entry.
pub const MANIFEST: &str = "manifest.json";

/// The name of the file that holds the [`Label`].
pub const LABEL: &str = "shelf.json";

/// What `gc` needs to know about saved state whose step never finished, and so has no record.
#[derive(Serialize, Deserialize)]
pub struct Label {
    /// The name of the step that first saved an entry.
    pub step: String,
    /// Whether that step makes a model.
    pub is_model: bool,
}

/// Describes some saved state to another store.
#[derive(Serialize, Deserialize)]
pub struct SavedEntries {
    /// The name of the step that first saved an entry.
    pub step: String,
    /// Whether that step makes a model.
    pub is_model: bool,
    /// The files of each entry, by the entry's name.
    pub entries: BTreeMap<String, Manifest>,
}

/// A copy of some saved state, which stays while its step goes on and prunes the original.
pub struct SavedStateCopy {
    pub listed: SavedEntries,
    /// The folder of each entry, by the entry's name.
    pub folders: BTreeMap<String, PathBuf>,
}

/// The saved state of one step, in the store.
pub struct StoredSavedState<'a> {
    folder: PathBuf,
    /// Unset if the saved state is open for reading only.
    writer: Option<Writer<'a>>,
}

struct Writer<'a> {
    lease: &'a Lease<'a>,
    label: Label,
    progress: &'a dyn Progress,
}

impl Store {
    /// Opens saved state for reading only, as a plan does.
    pub fn saved_state(&self, key: Digest) -> StoredSavedState<'static> {
        StoredSavedState {
            folder: self.saved_state_path(key),
            writer: None,
        }
    }

    /// Returns whether a forced run of `key` has begun and not yet finished.
    pub fn is_being_forced(&self, key: Digest) -> bool {
        self.json_path(Area::Forced, key).exists()
    }

    pub(crate) fn saved_state_path(&self, key: Digest) -> PathBuf {
        self.area(Area::SavedStates).join(key.to_string())
    }
}

impl Lease<'_> {
    /// Opens saved state for the running step named `step`. Damaged entries are reported to
    /// `progress`.
    pub fn saved_state<'a>(
        &'a self,
        key: Digest,
        step: &str,
        is_model: bool,
        progress: &'a dyn Progress,
    ) -> StoredSavedState<'a> {
        let label = Label {
            step: step.to_owned(),
            is_model,
        };
        StoredSavedState {
            folder: self.store.saved_state_path(key),
            writer: Some(Writer {
                lease: self,
                label,
                progress,
            }),
        }
    }

    /// Copies the intact entries of some saved state into the lease. Returns `None` if there is no
    /// such saved state.
    pub fn copy_saved_state(
        &self,
        key: Digest,
        progress: &dyn Progress,
    ) -> Result<Option<SavedStateCopy>> {
        let folder = self.store.saved_state_path(key);
        let Some(Label { step, is_model }) = read_label(&folder)? else {
            return Ok(None);
        };
        let saved_state = self.saved_state(key, &step, is_model, progress);
        let mut entries = BTreeMap::new();
        let mut folders = BTreeMap::new();
        for name in saved_state.names()? {
            if let Some(files) = disk::read_json(&folder.join(&name).join(MANIFEST))?
                && let Some(copy) = saved_state.open(&name)?
            {
                entries.insert(name.clone(), files);
                folders.insert(name, copy);
            }
        }
        let listed = SavedEntries {
            step,
            is_model,
            entries,
        };
        Ok(Some(SavedStateCopy { listed, folders }))
    }

    /// Removes saved state with all its entries.
    pub fn clear_saved_state(&self, key: Digest) -> Result<()> {
        let withdrawn = self.withdraw(&self.store.saved_state_path(key))?;
        disk::remove(&withdrawn)
    }

    /// Begins a forced run of `key`, by setting its saved state aside. If an earlier forced run
    /// was interrupted, the saved state is that run's own, and stays so that it can be resumed.
    pub fn begin_forced(&self, key: Digest, saved_state: Digest) -> Result<()> {
        if self.store.is_being_forced(key) {
            return Ok(());
        }
        self.set_aside(&self.store.saved_state_path(saved_state))?;
        self.write_json(&self.store.json_path(Area::Forced, key), &saved_state)
    }

    /// Notes that `key` has run to its end, so that the next forced run starts from nothing.
    pub fn end_forced(&self, key: Digest) -> Result<()> {
        disk::remove(&self.store.json_path(Area::Forced, key))
    }
}

/// Reads the label in a saved state's folder.
pub fn read_label(folder: &Path) -> Result<Option<Label>> {
    disk::read_json(&folder.join(LABEL))
}

/// Returns the entries in a saved state's folder, sorted.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = disk::list(folder)?;
    paths.retain(|path| path.is_dir());
    Ok(paths)
}

/// Returns the first damaged file of an entry, which may be its manifest.
pub fn first_damage(entry: &Path, check: Check) -> Option<Damage> {
    let path = entry.join(MANIFEST);
    let problem = match fs::read(&path) {
        Err(cause) => Problem::of_io_error(&cause),
        Ok(bytes) => match serde_json::from_slice::<Manifest>(&bytes) {
            Ok(manifest) => return manifest.find_damage(entry, check).next(),
            Err(_) => Problem::Malformed,
        },
    };
    Some(Damage { path, problem })
}

impl StoredSavedState<'_> {
    fn writer(&self) -> Result<&Writer<'_>> {
        self.writer
            .as_ref()
            .ok_or_else(|| Error::failure("a plan cannot change the store"))
    }
}

impl SavedState for StoredSavedState<'_> {
    fn names(&self) -> Result<Vec<String>> {
        let entries = entries(&self.folder)?;
        Ok(entries.iter().map(|entry| disk::name(entry)).collect())
    }

    fn peek(&self, name: &str) -> Option<PathBuf> {
        let entry = self.folder.join(name);
        // An entry that is merely unreadable counts, so that opening it reports the real cause.
        let damage = first_damage(&entry, Check::Sizes);
        let is_damaged = damage.is_some_and(|damage| damage.is_proven());
        (!is_damaged).then_some(entry)
    }

    fn open(&self, name: &str) -> Result<Option<PathBuf>> {
        let writer = self.writer()?;
        let entry = self.folder.join(name);
        let damage = first_damage(&entry, Check::Contents);
        let manifest = disk::read_json::<Manifest>(&entry.join(MANIFEST))?;
        if let Some(damage) = damage {
            let damage = damage.proven()?;
            if entry.exists() {
                let warning = format!("{damage}; that work is done again");
                writer.progress.warn(&warning);
                writer.lease.set_aside(&entry)?;
            }
            return Ok(None);
        }

        // Where there are no locks, another process may remove the entry at any moment.
        let Some(manifest) = manifest else {
            return Ok(None);
        };
        let copy = writer.lease.draft()?;
        for file in manifest.names() {
            if let Err(error) = link_or_copy(&entry.join(file), &copy.join(file)) {
                return if entry.exists() { Err(error) } else { Ok(None) };
            }
        }
        Ok(Some(copy))
    }

    fn draft(&self) -> Result<PathBuf> {
        self.writer()?.lease.draft()
    }

    fn publish(&self, draft: &Path, name: &str) -> Result<()> {
        let Writer { lease, label, .. } = self.writer()?;
        let manifest = Manifest::seal(draft)?;
        lease.write_json(&draft.join(MANIFEST), &manifest)?;

        let label_path = self.folder.join(LABEL);
        if !label_path.exists() {
            lease.write_json(&label_path, label)?;
        }
        let entry = self.folder.join(name);
        lease.install(draft, &entry, || first_damage(&entry, Check::Contents))
    }

    fn remove(&self, name: &str) -> Result<()> {
        let withdrawn = self.writer()?.lease.withdraw(&self.folder.join(name))?;
        disk::remove(&withdrawn)
    }
}
