use std::fs;
use std::path::Path;

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use rayon::prelude::*;
use tokenizers::Tokenizer;

use crate::TreeSymbols;
use crate::bpe::Encoder;

/// A `tokenizer.json`, ours or another tool's.
pub struct Subwords {
    tokenizer: Tokenizer,
    /// Made when a corpus is first encoded. The inner one is unset for another tool's tokenizer.
    encoder: Option<Option<Encoder>>,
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
        Ok(Self {
            tokenizer,
            encoder: None,
        })
    }

    /// One more than the largest id.
    pub fn size(&self) -> usize {
        self.tokenizer
            .get_vocab(true)
            .into_values()
            .max()
            .map_or(0, |largest| largest as usize + 1)
    }

    /// Identifies the tokens and their order, however the file is laid out.
    pub fn vocabulary_digest(&self) -> Digest {
        let mut tokens: Vec<_> = self
            .tokenizer
            .get_vocab(true)
            .into_iter()
            .map(|(token, id)| (id, token))
            .collect();
        tokens.sort_unstable();
        Digest::of(serde_json::to_vec(&tokens).expect("numbers and strings are JSON"))
    }

    /// Set for a parser's.
    pub fn tree_symbols(&self) -> Option<TreeSymbols> {
        TreeSymbols::find(|id| self.token(id))
    }

    /// As the vocabulary spells it.
    pub fn token(&self, id: u32) -> Option<String> {
        self.tokenizer.id_to_token(id)
    }

    /// For a person to read. A part of a character is spelled as the vocabulary has it.
    pub fn show(&self, id: u32) -> String {
        // A decoder drops the space before its first token, so each is decoded after itself.
        let [once, twice] = [1, 2].map(|times| self.decode(&vec![id; times]).unwrap_or_default());
        let own = twice
            .strip_prefix(&once)
            .filter(|own| !own.is_empty() && !own.contains('\u{fffd}'));
        own.map(str::to_owned)
            .or_else(|| self.token(id))
            .unwrap_or_default()
    }

    /// Ids without BOS or EOS.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let encoding = self.tokenizer.encode_fast(text, false);
        Ok(encoding
            .map_err(|cause| Error::usage(format!("the tokenizer failed: {cause}")))?
            .get_ids()
            .to_vec())
    }

    /// [`Self::encode`] for many lines.
    pub fn encode_all(&mut self, lines: &[&str]) -> Result<Vec<Vec<u32>>> {
        let encoder = self
            .encoder
            .get_or_insert_with(|| Encoder::of(&self.tokenizer));
        let quick = encoder
            .as_mut()
            .map_or_else(|| vec![None; lines.len()], |encoder| encoder.encode(lines));
        quick
            .into_par_iter()
            .zip(lines)
            .map(|(ids, line)| ids.map_or_else(|| self.encode(line), Ok))
            .collect()
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        if ids.is_empty() {
            return Ok(String::new());
        }
        self.tokenizer
            .decode(ids, true)
            .map_err(|cause| Error::usage(format!("the tokenizer failed: {cause}")))
    }
}
