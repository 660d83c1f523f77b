//! Encodes a corpus with a tokenizer of ours. It gives the ids of Hugging Face's, several times as fast.

use ahash::AHashMap;
use compact_str::CompactString;
use rayon::prelude::*;
use serde_json::Value;
use tokenizers::Tokenizer;

use super::merges::Pair;
use super::{byte_token, model_options, pieces, text_handling, words};

/// About what the caches of a CPU hold. Splitting a rare word anew is as quick as fetching it from memory.
const CACHED_WORDS: usize = 1 << 17;
/// Merging takes time that is quadratic in a word's length, so the library's heap takes over from here.
const LONGEST_WORD: usize = 100;
const NO_MERGE: (u32, u32) = (u32::MAX, 0);

pub struct Encoder {
    characters: AHashMap<char, u32>,
    bytes: Vec<u32>,
    /// Each with its rank, and the token that it makes.
    merges: AHashMap<Pair, (u32, u32)>,
    cache: AHashMap<CompactString, FewIds>,
}

/// Held in place, which saves a second fetch.
#[derive(Clone, Copy)]
struct FewIds {
    count: u32,
    ids: [u32; 5],
}

impl Encoder {
    /// None for a tokenizer that handles text in any other way.
    pub fn of(tokenizer: &Tokenizer) -> Option<Self> {
        let (mut file, ours) = (serde_json::to_value(tokenizer).ok()?, text_handling());
        let model = file["model"].as_object_mut()?;
        let (_, merges) = (model.remove("vocab"), model.remove("merges")?);
        let is_same = |part: &str| file[part] == ours[part];
        if !["normalizer", "pre_tokenizer", "added_tokens"].into_iter().all(is_same) || file["model"] != model_options()
        {
            return None;
        }
        let id = |token: &str| tokenizer.token_to_id(token);
        let merge = |(pair, rank): (&Value, u32)| {
            let (left, right) = (pair[0].as_str()?, pair[1].as_str()?);
            Some(([id(left)?, id(right)?], (rank, id(&format!("{left}{right}"))?)))
        };
        let vocabulary = tokenizer.get_vocab(false).into_iter();
        Some(Self {
            characters: vocabulary.filter_map(|(token, id)| Some((token.parse().ok()?, id))).collect(),
            bytes: (0..=255).map(|byte| id(&byte_token(byte))).collect::<Option<_>>()?,
            merges: merges.as_array()?.iter().zip(0..).map(merge).collect::<Option<_>>()?,
            cache: AHashMap::new(),
        })
    }

    /// None for a line that has a very long word.
    pub fn encode(&mut self, lines: &[&str]) -> Vec<Option<Vec<u32>>> {
        let share = lines.len().div_ceil(4 * rayon::current_num_threads()).max(1);
        let of_share = |lines: &[&str]| {
            let mut new = AHashMap::new();
            (lines.iter().map(|line| self.line(line, &mut new)).collect::<Vec<_>>(), new)
        };
        let (encoded, new): (Vec<_>, Vec<_>) = lines.par_chunks(share).map(of_share).unzip();
        // Frequent words come back at once.
        if self.cache.len() > CACHED_WORDS {
            self.cache.clear();
        }
        let repeated = new.into_iter().flatten().filter(|(_, (_, repeats))| *repeats);
        self.cache.extend(repeated.map(|(word, (ids, _))| (word, ids)));
        encoded.into_iter().flatten().collect()
    }

    /// `new` has the words that the cache lacks, each with whether it came again.
    fn line(&self, line: &str, new: &mut AHashMap<CompactString, (FewIds, bool)>) -> Option<Vec<u32>> {
        let mut ids = Vec::with_capacity(line.len() / 3);
        for word in words(line).filter(|_| !line.is_empty()) {
            let again = || {
                let (ids, repeats) = new.get_mut(word)?;
                *repeats = true;
                Some(*ids)
            };
            if let Some(known) = self.cache.get(word).copied().or_else(again) {
                ids.extend(&known.ids[..known.count as usize]);
                continue;
            } else if word.len() > LONGEST_WORD {
                return None;
            }
            let start = ids.len();
            pieces(word, |piece| self.split(piece, &mut ids));
            let mut few = FewIds { count: (ids.len() - start) as u32, ids: [0; 5] };
            if let Some(room) = few.ids.get_mut(..ids.len() - start) {
                room.copy_from_slice(&ids[start..]);
                new.insert(word.into(), (few, false));
            }
        }
        Some(ids)
    }

    fn split(&self, piece: &str, ids: &mut Vec<u32>) {
        let start = ids.len();
        for character in piece.chars() {
            match self.characters.get(&character) {
                Some(id) => ids.push(*id),
                None => {
                    ids.extend(character.encode_utf8(&mut [0; 4]).bytes().map(|byte| self.bytes[usize::from(byte)]))
                }
            }
        }
        let merge_at = |ids: &[u32], place: usize| match ids[start + place..] {
            [left, right, ..] => self.merges.get(&[left, right]).copied().unwrap_or(NO_MERGE),
            _ => NO_MERGE,
        };
        let mut options: Vec<_> = (0..ids.len() - start).map(|place| merge_at(ids, place)).collect();
        while let Some((place, &(_, token))) =
            options.iter().enumerate().min_by_key(|(_, option)| option.0).filter(|(_, option)| **option != NO_MERGE)
        {
            ids[start + place] = token;
            ids.remove(start + place + 1);
            options.remove(place + 1);
            (place.saturating_sub(1)..=place).for_each(|place| options[place] = merge_at(ids, place));
        }
    }
}
