use std::path::{Path, PathBuf};

use pipe_contract::{SavedState, link_or_copy};
use pipe_hash::Digest;
use pipe_messages::{Error, Progress, Result};
use serde::{Deserialize, Serialize};

use crate::store::Area;
use crate::{Damage, Lease, Manifest, Store, disk};

pub const MANIFEST: &str = "manifest.json";
pub const LABEL: &str = "shelf.json";

/// What `gc` needs to know of a shelf whose step never finished.
#[derive(Serialize, Deserialize)]
pub struct Label {
    pub step: String,
    pub is_model: bool,
}

pub struct StoredSavedState<'a> {
    folder: PathBuf,
    writer: Option<Writer<'a>>,
}

struct Writer<'a> {
    lease: &'a Lease<'a>,
    label: Label,
    progress: &'a dyn Progress,
}

impl Store {
    /// A shelf to look at.
    pub fn saved_state(&self, key: Digest) -> StoredSavedState<'static> {
        StoredSavedState {
            folder: self.saved_state_path(key),
            writer: None,
        }
    }

    pub(crate) fn saved_state_path(&self, key: Digest) -> PathBuf {
        self.area(Area::Shelves).join(key.to_string())
    }
}

impl Lease<'_> {
    /// A shelf for a running step.
    pub fn saved_state<'a>(
        &'a self,
        key: Digest,
        step: &str,
        is_model: bool,
        progress: &'a dyn Progress,
    ) -> StoredSavedState<'a> {
        let writer = Writer {
            lease: self,
            label: Label {
                step: step.to_owned(),
                is_model,
            },
            progress,
        };
        StoredSavedState {
            folder: self.store.saved_state_path(key),
            writer: Some(writer),
        }
    }

    pub fn clear_saved_state(&self, key: Digest) -> Result<()> {
        disk::remove(&self.withdraw(&self.store.saved_state_path(key))?)
    }

    /// Sets the shelf aside, unless a forced run of `key` has already done so and was interrupted.
    pub fn begin_forced(&self, key: Digest, saved_state: Digest) -> Result<()> {
        if self.store.is_being_forced(key) {
            return Ok(());
        }
        self.set_aside(&self.store.saved_state_path(saved_state))?;
        self.write_json(&self.store.json_path(Area::Forced, key), &saved_state)
    }

    pub fn end_forced(&self, key: Digest) -> Result<()> {
        disk::remove(&self.store.json_path(Area::Forced, key))
    }
}

impl Store {
    pub fn is_being_forced(&self, key: Digest) -> bool {
        self.json_path(Area::Forced, key).exists()
    }
}

pub fn entries(saved_state: &Path) -> Result<Vec<PathBuf>> {
    Ok(disk::list(saved_state)?
        .into_iter()
        .filter(|path| path.is_dir())
        .collect())
}

pub fn damage(entry: &Path, rehash: bool) -> Option<Damage> {
    match disk::read_json::<Manifest>(&entry.join(MANIFEST)) {
        Ok(Some(manifest)) => manifest.damage(entry, rehash).next(),
        _ => Some(Damage {
            path: entry.join(MANIFEST),
            problem: "is missing or damaged",
        }),
    }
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
        Ok(entries(&self.folder)?
            .iter()
            .map(|entry| disk::name(entry))
            .collect())
    }

    fn peek(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.join(name)).filter(|entry| damage(entry, false).is_none())
    }

    fn open(&self, name: &str) -> Result<Option<PathBuf>> {
        let (
            Writer {
                lease, progress, ..
            },
            entry,
        ) = (self.writer()?, self.folder.join(name));
        let found = damage(&entry, true);
        if let (None, Some(manifest)) =
            (&found, disk::read_json::<Manifest>(&entry.join(MANIFEST))?)
        {
            let own = lease.draft()?;
            return match manifest
                .names()
                .try_for_each(|file| link_or_copy(&entry.join(file), &own.join(file)))
            {
                // Where there are no locks, another process may just have removed it.
                Err(_) if !entry.exists() => Ok(None),
                linked => linked.map(|()| Some(own)),
            };
        }
        if let Some(found) = found.filter(|_| entry.exists()) {
            progress.warn(&format!("{found}; that work is done again"));
            lease.set_aside(&entry)?;
        }
        Ok(None)
    }

    fn draft(&self) -> Result<PathBuf> {
        self.writer()?.lease.draft()
    }

    fn publish(&self, draft: &Path, name: &str) -> Result<()> {
        let (Writer { lease, label, .. }, entry) = (self.writer()?, self.folder.join(name));
        lease.write_json(&draft.join(MANIFEST), &Manifest::seal(draft)?)?;
        if !self.folder.join(LABEL).exists() {
            lease.write_json(&self.folder.join(LABEL), label)?;
        }
        lease.install(draft, &entry, || damage(&entry, true).is_some())
    }

    fn remove(&self, name: &str) -> Result<()> {
        disk::remove(&self.writer()?.lease.withdraw(&self.folder.join(name))?)
    }
}
