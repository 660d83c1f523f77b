//! `pipe inspect` shows a step's files and tables, and queries them.

mod render;

use std::path::Path;

use clap::{Args, ValueEnum};
use pipe_app::inspect::{Contents, InspectedStep, Rows, Statistics};
use pipe_messages::Result;

use super::options::{Member, Places, Which};
use super::path::announce_snapshot;
use crate::screen;

/// Show the files and tables that a step or a whole pipeline made, or one Parquet file. You can query
/// the tables with SQL, and trace a row back to its line in your files
#[derive(Args)]
#[command(
    override_usage = "pipe inspect [OPTIONS] <PIPELINE> [STEP]\n       pipe inspect [OPTIONS] <FILE.parquet>"
)]
pub struct Inspect {
    #[command(flatten)]
    which: Which,
    /// The name of the step to inspect, such as `corpus`. Leave it out for the tables of all steps, or
    /// if you give a Parquet file in place of PIPELINE
    step: Option<String>,
    #[command(flatten)]
    member: Member,
    /// Run a query in the SQL of Polars, and print its rows. A step's `train.parquet` is the table
    /// `train`. Without STEP, it is STEP_TABLE, such as `corpus_train`
    #[arg(long, value_name = "QUERY")]
    sql: Option<String>,
    /// List the sentence pairs that update N of a `train` step learns from, with their files and
    /// lines
    #[arg(long, value_name = "N", requires = "step", conflicts_with_all = ["sql", "row"])]
    update: Option<u64>,
    /// Show the row that has this id, with the file and line that it came from
    #[arg(long, value_name = "ID", requires = "step", conflicts_with = "sql")]
    row: Option<u32>,
    /// The table that --row and --format csv take their rows from [default: train, or else the
    /// first table]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["sql", "update"])]
    table: Option<String>,
    /// The output's format. CSV holds only rows: those of the query, or else the first rows of one
    /// table
    #[arg(long, default_value = "table")]
    format: Format,
    /// Print one JSON document; short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// How many of each table's first rows to show. It does not limit a query
    #[arg(long, value_name = "N", default_value = "5")]
    rows: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

impl Inspect {
    pub fn run(self, places: &Places) -> Result<()> {
        if self.step.is_none() && Contents::is_table_file(&self.which.pipeline) {
            let contents = Contents::of_file(Path::new(&self.which.pipeline))?;
            return self.show(&contents, None);
        }
        let store = places.existing_store()?;
        let family = self.which.load(&store)?;
        let pipeline = self.member.of(&family)?;
        let Some(name) = &self.step else {
            let sql = self.sql.as_deref();
            let contents = Contents::of_pipeline(&pipeline, &store, sql.unwrap_or_default())?;
            return match sql {
                Some(sql) => self.print_rows(&contents.query(sql)?),
                None => self.print_rows(&contents.table_files()),
            };
        };
        let step = InspectedStep::new(&pipeline, &store, name)?;
        if let Some(update) = self.wanted_update(step) {
            return self.print_rows(&step.rows_of_update(update)?);
        }

        let located = step.locate()?;
        if located.is_snapshot() {
            announce_snapshot(name);
        }
        let contents = Contents::of_step(located)?;
        match self.row {
            Some(id) => {
                self.print_rows(&step.rows_with_id(&contents, self.table.as_deref(), id)?)
            }
            None => self.show(&contents, Some(step)),
        }
    }

    /// Returns the update whose rows the user asks for. A row of a training's table is an update
    /// too.
    fn wanted_update(&self, step: InspectedStep) -> Option<u64> {
        match self.row {
            Some(row) if step.is_training() => Some(row.into()),
            _ => self.update,
        }
    }

    fn format(&self) -> Format {
        if self.json { Format::Json } else { self.format }
    }

    /// Prints the rows of the query, or else an overview of `contents`.
    fn show(&self, contents: &Contents, step: Option<InspectedStep>) -> Result<()> {
        if let Some(sql) = &self.sql {
            return self.print_rows(&contents.query(sql)?);
        }
        if self.format() == Format::Csv {
            return self.print_rows(&contents.first_rows(self.table.as_deref(), self.rows)?);
        }
        let statistics = match step {
            Some(step) => Statistics::of(step)?,
            None => None,
        };
        let overview = render::Overview {
            contents,
            statistics,
            tables: contents.summaries(self.rows)?,
        };
        if self.format() == Format::Json {
            screen::json(&overview.to_json())
        } else {
            screen::data(overview.to_text())
        }
    }

    fn print_rows(&self, rows: &Rows) -> Result<()> {
        match self.format() {
            Format::Table => screen::data(render::wide_table(rows)),
            Format::Csv => screen::data(screen::csv(&rows.columns, &rows.values)),
            Format::Json => screen::json(&rows.to_json()),
        }
    }
}
