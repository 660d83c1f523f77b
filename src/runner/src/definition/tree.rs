//! A pipeline's settings as one tree, with the place where each was written.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use pipe_messages::{Error, Result, SettingError, words};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The name of the table that describes the pipeline itself, and is no step.
pub const HEADER_TABLE: &str = "pipeline";

/// The name of the table that holds a pipeline's variants, and is no step.
pub const VARIANTS_TABLE: &str = "variants";

/// The place where a setting was written.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    /// The name of a file, or a `--set` with its argument.
    pub source: String,
    /// The line in the file. It is unset for a `--set`.
    pub line: Option<usize>,
    /// The folder at which relative paths start if they were written there.
    pub folder: PathBuf,
}

impl Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}:{line}", self.source),
            None => write!(formatter, "{}", self.source),
        }
    }
}

/// The settings of a pipeline file, of a `--set`, or of several of those merged.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Definition {
    /// The top-level tables, by name. Most are steps.
    pub tables: Map<String, Value>,
    /// Where each table and setting was written, by a dotted path such as `train.model.heads`.
    pub origins: BTreeMap<String, Origin>,
    /// The names of the steps that were imported from another pipeline.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub borrowed: BTreeSet<String>,
}

impl Definition {
    /// Applies later settings over these. Tables merge, `false` removes a table, and any other
    /// value replaces the earlier one.
    pub fn overlay(&mut self, later: Self) -> Result<()> {
        for (name, value) in &later.tables {
            let removes_table = *value == Value::Bool(false);
            if removes_table && !self.tables.contains_key(name) {
                let steps = self.tables.keys().filter(|name| *name != HEADER_TABLE);
                let error = later.error(name, "there is no such step to remove");
                return Err(error.remedy(words::suggest(name, steps)));
            }
        }
        self.merge_tables(later.tables);
        self.origins.extend(later.origins);
        self.borrowed.extend(later.borrowed);
        Ok(())
    }

    /// Does what [`Self::overlay`] does to the tables alone, without any check.
    pub fn merge_tables(&mut self, later: Map<String, Value>) {
        merge(&mut self.tables, later);
    }

    /// Removes one setting of the `[pipeline]` table, if it is there.
    pub fn remove_from_header(&mut self, setting: &str) {
        if let Some(Value::Object(header)) = self.tables.get_mut(HEADER_TABLE) {
            header.remove(setting);
        }
    }

    /// Returns where the setting at a dotted path was written. If it was not, this is where the
    /// nearest table or array around it was.
    pub fn origin(&self, path: &str) -> Option<&Origin> {
        let mut path = path;
        loop {
            if let Some(origin) = self.origins.get(path) {
                return Some(origin);
            }
            let parent_end = path.rfind(['.', '['])?;
            path = &path[..parent_end];
        }
    }

    /// Returns the folder at which a relative path starts if the setting at `path` holds it.
    pub fn folder_of(&self, path: &str) -> PathBuf {
        match self.origin(path) {
            Some(origin) => origin.folder.clone(),
            None => PathBuf::new(),
        }
    }

    /// Replaces the folder of every origin.
    pub fn change_folders(&mut self, change: impl Fn(&Path) -> PathBuf) {
        for origin in self.origins.values_mut() {
            origin.folder = change(&origin.folder);
        }
    }

    /// Returns an error for a mistake in the setting at a dotted path.
    pub fn error(&self, path: &str, problem: impl Display) -> Error {
        self.locate(path, Error::usage(problem))
    }

    /// Returns the error for a mistake that was found in one of the settings below `table`.
    pub fn setting_error(&self, table: &str, mistake: SettingError) -> Error {
        let mut parts = vec![table.to_owned()];
        parts.extend(mistake.path);
        parts.retain(|part| !part.is_empty());
        let mut error = self.error(&parts.join("."), words::printable(&mistake.problem));
        error.remedy = mistake.remedy;
        error
    }

    /// Prefixes an error with the setting that it is about, and with where that was written.
    pub fn locate(&self, path: &str, error: Error) -> Error {
        let error = error.within(words::printable(path));
        match self.origin(path) {
            Some(origin) => error.within(origin),
            None => error,
        }
    }
}

fn merge(earlier: &mut Map<String, Value>, later: Map<String, Value>) {
    for (name, value) in later {
        match (earlier.get_mut(&name), value) {
            (Some(Value::Object(earlier_table)), Value::Object(later_table)) => {
                merge(earlier_table, later_table);
            }
            (Some(Value::Object(_)), Value::Bool(false)) => {
                earlier.remove(&name);
            }
            (_, value) => {
                earlier.insert(name, value);
            }
        }
    }
}
