//! Chooses the training pairs that become dev and test pairs.
//!
//! The pairs whose sources have the lowest hashes are chosen. So the choice needs no seed, and
//! adding data changes little of it.

use std::collections::BTreeMap;

use pipe_formats::Row;
use pipe_messages::{Error, Result, words};
use rayon::prelude::{IndexedParallelIterator, IntoParallelIterator, ParallelIterator};

use super::cleaner::{Cleaner, Fingerprint, fingerprint};

/// A pair that is taken out of the training sets.
pub struct HeldOut {
    /// Its index among the rows of all training sets.
    pub index: u64,
    pub row: Row,
    source_fingerprint: Fingerprint,
}

/// Sees all training rows in order, and keeps the best candidates so far.
pub struct HoldOutSampler {
    wanted: usize,
    /// The candidates, by the hash of their source.
    lowest: BTreeMap<Fingerprint, HeldOut>,
    rows_seen: u64,
}

impl HoldOutSampler {
    /// Returns a sampler that chooses `wanted` pairs with distinct sources.
    pub fn new(wanted: usize) -> Self {
        Self {
            wanted,
            lowest: BTreeMap::new(),
            rows_seen: 0,
        }
    }

    /// Considers the next training rows, of which it leaves out those that `is_suspect` of their
    /// index and themselves.
    pub fn consider(
        &mut self,
        rows: Vec<Row>,
        cleaner: &Cleaner,
        is_suspect: impl Fn(u64, &Row) -> bool + Sync,
    ) {
        let threshold = self.threshold();
        let first_index = self.rows_seen;
        self.rows_seen += rows.len() as u64;
        let candidates: Vec<HeldOut> = rows
            .into_par_iter()
            .enumerate()
            .filter_map(|(offset, row)| {
                as_candidate(first_index + offset as u64, row, threshold, cleaner)
            })
            .filter(|candidate| !is_suspect(candidate.index, &candidate.row))
            .collect();
        for candidate in candidates {
            // Of the pairs that have the same source, the first is taken.
            let entry = self.lowest.entry(candidate.source_fingerprint);
            entry.or_insert(candidate);
            if self.lowest.len() > self.wanted {
                self.lowest.pop_last();
            }
        }
    }

    /// Returns the hash that a new candidate must be below.
    fn threshold(&self) -> Fingerprint {
        match self.lowest.last_key_value() {
            Some((highest, _)) if self.lowest.len() == self.wanted => *highest,
            _ => Fingerprint::MAX,
        }
    }

    /// Returns the chosen pairs, lowest hash first. It fails if there are too few.
    pub fn finish(self) -> Result<Vec<HeldOut>> {
        if self.lowest.len() < self.wanted {
            let wanted = words::count(self.wanted, "pair");
            let found = words::number(self.lowest.len());
            let problem =
                format!("cannot hold out {wanted}: the training sets have {found} to choose from");
            return Err(Error::usage(problem).remedy("lower `hold_out`"));
        }
        Ok(self.lowest.into_values().collect())
    }
}

/// Returns the row as a candidate if its hash is below `threshold`, it is clean, and no dev or test
/// set has it already.
fn as_candidate(
    index: u64,
    mut row: Row,
    threshold: Fingerprint,
    cleaner: &Cleaner,
) -> Option<HeldOut> {
    // The hash is looked at first, since it rules out most rows and cleaning is slow.
    cleaner.normalize(&mut row.source);
    let source_fingerprint = fingerprint(&row.source);
    if source_fingerprint >= threshold {
        return None;
    }
    let drop_reason = cleaner.clean(&mut row);
    if drop_reason.is_some() || cleaner.overlaps(&row) {
        return None;
    }
    Some(HeldOut {
        index,
        row,
        source_fingerprint,
    })
}
