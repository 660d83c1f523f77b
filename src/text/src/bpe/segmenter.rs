//! Splits one pre-token into subwords.

use ahash::AHashMap;
use serde_json::Value;
use tokenizers::Tokenizer;

use super::merges::Pair;
use super::scheme::{Scheme, visible_byte};

/// A vocabulary, in the form that its algorithm looks tokens up in.
pub enum Segmenter {
    Bpe(Bpe),
    WordPiece(WordPiece),
}

impl Segmenter {
    /// Returns `None` if some byte has no token. `merges` is that field of the tokenizer's file.
    pub fn of(tokenizer: &Tokenizer, scheme: Scheme, merges: &Value) -> Option<Self> {
        let mut byte_ids = Vec::new();
        for byte in 0..=255 {
            byte_ids.push(tokenizer.token_to_id(&scheme.byte_token(byte))?);
        }
        if scheme.is_word_piece() {
            return Some(Self::WordPiece(WordPiece::of(tokenizer)));
        }
        Bpe::of(tokenizer, scheme, byte_ids, merges).map(Self::Bpe)
    }

    /// Appends the pre-token's subwords to `ids`.
    pub fn segment(&self, pre_token: &str, ids: &mut Vec<u32>) {
        match self {
            Self::Bpe(bpe) => bpe.segment(pre_token, ids),
            Self::WordPiece(word_piece) => word_piece.segment(pre_token, ids),
        }
    }
}

/// Takes the longest token that fits, from the left.
pub struct WordPiece {
    ids_by_bytes: AHashMap<Vec<u8>, u32>,
}

impl WordPiece {
    fn of(tokenizer: &Tokenizer) -> Self {
        let byte_of: AHashMap<char, u8> =
            (0..=255).map(|byte| (visible_byte(byte), byte)).collect();
        let mut ids_by_bytes = AHashMap::new();
        for (token, id) in tokenizer.get_vocab(false) {
            let bytes = token
                .chars()
                .map(|character| byte_of.get(&character).copied());
            if let Some(bytes) = bytes.collect::<Option<Vec<u8>>>() {
                ids_by_bytes.insert(bytes, id);
            }
        }
        Self { ids_by_bytes }
    }

    fn segment(&self, pre_token: &str, ids: &mut Vec<u32>) {
        let mut rest = pre_token.as_bytes();
        while let Some((length, id)) = self.longest_prefix(rest) {
            ids.push(id);
            rest = &rest[length..];
        }
    }

    /// Returns the length and the id of the longest token that starts `bytes`.
    fn longest_prefix(&self, bytes: &[u8]) -> Option<(usize, u32)> {
        for length in (1..=bytes.len()).rev() {
            if let Some(id) = self.ids_by_bytes.get(&bytes[..length]) {
                return Some((length, *id));
            }
        }
        None
    }
}

/// Starts from characters, and applies the merges in the order in which they were learnt.
pub struct Bpe {
    /// The pre-tokens that are never split. Only a parser's vocabulary has any.
    whole_ids: AHashMap<String, u32>,
    character_ids: AHashMap<char, u32>,
    byte_ids: Vec<u32>,
    merges: AHashMap<Pair, Merge>,
}

#[derive(Clone, Copy, PartialEq)]
struct Merge {
    /// The merge with the lowest rank is applied first.
    rank: u32,
    merged_id: u32,
}

const NO_MERGE: Merge = Merge {
    rank: u32::MAX,
    merged_id: 0,
};

impl Bpe {
    fn of(
        tokenizer: &Tokenizer,
        scheme: Scheme,
        byte_ids: Vec<u32>,
        listed: &Value,
    ) -> Option<Self> {
        let mut merges = AHashMap::new();
        for (rank, parts) in (0..).zip(listed.as_array()?) {
            let left = parts[0].as_str()?;
            let right = parts[1].as_str()?;
            let pair = [tokenizer.token_to_id(left)?, tokenizer.token_to_id(right)?];
            let merged_id = tokenizer.token_to_id(&format!("{left}{right}"))?;
            merges.insert(pair, Merge { rank, merged_id });
        }
        let mut character_ids = AHashMap::new();
        let mut whole_ids = AHashMap::new();
        for (token, id) in tokenizer.get_vocab(false) {
            if let Ok(character) = token.parse::<char>() {
                character_ids.insert(character, id);
            }
            if scheme == Scheme::Trees {
                whole_ids.insert(token, id);
            }
        }
        Some(Self {
            whole_ids,
            character_ids,
            byte_ids,
            merges,
        })
    }

    fn segment(&self, pre_token: &str, ids: &mut Vec<u32>) {
        if let Some(id) = self.whole_ids.get(pre_token) {
            ids.push(*id);
            return;
        }
        let start = ids.len();
        for character in pre_token.chars() {
            self.push_character(character, ids);
        }
        // Entry `i` is the merge of the pre-token's tokens `i` and `i + 1`.
        let mut candidates: Vec<Merge> = (start..ids.len())
            .map(|index| self.first_merge(&ids[index..]))
            .collect();
        while let Some(index) = best_candidate(&candidates) {
            ids[start + index] = candidates[index].merged_id;
            ids.remove(start + index + 1);
            candidates.remove(index + 1);
            // Only the pairs on either side of the new token have changed.
            candidates[index] = self.first_merge(&ids[start + index..]);
            if index > 0 {
                candidates[index - 1] = self.first_merge(&ids[start + index - 1..]);
            }
        }
    }

    /// Appends a character's token, or the tokens of its bytes if it has none.
    fn push_character(&self, character: char, ids: &mut Vec<u32>) {
        if let Some(id) = self.character_ids.get(&character) {
            ids.push(*id);
            return;
        }
        for byte in character.encode_utf8(&mut [0; 4]).bytes() {
            ids.push(self.byte_ids[usize::from(byte)]);
        }
    }

    /// Returns the merge of the first two ids.
    fn first_merge(&self, ids: &[u32]) -> Merge {
        match *ids {
            [left, right, ..] => self.merges.get(&[left, right]).copied().unwrap_or(NO_MERGE),
            _ => NO_MERGE,
        }
    }
}

/// Returns the index of the leftmost merge of the lowest rank.
fn best_candidate(candidates: &[Merge]) -> Option<usize> {
    let (index, merge) = candidates
        .iter()
        .enumerate()
        .min_by_key(|(_, merge)| merge.rank)?;
    (*merge != NO_MERGE).then_some(index)
}
