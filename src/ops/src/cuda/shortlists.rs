//! Shortlists on a GPU. The logits of all tokens are computed, and the unlisted ones overwritten.
//!
//! So a shortlist gives the same translations as on the CPU, but saves no time.

use pipe_messages::Result;

use super::Cuda;
use super::device::arguments;
use super::launch::Grid;
use super::logits::{Chunk, Logits, stride_of};
use super::memory::Buffer;
use crate::{Shortlisted, TokenLists};

/// The logit of a token that is not listed. It must equal its namesake in `shortlist.cuh`.
const UNLISTED_LOGIT: f32 = -1e30;

/// The shortlists of a batch of sentences.
pub struct Shortlists {
    /// `[sentences, stride / 8]` bytes, with a bit for each token.
    listed: Buffer,
    sentences: usize,
    vocabulary: usize,
}

impl Shortlists {
    /// Copies the tokens of each sentence to the GPU.
    pub fn upload(cuda: &Cuda, vocabulary: usize, lists: &TokenLists) -> Result<Self> {
        let row_bytes = stride_of(vocabulary) / 8;
        let sentences = lists.by_sentence.len();
        let mut bits = vec![0_u8; sentences * row_bytes];
        for (sentence, row) in bits.chunks_mut(row_bytes).enumerate() {
            for token in lists.of_sentence(sentence) {
                row[token / 8] |= 1 << (token % 8);
            }
        }
        Ok(Self {
            listed: cuda.pool.upload(&bits)?,
            sentences,
            vocabulary,
        })
    }
}

/// Overwrites those of a chunk's `logits` whose tokens are not listed.
pub fn keep_listed(
    cuda: &Cuda,
    shortlisted: &Shortlisted<Cuda>,
    logits: &mut Logits,
    chunk: Chunk,
) -> Result<()> {
    let lists = shortlisted.lists;
    let sentences = &shortlisted.sentences[chunk.first..][..chunk.rows];
    let has_list = |sentence: &u32| (*sentence as usize) < lists.sentences;
    assert!(sentences.iter().all(has_list) && lists.vocabulary == logits.vocabulary);
    let sentences = cuda.pool.upload(sentences)?;
    let arguments = arguments![
        logits.f32_span(chunk).updated(),
        lists.listed.start(),
        sentences.start(),
        logits.vocabulary,
        logits.stride(),
    ];
    // SAFETY: each row has its logits and a sentence, and each sentence a bit for each logit.
    unsafe {
        cuda.launch(
            "keep_shortlist",
            Grid::block_for_each(chunk.rows),
            arguments,
        )
    }
}

/// Turns the logit or the log-probability of an unlisted token into negative infinity.
pub fn restore_infinity(value: f32) -> f32 {
    if value < UNLISTED_LOGIT / 2.0 {
        f32::NEG_INFINITY
    } else {
        value
    }
}
