//! `batching.json`, which `batch` writes and `train` reads.

use std::fs;
use std::path::Path;

use pipe_contract::{Digest, Error, OnPath, Result};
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

    pub fn read(path: &Path) -> Result<Self> {
        serde_json::from_slice(&fs::read(path).reading(path)?).map_err(Error::failure)
    }

    pub fn bucket(&self, length: usize) -> usize {
        self.bucket_bounds.partition_point(|bound| *bound < length)
    }
}
