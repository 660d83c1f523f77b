//! Writes each row to its table or to `dropped`, and counts both.

use std::collections::BTreeMap;

use pipe_contract::{Job, Outcome};
use pipe_formats::{Fault, Row};
use pipe_messages::{Error, Result, words};
use pipe_tables::{Cell, TableWriter, schemas};
use pipe_text::grammar::Split;
use serde_json::json;

use super::set::Placed;

/// Cleaning rarely takes a fifth of a set that was read as it was meant.
const LARGE_SHARE: f64 = 0.2;

type Reasons = BTreeMap<&'static str, u64>;

pub struct Ledger<'a> {
    job: &'a Job<'a>,
    dropped: TableWriter,
    reasons: Reasons,
    /// Of the set in hand.
    set_reasons: Reasons,
    set_kept: u64,
}

impl<'a> Ledger<'a> {
    pub fn new(job: &'a Job<'a>) -> Result<Self> {
        let dropped =
            TableWriter::create(&job.output.join("dropped.parquet"), schemas::DROPPED_PAIRS)?;
        Ok(Self {
            job,
            dropped,
            reasons: Reasons::new(),
            set_reasons: Reasons::new(),
            set_kept: 0,
        })
    }

    pub fn enter(
        &mut self,
        kept: &mut TableWriter,
        set: Placed,
        row: &Row,
        reason: Option<&'static str>,
    ) -> Result<()> {
        let (table, last) = match reason {
            Some(reason) => (&mut self.dropped, Cell::Text(reason)),
            None if set.split == Split::Train => (kept, Cell::Real(set.set.weight)),
            None => (kept, Cell::Texts(&row.more_references)),
        };
        match reason {
            Some(reason) => *self.set_reasons.entry(reason).or_default() += 1,
            None => self.set_kept += 1,
        }
        let [id, line] = [table.rows(), row.line].map(Cell::Whole);
        let [name, source, target, file] =
            [set.name, &row.source, &row.target, &row.file].map(Cell::Text);
        match row.tree.as_ref().filter(|_| reason.is_none()) {
            Some(tree) => {
                table.push(&[id, name, source, target, file, line, Cell::Text(tree), last])
            }
            None => table.push(&[id, name, source, target, file, line, last]),
        }
    }

    pub fn close_set(&mut self, set: Placed) -> Result<()> {
        let (reasons, kept) = (
            std::mem::take(&mut self.set_reasons),
            std::mem::take(&mut self.set_kept),
        );
        let (setting, lost) = (set.setting(), reasons.values().sum::<u64>());
        if kept == 0 && set.split != Split::Train {
            return Err(
                Error::usage(format!("{setting} has no pairs: {}", list(&reasons)))
                    .remedy("check the languages"),
            );
        }
        let share = lost as f64 / (lost + kept).max(1) as f64;
        if share > LARGE_SHARE || lost > 0 && set.split != Split::Train {
            let (lost, all) = (words::number(lost), words::count(lost + kept, "row"));
            let amount = format!("{lost} of its {all} ({:.0}%)", 100.0 * share);
            self.job.progress.warn(&format!(
                "{setting} lost {amount}: {}; the table `dropped` has them",
                list(&reasons)
            ));
        }
        reasons
            .into_iter()
            .for_each(|(reason, count)| *self.reasons.entry(reason).or_default() += count);
        Ok(())
    }

    /// `counts` are the kept rows of train, dev and test.
    pub fn finish(self, counts: [(&str, u64); 3], needs_train: bool) -> Result<Outcome> {
        let (dropped, why) = (self.dropped.finish()?, list(&self.reasons));
        if counts[0].1 == 0 && needs_train {
            let why = if why.is_empty() {
                "all are held out"
            } else {
                &why
            };
            return Err(Error::usage(format!("no training pair is left: {why}"))
                .remedy("check the files, the languages and the `encoding`"));
        }
        if let Some(count) = self.reasons.get(Fault::InvalidUtf8.name()) {
            let rows = words::count(count, "pair");
            self.job.progress.warn(&format!(
                "dropped {rows} that are not UTF-8; if a whole file is not, set `encoding`"
            ));
        }
        let sizes: Vec<_> = counts
            .iter()
            .map(|(table, count)| format!("{} {table}", words::number(count)))
            .collect();
        let lost = if why.is_empty() {
            why
        } else {
            format!("; dropped {why}")
        };
        let outcome = Outcome::new(format!("{} pairs{lost}", sizes.join(", ")));
        let outcome = outcome
            .metric("dropped", dropped)
            .metric("reasons", json!(self.reasons));
        Ok(counts.into_iter().fold(outcome, |outcome, (table, count)| {
            outcome.metric(table, count)
        }))
    }
}

fn list(reasons: &Reasons) -> String {
    reasons
        .iter()
        .map(|(reason, count)| format!("{} {reason}", words::number(count)))
        .collect::<Vec<_>>()
        .join(", ")
}
