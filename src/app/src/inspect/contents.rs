//! Lists the files and tables of a step, a pipeline or one Parquet file, and queries the tables.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use pipe_contract::Outcome;
use pipe_messages::{Error, OnPath, Result, words};
use pipe_query::{Rows, Summary};
use pipe_runner::Pipeline;
use pipe_store::Store;

use crate::results::{Located, StepResults};

/// The ending of the files that are tables.
const PARQUET: &str = ".parquet";
/// The table that is meant if the user names none.
const DEFAULT_TABLE: &str = "train";

/// What a step's folder, a pipeline or a Parquet file holds.
pub struct Contents {
    /// The step's folder, or the Parquet file.
    pub path: PathBuf,
    /// The files in a step's folder.
    pub files: Vec<FileEntry>,
    /// What the step recorded, if it has finished.
    pub outcome: Option<Outcome>,
    /// The path of each table, by its name, which is its file's name without the extension.
    tables: BTreeMap<String, PathBuf>,
}

/// One file of a step's output.
pub struct FileEntry {
    /// Its path in the step's folder.
    pub name: String,
    pub bytes: u64,
}

impl Contents {
    /// Lists a step's output.
    pub fn of_step(located: Located) -> Result<Self> {
        let folder = located.path;
        let names = match &located.record {
            Some(record) => record.files.names().map(str::to_owned).collect(),
            None => file_names(&folder)?,
        };
        let mut files = Vec::new();
        let mut tables = BTreeMap::new();
        for name in names {
            let path = folder.join(&name);
            let bytes = fs::metadata(&path).map_or(0, |metadata| metadata.len());
            if let Some(table) = name.strip_suffix(PARQUET) {
                tables.insert(table.to_owned(), path);
            }
            files.push(FileEntry { name, bytes });
        }
        Ok(Self {
            path: folder,
            files,
            outcome: located.record.map(|record| record.outcome),
            tables,
        })
    }

    /// Lists the tables of all steps that have any, each named `STEP_TABLE`. Those that `sql`
    /// mentions are hashed again.
    pub fn of_pipeline(pipeline: &Pipeline, store: &Store, sql: &str) -> Result<Self> {
        let mut all = Self {
            path: store.root().to_owned(),
            files: Vec::new(),
            outcome: None,
            tables: BTreeMap::new(),
        };
        for result in StepResults::of(pipeline, store, None)?.all() {
            let Some(folder) = result.folder.clone() else {
                continue;
            };
            let located = Located {
                path: folder,
                record: result.record.clone(),
            };
            let full_name = |table: &str| format!("{}_{table}", result.step.name).replace('-', "_");
            let is_mentioned = |file: &str| {
                let table = file.strip_suffix(PARQUET);
                table.is_some_and(|table| sql.contains(&full_name(table)))
            };
            located.require_intact(is_mentioned, store)?;
            for (table, path) in Self::of_step(located)?.tables {
                all.tables.insert(full_name(&table), path);
            }
        }
        if all.tables.is_empty() {
            let problem = format!("{} has no tables with these settings", pipeline.name());
            return Err(Error::usage(problem).remedy("run it first"));
        }
        Ok(all)
    }

    /// Returns the name and the file of each table.
    pub fn table_files(&self) -> Rows {
        let row = |(name, path): (&String, &PathBuf)| {
            vec![name.as_str().into(), path.display().to_string().into()]
        };
        Rows {
            columns: vec!["table".to_owned(), "path".to_owned()],
            values: self.tables.iter().map(row).collect(),
        }
    }

    /// Returns whether the user means a Parquet file by this name, and not a pipeline.
    pub fn is_table_file(name: &str) -> bool {
        let is_other_file = Path::new(name).is_file() && !pipe_runner::is_pipeline_file(name);
        name.ends_with(PARQUET) || is_other_file
    }

    /// Takes one Parquet file as the only table.
    pub fn of_file(path: &Path) -> Result<Self> {
        let absolute = fs::canonicalize(path).reading(path)?;
        pipe_formats::check_parquet_depth(&absolute)?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        Ok(Self {
            path: absolute.clone(),
            files: Vec::new(),
            outcome: None,
            tables: BTreeMap::from([(name.into_owned(), absolute)]),
        })
    }

    /// Runs an SQL query over the tables.
    pub fn query(&self, sql: &str) -> Result<Rows> {
        self.require_tables()?;
        pipe_query::query(&self.tables, sql)
    }

    /// Returns the name of the table `wanted`. By default that is `train`, or else the first table.
    pub fn table_name(&self, wanted: Option<&str>) -> Result<&str> {
        self.require_tables()?;
        let name = wanted.unwrap_or(DEFAULT_TABLE);
        let mut found = self.tables.get_key_value(name);
        if wanted.is_none() {
            found = found.or(self.tables.first_key_value());
        }
        match found {
            Some((name, _)) => Ok(name),
            None => Err(Error::usage(format!("there is no table `{name}`"))
                .remedy(words::suggest(name, self.tables.keys()))),
        }
    }

    /// Returns the first `count` rows of the table that [`Self::table_name`] chooses.
    pub fn first_rows(&self, table: Option<&str>, count: u32) -> Result<Rows> {
        let path = &self.tables[self.table_name(table)?];
        Ok(pipe_query::summarise(path, count)?.head)
    }

    /// Returns a summary of each table, with its first `head_rows` rows, by the table's name.
    pub fn summaries(&self, head_rows: u32) -> Result<BTreeMap<&str, Summary>> {
        let mut summaries = BTreeMap::new();
        for (name, path) in &self.tables {
            summaries.insert(name.as_str(), pipe_query::summarise(path, head_rows)?);
        }
        Ok(summaries)
    }

    fn require_tables(&self) -> Result<()> {
        if self.tables.is_empty() {
            return Err(Error::usage("this step has no tables")
                .remedy("without --sql and CSV, it lists its files"));
        }
        Ok(())
    }
}

fn file_names(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).reading(folder)?.flatten() {
        names.push(entry.file_name().to_string_lossy().into_owned());
    }
    Ok(names)
}
