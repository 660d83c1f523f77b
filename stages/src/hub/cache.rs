//! One model's part of the Hugging Face cache.
//!
//! | path | holds |
//! | --- | --- |
//! | `blobs/ETAG` | a file's bytes, or their beginning in `ETAG.incomplete` |
//! | `snapshots/COMMIT/NAME` | a link to a blob |
//! | `refs/REVISION` | the commit of a branch or a tag |
//! | `.no_exist/COMMIT/NAME` | nothing; it says that the commit has no such file |

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use pipe_messages::{Error, OnPath, Result};

use super::{Snapshot, variables};

pub struct Cache {
    folder: PathBuf,
    /// The folder of the locks that keep two programs from fetching one blob at once.
    locks: PathBuf,
}

/// Returns whether a revision is the full hash of a commit.
pub fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|digit| digit.is_ascii_hexdigit())
}

impl Cache {
    /// Locates the cache of the model `name`. It creates nothing.
    pub fn of(name: &str) -> Result<Self> {
        let root = variables::cache_folder();
        let root = root.ok_or(Error::usage("there is no home folder").remedy("set HF_HOME"))?;
        let own_name = format!("models--{}", name.replace('/', "--"));
        Ok(Self {
            folder: root.join(&own_name),
            locks: root.join(".locks").join(own_name),
        })
    }

    /// Returns the commit that a revision stood for when it was last fetched.
    pub fn commit_of(&self, revision: &str) -> Option<String> {
        if is_commit(revision) {
            return Some(revision.to_owned());
        }
        let text = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        Some(text.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    /// Records the commit that a revision stands for.
    pub fn set_commit(&self, revision: &str, commit: &str) -> Result<()> {
        if self.commit_of(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        let path = with_folder(self.folder.join("refs").join(revision))?;
        fs::write(&path, commit).writing(&path)
    }

    pub fn snapshot(&self, commit: &str) -> Snapshot {
        Snapshot {
            folder: self.folder.join("snapshots").join(commit),
            commit: commit.to_owned(),
        }
    }

    /// Returns whether a commit is known to lack a file.
    pub fn is_absent(&self, commit: &str, name: &str) -> bool {
        self.absence_marker(commit, name).exists()
    }

    /// Records that a commit lacks a file.
    pub fn set_absent(&self, commit: &str, name: &str) -> Result<()> {
        let path = with_folder(self.absence_marker(commit, name))?;
        fs::write(&path, "").writing(&path)
    }

    fn absence_marker(&self, commit: &str, name: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(name)
    }

    /// Returns the path of a blob, whose folder it creates.
    pub fn blob(&self, etag: &str) -> Result<PathBuf> {
        with_folder(self.folder.join("blobs").join(etag))
    }

    /// Opens the file that is locked while a blob is fetched.
    pub fn lock_file(&self, etag: &str) -> Result<File> {
        let path = with_folder(self.locks.join(format!("{etag}.lock")))?;
        File::create(&path).writing(&path)
    }

    /// Gives a blob its `name` in a commit's snapshot.
    pub fn link(&self, commit: &str, name: &str, etag: &str) -> Result<()> {
        let path = with_folder(self.snapshot(commit).folder.join(name))?;
        match symlink(Path::new("../../blobs").join(etag), &path) {
            // The link outlived its blob, or another program has just made it.
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
            other => other.writing(&path),
        }
    }
}

/// Creates the folder of a file, and returns the file's path.
fn with_folder(path: PathBuf) -> Result<PathBuf> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).writing(folder)?;
    }
    Ok(path)
}
