//! Decides which rows of the training table each update trains on.
//!
//! That is a function of the seed and the update's number, so a snapshot need not save a position.
//!
//! An epoch lists the rows bucket by bucket, from short to long, and shuffles them within each
//! bucket. The list is cut into batches, and the batches are trained on in a shuffled order.

use std::path::Path;

use pipe_hash::Random;
use pipe_messages::{Error, Result, words};
use pipe_tables::TableReader;

use crate::batching::Batching;

/// The most rows in an epoch. Each takes four bytes of memory.
const MAX_EPOCH_ROWS: usize = 1 << 30;

/// The order in which a training reads its table, for any number of epochs.
pub struct Epochs {
    seed: u64,
    index: BucketIndex,
    /// Where each batch ends in an epoch's list of rows. This is the same in every epoch.
    batch_ends: Vec<usize>,
    /// The epoch that was last asked for.
    current: Option<Epoch>,
}

struct Epoch {
    /// The first epoch has number 0.
    number: u64,
    /// The table's rows, sorted by bucket and shuffled within each.
    rows: Vec<u32>,
    /// For each update of the epoch, the index of its batch.
    batch_order: Vec<usize>,
}

/// The indices of a table's rows, grouped by bucket and then by weight.
struct BucketIndex {
    buckets: Vec<Vec<WeightGroup>>,
    row_count: u32,
}

/// Successive rows of one bucket that have the same weight.
#[derive(Clone)]
struct WeightGroup {
    weight: f64,
    rows: Vec<u32>,
}

impl BucketIndex {
    fn new(batching: &Batching) -> Self {
        Self {
            buckets: vec![Vec::new(); batching.bucket_bounds.len()],
            row_count: 0,
        }
    }

    /// Adds the table's next row.
    fn push(&mut self, bucket: usize, weight: f64) {
        let row = self.row_count;
        let groups = &mut self.buckets[bucket];
        match groups.last_mut() {
            Some(group) if group.weight == weight => group.rows.push(row),
            _ => groups.push(WeightGroup {
                weight,
                rows: vec![row],
            }),
        }
        self.row_count += 1;
    }

    /// Returns how many rows each bucket contributes to an epoch.
    fn epoch_rows_by_bucket(&self) -> impl Iterator<Item = usize> {
        self.buckets
            .iter()
            .map(|groups| groups.iter().map(WeightGroup::epoch_rows).sum())
    }

    /// Cuts an epoch's list of rows into batches of up to `batching.tokens`, and returns their
    /// ends.
    fn batch_ends(&self, batching: &Batching) -> Vec<usize> {
        let mut ends = Vec::new();
        let mut position = 0;
        let mut batch_rows = 0;
        let mut batch_real_tokens = 0.0;
        for (bucket, rows) in self.epoch_rows_by_bucket().enumerate() {
            let padded_length = batching.bucket_bounds[bucket];
            let mean_length = batching.real_tokens.as_ref().map(|means| means[bucket]);
            for _ in 0..rows {
                let tokens_with_this_row = match mean_length {
                    Some(mean_length) => batch_real_tokens + mean_length,
                    None => ((batch_rows + 1) * padded_length) as f64,
                };
                if batch_rows > 0 && tokens_with_this_row > batching.tokens as f64 {
                    ends.push(position);
                    batch_rows = 0;
                    batch_real_tokens = 0.0;
                }
                batch_rows += 1;
                batch_real_tokens += mean_length.unwrap_or(0.0);
                position += 1;
            }
        }
        ends.push(position);
        ends
    }
}

impl WeightGroup {
    /// Returns how many rows the group contributes to an epoch, counting repeats.
    fn epoch_rows(&self) -> usize {
        let weighted_rows = self.rows.len() as f64 * self.weight;
        (weighted_rows.round() as usize).max(1)
    }

    /// Appends the group's rows for one epoch: as many whole copies as its weight allows, and a
    /// random choice of rows for the remainder.
    fn draw(&self, random: &mut Random, drawn: &mut Vec<u32>) {
        let whole_copies = self.epoch_rows() / self.rows.len();
        for _ in 0..whole_copies {
            drawn.extend(&self.rows);
        }
        let remainder = self.epoch_rows() % self.rows.len();
        if remainder > 0 {
            let mut shuffled = self.rows.clone();
            random.shuffle(&mut shuffled);
            drawn.extend(&shuffled[..remainder]);
        }
    }
}

impl Epochs {
    /// Reads the buckets and weights of a `batch` step's training table, but not its token ids.
    pub fn read(path: &Path, batching: &Batching, seed: u64) -> Result<Self> {
        let table = TableReader::open(path, &["bucket", "weight"])?;
        let is_weighted = table.has("weight");
        let mut index = BucketIndex::new(batching);
        for chunk in table {
            let chunk = chunk?;
            let weights = if is_weighted {
                chunk.reals("weight")?
            } else {
                &[]
            };
            for (row, bucket) in chunk.wholes("bucket")?.into_iter().enumerate() {
                let weight = weights.get(row).copied().unwrap_or(1.0);
                index.push(bucket as usize, weight);
            }
        }
        let epoch_rows: usize = index.epoch_rows_by_bucket().sum();
        if epoch_rows > MAX_EPOCH_ROWS {
            let problem = format!("an epoch would have {} rows", words::number(epoch_rows));
            let remedy = "divide every set's `weight` by the same number";
            return Err(Error::usage(problem).remedy(remedy));
        }
        Ok(Self::new(batching, index, seed))
    }

    fn new(batching: &Batching, index: BucketIndex, seed: u64) -> Self {
        Self {
            seed,
            batch_ends: index.batch_ends(batching),
            index,
            current: None,
        }
    }

    /// Returns how many updates make one epoch.
    pub fn updates_per_epoch(&self) -> u64 {
        self.batch_ends.len() as u64
    }

    /// Returns the indices of the table rows that `update` trains on. Updates count from 1.
    pub fn rows(&mut self, update: u64) -> &[u32] {
        let number = (update - 1) / self.updates_per_epoch();
        let update_in_epoch = (update - 1) % self.updates_per_epoch();
        // Another epoch is dropped before this one is made, so that only one is in memory.
        let cached = self.current.take().filter(|epoch| epoch.number == number);
        let epoch = cached.unwrap_or_else(|| self.shuffle(number));
        let epoch = self.current.insert(epoch);

        let batch = epoch.batch_order[update_in_epoch as usize];
        let start = match batch {
            0 => 0,
            _ => self.batch_ends[batch - 1],
        };
        &epoch.rows[start..self.batch_ends[batch]]
    }

    fn shuffle(&self, number: u64) -> Epoch {
        let mut random = Random::keyed(&[self.seed, number]);
        let mut rows = Vec::new();
        for groups in &self.index.buckets {
            let bucket_start = rows.len();
            for group in groups {
                group.draw(&mut random, &mut rows);
            }
            random.shuffle(&mut rows[bucket_start..]);
        }
        let mut batch_order: Vec<_> = (0..self.batch_ends.len()).collect();
        random.shuffle(&mut batch_order);
        Epoch {
            number,
            rows,
            batch_order,
        }
    }
}

#[cfg(test)]
mod tests {
    use pipe_hash::Digest;

    use super::*;

    /// Returns the epochs of a table whose rows have these lengths and weights.
    fn epochs_of(
        batching: &Batching,
        rows: impl Iterator<Item = (usize, f64)>,
        seed: u64,
    ) -> Epochs {
        let mut index = BucketIndex::new(batching);
        for (length, weight) in rows {
            index.push(batching.bucket(length), weight);
        }
        Epochs::new(batching, index, seed)
    }

    fn batches_of_epoch(epochs: &mut Epochs, number: u64) -> Vec<Vec<u32>> {
        let per_epoch = epochs.updates_per_epoch();
        (1..=per_epoch)
            .map(|update| epochs.rows(number * per_epoch + update).to_vec())
            .collect()
    }

    #[test]
    fn a_weight_is_how_often_a_row_comes_in_an_epoch() {
        let batching = Batching::new(400, 100, Digest::of(""));
        // There are three sets of 400 rows.
        let weights = [1.0, 2.5, 0.25];
        let rows = (0..1200).map(|row| (5 + row % 4, weights[row / 400]));
        let mut epochs = epochs_of(&batching, rows, 1);

        let mut was_seen = [false; 1200];
        for number in 0..40 {
            let mut counts = [0u32; 1200];
            for row in batches_of_epoch(&mut epochs, number).concat() {
                counts[row as usize] += 1;
                was_seen[row as usize] = true;
            }
            let rows_by_set: Vec<u32> = counts.chunks(400).map(|set| set.iter().sum()).collect();
            assert_eq!(rows_by_set, [400, 1000, 100]);
            for (row, count) in counts.into_iter().enumerate() {
                assert!((f64::from(count) - weights[row / 400]).abs() < 1.0);
            }
        }
        assert!(
            !was_seen.contains(&false),
            "a light set shows other rows in each epoch"
        );
    }

    #[test]
    fn without_padding_an_update_is_filled_with_real_tokens() {
        let padded = Batching::new(1000, 100, Digest::of(""));
        // The sides of each row have 20 tokens on average, although its longer side has 30.
        let unpadded = Batching {
            real_tokens: Some(vec![20.0; padded.bucket_bounds.len()]),
            ..padded.clone()
        };
        let rows_of_first_update = |batching| {
            let rows = std::iter::repeat_n((30, 1.0), 1650);
            epochs_of(batching, rows, 1).rows(1).len()
        };
        assert_eq!(rows_of_first_update(&padded), 33);
        assert_eq!(rows_of_first_update(&unpadded), 50);
    }

    #[test]
    fn every_epoch_has_every_row_once_in_new_batches_that_fit_the_budget() {
        let mut random = Random::keyed(&[1]);
        let lengths: Vec<usize> = (0..3000).map(|_| 2 + random.below(99)).collect();
        let real_tokens: usize = lengths.iter().sum();
        let batching = Batching::new(400, 100, Digest::of(""));
        let epoch = |seed, number| {
            let rows = lengths.iter().map(|length| (*length, 1.0));
            batches_of_epoch(&mut epochs_of(&batching, rows, seed), number)
        };
        let padded_tokens = |batch: &Vec<u32>| {
            let longest = batch.iter().map(|row| lengths[*row as usize]).max();
            batch.len() * longest.unwrap()
        };

        let first = epoch(1, 0);
        let second = epoch(1, 1);
        let other_seed = epoch(2, 0);
        for batches in [&first, &second, &other_seed] {
            let mut rows = batches.concat();
            rows.sort_unstable();
            assert_eq!(rows, Vec::from_iter(0..3000));
            assert!(batches.iter().all(|batch| padded_tokens(batch) <= 400));
            let all_tokens: usize = batches.iter().map(padded_tokens).sum();
            assert!(all_tokens < real_tokens * 105 / 100);
        }
        assert_eq!(first, epoch(1, 0));
        for other in [&second, &other_seed] {
            let repeated = other.iter().filter(|batch| first.contains(batch));
            assert!(repeated.count() < 3);
        }
    }
}
