//! Counts the words of a corpus, which is all that learning a vocabulary needs of it.

use ahash::AHashMap;
use compact_str::CompactString;
use rayon::prelude::*;

/// The counts are split into this many maps, so that threads can add to them without locks.
const SHARDS: usize = 64;

/// Does `line.split(' ')` without setting up a search, which words are too short to repay.
pub(super) fn words(line: &str) -> impl Iterator<Item = &str> {
    let mut next_start = 0;
    let byte_words = line.as_bytes().split(|byte| *byte == b' ');
    byte_words.map(move |word| {
        let start = next_start;
        let end = start + word.len();
        next_start = end + 1;
        &line[start..end]
    })
}

/// How often each word occurs.
pub struct WordCounts {
    shards: Vec<AHashMap<CompactString, u64>>,
}

impl Default for WordCounts {
    fn default() -> Self {
        Self {
            shards: vec![AHashMap::new(); SHARDS],
        }
    }
}

impl WordCounts {
    /// Counts the words of more lines, on all threads.
    pub fn add(&mut self, lines: &[&str]) {
        let lines_per_thread = lines.len().div_ceil(rayon::current_num_threads()).max(1);
        let by_thread: Vec<_> = lines
            .par_chunks(lines_per_thread)
            .map(count_by_shard)
            .collect();
        self.shards
            .par_iter_mut()
            .enumerate()
            .for_each(|(shard, totals)| {
                for counts in &by_thread {
                    for (word, count) in &counts[shard] {
                        *totals.entry((*word).into()).or_default() += count;
                    }
                }
            });
    }

    /// Returns the number of distinct words.
    pub fn types(&self) -> usize {
        self.shards.iter().map(|shard| shard.len()).sum()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&CompactString, &u64)> {
        self.shards.iter().flatten()
    }

    /// Returns each word with its count, and frees each shard once it has been read.
    pub(super) fn into_words(self) -> impl Iterator<Item = (CompactString, u64)> {
        self.shards.into_iter().flatten()
    }
}

/// Returns the words of each shard with their counts.
fn count_by_shard<'a>(lines: &[&'a str]) -> Vec<Vec<(&'a str, u64)>> {
    let mut counts = AHashMap::<&str, u64>::with_capacity(lines.len());
    for line in lines {
        for word in words(line) {
            *counts.entry(word).or_default() += 1;
        }
    }
    let mut shards = vec![Vec::new(); SHARDS];
    for (word, count) in counts {
        let byte_sum: usize = word.bytes().map(usize::from).sum();
        shards[byte_sum % SHARDS].push((word, count));
    }
    shards
}
