//! Finds the user's files that a name, a folder or a glob pattern stands for.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use pipe_messages::words;
use pipe_store::Store;
use walkdir::{DirEntry, WalkDir};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// One of the user's files.
#[derive(Clone)]
pub struct FoundFile {
    /// The file's name as a pipeline file would write it. This, and not the path, is in the key.
    pub name: String,
    /// Where the file is.
    pub path: PathBuf,
}

/// Whether a folder stands for the files and folders in it whose names start with a dot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hidden {
    /// They are left out, as they are from a corpus.
    Skipped,
    /// They count, since a program that is given the folder can read them.
    Included,
}

/// Returns the files that `written` stands for, sorted by name. If it is relative, it starts at
/// `folder`.
///
/// The result is never empty. What cannot be found or listed is returned as it is, so that reading
/// it gives the error.
pub fn find_files(folder: &Path, written: &str, hidden: Hidden) -> Vec<FoundFile> {
    let literal = FoundFile {
        name: written.to_owned(),
        path: folder.join(written),
    };
    let matches = if literal.path.exists() {
        vec![literal.clone()]
    } else {
        expand_pattern(folder, written)
    };
    let mut files = Vec::new();
    for found in &matches {
        files.extend(expand_folder(found, hidden));
    }
    if files.is_empty() {
        return vec![literal];
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    // `**` matches both a folder and the folders in it.
    files.dedup_by(|a, b| a.name == b.name);
    files
}

/// Returns the files and folders that match a glob pattern.
///
/// The `glob` crate only compares names here. Its own walk follows loops of links, and panics on a
/// name that is not UTF-8.
fn expand_pattern(folder: &Path, written: &str) -> Vec<FoundFile> {
    // The folders before the first wildcard stay in each file's name as they were written.
    let first_wildcard = written.find(WILDCARDS).unwrap_or(written.len());
    let last_slash = written[..first_wildcard].rfind('/');
    let (prefix, pattern) = written.split_at(last_slash.map_or(0, |slash| slash + 1));
    // The `.` stands for the working folder if both parts before it are empty.
    let Ok(base) = folder.join(prefix).join(".").canonicalize() else {
        return Vec::new();
    };

    let mut paths = vec![base.clone()];
    for component in pattern.split('/') {
        let mut next_paths = Vec::new();
        for parent in paths.iter().filter(|path| path.is_dir()) {
            next_paths.extend(match_component(parent, component));
        }
        paths = next_paths;
    }
    let mut matches = Vec::new();
    for path in paths {
        let name = format!("{prefix}{}", relative_name(&path, &base));
        matches.push(FoundFile { name, path });
    }
    matches
}

/// Returns the paths below `parent` that one component of a pattern stands for.
fn match_component(parent: &Path, component: &str) -> Vec<PathBuf> {
    if component == "**" {
        let mut folders = walk(parent, Hidden::Skipped);
        folders.retain(|path| path.is_dir());
        return folders;
    }
    if !component.contains(WILDCARDS) {
        let path = parent.join(component);
        return Vec::from_iter(path.exists().then_some(path));
    }
    let Ok(pattern) = Pattern::new(component) else {
        return Vec::new();
    };
    let Ok(entries) = parent.read_dir() else {
        return vec![parent.to_owned()];
    };
    let options = MatchOptions {
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    let mut matches = Vec::new();
    for entry in entries.flatten() {
        let name = words::file_name(entry.file_name().as_bytes());
        if pattern.matches_with(&name, options) {
            matches.push(entry.path());
        }
    }
    matches
}

/// Returns the files below a folder. Anything other than a folder stands for itself.
fn expand_folder(root: &FoundFile, hidden: Hidden) -> Vec<FoundFile> {
    if !root.path.is_dir() {
        return vec![root.clone()];
    }
    let mut files = Vec::new();
    for path in walk(&root.path, hidden) {
        let is_listed_folder = path.is_dir() && path.read_dir().is_ok();
        if !is_listed_folder {
            let below_root = relative_name(&path, &root.path);
            let name = match root.name.as_str() {
                "" => below_root,
                root_name => format!("{}/{below_root}", root_name.trim_end_matches('/')),
            };
            files.push(FoundFile { name, path });
        }
    }
    files
}

/// Returns a folder with the regular files and folders below it, and whatever could not be listed.
fn walk(root: &Path, hidden: Hidden) -> Vec<PathBuf> {
    let entries = WalkDir::new(root).follow_links(true).into_iter();
    let mut paths = Vec::new();
    for entry in entries.filter_entry(|entry| belongs(entry, hidden)) {
        match entry {
            Ok(entry) if entry.file_type().is_file() || entry.file_type().is_dir() => {
                paths.push(entry.into_path());
            }
            Ok(_) => {}
            // A link to a folder above it holds nothing new.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => paths.extend(error.path().map(Path::to_owned)),
        }
    }
    paths
}

/// Returns whether a file or folder counts as part of the folder above it.
fn belongs(entry: &DirEntry, hidden: Hidden) -> bool {
    let is_hidden = entry.depth() > 0 && entry.file_name().as_bytes().starts_with(b".");
    if is_hidden && hidden == Hidden::Skipped {
        return false;
    }
    // A store among the data would change the key with every run.
    !(entry.file_type().is_dir() && Store::is_at(entry.path()))
}

fn relative_name(path: &Path, base: &Path) -> String {
    let relative = path.strip_prefix(base).unwrap_or(path);
    words::file_name(relative.as_os_str().as_bytes())
}
