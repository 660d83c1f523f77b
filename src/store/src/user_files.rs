//! Digests of the user's own files, remembered so that a cached run need not read them again.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use serde::{Deserialize, Serialize};

use crate::disk;
use crate::lease::Lease;
use crate::store::{Area, Store};

/// File systems have coarse clocks. A file that changed less than this long ago may change again
/// and keep the same timestamps, so its digest is not remembered.
const SETTLING_SECONDS: f64 = 2.0;

/// What the file system says about a file. It changes whenever the file's contents do.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
    size: u64,
    /// The modification time (mtime), as seconds and nanoseconds.
    modified: (i64, i64),
    /// The change time (ctime), which a program cannot set back, as seconds and nanoseconds.
    changed: (i64, i64),
    /// The number of hard links. It is not stored.
    #[serde(skip)]
    links: u64,
}

impl FileIdentity {
    /// Looks at a file, which must be a regular one.
    pub fn of(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).reading(path)?;
        // The runner expands a folder into its files, so only an empty one arrives here.
        if metadata.is_dir() {
            let message = format!("the folder {} has no files", path.display());
            return Err(Error::usage(message));
        }
        if !metadata.is_file() {
            let message = format!("{} is not a regular file", path.display());
            return Err(Error::usage(message));
        }
        Ok(Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            links: metadata.nlink(),
        })
    }

    /// Returns whether nothing at all was done to the file between two looks at it.
    fn is_same_as(&self, other: &Self) -> bool {
        self.has_same_version_as(other) && self.changed == other.changed
    }

    fn has_same_version_as(&self, other: &Self) -> bool {
        self.device == other.device
            && self.inode == other.inode
            && self.size == other.size
            && self.modified == other.modified
    }

    /// Returns whether the file may have been edited since an `earlier` look, even if the edit was
    /// undone. A new hard link also sets the change time, and is no edit.
    pub fn may_have_been_edited_since(&self, earlier: &Self) -> bool {
        let was_only_linked = self.has_same_version_as(earlier) && self.links != earlier.links;
        !self.is_same_as(earlier) && !was_only_linked
    }

    /// Returns the change time, in seconds since 1970.
    fn changed_at(&self) -> f64 {
        let (seconds, nanoseconds) = self.changed;
        seconds as f64 + nanoseconds as f64 / 1e9
    }
}

/// One of the user's files, as it was when it was hashed.
#[derive(Clone, Serialize, Deserialize)]
pub struct UserFile {
    identity: FileIdentity,
    /// The digest of the file's contents.
    pub digest: Digest,
    /// Whether an unchanged identity proves that the contents are unchanged.
    settled: bool,
}

impl UserFile {
    /// Returns whether the file at `path` still has the contents that were hashed.
    pub fn is_unchanged(&self, path: &Path) -> Result<bool> {
        if self.settled && FileIdentity::of(path)?.is_same_as(&self.identity) {
            return Ok(true);
        }
        Ok(Digest::of_file(path).reading(path)? == self.digest)
    }
}

impl Store {
    /// Hashes one of the user's files, unless its digest is remembered. With a lease, a newly
    /// computed digest is remembered for next time.
    pub fn user_file(&self, path: &Path, lease: Option<&Lease>) -> Result<UserFile> {
        let identity = FileIdentity::of(path)?;
        let age = Self::now() - identity.changed_at();
        let cache_name = format!("{}-{}", identity.device, identity.inode);
        let cache_path = self.json_path(Area::Digests, cache_name);
        if let Some(remembered) = disk::read_json::<UserFile>(&cache_path)?
            && remembered.identity.is_same_as(&identity)
        {
            return Ok(remembered);
        }

        let digest = Digest::of_file(path).reading(path)?;
        // The file may also have changed while it was being hashed.
        let settled = age > SETTLING_SECONDS && FileIdentity::of(path)?.is_same_as(&identity);
        let file = UserFile {
            identity,
            digest,
            settled,
        };
        if settled && let Some(lease) = lease {
            lease.write_json(&cache_path, &file)?;
        }
        Ok(file)
    }
}
