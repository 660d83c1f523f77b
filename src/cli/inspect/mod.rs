mod lineage;
mod statistics;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use pipe_contract::Outcome;
use pipe_messages::{Error, OnPath, Result, words};
use pipe_query::Rows;
use serde_json::{Value, json};

use super::options::{Member, Places, Which};
use crate::screen;
use lineage::Trail;
use statistics::Statistics;

const WIDEST_CELL: usize = 60;

/// Show a step's files and tables, or one Parquet file; query them with SQL; trace rows to your files
#[derive(Args)]
#[command(
    override_usage = "pipe inspect [OPTIONS] <PIPELINE> <STEP>\n       pipe inspect [OPTIONS] <FILE.parquet>"
)]
pub struct Inspect {
    #[command(flatten)]
    which: Which,
    /// The step whose files to show; a Parquet file in place of PIPELINE needs none
    step: Option<String>,
    #[command(flatten)]
    member: Member,
    /// A query; each table is named by its file's stem
    #[arg(long, value_name = "QUERY")]
    sql: Option<String>,
    /// List the rows that this update of a training learns from, with their files and lines
    #[arg(long, value_name = "N", requires = "step", conflicts_with_all = ["sql", "row"])]
    update: Option<u64>,
    /// Show the row with this id, with its file and line
    #[arg(long, value_name = "ID", requires = "step", conflicts_with = "sql")]
    row: Option<u32>,
    /// The table that --row and CSV take rows from [default: train, or else the first]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["sql", "update"])]
    table: Option<String>,
    /// CSV holds rows only: the query's, or the first of one table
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
        let Some(step) = &self.step else {
            return self.show(&Subject::of_file(Path::new(&self.which.pipeline))?, None);
        };
        let store = places.store()?;
        let pipeline = self.member.of(&self.which.load(&store)?)?;
        let trail = Trail {
            pipeline: &pipeline,
            store: &store,
            step: &pipeline.steps[pipeline.position(step)?],
        };
        // A row of a training's metrics is an update.
        if let Some(update) = self.update.or(self
            .row
            .filter(|_| trail.step.kind.name == "train")
            .map(u64::from))
        {
            return self.print(&trail.rows_of_update(update)?);
        }
        self.show(&Subject::of_step(trail)?, Some(trail))
    }

    fn format(&self) -> Format {
        if self.json { Format::Json } else { self.format }
    }

    fn show(&self, subject: &Subject, trail: Option<Trail>) -> Result<()> {
        let wants_rows = self.sql.is_some() || self.row.is_some() || self.format() == Format::Csv;
        if wants_rows && subject.tables.is_empty() {
            return Err(Error::usage("this step has no tables")
                .remedy("without --sql and CSV, it lists its files"));
        }
        let statistics = || trail.map_or(Ok(None), Statistics::of);
        match (&self.sql, trail.zip(self.row), self.format()) {
            (Some(sql), ..) => self.print(&pipe_query::query(&subject.tables, sql)?),
            (_, Some((trail, id)), _) => {
                self.print(&trail.row(subject, self.table(subject)?, id)?)
            }
            (.., Format::Csv) => self.print(
                &pipe_query::summarise(&subject.tables[self.table(subject)?], self.rows)?.head,
            ),
            (.., Format::Json) => screen::json(&subject.to_json(self.rows, statistics()?)?),
            (.., Format::Table) => subject.show(self.rows, statistics()?),
        }
    }

    fn table<'a>(&self, subject: &'a Subject) -> Result<&'a str> {
        let wanted = self.table.as_deref().unwrap_or("train");
        let mut names = subject.tables.keys();
        let found = names
            .clone()
            .find(|name| *name == wanted)
            .or(names.next().filter(|_| self.table.is_none()));
        found.map(String::as_str).ok_or_else(|| {
            Error::usage(format!("there is no table `{wanted}`"))
                .remedy(words::suggest(wanted, subject.tables.keys()))
        })
    }

    fn print(&self, rows: &Rows) -> Result<()> {
        match self.format() {
            Format::Table => {
                screen::data(screen::table(&rows.columns, &rows.values, 10 * WIDEST_CELL))
            }
            Format::Csv => screen::data(screen::csv(&rows.columns, &rows.values)),
            Format::Json => screen::json(&objects(rows)),
        }
    }
}

impl Subject {
    fn of_step(trail: Trail) -> Result<Self> {
        let (folder, record) = super::path::locate(trail.pipeline, trail.store, &trail.step.name)?;
        let files: Vec<String> = match &record {
            Some(record) => record.files.names().map(str::to_owned).collect(),
            None => fs::read_dir(&folder)
                .reading(&folder)?
                .flatten()
                .map(|entry| entry.file_name().to_string_lossy().into())
                .collect(),
        };
        let tables = record
            .as_ref()
            .map(|record| record.files.filter(|name| name.ends_with(".parquet")));
        if let Some(damage) = tables.and_then(|tables| tables.damage(&folder, true).next()) {
            return Err(Error::usage(damage).remedy("`pipe verify` and then `pipe run` rebuild it"));
        }
        let tables = files
            .iter()
            .filter_map(|name| Some((name.strip_suffix(".parquet")?.to_owned(), folder.join(name))))
            .collect();
        Ok(Self {
            folder,
            files,
            outcome: record.map(|record| record.outcome),
            tables,
        })
    }

    fn of_file(path: &Path) -> Result<Self> {
        if !path.is_file()
            && path
                .extension()
                .is_none_or(|extension| extension != "parquet")
        {
            return Err(
                Error::usage("name a step after the pipeline, or give a Parquet file")
                    .remedy("pipe inspect demo corpus"),
            );
        }
        let whole = fs::canonicalize(path).reading(path)?;
        let tables = [(
            path.file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            whole.clone(),
        )]
        .into();
        Ok(Self {
            folder: whole,
            files: Vec::new(),
            outcome: None,
            tables,
        })
    }

    fn sizes(&self) -> impl Iterator<Item = (&str, u64)> {
        self.files.iter().map(|name| {
            (
                name.as_str(),
                fs::metadata(self.folder.join(name)).map_or(0, |file| file.len()),
            )
        })
    }

    fn to_json(&self, head: u32, statistics: Option<Statistics>) -> Result<Value> {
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
            "statistics": statistics.map(|statistics| statistics.json),
            "tables": self.tables.iter().map(table).collect::<Result<Value>>()?,
        }))
    }

    fn show(&self, head: u32, statistics: Option<Statistics>) -> Result<()> {
        let mut parts = vec![self.folder.display().to_string()];
        if let Some(outcome) = &self.outcome {
            parts[0] += &format!("\n{}", words::printable(&outcome.summary));
        }
        let files: Vec<_> = self
            .sizes()
            .map(|(name, bytes)| vec![name.into(), words::size(bytes).into()])
            .collect();
        parts.extend(
            (!files.is_empty()).then(|| screen::table(&["file", "size"], &files, WIDEST_CELL)),
        );
        parts.extend(statistics.map(|statistics| statistics.text));
        for (name, path) in &self.tables {
            let summary = pipe_query::summarise(path, head)?;
            let schema =
                screen::table(&summary.schema.columns, &summary.schema.values, WIDEST_CELL);
            parts.push(format!(
                "{}: {} (texts and lists by length)\n{schema}",
                words::printable(name),
                words::count(summary.count, "row")
            ));
            parts.extend(
                (summary.count > 0).then(|| {
                    screen::table(&summary.head.columns, &summary.head.values, WIDEST_CELL)
                }),
            );
        }
        screen::data(parts.join("\n\n"))
    }
}

fn objects(rows: &Rows) -> Value {
    rows.values
        .iter()
        .map(|row| {
            rows.columns
                .iter()
                .cloned()
                .zip(row.iter().cloned())
                .collect::<Value>()
        })
        .collect()
}
