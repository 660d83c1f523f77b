//! Reads the inputs that a training keeps in memory. Training pairs come from the data loader.

use std::path::PathBuf;

use pipe_contract::Job;
use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use pipe_text::Subwords;

use crate::batching::Batching;
use crate::pairs::Pairs;

/// The dev set, the tokenizer, and the description of the batches.
pub struct Data {
    pub dev: Pairs,
    /// The tokenizer's file, which is copied into each checkpoint.
    pub tokenizer: PathBuf,
    pub subwords: Subwords,
    pub vocabulary_digest: Digest,
    pub batching: Batching,
}

impl Data {
    /// Reads the job's inputs, and checks that the batches were made with the model's tokenizer.
    pub fn read(job: &Job) -> Result<Self> {
        let batching = Batching::read(job.input("batching"))?;
        let tokenizer = match job.inputs.get("parent") {
            Some(folder) => folder.join(Subwords::FILE),
            None => job.input("tokenizer").to_owned(),
        };
        if batching.tokenizer_sha256 != Digest::of_file(&tokenizer).reading(&tokenizer)? {
            return Err(tokenizer_mismatch_error(job));
        }
        let dev = Pairs::read(job.input("dev"))?;
        let subwords = Subwords::read(&tokenizer)?;
        Ok(Self {
            dev,
            tokenizer,
            vocabulary_digest: subwords.vocabulary_digest(),
            subwords,
            batching,
        })
    }
}

fn tokenizer_mismatch_error(job: &Job) -> Error {
    let problem = "its batches were made with another tokenizer than";
    if job.inputs.contains_key("parent") {
        Error::usage(format!("{problem} its parent's")).remedy(
            "set `bpe = false`, or name the parent in the `inputs.tokenizer` of the batches",
        )
    } else {
        Error::usage(format!("{problem} its input `tokenizer`"))
            .remedy("give both steps the same `inputs.tokenizer`")
    }
}
