//! Writes each row into its split's table or into `dropped`, and reports what was dropped and why.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::mem;

use pipe_contract::{Job, Outcome};
use pipe_formats::{Fault, Row};
use pipe_messages::{Error, Result, words};
use pipe_tables::{Cell, TableWriter, schemas};
use pipe_text::grammar::Split;
use serde_json::json;

use super::alignment::Stretch;
use super::cleaner::DropReason;
use super::named_set::{NamedSet, split_name};

/// A training set that loses more than this share of its rows gets a warning. Cleaning rarely drops
/// so much of a set that was read as it was meant.
const SUSPICIOUS_SHARE: f64 = 0.2;

/// The misaligned stretches of a set beyond this many are only counted.
const MOST_STRETCH_WARNINGS: usize = 5;

/// Returns the name of the file that holds the table of `split`.
pub fn table_file(split: Split) -> String {
    format!("{}.parquet", split_name(split))
}

/// How many rows each split's table has.
pub struct KeptPairs {
    pub train: u64,
    pub dev: u64,
    pub test: u64,
}

/// How many rows were dropped, by the name of the reason. It is shown as `3 empty, 1 too_long`.
#[derive(Default)]
struct DropCounts(BTreeMap<&'static str, u64>);

impl DropCounts {
    fn add(&mut self, reason: &'static str, rows: u64) {
        *self.0.entry(reason).or_default() += rows;
    }

    fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

impl Display for DropCounts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (reason, rows)) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            write!(formatter, "{separator}{} {reason}", words::number(rows))?;
        }
        Ok(())
    }
}

/// Writes and counts the rows of one set after another.
pub struct RowWriter<'a> {
    job: &'a Job<'a>,
    dropped_table: TableWriter,
    /// The counts of all sets that have ended.
    dropped: DropCounts,
    dropped_from_set: DropCounts,
    kept_from_set: u64,
    misaligned: Vec<Stretch>,
}

impl<'a> RowWriter<'a> {
    /// Creates the table `dropped` in the job's output.
    pub fn create(job: &'a Job<'a>) -> Result<Self> {
        let path = job.output.join("dropped.parquet");
        Ok(Self {
            job,
            dropped_table: TableWriter::create(&path, schemas::DROPPED_PAIRS)?,
            dropped: DropCounts::default(),
            dropped_from_set: DropCounts::default(),
            kept_from_set: 0,
            misaligned: Vec::new(),
        })
    }

    /// Appends a row of `set` to `table`.
    pub fn keep_row(&mut self, table: &mut TableWriter, set: NamedSet, row: &Row) -> Result<()> {
        self.kept_from_set += 1;
        let [id, name, source, target, file, line] = leading_cells(table.rows(), set, row);
        // A table that has no column for the last cell leaves it out.
        let last = match set.split {
            Split::Train => Cell::Real(set.settings.weight),
            Split::Dev | Split::Test => Cell::Texts(&row.more_references),
        };
        match &row.tree {
            Some(tree) => {
                table.push(&[id, name, source, target, file, line, Cell::Text(tree), last])
            }
            None => table.push(&[id, name, source, target, file, line, last]),
        }
    }

    /// Appends a row of `set` to the table `dropped`.
    pub fn drop_row(&mut self, set: NamedSet, row: &Row, reason: DropReason) -> Result<()> {
        self.dropped_from_set.add(reason.name(), 1);
        let table = &mut self.dropped_table;
        let [id, name, source, target, file, line] = leading_cells(table.rows(), set, row);
        let reason = Cell::Text(reason.name());
        table.push(&[id, name, source, target, file, line, reason])
    }

    /// Warns of the stretches of `set` that seem misaligned, and keeps them for the step's metrics.
    pub fn note_misaligned(&mut self, set: NamedSet, stretches: Vec<Stretch>) {
        let path = set.path();
        let progress = self.job.progress;
        for stretch in stretches.iter().take(MOST_STRETCH_WARNINGS) {
            progress.warn(&format!(
                "{path}: lines {} to {} of {} seem misaligned, since the lengths of their {} do \
                 not match; mend the file, or let a `rescore` step find the wrong pairs",
                words::number(stretch.first_line),
                words::number(stretch.last_line),
                stretch.file,
                words::count(stretch.rows.end - stretch.rows.start, "pair"),
            ));
        }
        if stretches.len() > MOST_STRETCH_WARNINGS {
            let count = words::number(stretches.len());
            progress.warn(&format!(
                "{path} has {count} such places, which `pipe show` lists"
            ));
        }
        self.misaligned.extend(stretches);
    }

    /// Ends the counts of `set`. It warns if the set has lost more rows than expected, and fails if
    /// a dev or test set has lost all.
    pub fn end_set(&mut self, set: NamedSet) -> Result<()> {
        let reasons = mem::take(&mut self.dropped_from_set);
        let kept = mem::take(&mut self.kept_from_set);
        let path = set.path();
        let is_for_evaluation = set.split != Split::Train;
        if is_for_evaluation && kept == 0 {
            let problem = format!("{path} has no pairs: {reasons}");
            return Err(Error::usage(problem).remedy("check the languages"));
        }

        let lost = reasons.total();
        let lost_share = lost as f64 / (lost + kept).max(1) as f64;
        let intended_share = set.settings.drop_worst.unwrap_or(0.0);
        if lost_share > SUSPICIOUS_SHARE + intended_share || (is_for_evaluation && lost > 0) {
            self.job.progress.warn(&format!(
                "{path} lost {} of its {} ({:.0}%): {reasons}; the table `dropped` has them",
                words::number(lost),
                words::count(lost + kept, "row"),
                100.0 * lost_share
            ));
        }
        for (reason, rows) in reasons.0 {
            self.dropped.add(reason, rows);
        }
        Ok(())
    }

    /// Returns the error for training sets of which no row was kept.
    pub fn nothing_left_error(&self) -> Error {
        let cause = match self.dropped.total() {
            0 => "all are held out".to_owned(),
            _ => self.dropped.to_string(),
        };
        Error::usage(format!("no training pair is left: {cause}"))
            .remedy("check the files, the languages and the `encoding`")
    }

    /// Completes the table `dropped`, and returns what goes into the step's record.
    pub fn finish(self, kept: KeptPairs) -> Result<Outcome> {
        let dropped_rows = self.dropped_table.finish()?;
        if let Some(rows) = self.dropped.0.get(Fault::InvalidUtf8.name()) {
            self.job.progress.warn(&format!(
                "dropped {} that are not UTF-8; if a whole file is not, set `encoding`",
                words::count(rows, "pair")
            ));
        }
        let mut summary = format!(
            "{} train, {} dev, {} test pairs",
            words::number(kept.train),
            words::number(kept.dev),
            words::number(kept.test)
        );
        if dropped_rows > 0 {
            summary += &format!("; dropped {}", self.dropped);
        }
        let mut outcome = Outcome::new(summary);
        if !self.misaligned.is_empty() {
            outcome = outcome.metric("misaligned", json!(self.misaligned));
        }
        Ok(outcome
            .metric("dropped", dropped_rows)
            .metric("reasons", json!(self.dropped.0))
            .metric("train", kept.train)
            .metric("dev", kept.dev)
            .metric("test", kept.test))
    }
}

/// Returns the cells that all four tables start with.
fn leading_cells<'a>(id: u64, set: NamedSet<'a>, row: &'a Row) -> [Cell<'a>; 6] {
    [
        Cell::Whole(id),
        Cell::Text(set.name),
        Cell::Text(&row.source),
        Cell::Text(&row.target),
        Cell::Text(&row.file),
        Cell::Whole(row.line),
    ]
}
