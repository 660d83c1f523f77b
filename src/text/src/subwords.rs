use std::fs;
use std::path::Path;

use ahash::AHashMap;
use compact_str::CompactString;
use pipe_contract::{Digest, Error, OnPath, Result};
use rayon::prelude::*;
use serde_json::Value;
use tokenizers::Tokenizer;

use crate::bpe;

/// Bounds the memory of the word cache. Frequent words come back at once after it is cleared.
const CACHED_WORDS: usize = 1 << 21;

/// A `tokenizer.json`, ours or another tool's.
pub struct Subwords {
    tokenizer: Tokenizer,
    /// Whether a line's ids are known to be those of its words, one after another.
    splits_at_spaces: bool,
    words: AHashMap<CompactString, Vec<u32>>,
}

impl Subwords {
    pub const FILE: &str = "tokenizer.json";

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&fs::read(path).reading(path)?).map_err(|cause| {
            Error::usage(format!("{} is not a tokenizer: {cause}", path.display()))
                .remedy("the file is damaged or cut short; copy it again")
        })
    }

    pub(crate) fn parse(json: &[u8]) -> tokenizers::Result<Self> {
        // The library panics on some malformed files, so its parser only sees well-formed JSON.
        serde_json::from_slice::<serde::de::IgnoredAny>(json)?;
        let mut tokenizer = Tokenizer::from_bytes(json)?;
        // A literal `</s>` in a sentence is text.
        tokenizer.set_encode_special_tokens(true);
        tokenizer.with_padding(None).with_truncation(None)?;
        let ours = bpe::text_handling();
        let same = |part: serde_json::Result<Value>, name: &str| part.is_ok_and(|part| part == ours[name]);
        let splits_at_spaces = same(serde_json::to_value(tokenizer.get_normalizer()), "normalizer")
            && same(serde_json::to_value(tokenizer.get_pre_tokenizer()), "pre_tokenizer")
            && tokenizer.get_added_vocabulary().is_empty();
        Ok(Self { tokenizer, splits_at_spaces, words: AHashMap::new() })
    }

    /// One more than the largest id.
    pub fn size(&self) -> usize {
        self.tokenizer.get_vocab(true).into_values().max().map_or(0, |largest| largest as usize + 1)
    }

    /// Identifies the tokens and their order, however the file is laid out.
    pub fn vocabulary_digest(&self) -> Digest {
        let mut tokens: Vec<_> = self.tokenizer.get_vocab(true).into_iter().map(|(token, id)| (id, token)).collect();
        tokens.sort_unstable();
        Digest::of(serde_json::to_vec(&tokens).expect("numbers and strings are JSON"))
    }

    /// Ids without BOS or EOS.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let encoding = self.tokenizer.encode_fast(text, false);
        Ok(encoding.map_err(|cause| Error::usage(format!("the tokenizer failed: {cause}")))?.get_ids().to_vec())
    }

    /// [`Self::encode`] for many lines, which splits each distinct word only once.
    pub fn encode_all(&mut self, lines: &[&str]) -> Result<Vec<Vec<u32>>> {
        let Some(space) = self.tokenizer.token_to_id(" ").filter(|_| self.splits_at_spaces) else {
            return lines.par_iter().map(|line| self.encode(line)).collect();
        };
        if self.words.len() > CACHED_WORDS {
            self.words.clear();
        }
        self.words.insert(CompactString::default(), vec![space]);
        let known = &self.words;
        let mut new: Vec<&str> =
            lines.par_iter().flat_map_iter(|line| line.split(' ').filter(|word| !known.contains_key(*word))).collect();
        new.par_sort_unstable();
        new.dedup();
        let split: Result<Vec<_>> = new.par_iter().map(|word| Ok(((*word).into(), self.encode(word)?))).collect();
        self.words.extend(split?);
        let ids = |line: &str| line.split(' ').flat_map(|word| &self.words[word]).copied().collect();
        Ok(lines.par_iter().map(|line| if line.is_empty() { Vec::new() } else { ids(line) }).collect())
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        if ids.is_empty() {
            return Ok(String::new());
        }
        self.tokenizer.decode(ids, true).map_err(|cause| Error::usage(format!("the tokenizer failed: {cause}")))
    }
}
