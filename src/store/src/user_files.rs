//! Digests of the user's own files, remembered so that a cached run reads none of them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use serde::{Deserialize, Serialize};

use crate::store::Area;
use crate::{Lease, Store, disk};

/// Clocks of file systems are coarse: a file changed this lately may change again under the same times.
const SETTLING_SECONDS: f64 = 2.0;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Identity {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Identity {
    fn of(path: &Path) -> Result<Self> {
        let file = fs::metadata(path).reading(path)?;
        if file.is_dir() {
            return Err(Error::usage(format!(
                "the folder {} has no files",
                path.display()
            )));
        } else if !file.is_file() {
            return Err(Error::usage(format!(
                "{} is not a regular file",
                path.display()
            )));
        }
        let (modified, changed) = (
            (file.mtime(), file.mtime_nsec()),
            (file.ctime(), file.ctime_nsec()),
        );
        Ok(Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            modified,
            changed,
        })
    }

    fn memo_path(&self, store: &Store) -> PathBuf {
        store.json_path(Area::Digests, format!("{}-{}", self.device, self.inode))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct UserFile {
    identity: Identity,
    pub digest: Digest,
    /// Whether the identity alone vouches for the digest.
    settled: bool,
}

impl UserFile {
    pub fn is_unchanged(&self, path: &Path) -> Result<bool> {
        Ok((self.settled && Identity::of(path)? == self.identity)
            || Digest::of_file(path).reading(path)? == self.digest)
    }
}

impl Store {
    /// With a lease, a newly computed digest is remembered.
    pub fn user_file(&self, path: &Path, lease: Option<&Lease>) -> Result<UserFile> {
        let (identity, start) = (Identity::of(path)?, Self::now());
        let memo = identity.memo_path(self);
        if let Some(known) =
            disk::read_json::<UserFile>(&memo)?.filter(|known| known.identity == identity)
        {
            return Ok(known);
        }
        let digest = Digest::of_file(path).reading(path)?;
        let age = start - (identity.changed.0 as f64 + identity.changed.1 as f64 / 1e9);
        let file = UserFile {
            identity,
            digest,
            settled: age > SETTLING_SECONDS && Identity::of(path)? == identity,
        };
        if let Some(lease) = lease.filter(|_| file.settled) {
            lease.write_json(&memo, &file)?;
        }
        Ok(file)
    }
}
