//! Turns text into subword ids and back, with any Hugging Face tokenizer.

use std::fs;
use std::path::Path;

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result, catch_panic};
use rayon::prelude::*;
use tokenizers::Tokenizer;

use crate::TreeSymbols;
use crate::bpe::Encoder;

/// The library needs over a hundred times a text's size in memory, so it gets a longer one in parts.
const LONGEST_PART_BYTES: usize = 256 << 10;

/// A `tokenizer.json`, ours or another tool's.
pub struct Subwords {
    tokenizer: Tokenizer,
    fast_encoder: FastEncoder,
}

/// Our own encoder is built when a corpus is first encoded, since single sentences do not repay it.
enum FastEncoder {
    NotBuilt,
    Built(Box<Encoder>),
    /// Another tool made the tokenizer, so only the library can apply it.
    Unsupported,
}

impl Subwords {
    /// The tokenizer's file name in a step's folder or a model folder.
    pub const FILE: &str = "tokenizer.json";

    /// Reads a `tokenizer.json`.
    pub fn read(path: &Path) -> Result<Self> {
        let json = fs::read(path).reading(path)?;
        Self::parse(&json).map_err(|cause| {
            Error::usage(format!("{} is not a tokenizer: {cause}", path.display()))
                .remedy("the file is damaged or cut short; copy it again")
        })
    }

    pub(crate) fn parse(json: &[u8]) -> tokenizers::Result<Self> {
        let mut tokenizer = catch_panic(|| Tokenizer::from_bytes(json))??;
        // A literal `</s>` in a sentence is text.
        tokenizer.set_encode_special_tokens(true);
        tokenizer.with_padding(None);
        tokenizer.with_truncation(None)?;
        Ok(Self {
            tokenizer,
            fast_encoder: FastEncoder::NotBuilt,
        })
    }

    /// Returns one more than the largest id.
    pub fn size(&self) -> usize {
        let largest = self.tokenizer.get_vocab(true).into_values().max();
        largest.map_or(0, |id| id as usize + 1)
    }

    /// Returns a digest of the tokens and their order, which does not depend on the file's layout.
    pub fn vocabulary_digest(&self) -> Digest {
        let vocabulary = self.tokenizer.get_vocab(true);
        let mut tokens: Vec<_> = vocabulary
            .into_iter()
            .map(|(token, id)| (id, token))
            .collect();
        tokens.sort_unstable();
        Digest::of(serde_json::to_vec(&tokens).expect("numbers and strings are JSON"))
    }

    /// Returns the symbols of trees, if this is a parser's vocabulary.
    pub fn tree_symbols(&self) -> Option<TreeSymbols> {
        TreeSymbols::find(|id| self.token(id))
    }

    /// Returns a token as the vocabulary spells it.
    pub fn token(&self, id: u32) -> Option<String> {
        self.tokenizer.id_to_token(id)
    }

    /// Returns a token for a person to read. A part of a character is spelled as in the vocabulary.
    pub fn show(&self, id: u32) -> String {
        // A decoder drops the space before its first token, so the token is decoded after itself.
        let once = self.decode(&[id]).unwrap_or_default();
        let twice = self.decode(&[id, id]).unwrap_or_default();
        let second = twice.strip_prefix(&once).unwrap_or_default();
        if second.is_empty() || second.contains(char::REPLACEMENT_CHARACTER) {
            return self.token(id).unwrap_or_default();
        }
        second.to_owned()
    }

    /// Returns the ids of a sentence, without BOS or EOS.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        let mut rest = text;
        loop {
            let (part, after) = split_first_part(rest);
            let encoding = call_library(|| self.tokenizer.encode_fast(part, false))?;
            ids.extend(encoding.get_ids());
            if after.is_empty() {
                return Ok(ids);
            }
            rest = after;
        }
    }

    /// Does [`Self::encode`] for many lines, on all threads.
    pub fn encode_all(&mut self, lines: &[&str]) -> Result<Vec<Vec<u32>>> {
        if matches!(self.fast_encoder, FastEncoder::NotBuilt) {
            self.fast_encoder = match Encoder::of(&self.tokenizer) {
                Some(encoder) => FastEncoder::Built(Box::new(encoder)),
                None => FastEncoder::Unsupported,
            };
        }
        let encoded = match &mut self.fast_encoder {
            FastEncoder::Built(encoder) => encoder.encode(lines),
            _ => vec![None; lines.len()],
        };
        // The library takes the lines that our encoder left.
        let complete = |(ids, line): (Option<Vec<u32>>, &&str)| match ids {
            Some(ids) => Ok(ids),
            None => self.encode(line),
        };
        encoded.into_par_iter().zip(lines).map(complete).collect()
    }

    /// Returns the text of some ids.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        if ids.is_empty() {
            return Ok(String::new());
        }
        call_library(|| self.tokenizer.decode(ids, true))
    }
}

/// Splits a very long text, at a space if it has one. That space is dropped, since the tokenizer
/// gives the next part its own.
fn split_first_part(text: &str) -> (&str, &str) {
    if text.len() <= LONGEST_PART_BYTES {
        return (text, "");
    }
    let end = text.floor_char_boundary(LONGEST_PART_BYTES);
    match text[..end].rfind(' ') {
        Some(space) => (&text[..space], &text[space + 1..]),
        None => text.split_at(end),
    }
}

/// The library panics on some tokenizers that it has parsed without complaint.
fn call_library<T>(call: impl FnOnce() -> tokenizers::Result<T>) -> Result<T> {
    let result = catch_panic(call).unwrap_or_else(|message| Err(message.into()));
    result.map_err(|cause| Error::usage(format!("the tokenizer failed: {cause}")))
}
