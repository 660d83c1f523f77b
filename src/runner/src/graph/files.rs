//! Finds the user's files that a name, a folder or a glob pattern stands for.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use walkdir::{DirEntry, WalkDir};

/// One of the user's files.
#[derive(Clone)]
pub struct FoundFile {
    /// The file's name as a pipeline file would write it. This, and not the path, is in the key.
    pub name: String,
    /// Where the file is.
    pub path: PathBuf,
}

/// Returns the files that `written` stands for, sorted by name. If it is relative, it starts at
/// `folder`.
///
/// The result is never empty. What cannot be found or listed is returned as it is, so that reading
/// it gives the error.
pub fn find_files(folder: &Path, written: &str) -> Vec<FoundFile> {
    let literal = FoundFile {
        name: written.to_owned(),
        path: folder.join(written),
    };
    let matches = if literal.path.exists() {
        vec![literal.clone()]
    } else {
        expand_pattern(folder, written)
    };
    let mut files: Vec<FoundFile> = matches.iter().flat_map(expand_folder).collect();
    if files.is_empty() {
        return vec![literal];
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    // `**` matches both a folder and the files in it.
    files.dedup_by(|a, b| a.name == b.name);
    files
}

/// Returns the files and folders that match a glob pattern.
fn expand_pattern(folder: &Path, written: &str) -> Vec<FoundFile> {
    // The folders before the first wildcard stay in each file's name as they were written.
    let first_wildcard = written.find(['*', '?', '[']).unwrap_or(written.len());
    let last_slash = written[..first_wildcard].rfind('/');
    let (prefix, pattern) = written.split_at(last_slash.map_or(0, |slash| slash + 1));
    // The `.` stands for the working folder if both parts before it are empty.
    let Ok(base) = folder.join(prefix).join(".").canonicalize() else {
        return Vec::new();
    };

    let pattern = format!("{}/{pattern}", Pattern::escape(&base.to_string_lossy()));
    let options = MatchOptions {
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    let Ok(paths) = glob::glob_with(&pattern, options) else {
        return Vec::new();
    };
    let mut matches = Vec::new();
    for path in paths {
        let path = path.unwrap_or_else(|unreadable| unreadable.path().to_owned());
        let name = format!("{prefix}{}", relative_name(&path, &base));
        matches.push(FoundFile { name, path });
    }
    matches
}

/// Returns the files below a folder. Anything other than a folder stands for itself.
fn expand_folder(root: &FoundFile) -> Vec<FoundFile> {
    if !root.path.is_dir() {
        return vec![root.clone()];
    }
    let root_name = root.name.trim_end_matches('/');
    let walk = WalkDir::new(&root.path).follow_links(true);
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(is_data) {
        if let Some(path) = path_to_read(entry) {
            let name = format!("{root_name}/{}", relative_name(&path, &root.path));
            files.push(FoundFile { name, path });
        }
    }
    files
}

/// Returns whether a file or folder below a folder of data belongs to that data.
fn is_data(entry: &DirEntry) -> bool {
    let is_hidden = entry.depth() > 0 && entry.file_name().to_string_lossy().starts_with('.');
    // A store among the data would change the key with every run.
    let is_store = entry.path().join("store.json").exists();
    !is_hidden && !is_store
}

/// Returns the path of a regular file, or of whatever could not be listed.
fn path_to_read(entry: walkdir::Result<DirEntry>) -> Option<PathBuf> {
    match entry {
        Ok(entry) if entry.file_type().is_file() => Some(entry.into_path()),
        Ok(_) => None,
        // A link to a folder above it holds nothing new.
        Err(error) if error.loop_ancestor().is_some() => None,
        Err(error) => error.path().map(Path::to_owned),
    }
}

fn relative_name(path: &Path, base: &Path) -> String {
    let relative = path.strip_prefix(base).unwrap_or(path);
    relative.to_string_lossy().into_owned()
}
