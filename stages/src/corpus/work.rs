//! The order of the work: dev and test first, since training pairs are checked against them.

use std::collections::{BTreeSet, HashSet};
use std::sync::mpsc;

use pipe_contract::{Job, Outcome};
use pipe_formats::{Fault, Language, Row};
use pipe_messages::{Error, Progress, Result, Silent};
use pipe_tables::{TableWriter, schemas};
use pipe_text::grammar::Split;
use rayon::prelude::*;

use super::clean::Rules;
use super::hold_out::Choice;
use super::ledger::Ledger;
use super::set::Placed;
use super::{Corpus, table_of};

const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: usize = 16 << 20;

struct Work<'a> {
    corpus: &'a Corpus,
    job: &'a Job<'a>,
    languages: &'a [Language; 2],
    rules: Rules<'a>,
}

/// A dev or test set, which is small enough to hold.
type Small<'a> = (Placed<'a>, Vec<Row>);

pub fn run(corpus: &Corpus, job: &Job) -> Result<Outcome> {
    let (languages, mut ledger) = (&corpus.languages(), Ledger::new(job)?);
    let mut work = Work {
        corpus,
        job,
        languages,
        rules: Rules::new(&corpus.clean, languages),
    };
    let mut small = work.read_small_sets()?;
    let held_out = work.hold_out(&mut small)?;
    let test = work.write_small(Split::Test, &small, &mut ledger)?;
    let dev = work.write_small(Split::Dev, &small, &mut ledger)?;
    let train = work.write_train(&held_out, &mut ledger)?;
    ledger.finish(
        [("train", train), ("dev", dev), ("test", test)],
        !corpus.train.is_empty(),
    )
}

impl<'a> Work<'a> {
    fn read_small_sets(&mut self) -> Result<Vec<Small<'a>>> {
        let mut small = Vec::new();
        for placed in self
            .corpus
            .sets(Split::Test)
            .chain(self.corpus.sets(Split::Dev))
        {
            let mut rows = Vec::new();
            if placed.set.hold_out.is_none() {
                self.stream(placed, self.job.progress, |chunk| {
                    rows.extend(chunk);
                    Ok(())
                })?;
            }
            rows.iter()
                .filter(|row| row.fault.is_none())
                .for_each(|row| self.rules.reserve(row));
            small.push((placed, rows));
        }
        Ok(small)
    }

    /// Fills the sets that are held out, and returns their rows' places among the training rows.
    fn hold_out(&mut self, small: &mut [Small]) -> Result<BTreeSet<u64>> {
        let wanted = small
            .iter()
            .filter_map(|(placed, _)| placed.set.hold_out)
            .sum();
        let (mut choice, mut places) = (Choice::new(wanted), BTreeSet::new());
        for placed in self.corpus.sets(Split::Train).filter(|_| wanted > 0) {
            self.stream(placed, &Silent, |chunk| {
                choice.consider(chunk, &self.rules);
                Ok(())
            })?;
        }
        let mut chosen = choice.finish()?.into_iter();
        for (placed, rows) in small {
            let mut own: Vec<_> = chosen
                .by_ref()
                .take(placed.set.hold_out.unwrap_or(0))
                .collect();
            own.sort_by_key(|(place, _)| *place);
            for (place, row) in own {
                self.rules.reserve(&row);
                places.insert(place);
                rows.push(row);
            }
        }
        Ok(places)
    }

    fn create(&self, split: Split, last: schemas::Column, wanted: bool) -> Result<TableWriter> {
        let path = self.job.output.join(format!("{}.parquet", table_of(split)));
        let columns = schemas::with(schemas::PAIRS, schemas::TREE, self.corpus.has_trees());
        TableWriter::create(&path, &schemas::with(&columns, last, wanted))
    }

    fn write_small(&self, split: Split, small: &[Small], ledger: &mut Ledger) -> Result<u64> {
        let sets = || small.iter().filter(|(placed, _)| placed.split == split);
        let has_more = sets()
            .flat_map(|(_, rows)| rows)
            .any(|row| !row.more_references.is_empty());
        let mut table = self.create(split, schemas::MORE_REFERENCES, has_more)?;
        for (placed, rows) in sets() {
            rows.iter().try_for_each(|row| {
                ledger.enter(&mut table, *placed, row, row.fault.map(Fault::name))
            })?;
            ledger.close_set(*placed)?;
        }
        table.finish()
    }

    fn write_train(&self, held_out: &BTreeSet<u64>, ledger: &mut Ledger) -> Result<u64> {
        let is_weighted = self.corpus.train.values().any(|set| set.weight != 1.0);
        let mut table = self.create(Split::Train, schemas::WEIGHT, is_weighted)?;
        let (mut places, mut seen) = (0.., HashSet::new());
        for placed in self.corpus.sets(Split::Train) {
            self.stream(placed, self.job.progress, |mut rows| {
                let examine = |row: &mut Row| (self.rules.judge(row), self.rules.identity(row));
                let verdicts: Vec<_> = rows.par_iter_mut().map(examine).collect();
                for ((row, (reason, identity)), place) in rows.iter().zip(verdicts).zip(&mut places)
                {
                    let reason = reason.or_else(|| {
                        identity
                            .filter(|identity| !seen.insert(*identity))
                            .map(|_| "duplicate")
                    });
                    if !held_out.contains(&place) {
                        ledger.enter(&mut table, placed, row, reason)?;
                    }
                }
                Ok(())
            })?;
            ledger.close_set(placed)?;
        }
        table.finish()
    }

    /// Gives `take` a set's rows in chunks, while another thread unpacks and parses the next.
    fn stream(
        &self,
        placed: Placed,
        notes: &dyn Progress,
        mut take: impl FnMut(Vec<Row>) -> Result<()>,
    ) -> Result<()> {
        let ((sender, chunks), setting) = (mpsc::sync_channel(1), placed.setting());
        self.job.progress.begin(0, None, "rows");
        std::thread::scope(|threads| {
            let reader = threads.spawn(move || {
                let send = |chunk| {
                    sender
                        .send(chunk)
                        .map_err(|_| Error::failure("the rows are no longer wanted"))
                };
                let (mut chunk, mut bytes) = (Vec::new(), 0);
                placed.read(self.job, self.languages, notes, &mut |row| {
                    bytes += row.source.len() + row.target.len();
                    chunk.push(row);
                    if chunk.len() < CHUNK_ROWS && bytes < CHUNK_BYTES {
                        return Ok(());
                    }
                    bytes = 0;
                    send(std::mem::take(&mut chunk))
                })?;
                send(chunk)
            });
            let mut done = 0;
            for chunk in chunks {
                done += chunk.len() as u64;
                take(chunk)?;
                self.job.progress.advance(done, &setting);
                self.job.stop_if_requested()?;
            }
            reader
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}
