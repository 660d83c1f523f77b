//! Opens and creates a store, and knows the layout of its folders.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use serde_json::{Value, json};

use crate::{disk, process};

const FORMAT_VERSION: u64 = 1;

/// The file that marks a folder as a store, and holds its format version.
const MARKER: &str = "store.json";

/// One of the store's folders. `artifacts/README.md` describes them for users.
#[derive(Clone, Copy)]
pub(crate) enum Area {
    /// Outputs, by their digest.
    Objects,
    /// Records, by key.
    Records,
    /// Records that a forced run replaced, by the digest of their output.
    Replaced,
    /// Saved state, by its own key.
    SavedStates,
    /// The history of runs.
    Runs,
    /// Each pipeline's latest state.
    Latest,
    /// The runs that the user has pinned.
    Pins,
    /// A marker for each forced run that has not finished.
    Forced,
    /// Remembered digests of the user's files.
    Digests,
    /// What each hosted source stood for when it was last looked up.
    Sources,
    /// The user's notes on runs.
    Notes,
    /// Files on their way in from a remote.
    Incoming,
    /// Lock files.
    Locks,
    /// Damaged and superseded files, until the next `gc`.
    Aside,
    /// The folders of leases.
    Temporary,
    /// Files about cluster jobs.
    Submitted,
}

impl Area {
    const ALL: [Self; 16] = [
        Self::Objects,
        Self::Records,
        Self::Replaced,
        Self::SavedStates,
        Self::Runs,
        Self::Latest,
        Self::Pins,
        Self::Forced,
        Self::Digests,
        Self::Sources,
        Self::Notes,
        Self::Incoming,
        Self::Locks,
        Self::Aside,
        Self::Temporary,
        Self::Submitted,
    ];

    fn folder_name(self) -> &'static str {
        match self {
            Self::Objects => "objects",
            Self::Records => "records",
            Self::Replaced => "replaced",
            Self::SavedStates => "shelves",
            Self::Runs => "runs",
            Self::Latest => "latest",
            Self::Pins => "pins",
            Self::Forced => "forced",
            Self::Digests => "digests",
            Self::Sources => "sources",
            Self::Notes => "notes",
            Self::Incoming => "incoming",
            Self::Locks => "locks",
            Self::Aside => "aside",
            Self::Temporary => "tmp",
            Self::Submitted => "submitted",
        }
    }
}

/// A store's folder, open for reading. [`Store::lease`] gives the right to write.
pub struct Store {
    root: PathBuf,
}

impl Store {
    /// Opens the store at `root` without writing anything. One that does not exist yet reads as
    /// empty.
    ///
    /// Fails if the folder has a newer format, or seems to hold someone else's files.
    pub fn open(root: &Path) -> Result<Self> {
        let store = Self {
            root: std::path::absolute(root).reading(root)?,
        };
        // Another process may be creating the store, and it writes the marker before any folder.
        // Looking in the opposite order never finds its folders without its marker.
        let existing_area = Area::ALL
            .into_iter()
            .find(|area| store.area(*area).exists());
        let marker = store.root.join(MARKER);
        if let Some(contents) = disk::unless_missing(fs::read(&marker)).reading(&marker)? {
            check_format_version(&marker, &contents)?;
        } else if let Some(area) = existing_area {
            let message = format!(
                "{} is not a store: it has `{}`, but no {MARKER}",
                root.display(),
                area.folder_name()
            );
            let remedy = "choose another folder with --store or PIPE_STORE";
            return Err(Error::usage(message).remedy(remedy));
        }
        Ok(store)
    }

    /// Returns whether a folder is some store, and not one that merely has a file `store.json`.
    pub fn is_at(folder: &Path) -> bool {
        let marker = disk::read_json::<Value>(&folder.join(MARKER));
        let Ok(Some(Value::Object(fields))) = marker else {
            return false;
        };
        fields.len() == 1 && fields.get("format_version").is_some_and(Value::is_u64)
    }

    /// Fails unless the store has been created, since a mistyped path would look like an empty one.
    pub fn require_existing(&self) -> Result<()> {
        if self.exists() {
            return Ok(());
        }
        let error = Error::usage(format!("there is no store at {}", self.root.display()));
        Err(error.remedy("`pipe run` makes one; or name another with --store or PIPE_STORE"))
    }

    /// Returns the absolute path of the store's folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns a digest of the host and the folder, which tells this store from others.
    pub fn identity(&self) -> Digest {
        Digest::of(format!("{} {}", process::host(), self.root.display()))
    }

    /// Returns whether the store has been created.
    pub fn exists(&self) -> bool {
        self.root.join(MARKER).exists()
    }

    /// Returns the folder of the output that has this digest.
    pub fn object_path(&self, digest: Digest) -> PathBuf {
        self.area(Area::Objects).join(digest.to_string())
    }

    /// Returns the free space on the disk that holds the store, or that will once it is created.
    pub fn free_bytes(&self) -> Option<u64> {
        let file_system = self
            .root
            .ancestors()
            .find_map(|folder| rustix::fs::statvfs(folder).ok())?;
        // A file system that reports no size at all says nothing about its free space.
        if file_system.f_blocks == 0 {
            return None;
        }
        Some(file_system.f_bavail.saturating_mul(file_system.f_frsize))
    }

    /// Returns the current time as the store keeps times, in seconds since 1970.
    pub fn now() -> f64 {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .map_or(0.0, |time| time.as_secs_f64())
    }

    /// Makes the store's folder and its marker, unless they exist.
    pub(crate) fn create(&self) -> Result<()> {
        if self.exists() {
            return Ok(());
        }
        fs::create_dir_all(&self.root).writing(&self.root)?;
        let draft_name = format!(".{MARKER}.{}", process::unique_name());
        let draft = self.root.join(draft_name);
        let contents = format!("{}\n", json!({"format_version": FORMAT_VERSION}));
        let written = disk::write_synced(&draft, contents.as_bytes())
            .and_then(|()| disk::rename(&draft, &self.root.join(MARKER)));
        if written.is_err() {
            let _ = fs::remove_file(&draft);
        }
        written
    }

    /// Returns the path of one of the store's folders.
    pub(crate) fn area(&self, area: Area) -> PathBuf {
        self.root.join(area.folder_name())
    }

    /// Returns the path of the file `NAME.json` in one of the store's folders.
    pub(crate) fn json_path(&self, area: Area, name: impl Display) -> PathBuf {
        self.area(area).join(format!("{name}.json"))
    }
}

fn check_format_version(marker: &Path, contents: &[u8]) -> Result<()> {
    let document: Value = serde_json::from_slice(contents).unwrap_or_default();
    match document["format_version"].as_u64() {
        Some(1..=FORMAT_VERSION) => Ok(()),
        Some(newer @ 1..) => Err(Error::newer_format(marker, newer, FORMAT_VERSION)),
        _ => {
            let remedy = format!(
                "if this pipe made the store, write {{\"format_version\": {FORMAT_VERSION}}} to it"
            );
            Err(Error::usage(format!("{} is damaged", marker.display())).remedy(remedy))
        }
    }
}
