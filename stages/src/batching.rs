//! The file `batching.json`, in which `batch` tells `train` how to group rows into updates.

use std::fs;
use std::path::Path;

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use serde::{Deserialize, Serialize};

/// The usual share of a padded batch's tokens that are not padding.
const USUAL_REAL_SHARE: f64 = 0.875;

/// The size of an update, and the length buckets that rows are sorted into.
#[derive(Clone, Serialize, Deserialize)]
pub struct Batching {
    /// The size of an update, in tokens on each side. It counts padding unless `real_tokens` is
    /// set.
    pub tokens: usize,
    /// For each bucket, the longest side that it takes, with EOS. Only dev rows can be longer than
    /// the last bound.
    pub bucket_bounds: Vec<usize>,
    /// The digest of the tokenizer's file, which a training compares with its own.
    pub tokenizer_sha256: Digest,
    /// For each bucket, the mean length of its training rows' sides, with EOS. It is set only if
    /// padding does not count.
    pub real_tokens: Option<Vec<f64>>,
}

impl Batching {
    /// The file's name in a `batch` step's folder.
    pub const FILE: &str = "batching.json";

    /// Lays out buckets for lengths up to `longest`. Each short length gets its own bucket. Longer
    /// ones share, so that rows mix between epochs, at a cost of at most 6% in padding.
    pub fn new(tokens: usize, longest: usize, tokenizer_sha256: Digest) -> Self {
        let mut bound = 2;
        let mut bucket_bounds = vec![bound];
        while bound < longest {
            let width = (bound / 16).max(1);
            bound = (bound + width).min(longest);
            bucket_bounds.push(bound);
        }
        Self {
            tokens,
            bucket_bounds,
            tokenizer_sha256,
            real_tokens: None,
        }
    }

    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).reading(path)?;
        serde_json::from_slice(&bytes).map_err(Error::failure)
    }

    /// Returns about how many tokens on each side of an update are not padding.
    pub fn usual_real_tokens(&self) -> f64 {
        if self.real_tokens.is_some() {
            self.tokens as f64
        } else {
            self.tokens as f64 * USUAL_REAL_SHARE
        }
    }

    /// Returns the bucket of a pair whose longer side has `length` tokens, with EOS.
    pub fn bucket(&self, length: usize) -> usize {
        self.bucket_bounds.partition_point(|bound| *bound < length)
    }
}
