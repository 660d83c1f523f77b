//! The files that a name, a folder or a pattern stands for.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use walkdir::{DirEntry, WalkDir};

#[derive(Clone)]
pub struct FoundFile {
    /// As the pipeline would write it.
    pub name: String,
    pub path: PathBuf,
}

/// In the order of their names. What cannot be found or listed is returned as it is, and fails when it is read.
pub fn find_files(folder: &Path, written: &str) -> Vec<FoundFile> {
    let itself = FoundFile {
        name: written.to_owned(),
        path: folder.join(written),
    };
    let roots = if itself.path.exists() {
        vec![itself.clone()]
    } else {
        matches(folder, written)
    };
    let mut found: Vec<_> = roots.iter().flat_map(below).collect();
    found.sort_by(|one, other| one.name.cmp(&other.name));
    // `**` matches both a folder and what is in it.
    found.dedup_by(|one, other| one.name == other.name);
    if found.is_empty() {
        vec![itself]
    } else {
        found
    }
}

fn matches(folder: &Path, written: &str) -> Vec<FoundFile> {
    let first_wildcard = written.find(['*', '?', '[']).unwrap_or(written.len());
    let (fixed, pattern) = written.split_at(
        written[..first_wildcard]
            .rfind('/')
            .map_or(0, |slash| slash + 1),
    );
    let Ok(base) = folder.join(fixed).join(".").canonicalize() else {
        return Vec::new();
    };
    let pattern = format!("{}/{pattern}", Pattern::escape(&base.to_string_lossy()));
    let paths = glob::glob_with(
        &pattern,
        MatchOptions {
            require_literal_leading_dot: true,
            ..MatchOptions::new()
        },
    );
    let found = |path: PathBuf| FoundFile {
        name: format!("{fixed}{}", relative(&path, &base)),
        path,
    };
    paths
        .into_iter()
        .flatten()
        .map(|path| found(path.unwrap_or_else(|error| error.path().to_owned())))
        .collect()
}

fn below(root: &FoundFile) -> Vec<FoundFile> {
    if !root.path.is_dir() {
        return vec![root.clone()];
    }
    let is_wanted = |entry: &DirEntry| {
        let is_hidden = entry.depth() > 0 && entry.file_name().to_string_lossy().starts_with('.');
        // A store among the data would change the key with every run.
        !is_hidden && !entry.path().join("store.json").exists()
    };
    let entries = WalkDir::new(&root.path)
        .follow_links(true)
        .into_iter()
        .filter_entry(is_wanted);
    let paths = entries.filter_map(|entry| match entry {
        Ok(entry) => entry.file_type().is_file().then(|| entry.into_path()),
        Err(error) => error
            .path()
            .filter(|_| error.loop_ancestor().is_none())
            .map(Path::to_owned),
    });
    let name = |path: &Path| {
        format!(
            "{}/{}",
            root.name.trim_end_matches('/'),
            relative(path, &root.path)
        )
    };
    paths
        .map(|path| FoundFile {
            name: name(&path),
            path,
        })
        .collect()
}

fn relative(path: &Path, base: &Path) -> String {
    path.strip_prefix(base)
        .unwrap_or(path)
        .to_string_lossy()
        .into_owned()
}
