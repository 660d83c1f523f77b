use std::fs;
use std::path::Path;

use pipe_contract::{Digest, Error, Job, OnPath, Result};
use pipe_model::Pair;
use pipe_tables::TableReader;
use pipe_text::Subwords;

use crate::batching::{Batching, Epochs};

/// All that a training reads.
pub struct Data {
    pub train: Pairs,
    pub dev: Pairs,
    pub subwords: Subwords,
    pub vocabulary: Digest,
    batching: Batching,
}

impl Data {
    pub fn read(job: &Job) -> Result<Self> {
        let (path, tokenizer) = (job.input("batching"), job.input("tokenizer"));
        let batching: Batching = serde_json::from_slice(&fs::read(path).reading(path)?).map_err(Error::failure)?;
        if batching.tokenizer_sha256 != Digest::of_file(tokenizer).reading(tokenizer)? {
            return Err(Error::usage("its batches were made with another tokenizer than its input `tokenizer`")
                .remedy("give both steps the same `inputs.tokenizer`"));
        }
        let (train, dev, subwords) =
            (Pairs::read(job.input("train"))?, Pairs::read(job.input("dev"))?, Subwords::read(tokenizer)?);
        Ok(Self { train, dev, vocabulary: subwords.vocabulary_digest(), subwords, batching })
    }

    pub fn epochs(&self, seed: u64) -> Epochs {
        let bucket = |pair: Pair| self.batching.bucket(pair.source.len().max(pair.target.len()) + 1);
        Epochs::new(&self.batching, self.train.iter().map(bucket), seed)
    }
}

/// Sources and targets in turn, in one allocation.
pub struct Pairs {
    ids: Vec<u32>,
    starts: Vec<usize>,
}

impl Pairs {
    fn read(path: &Path) -> Result<Self> {
        let mut pairs = Self { ids: Vec::new(), starts: vec![0] };
        for chunk in TableReader::open(path, &["source_ids", "target_ids"])? {
            let chunk = chunk?;
            for side in chunk.ids("source_ids")?.into_iter().zip(chunk.ids("target_ids")?).flat_map(<[_; 2]>::from) {
                pairs.ids.extend(side);
                pairs.starts.push(pairs.ids.len());
            }
        }
        Ok(pairs)
    }

    pub fn is_empty(&self) -> bool {
        self.starts.len() == 1
    }

    pub fn get(&self, row: usize) -> Pair<'_> {
        let side = |index: usize| &self.ids[self.starts[index]..self.starts[index + 1]];
        Pair { source: side(2 * row), target: side(2 * row + 1) }
    }

    pub fn iter(&self) -> impl Iterator<Item = Pair<'_>> {
        (0..self.starts.len() / 2).map(|row| self.get(row))
    }
}
