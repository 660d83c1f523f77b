//! `batching.json`, which `batch` writes and `train` reads.

use std::fs;
use std::path::Path;

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Batching {
    /// The size of an update, for each side. It counts padding unless `real_tokens` is set.
    pub tokens: usize,
    /// The longest side, with EOS, that each bucket takes. Only dev rows lie beyond the last.
    pub bucket_bounds: Vec<usize>,
    pub tokenizer_sha256: Digest,
    /// If padding does not count: for each bucket, the mean length of its training rows' sides, with EOS.
    pub real_tokens: Option<Vec<f64>>,
}

impl Batching {
    pub const FILE: &str = "batching.json";

    /// Short lengths each get a bucket. Longer ones share, so that rows mix, at a cost of at most 6% in padding.
    pub fn new(tokens: usize, longest: usize, tokenizer_sha256: Digest) -> Self {
        let next =
            |bound: &usize| (*bound < longest).then(|| (bound + (bound / 16).max(1)).min(longest));
        let bucket_bounds = std::iter::successors(Some(2), next).collect();
        Self {
            tokens,
            bucket_bounds,
            tokenizer_sha256,
            real_tokens: None,
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        serde_json::from_slice(&fs::read(path).reading(path)?).map_err(Error::failure)
    }

    /// Returns the real tokens a side of a usual update. With padding, they are about seven eighths of `tokens`.
    pub fn usual_real_tokens(&self) -> f64 {
        self.tokens as f64
            * if self.real_tokens.is_some() {
                1.0
            } else {
                0.875
            }
    }

    pub fn bucket(&self, length: usize) -> usize {
        self.bucket_bounds.partition_point(|bound| *bound < length)
    }
}
