//! The list of a folder's files with their sizes and digests, and the checks for damage.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::damage::{Damage, Problem};
use crate::disk;

/// The size and digest of each file in a folder, by its path below the folder.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, Checksum>")]
pub struct Manifest(BTreeMap<String, Checksum>);

/// The size and digest of one file.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Checksum {
    pub size: u64,
    pub sha256: Digest,
}

/// How thoroughly to check files against their manifest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Check {
    /// Checks that each file exists and has its size, which is quick.
    Sizes,
    /// Also reads each file, and compares its digest.
    Contents,
}

impl TryFrom<BTreeMap<String, Checksum>> for Manifest {
    type Error = &'static str;

    /// Refuses a name that leads out of the folder, because damaged files are moved by these names.
    fn try_from(files: BTreeMap<String, Checksum>) -> Result<Self, Self::Error> {
        let mut components = files.keys().flat_map(|name| Path::new(name).components());
        let are_all_below = components.all(|component| matches!(component, Component::Normal(_)));
        if are_all_below && !files.contains_key("") {
            Ok(Self(files))
        } else {
            Err("a file lies outside its folder")
        }
    }
}

impl Manifest {
    /// Hashes every file below a folder.
    fn scan(folder: &Path) -> Result<Self> {
        let mut files = BTreeMap::new();
        for entry in WalkDir::new(folder) {
            let entry = entry.map_err(io::Error::from).reading(folder)?;
            if entry.file_type().is_dir() {
                continue;
            }
            let path = entry.path();
            let checksum = Checksum {
                size: fs::metadata(path).reading(path)?.len(),
                sha256: Digest::of_file(path).reading(path)?,
            };
            let name = path.strip_prefix(folder).unwrap_or(path);
            files.insert(name.to_string_lossy().into_owned(), checksum);
        }
        Ok(Self(files))
    }

    /// Hashes a finished folder, makes its files read-only, and syncs it.
    pub(crate) fn seal(folder: &Path) -> Result<Self> {
        let manifest = Self::scan(folder)?;
        for entry in WalkDir::new(folder).contents_first(true) {
            let entry = entry.map_err(io::Error::from).reading(folder)?;
            let path = entry.path();
            let metadata = entry.metadata().map_err(io::Error::from).reading(path)?;
            let mut permissions = metadata.permissions();
            if entry.file_type().is_file() && !permissions.readonly() {
                permissions.set_readonly(true);
                // A file system without permissions is still a good store.
                let _ = fs::set_permissions(path, permissions);
            }
            disk::sync(path)?;
        }
        Ok(manifest)
    }

    /// Returns the digest of the whole folder, which depends on its files' names and contents.
    pub(crate) fn digest(&self) -> Digest {
        Digest::of_document(self)
    }

    /// Returns the files' paths below the folder, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Returns each file's path below the folder, with its size and digest.
    pub fn checksums(&self) -> impl Iterator<Item = (&str, Checksum)> {
        self.0.iter().map(|(name, file)| (name.as_str(), *file))
    }

    /// Returns the total size of the files.
    pub fn bytes(&self) -> u64 {
        let sizes = self.0.values().map(|checksum| checksum.size);
        sizes.fold(0, u64::saturating_add)
    }

    /// Returns the manifest of those files whose names are `wanted`.
    pub fn filter(&self, wanted: impl Fn(&str) -> bool) -> Self {
        let mut files = self.0.clone();
        files.retain(|name, _| wanted(name));
        Self(files)
    }

    /// Returns the manifest of the file at `path`, or of the files below the folder at `path`. If
    /// `only` is not empty, it lists the files of that folder to include.
    pub fn part(&self, path: &str, only: &[&str]) -> Self {
        self.filter(|name| match Path::new(name).strip_prefix(path) {
            Ok(below) => only.is_empty() || only.iter().any(|wanted| below == *wanted),
            Err(_) => false,
        })
    }

    /// Returns the digest of the file or folder at `path`. It does not depend on `path` itself, so
    /// the same contents have the same digest wherever they lie.
    pub fn digest_at(&self, path: &str) -> Digest {
        if let Some(file) = self.0.get(path) {
            return file.sha256;
        }
        let mut files = BTreeMap::new();
        for (name, checksum) in &self.0 {
            if let Ok(below) = Path::new(name).strip_prefix(path) {
                files.insert(below.to_string_lossy().into_owned(), *checksum);
            }
        }
        Self(files).digest()
    }

    /// Returns the files in `folder` that differ from the manifest. Each file is checked only when
    /// the iterator reaches it.
    pub fn find_damage<'a>(
        &'a self,
        folder: &'a Path,
        check: Check,
    ) -> impl Iterator<Item = Damage> + 'a {
        self.0
            .iter()
            .filter_map(move |(name, checksum)| checksum.find_damage(folder.join(name), check))
    }

    /// Hashes the files in `folder` again, and fails if one differs from the manifest.
    pub fn require_intact(&self, folder: &Path) -> Result<()> {
        let Some(damage) = self.find_damage(folder, Check::Contents).next() else {
            return Ok(());
        };
        let error = Error::usage(damage.proven()?);
        Err(error.remedy("`pipe verify` and then `pipe run` rebuild it"))
    }
}

impl Checksum {
    pub(crate) fn find_damage(&self, path: PathBuf, check: Check) -> Option<Damage> {
        let problem = match self.compare(&path, check) {
            Ok(problem) => problem?,
            Err(cause) => Problem::of_io_error(&cause),
        };
        Some(Damage { path, problem })
    }

    fn compare(&self, path: &Path, check: Check) -> io::Result<Option<Problem>> {
        if fs::metadata(path)?.len() != self.size {
            return Ok(Some(Problem::OtherSize));
        }
        if check == Check::Contents && Digest::of_file(path)? != self.sha256 {
            return Ok(Some(Problem::OtherBytes));
        }
        Ok(None)
    }
}
