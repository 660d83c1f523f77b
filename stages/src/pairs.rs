//! Holds many sentence pairs of token ids without an allocation for each.

use std::path::Path;

use pipe_messages::Result;
use pipe_model::Pair;
use pipe_tables::{Chunk, TableReader};

/// A list of sentence pairs, as a `batch` step's table holds them.
pub struct Pairs {
    /// The ids of the first source, the first target, the second source, and so on.
    ids: Vec<u32>,
    /// Where each sentence starts in `ids`, followed by where the last one ends.
    starts: Vec<usize>,
}

impl Pairs {
    /// The columns that a table must be opened with.
    pub const COLUMNS: &[&str] = &["source_ids", "target_ids"];

    /// Returns an empty list.
    pub fn new() -> Self {
        Self {
            ids: Vec::new(),
            starts: vec![0],
        }
    }

    /// Reads a whole table.
    pub fn read(path: &Path) -> Result<Self> {
        let mut pairs = Self::new();
        for chunk in TableReader::open(path, Self::COLUMNS)? {
            let chunk = chunk?;
            let all_rows: Vec<usize> = (0..chunk.rows()).collect();
            pairs.append(&chunk, &all_rows)?;
        }
        Ok(pairs)
    }

    /// Appends the given rows of `chunk`.
    pub fn append(&mut self, chunk: &Chunk, rows: &[usize]) -> Result<()> {
        let sources = chunk.ids("source_ids")?;
        let targets = chunk.ids("target_ids")?;
        let pair_length = |&row: &usize| sources[row].len() + targets[row].len();
        self.ids.reserve(rows.iter().map(pair_length).sum());
        for &row in rows {
            self.push(sources[row], targets[row]);
        }
        Ok(())
    }

    /// Appends one pair.
    pub fn push(&mut self, source: &[u32], target: &[u32]) {
        self.push_sentence(source);
        self.push_sentence(target);
    }

    fn push_sentence(&mut self, ids: &[u32]) {
        self.ids.extend(ids);
        self.starts.push(self.ids.len());
    }

    /// Returns the number of pairs.
    pub fn len(&self) -> usize {
        self.starts.len() / 2
    }

    /// Returns whether there are no pairs.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the pair at `index`.
    pub fn get(&self, index: usize) -> Pair<'_> {
        Pair {
            source: self.sentence(2 * index),
            target: self.sentence(2 * index + 1),
        }
    }

    fn sentence(&self, index: usize) -> &[u32] {
        &self.ids[self.starts[index]..self.starts[index + 1]]
    }

    /// Returns all pairs in order.
    pub fn iter(&self) -> impl Iterator<Item = Pair<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }
}
