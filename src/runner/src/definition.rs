//! A pipeline's settings as one tree, with the place where each was written.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use pipe_messages::{Error, Result, words};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    /// A file, or a `--set`.
    pub source: String,
    pub line: Option<usize>,
    /// What paths written there are relative to.
    pub folder: PathBuf,
}

impl Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.source)?;
        self.line
            .map_or(Ok(()), |line| write!(formatter, ":{line}"))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Definition {
    pub tables: Map<String, Value>,
    /// By dotted path.
    pub origins: BTreeMap<String, Origin>,
}

impl Definition {
    /// Tables merge, `false` removes a table, and anything else replaces.
    pub fn overlay(&mut self, later: Self) -> Result<()> {
        let absent = |(name, value): &(&String, &Value)| {
            **value == false && !self.tables.contains_key(*name)
        };
        if let Some((name, _)) = later.tables.iter().find(absent) {
            let steps = self.tables.keys().filter(|name| *name != "pipeline");
            return Err(later
                .error(name, "there is no such step to remove")
                .remedy(words::suggest(name, steps)));
        }
        merge(&mut self.tables, later.tables);
        self.origins.extend(later.origins);
        Ok(())
    }

    /// Where the setting at a dotted path was written, or else the nearest table around it.
    pub fn origin(&self, path: &str) -> Option<&Origin> {
        let ends = path.rmatch_indices(['.', '[']).map(|(end, _)| end);
        [path.len()]
            .into_iter()
            .chain(ends)
            .find_map(|end| self.origins.get(&path[..end]))
    }

    pub fn error(&self, path: &str, problem: impl Display) -> Error {
        self.place(path, Error::usage(problem))
    }

    /// Says which setting an error is about, and where that was written.
    pub fn place(&self, path: &str, error: Error) -> Error {
        let error = error.within(words::printable(path));
        match self.origin(path) {
            Some(origin) => error.within(origin),
            None => error,
        }
    }

    pub fn change_folders(&mut self, change: impl Fn(&Path) -> PathBuf) {
        self.origins
            .values_mut()
            .for_each(|origin| origin.folder = change(&origin.folder));
    }
}

fn merge(earlier: &mut Map<String, Value>, later: Map<String, Value>) {
    for (name, value) in later {
        match (earlier.get_mut(&name), value) {
            (Some(Value::Object(table)), Value::Object(more)) => merge(table, more),
            (Some(Value::Object(_)), Value::Bool(false)) => drop(earlier.remove(&name)),
            (_, value) => drop(earlier.insert(name, value)),
        }
    }
}
