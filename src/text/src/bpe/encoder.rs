//! Encodes a corpus with a tokenizer of ours. It gives the ids of Hugging Face's library, several
//! times as fast.

use std::iter;

use ahash::AHashMap;
use compact_str::CompactString;
use rayon::prelude::*;
use tokenizers::Tokenizer;

use super::scheme::{LONGEST_PRE_TOKEN, Scheme};
use super::segmenter::Segmenter;
use super::word_counts::words;
use crate::Normalization;

/// This many words about fill a CPU's caches. Splitting a rare word anew is as quick as fetching it
/// from memory.
const CACHED_WORDS: usize = 1 << 17;

/// Merging takes time that is quadratic in a word's length, so longer words are left to the
/// library.
const LONGEST_WORD: usize = 100;
const _: () = assert!(LONGEST_WORD < LONGEST_PRE_TOKEN);

/// Splits words into subwords, and remembers the frequent ones.
pub struct Encoder {
    scheme: Scheme,
    normalization: Option<Normalization>,
    segmenter: Segmenter,
    cache: AHashMap<CompactString, InlineIds>,
}

/// The ids of a word. They lie in the map's own entry, which saves a second fetch from memory.
#[derive(Clone, Copy)]
struct InlineIds {
    count: u32,
    ids: [u32; 5],
}

impl InlineIds {
    /// Returns `None` if there are too many.
    fn new(word_ids: &[u32]) -> Option<Self> {
        let mut ids = [0; 5];
        ids.get_mut(..word_ids.len())?.copy_from_slice(word_ids);
        Some(Self {
            count: word_ids.len() as u32,
            ids,
        })
    }

    fn as_slice(&self) -> &[u32] {
        &self.ids[..self.count as usize]
    }
}

/// A word that one thread has met and that the shared cache lacks.
struct NewWord {
    ids: InlineIds,
    was_repeated: bool,
}

type NewWords = AHashMap<CompactString, NewWord>;

impl Encoder {
    /// Returns `None` for a tokenizer that handles text in any other way than our schemes do.
    pub fn of(tokenizer: &Tokenizer) -> Option<Self> {
        let mut file = serde_json::to_value(tokenizer).ok()?;
        let model = file["model"].as_object_mut()?;
        model.remove("vocab");
        let merges = model.remove("merges").unwrap_or_default();
        let mut normalizations = iter::once(None).chain(Normalization::ALL.map(Some));
        let normalization = normalizations.find(|form| Scheme::of_file(&file, *form).is_some())?;
        let scheme = Scheme::of_file(&file, normalization)?;
        let segmenter = Segmenter::of(tokenizer, scheme, &merges)?;
        Some(Self {
            scheme,
            normalization,
            segmenter,
            cache: AHashMap::new(),
        })
    }

    /// Returns the ids of each line, or `None` for a line that has a very long word or that
    /// the normalizer might change.
    pub fn encode(&mut self, lines: &[&str]) -> Vec<Option<Vec<u32>>> {
        let chunk_count = 4 * rayon::current_num_threads();
        let chunks = lines.par_chunks(lines.len().div_ceil(chunk_count).max(1));
        let results: Vec<_> = chunks.map(|chunk| self.encode_chunk(chunk)).collect();
        // Emptying the cache costs little, since the frequent words come back at once.
        if self.cache.len() > CACHED_WORDS {
            self.cache.clear();
        }
        let mut encoded = Vec::with_capacity(lines.len());
        for (chunk_ids, new_words) in results {
            encoded.extend(chunk_ids);
            for (word, new_word) in new_words {
                if new_word.was_repeated {
                    self.cache.insert(word, new_word.ids);
                }
            }
        }
        encoded
    }

    fn encode_chunk(&self, lines: &[&str]) -> (Vec<Option<Vec<u32>>>, NewWords) {
        let mut new_words = NewWords::new();
        let encoded = lines
            .iter()
            .map(|line| self.encode_line(line, &mut new_words))
            .collect();
        (encoded, new_words)
    }

    fn encode_line(&self, line: &str, new_words: &mut NewWords) -> Option<Vec<u32>> {
        if line.is_empty() {
            return Some(Vec::new());
        }
        if let Some(normalization) = self.normalization
            && !normalization.surely_keeps(line)
        {
            return None;
        }
        let mut ids = Vec::with_capacity(line.len() / 3);
        for word in words(line) {
            if let Some(cached) = self.cache.get(word) {
                ids.extend(cached.as_slice());
                continue;
            }
            if let Some(new_word) = new_words.get_mut(word) {
                new_word.was_repeated = true;
                ids.extend(new_word.ids.as_slice());
                continue;
            }
            if word.len() > LONGEST_WORD {
                return None;
            }
            let start = ids.len();
            self.scheme.for_each_pre_token(word, |pre_token| {
                self.segmenter.segment(pre_token, &mut ids)
            });
            if let Some(word_ids) = InlineIds::new(&ids[start..]) {
                new_words.insert(
                    word.into(),
                    NewWord {
                        ids: word_ids,
                        was_repeated: false,
                    },
                );
            }
        }
        Some(ids)
    }
}
