//! Encodes a corpus with a tokenizer of ours. It gives the ids of Hugging Face's, several times as fast.

use ahash::AHashMap;
use compact_str::CompactString;
use rayon::prelude::*;
use tokenizers::Tokenizer;

use super::cutter::Cutter;
use super::{Scheme, words};

/// About what the caches of a CPU hold. Splitting a rare word anew is as quick as fetching it from memory.
const CACHED_WORDS: usize = 1 << 17;
/// Merging takes time that is quadratic in a word's length, so the library's heap takes over from here.
const LONGEST_WORD: usize = 100;
const _: () = assert!(LONGEST_WORD < super::scheme::LONGEST_RUN);

pub struct Encoder {
    scheme: Scheme,
    cutter: Cutter,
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
        let mut file = serde_json::to_value(tokenizer).ok()?;
        let model = file["model"].as_object_mut()?;
        let (_, merges) = (model.remove("vocab"), model.remove("merges"));
        let parts = ["normalizer", "pre_tokenizer", "added_tokens", "model"];
        let is_this = |scheme: &Scheme| parts.iter().all(|part| file[part] == scheme.file()[part]);
        let scheme = Scheme::ALL.into_iter().find(is_this)?;
        let cutter = Cutter::of(tokenizer, scheme, merges.unwrap_or_default())?;
        Some(Self {
            scheme,
            cutter,
            cache: AHashMap::new(),
        })
    }

    /// None for a line that has a very long word.
    pub fn encode(&mut self, lines: &[&str]) -> Vec<Option<Vec<u32>>> {
        let share = lines
            .len()
            .div_ceil(4 * rayon::current_num_threads())
            .max(1);
        let of_share = |lines: &[&str]| {
            let mut new = AHashMap::new();
            (
                lines
                    .iter()
                    .map(|line| self.line(line, &mut new))
                    .collect::<Vec<_>>(),
                new,
            )
        };
        let (encoded, new): (Vec<_>, Vec<_>) = lines.par_chunks(share).map(of_share).unzip();
        // Frequent words come back at once.
        if self.cache.len() > CACHED_WORDS {
            self.cache.clear();
        }
        let repeated = new
            .into_iter()
            .flatten()
            .filter(|(_, (_, repeats))| *repeats);
        self.cache
            .extend(repeated.map(|(word, (ids, _))| (word, ids)));
        encoded.into_iter().flatten().collect()
    }

    /// `new` has the words that the cache lacks, each with whether it came again.
    fn line(
        &self,
        line: &str,
        new: &mut AHashMap<CompactString, (FewIds, bool)>,
    ) -> Option<Vec<u32>> {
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
            self.scheme
                .pieces(word, |piece| self.cutter.cut(piece, &mut ids));
            let mut few = FewIds {
                count: (ids.len() - start) as u32,
                ids: [0; 5],
            };
            if let Some(room) = few.ids.get_mut(..ids.len() - start) {
                room.copy_from_slice(&ids[start..]);
                new.insert(word.into(), (few, false));
            }
        }
        Some(ids)
    }
}
