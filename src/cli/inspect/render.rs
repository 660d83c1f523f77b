//! Writes what `pipe inspect` found as plain text or JSON.

use std::collections::BTreeMap;

use pipe_app::inspect::{Contents, FileEntry, Rows, SideStatistics, Statistics, Summary};
use pipe_messages::words;
use pipe_stages::insight::BatchStatistics;
use serde_json::{Map, Value, json};

use crate::screen;

/// A longer cell of an overview is cut, so that a row fits the screen.
const WIDEST_OVERVIEW_CELL: usize = 60;
/// Rows that the user asked for should show whole sentences.
const WIDEST_QUERY_CELL: usize = 600;
/// The length of the longest bar of a histogram, in characters.
const WIDEST_BAR: u64 = 40;

/// All that is shown of a step or a file when no rows are asked for.
pub struct Overview<'a> {
    pub contents: &'a Contents,
    pub statistics: Option<Statistics>,
    /// The summary of each table, by its name.
    pub tables: BTreeMap<&'a str, Summary>,
}

impl Overview<'_> {
    pub fn to_json(&self) -> Value {
        let contents = self.contents;
        let mut files = Map::new();
        for file in &contents.files {
            files.insert(file.name.clone(), file.bytes.into());
        }
        let mut tables = Map::new();
        for (name, summary) in &self.tables {
            let table = json!({
                "rows": summary.count,
                "columns": summary.schema.to_json(),
                "head": summary.head.to_json(),
            });
            tables.insert((*name).to_owned(), table);
        }
        json!({
            "path": contents.path.display().to_string(),
            "metrics": contents.outcome.as_ref().map(|outcome| &outcome.metrics),
            "files": files,
            "statistics": self.statistics,
            "tables": tables,
        })
    }

    pub fn to_text(&self) -> String {
        let contents = self.contents;
        let mut heading = contents.path.display().to_string();
        if let Some(outcome) = &contents.outcome {
            heading += &format!("\n{}", words::printable(&outcome.summary));
        }
        let mut blocks = vec![heading];
        if !contents.files.is_empty() {
            blocks.push(file_table(&contents.files));
        }
        match &self.statistics {
            Some(Statistics::Batches(batches)) => blocks.push(batch_statistics(batches)),
            Some(Statistics::Subwords { sides }) => blocks.push(subword_table(sides)),
            None => {}
        }
        for (name, summary) in &self.tables {
            blocks.push(table_schema(name, summary));
            if summary.count > 0 {
                blocks.push(narrow_table(&summary.head));
            }
        }
        blocks.join("\n\n")
    }
}

/// Returns rows in aligned columns that are wide enough for whole sentences.
pub fn wide_table(rows: &Rows) -> String {
    screen::table(&rows.columns, &rows.values, WIDEST_QUERY_CELL)
}

fn narrow_table(rows: &Rows) -> String {
    screen::table(&rows.columns, &rows.values, WIDEST_OVERVIEW_CELL)
}

fn file_table(files: &[FileEntry]) -> String {
    let mut rows = Vec::new();
    for file in files {
        rows.push(vec![json!(file.name), json!(words::size(file.bytes))]);
    }
    screen::table(&["file", "size"], &rows, WIDEST_OVERVIEW_CELL)
}

fn table_schema(name: &str, summary: &Summary) -> String {
    let name = words::printable(name);
    let rows = words::count(summary.count, "row");
    let columns = narrow_table(&summary.schema);
    format!("{name}: {rows} (texts and lists by length)\n{columns}")
}

fn batch_statistics(statistics: &BatchStatistics) -> String {
    let bins = &statistics.lengths;
    let totals = bins.iter().map(|bin| bin.sources + bin.targets);
    let fullest = totals.max().unwrap_or(0).max(1);
    let mut rows = Vec::new();
    for bin in bins {
        let bar_length = (WIDEST_BAR * (bin.sources + bin.targets)).div_ceil(fullest);
        rows.push(vec![
            json!(format!("{} to {}", bin.from, bin.to)),
            json!(bin.sources),
            json!(bin.targets),
            json!("#".repeat(bar_length as usize)),
        ]);
    }
    let columns = ["length", "sources", "targets", ""];
    let histogram = screen::table(&columns, &rows, WIDEST_BAR as usize);
    let updates = words::count(statistics.updates_per_epoch, "update");
    let padding = 100.0 * statistics.padding_share;
    format!("{updates} an epoch, {padding:.1}% padding\n{histogram}")
}

fn subword_table(sides: &[SideStatistics]) -> String {
    let mut rows = Vec::new();
    for side in sides {
        rows.push(vec![
            json!(side.side),
            json!(side.language),
            json!(side.words),
            json!(side.subwords),
            json!(side.subwords_per_word),
        ]);
    }
    let columns = ["side", "language", "words", "subwords", "subwords_per_word"];
    screen::table(&columns, &rows, WIDEST_OVERVIEW_CELL)
}
