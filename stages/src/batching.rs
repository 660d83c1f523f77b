//! `batching.json`, which `batch` writes and `train` reads, and the batches that follow from it.

use pipe_contract::{Digest, Random};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Batching {
    /// For each update and side, with padding.
    pub tokens: usize,
    /// The longest side, with EOS, that each bucket takes. Only dev rows lie beyond the last.
    pub bucket_bounds: Vec<usize>,
    pub tokenizer_sha256: Digest,
}

impl Batching {
    pub const FILE: &str = "batching.json";

    /// Short lengths each get a bucket. Longer ones share, so that rows mix, at a cost of at most 6% in padding.
    pub fn new(tokens: usize, longest: usize, tokenizer_sha256: Digest) -> Self {
        let next = |bound: &usize| (*bound < longest).then(|| (bound + (bound / 16).max(1)).min(longest));
        Self { tokens, bucket_bounds: std::iter::successors(Some(2), next).collect(), tokenizer_sha256 }
    }

    pub fn bucket(&self, length: usize) -> usize {
        self.bucket_bounds.partition_point(|bound| *bound < length)
    }
}

/// Which rows each update trains on. It is a function of the seed and the update, so there is no position to save.
pub struct Epochs {
    seed: u64,
    by_bucket: Vec<Vec<u32>>,
    /// Where each batch ends among the rows in order of their buckets. It is the same in every epoch.
    ends: Vec<usize>,
    current: Option<Epoch>,
}

struct Epoch {
    number: u64,
    rows: Vec<u32>,
    batch_order: Vec<usize>,
}

impl Epochs {
    /// `buckets` has each row's bucket.
    pub fn new(batching: &Batching, buckets: impl Iterator<Item = usize>, seed: u64) -> Self {
        let mut by_bucket = vec![Vec::new(); batching.bucket_bounds.len()];
        buckets.zip(0..).for_each(|(bucket, row)| by_bucket[bucket].push(row));
        let bounds =
            by_bucket.iter().zip(&batching.bucket_bounds).flat_map(|(rows, bound)| rows.iter().map(move |_| bound));
        let (mut ends, mut start, mut total) = (Vec::new(), 0, 0);
        for bound in bounds {
            if total > start && (total - start + 1) * bound > batching.tokens {
                ends.push(total);
                start = total;
            }
            total += 1;
        }
        ends.push(total);
        Self { seed, by_bucket, ends, current: None }
    }

    pub fn updates_per_epoch(&self) -> u64 {
        self.ends.len() as u64
    }

    /// Updates count from 1.
    pub fn rows(&mut self, update: u64) -> &[u32] {
        let (number, place) = ((update - 1) / self.updates_per_epoch(), (update - 1) % self.updates_per_epoch());
        let epoch = self.current.take().filter(|epoch| epoch.number == number).unwrap_or_else(|| self.shuffle(number));
        let epoch = self.current.insert(epoch);
        let batch = epoch.batch_order[place as usize];
        &epoch.rows[batch.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[batch]]
    }

    fn shuffle(&self, number: u64) -> Epoch {
        let (mut random, mut rows) = (Random::keyed(&[self.seed, number]), Vec::new());
        for bucket in &self.by_bucket {
            let start = rows.len();
            rows.extend(bucket);
            random.shuffle(&mut rows[start..]);
        }
        let mut batch_order: Vec<_> = (0..self.ends.len()).collect();
        random.shuffle(&mut batch_order);
        Epoch { number, rows, batch_order }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_epoch_has_every_row_once_under_the_budget_in_new_company() {
        let mut random = Random::keyed(&[1]);
        let lengths: Vec<usize> = (0..3000).map(|_| 2 + random.below(99)).collect();
        let batching = Batching::new(400, 100, Digest::of(""));
        let epoch = |seed, number: u64| {
            let mut epochs = Epochs::new(&batching, lengths.iter().map(|length| batching.bucket(*length)), seed);
            let count = epochs.updates_per_epoch();
            (1..=count).map(|update| epochs.rows(number * count + update).to_vec()).collect::<Vec<_>>()
        };
        let epochs = [epoch(1, 0), epoch(1, 1), epoch(2, 0)];
        for batches in &epochs {
            let mut rows = batches.concat();
            rows.sort_unstable();
            assert_eq!(rows, Vec::from_iter(0..3000));
            let padded = |batch: &Vec<u32>| batch.len() * batch.iter().map(|row| lengths[*row as usize]).max().unwrap();
            assert!(batches.iter().all(|batch| padded(batch) <= 400));
            assert!(batches.iter().map(padded).sum::<usize>() < lengths.iter().sum::<usize>() * 105 / 100);
        }
        assert_eq!(epochs[0], epoch(1, 0));
        for other in &epochs[1..] {
            assert!(other.iter().filter(|batch| epochs[0].contains(batch)).count() < 3);
        }
    }
}
