use std::path::{Path, PathBuf};

use pipe_contract::Job;
use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use pipe_model::Pair;
use pipe_tables::{Chunk, TableReader};
use pipe_text::Subwords;

use crate::batching::Batching;

/// What a training holds throughout. The training pairs come through `feed`.
pub struct Data {
    pub dev: Pairs,
    pub tokenizer: PathBuf,
    pub subwords: Subwords,
    pub vocabulary: Digest,
    pub batching: Batching,
}

impl Data {
    pub fn read(job: &Job) -> Result<Self> {
        let parent = job.inputs.get("parent");
        let (batching, tokenizer) = (
            Batching::read(job.input("batching"))?,
            &parent.map_or_else(
                || job.input("tokenizer").to_owned(),
                |folder| folder.join(Subwords::FILE),
            ),
        );
        if batching.tokenizer_sha256 != Digest::of_file(tokenizer).reading(tokenizer)? {
            let (own, remedy) = match parent {
                Some(_) => (
                    "its parent's",
                    "set `bpe = false`, or name the parent in the `inputs.tokenizer` of the batches",
                ),
                None => (
                    "its input `tokenizer`",
                    "give both steps the same `inputs.tokenizer`",
                ),
            };
            return Err(Error::usage(format!(
                "its batches were made with another tokenizer than {own}"
            ))
            .remedy(remedy));
        }
        let (dev, subwords) = (Pairs::read(job.input("dev"))?, Subwords::read(tokenizer)?);
        Ok(Self {
            dev,
            tokenizer: tokenizer.clone(),
            vocabulary: subwords.vocabulary_digest(),
            subwords,
            batching,
        })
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
        Self {
            ids: Vec::new(),
            starts: vec![0],
        }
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
        self.ids.reserve(
            rows.iter()
                .map(|row| sources[*row].len() + targets[*row].len())
                .sum(),
        );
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
        Pair {
            source: side(2 * row),
            target: side(2 * row + 1),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Pair<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }
}
