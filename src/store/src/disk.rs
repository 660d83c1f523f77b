//! File operations whose effects survive a crash, and that tolerate missing files.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use pipe_messages::{OnPath, Result};
use serde::de::DeserializeOwned;

/// Writes a file, and waits until its contents are on the disk.
pub fn write_synced(path: &Path, contents: &[u8]) -> Result<()> {
    let mut file = File::create(path).writing(path)?;
    file.write_all(contents).writing(path)?;
    file.sync_all().writing(path)
}

/// Waits until a file's contents, or the names in a folder, are on the disk.
pub fn sync(path: &Path) -> Result<()> {
    let Err(cause) = File::open(path).and_then(|file| file.sync_all()) else {
        return Ok(());
    };
    match cause.kind() {
        // Some network file systems cannot sync a folder.
        ErrorKind::InvalidInput | ErrorKind::Unsupported => Ok(()),
        _ => Err(cause).writing(path),
    }
}

/// Returns the folder that holds a path in the store.
pub fn parent(path: &Path) -> &Path {
    path.parent().expect("a path in the store lies in a folder")
}

/// Makes a folder and those above it, unless it exists.
pub fn make_folder(folder: &Path) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(folder).writing(folder)?;
    sync(parent(folder))
}

/// Renames a file, and replaces any that is already at `to`.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    make_folder(parent(to))?;
    fs::rename(from, to).writing(to)?;
    sync(parent(to))
}

/// Renames a folder, unless another folder already has the new name. Returns whether it did.
pub fn rename_if_free(from: &Path, to: &Path) -> Result<bool> {
    make_folder(parent(to))?;
    if let Err(cause) = fs::rename(from, to) {
        return match cause.kind() {
            ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists => Ok(false),
            _ => Err(cause).writing(to),
        };
    }
    sync(parent(to))?;
    Ok(true)
}

/// Removes a file or a folder, if it exists.
pub fn remove(path: &Path) -> Result<()> {
    let removed = if path.is_dir() {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    };
    unless_missing(removed).writing(path)?;
    Ok(())
}

/// Opens a file that is to be locked. It is created if need be, and keeps its contents.
pub fn open_for_locking(path: &Path) -> Result<File> {
    make_folder(parent(path))?;
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .writing(path)
}

/// Turns the error for a missing file into `None`.
pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(cause),
    }
}

/// Returns the paths in a folder, sorted. A missing folder counts as empty.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    if let Some(entries) = unless_missing(fs::read_dir(folder)).reading(folder)? {
        for entry in entries {
            paths.push(entry.reading(folder)?.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// Returns the last component of a path.
pub fn name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// Reads a JSON file. One that does not parse counts as missing, and `verify` reports it.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let contents = unless_missing(fs::read(path)).reading(path)?;
    Ok(contents.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

/// Reads every file of a folder that parses as a `T`, in the order of their names.
pub fn read_every_json<T: DeserializeOwned>(folder: &Path) -> Result<Vec<T>> {
    let mut values = Vec::new();
    for path in list(folder)? {
        if let Some(value) = read_json(&path)? {
            values.push(value);
        }
    }
    Ok(values)
}
