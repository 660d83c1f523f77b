//! Where the text of a pipeline comes from: a file, or the program itself.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use pipe_messages::{OnPath, Result};
use pipe_store::Store;

use crate::definition::{Definition, parse_file};
use crate::pipeline::{Identity, portable_path, project_folder};

/// The folder, below the working one, whose pipelines can be called by name.
const LOCAL_FOLDER: &str = "pipelines";

/// The name and the TOML text of each built-in pipeline.
pub type BuiltIns = &'static [(&'static str, &'static str)];

/// The place that holds a pipeline's text.
#[derive(Clone)]
pub enum Source {
    /// One of the user's files.
    File(PathBuf),
    /// A pipeline that is compiled into the program.
    BuiltIn {
        name: &'static str,
        text: &'static str,
    },
}

impl Source {
    /// Returns every pipeline that can be called by name. A local one hides the built-in one of
    /// the same name.
    pub fn all_named(built_in: BuiltIns) -> BTreeMap<String, Self> {
        let mut sources = BTreeMap::new();
        for &(name, text) in built_in {
            sources.insert(name.to_owned(), Self::BuiltIn { name, text });
        }
        if let Ok(entries) = fs::read_dir(LOCAL_FOLDER) {
            for entry in entries.flatten() {
                let path = entry.path();
                if path.extension() == Some("toml".as_ref()) {
                    sources.insert(stem(&path), Self::File(path));
                }
            }
        }
        sources
    }

    /// Returns the pipelines that `wanted` could mean, in order of preference.
    ///
    /// `folder` is that of the file in which `wanted` was written, and is empty for the command
    /// line. A name is looked up there, then in `./pipelines`, and then among the built-in ones.
    pub fn candidates(wanted: &str, folder: &Path, built_in: BuiltIns) -> Vec<Self> {
        let mut paths = Vec::new();
        if is_pipeline_file(wanted) {
            paths.push(folder.join(wanted));
        } else {
            let file_name = format!("{wanted}.toml");
            if !folder.as_os_str().is_empty() {
                paths.push(folder.join(&file_name));
            }
            paths.push(Path::new(LOCAL_FOLDER).join(file_name));
        }
        paths.retain(|path| path.is_file());

        let mut sources: Vec<Self> = paths.into_iter().map(Self::File).collect();
        if let Some(&(name, text)) = built_in.iter().find(|(name, _)| *name == wanted) {
            sources.push(Self::BuiltIn { name, text });
        }
        sources
    }

    /// Returns the file's path, unless the pipeline is built in.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::BuiltIn { .. } => None,
        }
    }

    /// Returns what messages call the source.
    pub fn label(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::BuiltIn { name, .. } => format!("built-in {name}"),
        }
    }

    /// Returns the folder at which relative paths in the pipeline start.
    pub fn folder(&self) -> &Path {
        match self.path().and_then(Path::parent) {
            Some(folder) if !folder.as_os_str().is_empty() => folder,
            _ => Path::new("."),
        }
    }

    /// Returns whether both are the same pipeline, even if two paths lead to it.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(a), Self::File(b)) => fs::canonicalize(a).ok() == fs::canonicalize(b).ok(),
            _ => self.label() == other.label(),
        }
    }

    /// Returns whether the same pipeline is among the `others`.
    pub fn is_among(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.is_same_as(self))
    }

    /// Reads the pipeline's own settings, without following its `extends`.
    pub fn parse(&self) -> Result<Definition> {
        let bytes = match self {
            Self::File(path) => fs::read(path).reading(path)?,
            Self::BuiltIn { text, .. } => text.as_bytes().to_vec(),
        };
        let folder = fs::canonicalize(self.folder()).reading(self.folder())?;
        parse_file(&bytes, &self.label(), &folder)
    }

    /// Returns the identity by which the store's history knows the pipeline.
    pub fn identity(&self, store: &Store) -> Result<Identity> {
        match self {
            Self::BuiltIn { name, .. } => Ok(Identity::new((*name).to_owned(), self.label())),
            Self::File(path) => {
                let absolute = fs::canonicalize(path).reading(path)?;
                let portable = portable_path(&absolute, &project_folder(store));
                Ok(Identity::new(stem(path), portable.display().to_string()))
            }
        }
    }
}

/// Returns whether `wanted` means a pipeline by its file, and not by its name.
pub fn is_pipeline_file(wanted: &str) -> bool {
    wanted.to_ascii_lowercase().ends_with(".toml")
}

fn stem(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default();
    stem.to_string_lossy().into_owned()
}
