//! Hands out batches from a bounded window of the corpus.
//!
//! The rows of every update are known in advance. So one pass over the table fetches those of the next thousand or so,
//! wherever they lie, while the window before is trained on.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use pipe_messages::{Error, Result};
use pipe_model::Pair;
use pipe_tables::TableReader;

use super::data::Pairs;
use crate::batching::Batching;
use crate::epochs::Epochs;

/// At four bytes each, and two windows at a time.
pub const WINDOW_IDS: usize = 64 << 20;
const WINDOW_UPDATES: usize = 4096;

pub struct Feed {
    table: TableReader,
    epochs: Epochs,
    window_updates: usize,
}

struct Window {
    /// Each with its rows.
    updates: Vec<(u64, Vec<u32>)>,
    /// Sorted. The pieces hold their pairs in this order.
    rows: Vec<u32>,
    pieces: Vec<Pairs>,
    /// Where each piece starts among the rows.
    starts: Vec<usize>,
}

impl Feed {
    pub fn open(path: &Path, batching: &Batching, seed: u64) -> Result<Self> {
        let (table, epochs) = (
            TableReader::open(path, Pairs::COLUMNS)?,
            Epochs::read(path, batching, seed)?,
        );
        Ok(Self {
            table,
            epochs,
            window_updates: (WINDOW_IDS / 2 / batching.tokens).clamp(1, WINDOW_UPDATES),
        })
    }

    pub fn updates_per_epoch(&self) -> u64 {
        self.epochs.updates_per_epoch()
    }

    /// `train` gets each update with what `prepare` made of its pairs, on another thread and one update ahead.
    pub fn serve<Batch: Send>(
        mut self,
        updates: RangeInclusive<u64>,
        prepare: impl Fn(&[Pair]) -> Batch + Send,
        train: impl FnOnce(mpsc::IntoIter<Result<(u64, Batch)>>) -> Result<()>,
    ) -> Result<()> {
        let ((window_sender, windows), (batch_sender, batches)) =
            (mpsc::sync_channel(0), mpsc::sync_channel(1));
        let is_over = &AtomicBool::new(false);
        std::thread::scope(|threads| {
            threads.spawn(move || {
                let (last, size) = (*updates.end(), self.window_updates);
                let spans = updates
                    .step_by(size)
                    .map(|first| first..=last.min(first + size as u64 - 1));
                spans
                    .map(|span| self.load(span, is_over))
                    .all(|window| window_sender.send(window).is_ok())
            });
            threads.spawn(move || {
                windows.iter().all(|window: Result<Window>| match window {
                    Err(error) => batch_sender.send(Err(error)).is_ok(),
                    Ok(window) => (window.updates.iter()).all(|(update, rows)| {
                        batch_sender
                            .send(Ok((*update, prepare(&window.pairs(rows)))))
                            .is_ok()
                    }),
                })
            });
            let result = train(batches.into_iter());
            is_over.store(true, Ordering::Relaxed);
            result
        })
    }

    fn load(&mut self, updates: RangeInclusive<u64>, is_over: &AtomicBool) -> Result<Window> {
        let updates: Vec<_> = updates
            .map(|update| (update, self.epochs.rows(update).to_vec()))
            .collect();
        let mut rows: Vec<u32> = updates.iter().flat_map(|(_, rows)| rows).copied().collect();
        rows.sort_unstable();
        rows.dedup();
        let pieces = self.table.pick(&rows, |chunk, places| {
            let mut piece = Pairs::new();
            match is_over.load(Ordering::Relaxed) {
                true => Err(Error::interrupted("the training is over")),
                false => piece.add(chunk, places).map(|()| piece),
            }
        })?;
        let starts = pieces
            .iter()
            .scan(0, |next, piece| {
                Some(std::mem::replace(next, *next + piece.len()))
            })
            .collect();
        Ok(Window {
            updates,
            rows,
            pieces,
            starts,
        })
    }
}

impl Window {
    fn pairs(&self, rows: &[u32]) -> Vec<Pair<'_>> {
        let pair = |row: &u32| {
            let place = self
                .rows
                .binary_search(row)
                .expect("the window has its updates' rows");
            let piece = self.starts.partition_point(|start| *start <= place) - 1;
            self.pieces[piece].get(place - self.starts[piece])
        };
        rows.iter().map(pair).collect()
    }
}

#[cfg(test)]
mod tests {
    use pipe_hash::Digest;
    use pipe_tables::{Cell, TableWriter, schemas};

    use super::*;

    #[test]
    fn small_windows_give_each_update_its_own_rows_from_all_over_the_table() {
        let (folder, batching) = (
            tempfile::tempdir().unwrap(),
            Batching::new(2000, 10, Digest::of("")),
        );
        let path = folder.path().join("train.parquet");
        let mut table = TableWriter::create(&path, schemas::ENCODED_PAIRS).unwrap();
        for row in 0..300_000 {
            let target = vec![row; 1 + row as usize % 5];
            let bucket = Cell::Whole(batching.bucket(target.len() + 1) as u64);
            table
                .push(&[
                    Cell::Whole(row.into()),
                    bucket,
                    Cell::Ids(&[row]),
                    Cell::Ids(&target),
                ])
                .unwrap();
        }
        table.finish().unwrap();
        let (mut epochs, mut seen) = (Epochs::read(&path, &batching, 7).unwrap(), Vec::new());
        let first = epochs.updates_per_epoch() - 4;
        let feed = Feed {
            window_updates: 3,
            ..Feed::open(&path, &batching, 7).unwrap()
        };
        let both_sides = |pairs: &[Pair]| {
            pairs
                .iter()
                .map(|pair| [pair.source[0], pair.target[0]])
                .collect::<Vec<_>>()
        };
        let check = |(update, found): (u64, Vec<[u32; 2]>)| {
            assert_eq!(
                found,
                epochs
                    .rows(update)
                    .iter()
                    .map(|row| [*row; 2])
                    .collect::<Vec<_>>()
            );
            assert!(
                found.iter().any(|pair| pair[0] < 30_000)
                    && found.iter().any(|pair| pair[0] > 270_000)
            );
            seen.push(update);
        };
        let train = |batches: mpsc::IntoIter<_>| {
            batches.map(Result::unwrap).for_each(check);
            Ok(())
        };
        feed.serve(first..=first + 9, both_sides, train).unwrap();
        assert_eq!(seen, Vec::from_iter(first..=first + 9));
    }
}
