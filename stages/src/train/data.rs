use std::path::Path;

use pipe_contract::{Digest, Error, Job, OnPath, Result};
use pipe_model::Pair;
use pipe_tables::{Chunk, TableReader};
use pipe_text::Subwords;

use crate::batching::Batching;

/// What a training holds throughout. The training pairs come through `feed`.
pub struct Data {
    pub dev: Pairs,
    pub subwords: Subwords,
    pub vocabulary: Digest,
    pub batching: Batching,
}

impl Data {
    pub fn read(job: &Job) -> Result<Self> {
        let (batching, tokenizer) = (Batching::read(job.input("batching"))?, job.input("tokenizer"));
        if batching.tokenizer_sha256 != Digest::of_file(tokenizer).reading(tokenizer)? {
            return Err(Error::usage("its batches were made with another tokenizer than its input `tokenizer`")
                .remedy("give both steps the same `inputs.tokenizer`"));
        }
        let (dev, subwords) = (Pairs::read(job.input("dev"))?, Subwords::read(tokenizer)?);
        Ok(Self { dev, vocabulary: subwords.vocabulary_digest(), subwords, batching })
    }
}

/// Sources and targets in turn, in one allocation.
pub struct Pairs {
    ids: Vec<u32>,
    starts: Vec<usize>,
}

impl Pairs {
    pub const COLUMNS: &[&str] = &["source_ids", "target_ids"];

    pub fn new() -> Self {
        Self { ids: Vec::new(), starts: vec![0] }
    }

    fn read(path: &Path) -> Result<Self> {
        let mut pairs = Self::new();
        for chunk in TableReader::open(path, Self::COLUMNS)? {
            let chunk = chunk?;
            pairs.add(&chunk, &Vec::from_iter(0..chunk.rows()))?;
        }
        Ok(pairs)
    }

    pub fn add(&mut self, chunk: &Chunk, rows: &[usize]) -> Result<()> {
        let (sources, targets) = (chunk.ids("source_ids")?, chunk.ids("target_ids")?);
        self.ids.reserve(rows.iter().map(|row| sources[*row].len() + targets[*row].len()).sum());
        for side in rows.iter().flat_map(|row| [sources[*row], targets[*row]]) {
            self.ids.extend(side);
            self.starts.push(self.ids.len());
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.starts.len() / 2
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, row: usize) -> Pair<'_> {
        let side = |index: usize| &self.ids[self.starts[index]..self.starts[index + 1]];
        Pair { source: side(2 * row), target: side(2 * row + 1) }
    }

    pub fn iter(&self) -> impl Iterator<Item = Pair<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }
}
