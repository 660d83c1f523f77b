//! Learns a vocabulary from the counts of words, and writes it as a `tokenizer.json`.

use std::cmp::Reverse;

use ahash::AHashMap;
use pipe_messages::{Error, Result};
use serde_json::json;

use super::merges::Merger;
use super::scheme::Scheme;
use super::word_counts::WordCounts;
use crate::Normalization;

/// They have the first ids, and the 256 bytes follow.
const CONTROL_TOKENS: [&str; 3] = ["<pad>", "<s>", "</s>"];

/// Stands for a character that is not in the alphabet. No merge reaches across it.
const RARE: u32 = u32::MAX;

impl WordCounts {
    /// Every vocabulary has PAD, BOS, EOS, the 256 bytes and the space.
    pub const SMALLEST_VOCABULARY: usize = 260;

    /// Returns the text of a `tokenizer.json` with at most `size` entries, or with the fewest that
    /// it can have.
    ///
    /// The `symbols` of trees follow the control tokens, so that a parser's search can ask for them
    /// alone.
    pub fn learn(
        self,
        size: usize,
        scheme: Scheme,
        normalization: Option<Normalization>,
        symbols: &[String],
    ) -> Result<String> {
        let size = size.saturating_sub(symbols.len());
        let mut tokens: Vec<String> = CONTROL_TOKENS.map(str::to_owned).into();
        tokens.extend((0..=255).map(|byte| scheme.byte_token(byte)));

        // Word pieces are made of bytes. Otherwise characters may take up to half of the free
        // entries.
        let mut character_ids = AHashMap::new();
        if !scheme.is_word_piece() {
            let free_entries = size.saturating_sub(Self::SMALLEST_VOCABULARY);
            for character in self.alphabet(free_entries / 2) {
                character_ids.insert(character, tokens.len() as u32);
                tokens.push(character.into());
            }
        }

        let merger = self.into_merger(scheme, &character_ids)?;
        let merge_count = size.saturating_sub(tokens.len());
        let mut merges = Vec::new();
        for pair in merger.merges(tokens.len() as u32).take(merge_count) {
            let parts = pair.map(|id| tokens[id as usize].clone());
            tokens.push(parts.concat());
            merges.push(parts);
        }

        insert_symbols(&mut tokens, symbols);
        let mut file = scheme.file(normalization);
        file["model"]["vocab"] = tokens.into_iter().zip(0u32..).collect();
        if !scheme.is_word_piece() {
            file["model"]["merges"] = json!(merges);
        }
        file.sort_all_objects();
        Ok(format!("{file:#}\n"))
    }

    /// Returns the space and the `limit` most frequent characters, sorted. The others fall back to
    /// bytes.
    fn alphabet(&self, limit: usize) -> Vec<char> {
        let mut counts = AHashMap::<char, u64>::new();
        for (word, count) in self.iter() {
            for character in word.chars() {
                *counts.entry(character).or_default() += count;
            }
        }
        let mut alphabet: Vec<char> = counts.keys().copied().collect();
        alphabet.sort_unstable_by_key(|character| (Reverse(counts[character]), *character));
        alphabet.truncate(limit);
        alphabet.push(' ');
        alphabet.sort_unstable();
        alphabet
    }

    /// Spells every pre-token in the tokens that exist before any merge.
    fn into_merger(self, scheme: Scheme, character_ids: &AHashMap<char, u32>) -> Result<Merger> {
        let byte_id = |byte: u8| CONTROL_TOKENS.len() as u32 + u32::from(byte);
        let character_id = |character: char| character_ids.get(&character).copied().unwrap_or(RARE);
        let mut merger = Merger::default();
        let mut ids = Vec::new();
        let mut all_fit = true;
        for (word, count) in self.into_words() {
            scheme.for_each_pre_token(&word, |pre_token| {
                ids.clear();
                if scheme.is_word_piece() {
                    ids.extend(pre_token.bytes().map(byte_id));
                } else {
                    ids.extend(pre_token.chars().map(character_id));
                }
                for sequence in ids.split(|id| *id == RARE) {
                    if sequence.len() > 1 {
                        all_fit &= merger.add(sequence, count);
                    }
                }
            });
        }
        if !all_fit {
            return Err(
                Error::usage("its distinct words have over 4 billion characters")
                    .remedy("learn from a part of the corpus"),
            );
        }
        Ok(merger)
    }
}

/// Puts the symbols of trees after the control tokens, and removes any subword that is spelled like
/// one.
fn insert_symbols(tokens: &mut Vec<String>, symbols: &[String]) {
    let symbols: Vec<_> = symbols.iter().map(|symbol| format!(" {symbol}")).collect();
    tokens.retain(|token| !symbols.contains(token));
    let first = CONTROL_TOKENS.len();
    tokens.splice(first..first, symbols);
}
