use std::fs;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use serde_json::{Value, json};

use crate::{disk, lease};

const FORMAT_VERSION: u64 = 1;
const MARKER: &str = "store.json";

/// The store's folders. `artifacts/README.md` describes them.
#[derive(Clone, Copy)]
pub(crate) enum Area {
    Objects,
    Records,
    Replaced,
    Shelves,
    Runs,
    Latest,
    Pins,
    Forced,
    Digests,
    Locks,
    Aside,
    Temporary,
    Submitted,
}

const AREAS: [&str; 13] = [
    "objects",
    "records",
    "replaced",
    "shelves",
    "runs",
    "latest",
    "pins",
    "forced",
    "digests",
    "locks",
    "aside",
    "tmp",
    "submitted",
];

pub struct Store {
    root: PathBuf,
}

impl Store {
    /// Writes nothing. A store that does not exist yet reads as empty.
    pub fn open(root: &Path) -> Result<Self> {
        let store = Self {
            root: std::path::absolute(root).reading(root)?,
        };
        // Another process may be making the store, and it writes the marker first. So the folders are looked at first.
        let taken = AREAS.iter().find(|area| store.root.join(area).exists());
        let marker = store.root.join(MARKER);
        let Some(bytes) = disk::unless_missing(fs::read(&marker)).reading(&marker)? else {
            return taken.map_or(Ok(store), |area| {
                Err(Error::usage(format!(
                    "{} is not a store: it has `{area}`, but no {MARKER}",
                    root.display()
                ))
                .remedy("choose another folder with --store or PIPE_STORE"))
            });
        };
        match serde_json::from_slice(&bytes).ok().and_then(|marker: Value| marker["format_version"].as_u64()) {
            Some(1..=FORMAT_VERSION) => Ok(store),
            Some(newer @ 1..) => Err(Error::newer_format(&marker, newer, FORMAT_VERSION)),
            _ => Err(Error::usage(format!("{} is damaged", marker.display()))
                .remedy(format!("if this pipe made the store, write {{\"format_version\": {FORMAT_VERSION}}} to it"))),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn exists(&self) -> bool {
        self.root.join(MARKER).exists()
    }

    pub fn object_path(&self, digest: Digest) -> PathBuf {
        self.area(Area::Objects).join(digest.to_string())
    }

    /// On the disk that holds the store, or will.
    pub fn free_bytes(&self) -> Option<u64> {
        let disk = self
            .root
            .ancestors()
            .find_map(|folder| rustix::fs::statvfs(folder).ok());
        let disk = disk.filter(|disk| disk.f_blocks > 0)?;
        Some(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Seconds since 1970, as the store keeps times.
    pub fn now() -> f64 {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .map_or(0.0, |time| time.as_secs_f64())
    }

    pub(crate) fn create(&self) -> Result<()> {
        if self.exists() {
            return Ok(());
        }
        fs::create_dir_all(&self.root).writing(&self.root)?;
        let draft = self
            .root
            .join(format!(".{MARKER}.{}", lease::unique_name()));
        disk::write_synced(
            &draft,
            format!("{}\n", json!({"format_version": FORMAT_VERSION})).as_bytes(),
        )
        .and_then(|()| disk::rename(&draft, &self.root.join(MARKER)))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    pub(crate) fn area(&self, area: Area) -> PathBuf {
        self.root.join(AREAS[area as usize])
    }

    pub(crate) fn json_path(&self, area: Area, name: impl std::fmt::Display) -> PathBuf {
        self.area(area).join(format!("{name}.json"))
    }
}
