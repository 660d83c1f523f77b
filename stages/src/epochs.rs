//! Which rows each update trains on. It is a function of the seed and the update, so there is no position to save.

use std::path::Path;

use pipe_hash::Random;
use pipe_messages::{Error, Result, words};
use pipe_tables::TableReader;

use crate::batching::Batching;

/// Four bytes each are held in memory.
const LONGEST_EPOCH: usize = 1 << 30;

pub struct Epochs {
    seed: u64,
    index: Index,
    /// Where each batch ends among the rows in order of their buckets. It is the same in every epoch.
    ends: Vec<usize>,
    current: Option<Epoch>,
}

struct Epoch {
    number: u64,
    rows: Vec<u32>,
    batch_order: Vec<usize>,
}

/// The places of a table's rows, by bucket and then by weight.
struct Index {
    buckets: Vec<Vec<Group>>,
    rows: u32,
}

#[derive(Clone)]
struct Group {
    weight: f64,
    rows: Vec<u32>,
}

impl Index {
    fn new(batching: &Batching) -> Self {
        Self {
            buckets: vec![Vec::new(); batching.bucket_bounds.len()],
            rows: 0,
        }
    }

    fn push(&mut self, bucket: usize, weight: f64) {
        let groups = &mut self.buckets[bucket];
        match groups.last_mut().filter(|group| group.weight == weight) {
            Some(group) => group.rows.push(self.rows),
            None => groups.push(Group {
                weight,
                rows: vec![self.rows],
            }),
        }
        self.rows += 1;
    }

    /// Each bucket's rows in an epoch.
    fn shares(&self) -> impl Iterator<Item = usize> {
        self.buckets
            .iter()
            .map(|groups| groups.iter().map(Group::share).sum())
    }
}

impl Group {
    fn share(&self) -> usize {
        ((self.rows.len() as f64 * self.weight).round() as usize).max(1)
    }

    /// Every row as often as the share allows, and a fresh choice of rows for what is left of it.
    fn draw(&self, random: &mut Random, drawn: &mut Vec<u32>) {
        (0..self.share() / self.rows.len()).for_each(|_| drawn.extend(&self.rows));
        let rest = self.share() % self.rows.len();
        if rest > 0 {
            let mut choice = self.rows.clone();
            random.shuffle(&mut choice);
            drawn.extend(&choice[..rest]);
        }
    }
}

impl Epochs {
    /// Of `batch`'s training table, whose ids it leaves unread.
    pub fn read(path: &Path, batching: &Batching, seed: u64) -> Result<Self> {
        let (table, mut index) = (
            TableReader::open(path, &["bucket", "weight"])?,
            Index::new(batching),
        );
        let is_weighted = table.has("weight");
        for chunk in table {
            let chunk = chunk?;
            let weights = if is_weighted {
                chunk.reals("weight")?
            } else {
                &[]
            };
            for (row, bucket) in chunk.wholes("bucket")?.into_iter().enumerate() {
                index.push(bucket as usize, weights.get(row).copied().unwrap_or(1.0));
            }
        }
        match index.shares().sum::<usize>() {
            rows if rows > LONGEST_EPOCH => Err(Error::usage(format!(
                "an epoch would have {} rows",
                words::number(rows)
            ))
            .remedy("divide every set's `weight` by the same number")),
            _ => Ok(Self::new(batching, index, seed)),
        }
    }

    fn new(batching: &Batching, index: Index, seed: u64) -> Self {
        let mut ends = Vec::new();
        let mut start = 0;
        let mut total = 0;
        let mut real_tokens = 0.0;
        for (bucket, rows) in index.shares().enumerate() {
            let row_tokens = batching.real_tokens.as_ref().map(|means| means[bucket]);
            for _ in 0..rows {
                let with_this_row = match row_tokens {
                    Some(row_tokens) => real_tokens + row_tokens,
                    None => ((total - start + 1) * batching.bucket_bounds[bucket]) as f64,
                };
                if total > start && with_this_row > batching.tokens as f64 {
                    ends.push(total);
                    start = total;
                    real_tokens = 0.0;
                }
                real_tokens += row_tokens.unwrap_or(0.0);
                total += 1;
            }
        }
        ends.push(total);
        Self {
            seed,
            index,
            ends,
            current: None,
        }
    }

    pub fn updates_per_epoch(&self) -> u64 {
        self.ends.len() as u64
    }

    /// Updates count from 1.
    pub fn rows(&mut self, update: u64) -> &[u32] {
        let (number, place) = (
            (update - 1) / self.updates_per_epoch(),
            (update - 1) % self.updates_per_epoch(),
        );
        let epoch = self
            .current
            .take()
            .filter(|epoch| epoch.number == number)
            .unwrap_or_else(|| self.shuffle(number));
        let epoch = self.current.insert(epoch);
        let batch = epoch.batch_order[place as usize];
        &epoch.rows[batch.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[batch]]
    }

    fn shuffle(&self, number: u64) -> Epoch {
        let (mut random, mut rows) = (Random::keyed(&[self.seed, number]), Vec::new());
        for groups in &self.index.buckets {
            let start = rows.len();
            groups
                .iter()
                .for_each(|group| group.draw(&mut random, &mut rows));
            random.shuffle(&mut rows[start..]);
        }
        let mut batch_order: Vec<_> = (0..self.ends.len()).collect();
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

    fn index(batching: &Batching, rows: impl Iterator<Item = (usize, f64)>) -> Index {
        let mut index = Index::new(batching);
        rows.for_each(|(length, weight)| index.push(batching.bucket(length), weight));
        index
    }

    #[test]
    fn a_weight_is_how_often_a_row_comes_in_an_epoch() {
        let (batching, weights) = (Batching::new(400, 100, Digest::of("")), [1.0, 2.5, 0.25]);
        let rows = (0..1200).map(|row| (5 + row % 4, weights[row / 400]));
        let (mut epochs, mut total) =
            (Epochs::new(&batching, index(&batching, rows), 1), [0; 1200]);
        let per_epoch = epochs.updates_per_epoch();
        for epoch in 0..40 {
            let mut counts = [0; 1200];
            for update in 1..=per_epoch {
                epochs
                    .rows(epoch * per_epoch + update)
                    .iter()
                    .for_each(|row| counts[*row as usize] += 1);
            }
            assert_eq!(
                [0, 400, 800].map(|first| counts[first..][..400].iter().sum::<u32>()),
                [400, 1000, 100]
            );
            assert!(
                counts
                    .iter()
                    .enumerate()
                    .all(|(row, count)| (f64::from(*count) - weights[row / 400]).abs() < 1.0)
            );
            total
                .iter_mut()
                .zip(counts)
                .for_each(|(total, count)| *total += count);
        }
        assert!(
            total.iter().all(|count| *count > 0),
            "a light set shows other rows in each epoch"
        );
    }

    #[test]
    fn without_padding_an_update_is_filled_with_real_tokens() {
        let padded = Batching::new(1000, 100, Digest::of(""));
        // The sides of each row have 20 tokens on average, although its longer side has 30.
        let real_tokens = Some(vec![20.0; padded.bucket_bounds.len()]);
        let unpadded = Batching {
            real_tokens,
            ..padded.clone()
        };
        let rows_of_first_update = |batching| {
            let rows = std::iter::repeat_n((30, 1.0), 1650);
            Epochs::new(batching, index(batching, rows), 1)
                .rows(1)
                .len()
        };
        assert_eq!([&padded, &unpadded].map(rows_of_first_update), [33, 50]);
    }

    #[test]
    fn every_epoch_has_every_row_once_under_the_budget_in_new_company() {
        let mut random = Random::keyed(&[1]);
        let lengths: Vec<usize> = (0..3000).map(|_| 2 + random.below(99)).collect();
        let batching = Batching::new(400, 100, Digest::of(""));
        let epoch = |seed, number: u64| {
            let mut epochs = Epochs::new(
                &batching,
                index(&batching, lengths.iter().map(|length| (*length, 1.0))),
                seed,
            );
            let count = epochs.updates_per_epoch();
            (1..=count)
                .map(|update| epochs.rows(number * count + update).to_vec())
                .collect::<Vec<_>>()
        };
        let epochs = [epoch(1, 0), epoch(1, 1), epoch(2, 0)];
        for batches in &epochs {
            let mut rows = batches.concat();
            rows.sort_unstable();
            assert_eq!(rows, Vec::from_iter(0..3000));
            let padded = |batch: &Vec<u32>| {
                batch.len()
                    * batch
                        .iter()
                        .map(|row| lengths[*row as usize])
                        .max()
                        .unwrap()
            };
            assert!(batches.iter().all(|batch| padded(batch) <= 400));
            assert!(
                batches.iter().map(padded).sum::<usize>()
                    < lengths.iter().sum::<usize>() * 105 / 100
            );
        }
        assert_eq!(epochs[0], epoch(1, 0));
        for other in &epochs[1..] {
            assert!(
                other
                    .iter()
                    .filter(|batch| epochs[0].contains(batch))
                    .count()
                    < 3
            );
        }
    }
}
