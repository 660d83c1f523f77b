//! Turns text into subword ids and back, with any Hugging Face or SentencePiece tokenizer.

use std::fs;
use std::path::Path;

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result, catch_panic};
use rayon::prelude::*;
use tokenizers::Tokenizer;

use crate::TreeSymbols;
use crate::bpe::Encoder;
use crate::sentence_piece::{SentencePiece, SentencePieceFiles};

/// The library needs over a hundred times a text's size in memory, so it gets a longer one in parts.
const LONGEST_PART_BYTES: usize = 256 << 10;

/// A `tokenizer.json`, ours or another tool's.
pub struct Subwords {
    tokenizer: Tokenizer,
    fast_encoder: FastEncoder,
    /// If this is set, it does all encoding, and `tokenizer` only decodes.
    sentence_piece: Option<SentencePiece>,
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
        Self::of_file(&json, path)
    }

    /// Does what [`Self::read`] does, given the file's bytes. An error names `path`.
    pub fn of_file(json: &[u8], path: &Path) -> Result<Self> {
        Self::parse(json).map_err(|cause| {
            Error::usage(format!("{} is not a tokenizer: {cause}", path.display()))
                .remedy("the file is damaged or cut short; copy it again")
        })
    }

    pub(crate) fn parse(json: &[u8]) -> tokenizers::Result<Self> {
        if let Some(files) = SentencePieceFiles::from_json(json)? {
            return Ok(Self {
                tokenizer: catch_panic(|| files.decoder())??,
                fast_encoder: FastEncoder::Unsupported,
                sentence_piece: Some(catch_panic(|| SentencePiece::new(files))??),
            });
        }
        let mut tokenizer = catch_panic(|| Tokenizer::from_bytes(json))??;
        // A literal `</s>` in a sentence is text.
        tokenizer.set_encode_special_tokens(true);
        tokenizer.with_padding(None);
        tokenizer.with_truncation(None)?;
        Ok(Self {
            tokenizer,
            fast_encoder: FastEncoder::NotBuilt,
            sentence_piece: None,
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

    /// Returns how many SentencePiece models it is made of, which is none for most tokenizers.
    pub fn sentence_piece_models(&self) -> usize {
        self.sentence_piece
            .as_ref()
            .map_or(0, SentencePiece::model_count)
    }

    /// Returns the id of a token that is spelled as in the vocabulary.
    pub fn id(&self, token: &str) -> Option<u32> {
        self.tokenizer.token_to_id(token)
    }

    /// Returns the ids that the tokenizer itself puts before and after a sentence.
    pub fn added_ids(&self) -> Result<[Vec<u32>; 2]> {
        let encoding = call_library(|| self.tokenizer.encode("a", true))?;
        let is_added = encoding.get_special_tokens_mask();
        let ids = encoding.get_ids();
        let before = is_added.iter().take_while(|flag| **flag == 1).count();
        let after = is_added[before..].iter().filter(|flag| **flag == 1).count();
        Ok([ids[..before].to_vec(), ids[ids.len() - after..].to_vec()])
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

    /// Returns the ids of a translation. Some tokenizers cut it otherwise than a source.
    pub fn encode_target(&self, text: &str) -> Result<Vec<u32>> {
        match &self.sentence_piece {
            Some(models) => call_library(|| models.encode_target(text)),
            None => self.encode(text),
        }
    }

    /// Does [`Self::encode_target`] for many lines, on all threads.
    pub fn encode_all_targets(&mut self, lines: &[&str]) -> Result<Vec<Vec<u32>>> {
        if self.sentence_piece.is_none() {
            return self.encode_all(lines);
        }
        lines
            .par_iter()
            .map(|line| self.encode_target(line))
            .collect()
    }

    /// Returns the ids of a source, without BOS or EOS.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        if let Some(models) = &self.sentence_piece {
            return call_library(|| models.encode_source(text));
        }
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
        let text = call_library(|| self.tokenizer.decode(ids, true))?;
        if self.sentence_piece.is_some() {
            return Ok(text.trim().to_owned());
        }
        Ok(text)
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
