//! Loads each update's batch while holding only a bounded part of the corpus in memory.
//!
//! The rows of every update are known in advance. So one pass over the table fetches the rows of a
//! *window* of a thousand or so updates, wherever they lie, while the window before is trained on.
//! One thread reads the windows, and a second collates their pairs into batches.

use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use pipe_messages::{Error, Result};
use pipe_model::Pair;
use pipe_tables::TableReader;

use crate::batching::Batching;
use crate::epochs::Epochs;
use crate::pairs::Pairs;

/// The most token ids in a window. Each takes four bytes, and two windows are held at a time.
pub const WINDOW_IDS: usize = 64 << 20;
/// The most updates in a window.
const WINDOW_UPDATES: usize = 4096;

/// Yields each update's number with its batch, in order.
pub type Batches<B> = Peekable<mpsc::IntoIter<Result<(u64, B)>>>;

/// Reads the training table of a `batch` step in the order of the updates.
pub struct DataLoader {
    table: TableReader,
    epochs: Epochs,
    updates_per_window: usize,
}

/// The pairs of a range of updates.
struct Window {
    updates: Vec<UpdateRows>,
    /// The table rows of all those updates, sorted and without repeats.
    rows: Vec<u32>,
    /// The pairs of `rows` in the same order, in one list for each chunk of the table.
    chunks: Vec<Pairs>,
    /// For each chunk, the index in `rows` of its first pair.
    chunk_starts: Vec<usize>,
}

/// The table rows that one update trains on.
struct UpdateRows {
    update: u64,
    rows: Vec<u32>,
}

impl DataLoader {
    /// Opens the table at `path`, whose rows are shuffled according to `seed`.
    pub fn open(path: &Path, batching: &Batching, seed: u64) -> Result<Self> {
        // An update has up to `tokens` ids on each of its two sides.
        let fitting_updates = WINDOW_IDS / 2 / batching.tokens;
        Ok(Self {
            table: TableReader::open(path, Pairs::COLUMNS)?,
            epochs: Epochs::read(path, batching, seed)?,
            updates_per_window: fitting_updates.clamp(1, WINDOW_UPDATES),
        })
    }

    /// Returns how many updates make one pass over the corpus.
    pub fn updates_per_epoch(&self) -> u64 {
        self.epochs.updates_per_epoch()
    }

    /// Calls `train` with the batches of `updates`. `collate` makes each batch from its pairs and
    /// the number of its update, on another thread and one update ahead. The threads end when
    /// `train` returns.
    pub fn load<B: Send>(
        self,
        updates: RangeInclusive<u64>,
        collate: impl Fn(u64, &[Pair]) -> B + Send,
        train: impl FnOnce(Batches<B>) -> Result<()>,
    ) -> Result<()> {
        let (window_sender, windows) = mpsc::sync_channel(0);
        let (batch_sender, batches) = mpsc::sync_channel(1);
        let is_cancelled = &AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(move || self.send_windows(updates, window_sender, is_cancelled));
            scope.spawn(move || send_batches(windows, collate, batch_sender));
            let result = train(batches.into_iter().peekable());
            is_cancelled.store(true, Ordering::Relaxed);
            result
        })
    }

    /// Reads and sends one window after another, until nobody receives them.
    fn send_windows(
        mut self,
        updates: RangeInclusive<u64>,
        sender: SyncSender<Result<Window>>,
        is_cancelled: &AtomicBool,
    ) {
        let final_update = *updates.end();
        for first in updates.step_by(self.updates_per_window) {
            let last = final_update.min(first + self.updates_per_window as u64 - 1);
            let window = self.read_window(first..=last, is_cancelled);
            if sender.send(window).is_err() {
                return;
            }
        }
    }

    fn read_window(
        &mut self,
        range: RangeInclusive<u64>,
        is_cancelled: &AtomicBool,
    ) -> Result<Window> {
        let mut updates = Vec::new();
        let mut all_rows: Vec<u32> = Vec::new();
        for update in range {
            let rows = self.epochs.rows(update).to_vec();
            all_rows.extend(&rows);
            updates.push(UpdateRows { update, rows });
        }
        all_rows.sort_unstable();
        all_rows.dedup();

        let chunks = self.table.pick(&all_rows, |chunk, rows_in_chunk| {
            if is_cancelled.load(Ordering::Relaxed) {
                return Err(Error::interrupted("the training is over"));
            }
            let mut pairs = Pairs::new();
            pairs.append(chunk, rows_in_chunk)?;
            Ok(pairs)
        })?;
        let mut chunk_starts = Vec::new();
        let mut start = 0;
        for chunk in &chunks {
            chunk_starts.push(start);
            start += chunk.len();
        }
        Ok(Window {
            updates,
            rows: all_rows,
            chunks,
            chunk_starts,
        })
    }
}

/// Collates and sends the batches of each window, until nobody receives them.
fn send_batches<B>(
    windows: Receiver<Result<Window>>,
    collate: impl Fn(u64, &[Pair]) -> B,
    sender: SyncSender<Result<(u64, B)>>,
) {
    for window in windows {
        let window = match window {
            Ok(window) => window,
            Err(error) => {
                // The receiver gives up at the first error, if it is still there.
                drop(sender.send(Err(error)));
                return;
            }
        };
        for UpdateRows { update, rows } in &window.updates {
            let batch = collate(*update, &window.pairs(rows));
            if sender.send(Ok((*update, batch))).is_err() {
                return;
            }
        }
    }
}

impl Window {
    fn pairs(&self, rows: &[u32]) -> Vec<Pair<'_>> {
        rows.iter().map(|&row| self.pair(row)).collect()
    }

    fn pair(&self, row: u32) -> Pair<'_> {
        let index = self
            .rows
            .binary_search(&row)
            .expect("the window has its updates' rows");
        let chunk = self.chunk_starts.partition_point(|start| *start <= index) - 1;
        self.chunks[chunk].get(index - self.chunk_starts[chunk])
    }
}

#[cfg(test)]
mod tests {
    use pipe_hash::Digest;
    use pipe_tables::{Cell, TableWriter, schemas};

    use super::*;

    /// Writes 300,000 pairs in which every id is the number of its row.
    fn write_numbered_pairs(path: &Path, batching: &Batching) {
        let mut table = TableWriter::create(path, schemas::ENCODED_PAIRS).unwrap();
        for row in 0..300_000 {
            let source = [row];
            let target = vec![row; 1 + row as usize % 5];
            let cells = [
                Cell::Whole(row.into()),
                Cell::Whole(batching.bucket(target.len() + 1) as u64),
                Cell::Ids(&source),
                Cell::Ids(&target),
            ];
            table.push(&cells).unwrap();
        }
        table.finish().unwrap();
    }

    fn first_id_of_each_side(_update: u64, pairs: &[Pair]) -> Vec<[u32; 2]> {
        pairs
            .iter()
            .map(|pair| [pair.source[0], pair.target[0]])
            .collect()
    }

    #[test]
    fn small_windows_give_each_update_its_own_rows_from_all_over_the_table() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("train.parquet");
        let batching = Batching::new(2000, 10, Digest::of(""));
        write_numbered_pairs(&path, &batching);
        let mut epochs = Epochs::read(&path, &batching, 7).unwrap();
        let loader = DataLoader {
            updates_per_window: 3,
            ..DataLoader::open(&path, &batching, 7).unwrap()
        };

        // These updates cross the end of the first epoch.
        let first = epochs.updates_per_epoch() - 4;
        let mut seen = Vec::new();
        let check = |batches: Batches<Vec<[u32; 2]>>| {
            for loaded in batches {
                let (update, pairs) = loaded.unwrap();
                let expected: Vec<_> = epochs.rows(update).iter().map(|row| [*row; 2]).collect();
                assert_eq!(pairs, expected);
                assert!(pairs.iter().any(|pair| pair[0] < 30_000));
                assert!(pairs.iter().any(|pair| pair[0] > 270_000));
                seen.push(update);
            }
            Ok(())
        };
        loader
            .load(first..=first + 9, first_id_of_each_side, check)
            .unwrap();
        assert_eq!(seen, Vec::from_iter(first..=first + 9));
    }
}
