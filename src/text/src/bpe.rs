//! Learns a byte-pair vocabulary under which any text survives a round trip.

use std::cmp::Reverse;

use ahash::{AHashMap, AHashSet};
use compact_str::{CompactString, format_compact};
use pipe_contract::{Error, Result};
use rayon::prelude::*;
use serde_json::{Value, json};
use tokenizers::models::bpe::{BPE, BpeTrainer};
use tokenizers::pre_tokenizers::punctuation::Punctuation;
use tokenizers::{AddedToken, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer};

type Counts = AHashMap<CompactString, u64>;

/// A word starts with a real space, not the usual `▁`, so that a literal `▁` comes back as itself.
pub fn text_handling() -> Value {
    json!({
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Prepend", "prepend": " "},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
            {"type": "Metaspace", "replacement": " ", "prepend_scheme": "never", "split": true},
            {"type": "Punctuation", "behavior": "Isolated"},
        ]},
        "decoder": {"type": "Sequence", "decoders": [
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ]},
    })
}

/// How often each run of characters between spaces occurs.
#[derive(Default)]
pub struct WordCounts(Counts);

impl WordCounts {
    /// PAD, BOS, EOS, the 256 bytes and the space.
    pub const SMALLEST_VOCABULARY: usize = 260;

    pub fn add(&mut self, lines: &[&str]) {
        let count = |lines: &[&str]| {
            let mut counts = Counts::new();
            lines.iter().flat_map(|line| line.split(' ')).for_each(|word| *counts.entry(word.into()).or_default() += 1);
            counts
        };
        let share = lines.len().div_ceil(rayon::current_num_threads()).max(1);
        for (word, count) in lines.par_chunks(share).map(count).collect::<Vec<_>>().into_iter().flatten() {
            *self.0.entry(word).or_default() += count;
        }
    }

    /// The contents of a `tokenizer.json` with at most `size` entries.
    pub fn learn(self, size: usize) -> Result<String> {
        self.train(size).map_err(|cause| Error::failure(format!("cannot learn the vocabulary: {cause}")))
    }

    fn train(self, size: usize) -> tokenizers::Result<String> {
        // Each of these holds a `<`, which is split off as punctuation, so no merge can produce one.
        let names = ["<pad>", "<s>", "</s>"].map(str::to_owned).into_iter();
        let reserved = names.chain((0..=255).map(|byte| format!("<0x{byte:02X}>")));
        let trainer = BpeTrainer::builder()
            .vocab_size(size)
            .show_progress(false)
            .special_tokens(reserved.map(|token| AddedToken::from(token, true)).collect())
            .initial_alphabet([' '].into_iter().collect())
            .build();
        let mut model = BPE::builder().byte_fallback(true).build()?;
        trainer.do_train(&self.pieces(size.saturating_sub(Self::SMALLEST_VOCABULARY) / 2)?, &mut model)?;
        let mut file = text_handling();
        file["model"] = serde_json::to_value(&model)?;
        file.sort_all_objects();
        Ok(serde_json::to_string_pretty(&file)? + "\n")
    }

    /// The runs within which merges happen. Characters beyond the most frequent `characters` are left to the bytes.
    fn pieces(self, characters: usize) -> tokenizers::Result<Counts> {
        let mut seen = AHashMap::<char, u64>::new();
        for (word, count) in &self.0 {
            word.chars().for_each(|character| *seen.entry(character).or_default() += count);
        }
        // The trainer's own limit breaks ties by hash order, which would change the file from run to run.
        let mut ranked: Vec<_> = seen.into_iter().collect();
        ranked.sort_unstable_by_key(|(character, count)| (Reverse(*count), *character));
        let alphabet: AHashSet<char> = ranked.iter().take(characters).map(|entry| entry.0).chain([' ']).collect();
        let mut pieces = Counts::new();
        let mut add = |run: &str, count: u64| {
            for piece in run.split(|character| !alphabet.contains(&character)).filter(|piece| !piece.is_empty()) {
                *pieces.entry(piece.into()).or_default() += count;
            }
        };
        for (word, count) in self.0 {
            let marked = format_compact!(" {word}");
            if word.chars().all(char::is_alphanumeric) {
                add(&marked, count);
                continue;
            }
            let mut runs = PreTokenizedString::from(marked.as_str());
            Punctuation::default().pre_tokenize(&mut runs)?;
            runs.get_splits(OffsetReferential::Original, OffsetType::None).iter().for_each(|run| add(run.0, count));
        }
        Ok(pieces)
    }
}

#[cfg(test)]
mod tests {
    use pipe_contract::Random;

    use super::*;
    use crate::Subwords;

    fn learn(lines: &[&str], size: usize) -> String {
        let mut counts = WordCounts::default();
        counts.add(lines);
        counts.learn(size).unwrap()
    }

    #[test]
    fn ties_give_the_same_file_on_any_number_of_threads() {
        for size in [266, 300] {
            let on = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let files: AHashSet<_> =
                (0..20).map(|run| on(1 + run % 2).install(|| learn(&["ab cd ef"], size))).collect();
            assert_eq!(files.len(), 1);
        }
    }

    #[test]
    fn any_text_survives_a_round_trip_and_stays_text() {
        let parts =
            ["a", "b", "ab", " ", " ", "\t", "\r", "▁", "@@", "</s>", "<pad>", "<0x41>", "ß", "😀", "\u{2028}", "."];
        let mut random = Random::keyed(&[1]);
        let lines: Vec<String> = (0..400).map(|n| (0..n % 9).map(|_| *random.pick(&parts)).collect()).collect();
        let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
        for size in [260, 270, 600] {
            let mut subwords = Subwords::parse(learn(&lines[..200], size).as_bytes()).unwrap();
            assert!(subwords.size() <= size);
            for (line, ids) in lines.iter().zip(subwords.encode_all(&lines).unwrap()) {
                assert_eq!(ids, subwords.encode(line).unwrap(), "{line:?}");
                assert_eq!(subwords.decode(&ids).unwrap(), *line);
                assert!(ids.iter().all(|id| *id > 2), "{line:?} became a control token");
            }
        }
    }
}
