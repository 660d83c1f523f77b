//! A lexical shortlist: the target tokens that each source token makes likely.
//!
//! A search that is given one computes the output layer for those tokens alone.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use pipe_hash::{Digest, keyed};
use pipe_messages::{Error, OnPath, Result};
use pipe_ops::{Choice, TokenLists};
use pipe_text::Subwords;
use serde::{Deserialize, Serialize};

/// The tokens that a translation may use, given its source.
#[derive(Serialize, Deserialize)]
pub struct Shortlist {
    format_version: u64,
    /// The digest of the vocabulary that the ids belong to.
    vocabulary_sha256: Digest,
    /// The tokens that every sentence may use.
    frequent: Vec<u32>,
    /// For each source token, by its id, its likeliest translations.
    translations: Vec<Vec<u32>>,
}

/// The one field that every version of the file has.
#[derive(Deserialize)]
struct Versioned {
    format_version: u64,
}

impl Shortlist {
    /// The name of its file, in a step's folder and in a model folder.
    pub const FILE: &str = "shortlist.json";
    const FORMAT_VERSION: u64 = 1;

    /// Makes a shortlist. `translations` has a list for each token of `subwords`.
    pub fn new(subwords: &Subwords, frequent: Vec<u32>, translations: Vec<Vec<u32>>) -> Self {
        Self {
            format_version: Self::FORMAT_VERSION,
            vocabulary_sha256: subwords.vocabulary_digest(),
            frequent,
            translations,
        }
    }

    /// Reads a shortlist. It is an error if it was learned with another tokenizer than `subwords`.
    pub fn read(path: &Path, subwords: &Subwords) -> Result<Self> {
        let bytes = fs::read(path).reading(path)?;
        let Versioned { format_version } =
            serde_json::from_slice(&bytes).map_err(|cause| damaged(path, cause))?;
        if format_version > Self::FORMAT_VERSION {
            return Err(Error::newer_format(
                path,
                format_version,
                Self::FORMAT_VERSION,
            ));
        }
        let shortlist: Self =
            serde_json::from_slice(&bytes).map_err(|cause| damaged(path, cause))?;
        if shortlist.vocabulary_sha256 != subwords.vocabulary_digest() {
            let problem = format!("{} was learned with another tokenizer", path.display());
            let remedy = "give the `shortlist` step the model's tokenizer, in its `inputs`";
            return Err(Error::usage(problem).remedy(remedy));
        }
        let size = subwords.size();
        let mut ids = shortlist
            .translations
            .iter()
            .flatten()
            .chain(&shortlist.frequent);
        if shortlist.translations.len() != size || ids.any(|id| *id as usize >= size) {
            return Err(damaged(path, "its ids do not fit its vocabulary"));
        }
        Ok(shortlist)
    }

    /// Writes the file. Equal shortlists give the same bytes.
    pub fn write(&self, path: &Path) -> Result<()> {
        fs::write(path, format!("{}\n", keyed(self))).writing(path)
    }

    /// Returns how many tokens a translation of `source` may use.
    pub fn size_for(&self, source: &[u32]) -> usize {
        let frequent = as_set(self.frequent.clone());
        frequent.len() + self.further_tokens(source, &frequent).len()
    }

    /// Returns the tokens that each of the `sources` may be translated with, among those that the
    /// `choice` offers.
    pub(crate) fn token_lists(&self, sources: &[&[u32]], choice: Choice) -> TokenLists {
        let offered = |mut tokens: Vec<u32>| {
            tokens
                .retain(|token| (*token as usize) < choice.limit && !choice.banned.contains(token));
            tokens
        };
        let mut common = offered(self.frequent.clone());
        common.push(choice.end);
        let common = as_set(common);
        let further = |source: &&[u32]| offered(self.further_tokens(source, &common));
        TokenLists {
            by_sentence: sources.iter().map(further).collect(),
            common,
        }
    }

    /// Returns the tokens that `source` adds to the `common` ones. Both are in ascending order.
    ///
    /// They include the source's own, since names and numbers are copied.
    fn further_tokens(&self, source: &[u32], common: &[u32]) -> Vec<u32> {
        // A tokenizer's ids may have gaps, and so reach beyond its size.
        let highest = source
            .iter()
            .chain(common)
            .max()
            .map_or(0, |id| *id as usize);
        let mut is_listed = vec![false; self.translations.len().max(highest + 1)];
        for &token in common {
            is_listed[token as usize] = true;
        }
        let translations = source.iter().flat_map(|&token| self.translations_of(token));
        let mut tokens = Vec::new();
        for &token in source.iter().chain(translations) {
            if !std::mem::replace(&mut is_listed[token as usize], true) {
                tokens.push(token);
            }
        }
        as_set(tokens)
    }

    /// Returns the tokens that every sentence may use.
    pub(crate) fn frequent(&self) -> &[u32] {
        &self.frequent
    }

    /// Returns the likeliest translations of a token. One that no source had has none.
    pub fn translations_of(&self, token: u32) -> &[u32] {
        let listed = self.translations.get(token as usize);
        listed.map_or(&[], Vec::as_slice)
    }
}

/// Sorts tokens, and keeps each once.
fn as_set(mut tokens: Vec<u32>) -> Vec<u32> {
    tokens.sort_unstable();
    tokens.dedup();
    tokens
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    let problem = format!("{} is no shortlist, or is damaged: {cause}", path.display());
    Error::usage(problem).remedy("a `shortlist` step writes one, and `pipe export` copies it")
}
