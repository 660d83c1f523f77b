use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::disk;

/// The files of a folder, by their paths below it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, Stamp>")]
pub struct Manifest(BTreeMap<String, Stamp>);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stamp {
    size: u64,
    sha256: Digest,
}

/// A stored file that is not what was published.
#[derive(Clone, Debug)]
pub struct Damage {
    pub path: PathBuf,
    pub(crate) problem: &'static str,
}

impl Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.path.display(), self.problem)
    }
}

impl TryFrom<BTreeMap<String, Stamp>> for Manifest {
    type Error = &'static str;

    /// Damaged files are moved by these names, so none may lead out of its folder.
    fn try_from(files: BTreeMap<String, Stamp>) -> Result<Self, Self::Error> {
        let inside = |name: &String| {
            Path::new(name)
                .components()
                .all(|part| matches!(part, Component::Normal(_)))
        };
        files
            .keys()
            .all(inside)
            .then_some(Self(files))
            .ok_or("a file lies outside its folder")
    }
}

impl Manifest {
    pub(crate) fn scan(folder: &Path) -> Result<Self> {
        let mut files = BTreeMap::new();
        for entry in WalkDir::new(folder) {
            let entry = entry.map_err(io::Error::from).reading(folder)?;
            if !entry.file_type().is_dir() {
                let path = entry.path();
                let name = path
                    .strip_prefix(folder)
                    .unwrap_or(path)
                    .to_string_lossy()
                    .into_owned();
                let size = fs::metadata(path).reading(path)?.len();
                files.insert(
                    name,
                    Stamp {
                        size,
                        sha256: Digest::of_file(path).reading(path)?,
                    },
                );
            }
        }
        Ok(Self(files))
    }

    /// Hashes a finished folder, makes its files read-only, and syncs it.
    pub(crate) fn seal(folder: &Path) -> Result<Self> {
        let manifest = Self::scan(folder)?;
        for entry in WalkDir::new(folder).contents_first(true) {
            let entry = entry.map_err(io::Error::from).reading(folder)?;
            let mut permissions = entry
                .metadata()
                .map_err(io::Error::from)
                .reading(entry.path())?
                .permissions();
            if entry.file_type().is_file() && !permissions.readonly() {
                permissions.set_readonly(true);
                // A file system without permissions is still a good store.
                drop(fs::set_permissions(entry.path(), permissions));
            }
            disk::sync(entry.path())?;
        }
        Ok(manifest)
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of_document(self)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn bytes(&self) -> u64 {
        self.0
            .values()
            .fold(0, |total, stamp| total.saturating_add(stamp.size))
    }

    pub fn filter(&self, wanted: impl Fn(&str) -> bool) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(name, _)| wanted(name))
                .map(|(name, stamp)| (name.clone(), *stamp))
                .collect(),
        )
    }

    /// The file at `path`, or the files below it; of those `only` the named ones, if any are named.
    pub fn part(&self, path: &str, only: &[&str]) -> Self {
        self.filter(|name| {
            Path::new(name)
                .strip_prefix(path)
                .is_ok_and(|rest| only.is_empty() || only.iter().any(|name| rest == *name))
        })
    }

    /// The digest of the file at `path`, or of the folder there, wherever it lies.
    pub fn digest_at(&self, path: &str) -> Digest {
        let below = |(name, stamp): (&String, &Stamp)| {
            Some((
                Path::new(name)
                    .strip_prefix(path)
                    .ok()?
                    .to_string_lossy()
                    .into_owned(),
                *stamp,
            ))
        };
        self.0.get(path).map_or_else(
            || Self(self.0.iter().filter_map(below).collect()).digest(),
            |stamp| stamp.sha256,
        )
    }

    /// The files that are missing or have another size, and with `rehash` those that have other bytes.
    pub fn damage<'a>(
        &'a self,
        folder: &'a Path,
        rehash: bool,
    ) -> impl Iterator<Item = Damage> + 'a {
        self.0.iter().filter_map(move |(name, stamp)| {
            let path = folder.join(name);
            let problem = match fs::metadata(&path) {
                Err(_) => "is missing",
                Ok(found) if found.len() != stamp.size => "is damaged: its size has changed",
                Ok(_) if rehash && Digest::of_file(&path).ok() != Some(stamp.sha256) => {
                    "is damaged: its bytes have changed"
                }
                Ok(_) => return None,
            };
            Some(Damage { path, problem })
        })
    }
}
