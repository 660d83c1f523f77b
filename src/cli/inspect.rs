use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use pipe_contract::{Error, OnPath, Outcome, Result, words};
use pipe_query::Rows;
use serde_json::{Value, json};

use super::options::{Places, Which};
use crate::screen;

const WIDEST_CELL: usize = 60;

/// Show a step's files and tables, or one Parquet file; or query them with SQL
#[derive(Args)]
#[command(override_usage = "pipe inspect [OPTIONS] <PIPELINE> <STEP>\n       pipe inspect [OPTIONS] <FILE.parquet>")]
pub struct Inspect {
    #[command(flatten)]
    which: Which,
    step: Option<String>,
    /// A query; each table is named by its file's stem
    #[arg(long, value_name = "QUERY")]
    sql: Option<String>,
    /// CSV holds rows only: the query's, or the first of the one main table
    #[arg(long, default_value = "table")]
    format: Format,
    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// How many first rows to show without --sql
    #[arg(long, value_name = "N", default_value = "5")]
    rows: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

/// What is being looked at.
struct Subject {
    folder: PathBuf,
    /// Paths below the folder.
    files: Vec<String>,
    outcome: Option<Outcome>,
    tables: BTreeMap<String, PathBuf>,
}

impl Inspect {
    pub fn run(self, places: &Places) -> Result<()> {
        let subject = match &self.step {
            Some(step) => self.find_step(places, step)?,
            None => Subject::of_file(Path::new(&self.which.pipeline))?,
        };
        let format = if self.json { Format::Json } else { self.format };
        if subject.tables.is_empty() && (self.sql.is_some() || format == Format::Csv) {
            return Err(Error::usage("this step has no tables").remedy("without --sql and CSV, it lists its files"));
        }
        let rows = match (&self.sql, format) {
            (Some(sql), _) => pipe_query::query(&subject.tables, sql)?,
            (None, Format::Csv) => {
                let main = subject.tables.get("train").or(subject.tables.values().next()).expect("there are tables");
                pipe_query::summarise(main, self.rows)?.head
            }
            (None, Format::Json) => return screen::json(&subject.to_json(self.rows)?),
            (None, Format::Table) => return subject.show(self.rows),
        };
        match format {
            Format::Table => screen::data(screen::table(&rows.columns, &rows.values, 10 * WIDEST_CELL)),
            Format::Csv => screen::data(screen::csv(&rows.columns, &rows.values)),
            Format::Json => screen::json(&objects(&rows)),
        }
    }

    fn find_step(&self, places: &Places, step: &str) -> Result<Subject> {
        let store = places.store()?;
        let (folder, record) = super::path::locate(&self.which.load(&store)?, &store, step)?;
        let files: Vec<String> = match &record {
            Some(record) => record.files.names().map(str::to_owned).collect(),
            None => fs::read_dir(&folder)
                .reading(&folder)?
                .flatten()
                .map(|entry| entry.file_name().to_string_lossy().into())
                .collect(),
        };
        let tables = record.as_ref().map(|record| record.files.filter(|name| name.ends_with(".parquet")));
        if let Some(damage) = tables.and_then(|tables| tables.damage(&folder, true).next()) {
            return Err(Error::usage(damage).remedy("`pipe verify` and then `pipe run` rebuild it"));
        }
        let tables = files
            .iter()
            .filter_map(|name| Some((name.strip_suffix(".parquet")?.to_owned(), folder.join(name))))
            .collect();
        Ok(Subject { folder, files, outcome: record.map(|record| record.outcome), tables })
    }
}

impl Subject {
    fn of_file(path: &Path) -> Result<Self> {
        if !path.is_file() && path.extension().is_none_or(|extension| extension != "parquet") {
            return Err(Error::usage("name a step after the pipeline, or give a Parquet file")
                .remedy("pipe inspect demo corpus"));
        }
        let whole = fs::canonicalize(path).reading(path)?;
        let tables = [(path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), whole.clone())].into();
        Ok(Self { folder: whole, files: Vec::new(), outcome: None, tables })
    }

    fn sizes(&self) -> impl Iterator<Item = (&str, u64)> {
        self.files.iter().map(|name| (name.as_str(), fs::metadata(self.folder.join(name)).map_or(0, |file| file.len())))
    }

    fn to_json(&self, head: u32) -> Result<Value> {
        let table = |(name, path): (&String, &PathBuf)| {
            let summary = pipe_query::summarise(path, head)?;
            Ok((
                name.clone(),
                json!({"rows": summary.count, "columns": objects(&summary.schema), "head": objects(&summary.head)}),
            ))
        };
        Ok(json!({
            "path": self.folder.display().to_string(),
            "metrics": self.outcome.as_ref().map(|outcome| &outcome.metrics),
            "files": self.sizes().collect::<Value>(),
            "tables": self.tables.iter().map(table).collect::<Result<Value>>()?,
        }))
    }

    fn show(&self, head: u32) -> Result<()> {
        let mut parts = vec![self.folder.display().to_string()];
        if let Some(outcome) = &self.outcome {
            parts[0] += &format!("\n{}", words::printable(&outcome.summary));
        }
        let files: Vec<_> = self.sizes().map(|(name, bytes)| vec![name.into(), words::size(bytes).into()]).collect();
        parts.extend((!files.is_empty()).then(|| screen::table(&["file", "size"], &files, WIDEST_CELL)));
        for (name, path) in &self.tables {
            let summary = pipe_query::summarise(path, head)?;
            let schema = screen::table(&summary.schema.columns, &summary.schema.values, WIDEST_CELL);
            parts.push(format!(
                "{}: {} (texts and lists by length)\n{schema}",
                words::printable(name),
                words::count(summary.count, "row")
            ));
            parts.extend(
                (summary.count > 0).then(|| screen::table(&summary.head.columns, &summary.head.values, WIDEST_CELL)),
            );
        }
        screen::data(parts.join("\n\n"))
    }
}

fn objects(rows: &Rows) -> Value {
    rows.values.iter().map(|row| rows.columns.iter().cloned().zip(row.iter().cloned()).collect::<Value>()).collect()
}
