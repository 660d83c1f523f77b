//! File operations that survive a crash.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use pipe_messages::{OnPath, Result};
use serde::de::DeserializeOwned;

pub fn write_synced(path: &Path, contents: &[u8]) -> Result<()> {
    File::create(path)
        .and_then(|mut file| file.write_all(contents).and_then(|()| file.sync_all()))
        .writing(path)
}

/// Syncs a file, or the names in a folder.
pub fn sync(path: &Path) -> Result<()> {
    match File::open(path).and_then(|file| file.sync_all()) {
        // Some network file systems cannot sync a folder.
        Err(cause)
            if matches!(
                cause.kind(),
                io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported
            ) =>
        {
            Ok(())
        }
        other => other.writing(path),
    }
}

pub fn parent(path: &Path) -> &Path {
    path.parent().expect("a path in the store lies in a folder")
}

pub fn make_folder(folder: &Path) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(folder).writing(folder)?;
    sync(parent(folder))
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    make_folder(parent(to))?;
    fs::rename(from, to).writing(to)?;
    sync(parent(to))
}

/// Renames a folder, unless another has taken the name. Says whether it did.
pub fn claim(from: &Path, to: &Path) -> Result<bool> {
    make_folder(parent(to))?;
    match fs::rename(from, to) {
        Ok(()) => sync(parent(to)).map(|()| true),
        Err(cause)
            if matches!(
                cause.kind(),
                io::ErrorKind::DirectoryNotEmpty | io::ErrorKind::AlreadyExists
            ) =>
        {
            Ok(false)
        }
        Err(cause) => Err(cause).writing(to),
    }
}

/// Removes a file or a folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    unless_missing(if path.is_dir() {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    })
    .writing(path)
    .map(drop)
}

pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Sorted. A missing folder is empty.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = unless_missing(fs::read_dir(folder))
        .reading(folder)?
        .into_iter()
        .flatten();
    let mut paths: Vec<_> = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<_>>()
        .reading(folder)?;
    paths.sort();
    Ok(paths)
}

pub fn name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// A file that does not parse counts as missing. `verify` reports it.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    Ok(unless_missing(fs::read(path))
        .reading(path)?
        .and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

pub fn read_every_json<T: DeserializeOwned>(folder: &Path) -> Result<Vec<T>> {
    list(folder)?
        .iter()
        .filter_map(|path| read_json(path).transpose())
        .collect()
}
