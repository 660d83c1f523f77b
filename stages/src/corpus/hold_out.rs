//! Takes dev and test pairs out of the training sets.
//!
//! Those whose sources hash lowest are taken, so the choice needs no seed, and more data changes little of it.

use std::collections::BTreeMap;

use pipe_formats::Row;
use pipe_messages::{Error, Result, words};
use rayon::prelude::*;

use super::clean::{Fingerprint, Rules, fingerprint};

pub struct Choice {
    wanted: usize,
    /// Each with its place among all training rows.
    lowest: BTreeMap<Fingerprint, (u64, Row)>,
    seen: u64,
}

impl Choice {
    pub fn new(wanted: usize) -> Self {
        Self {
            wanted,
            lowest: BTreeMap::new(),
            seen: 0,
        }
    }

    pub fn consider(&mut self, rows: Vec<Row>, rules: &Rules) {
        let is_full = self.lowest.len() == self.wanted;
        let bar = self
            .lowest
            .last_key_value()
            .filter(|_| is_full)
            .map_or(Fingerprint::MAX, |(rank, _)| *rank);
        let (first, count) = (self.seen, rows.len() as u64);
        let candidate = |(place, mut row): (usize, Row)| {
            rules.normalize(&mut row.source);
            let rank = fingerprint(&row.source);
            let is_fit = rank < bar && rules.judge(&mut row).is_none() && !rules.overlaps(&row);
            is_fit.then_some((rank, (first + place as u64, row)))
        };
        for (rank, candidate) in rows
            .into_par_iter()
            .enumerate()
            .filter_map(candidate)
            .collect::<Vec<_>>()
        {
            self.lowest.entry(rank).or_insert(candidate);
            if self.lowest.len() > self.wanted {
                self.lowest.pop_last();
            }
        }
        self.seen += count;
    }

    /// Lowest first.
    pub fn finish(self) -> Result<Vec<(u64, Row)>> {
        if self.lowest.len() < self.wanted {
            let (wanted, found) = (
                words::count(self.wanted, "pair"),
                words::number(self.lowest.len()),
            );
            return Err(Error::usage(format!(
                "cannot hold out {wanted}: the training sets have {found} to choose from"
            ))
            .remedy("lower `hold_out`"));
        }
        Ok(self.lowest.into_values().collect())
    }
}
