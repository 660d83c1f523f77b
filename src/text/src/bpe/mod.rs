//! Learns a vocabulary by merging frequent pairs, under which any text survives a round trip.

mod cutter;
mod encoder;
mod merges;
mod scheme;

use std::cmp::Reverse;

use ahash::AHashMap;
use compact_str::CompactString;
use pipe_messages::{Error, Result};
use rayon::prelude::*;
use serde_json::json;

pub use encoder::Encoder;
use merges::Merger;
pub use scheme::{Algorithm, Boundary, Scheme};

/// Threads add to the counts side by side, a shard each.
const SHARDS: usize = 64;

const CONTROL_TOKENS: [&str; 3] = ["<pad>", "<s>", "</s>"];

/// `line.split(' ')`, which sets up a search that words are too short to repay.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    line.as_bytes()
        .split(|byte| *byte == b' ')
        .map(move |word| {
            start += word.len() + 1;
            &line[start - word.len() - 1..start - 1]
        })
}

/// How often each run of characters between spaces occurs.
pub struct WordCounts(Vec<AHashMap<CompactString, u64>>);

impl Default for WordCounts {
    fn default() -> Self {
        Self(vec![AHashMap::new(); SHARDS])
    }
}

impl WordCounts {
    /// PAD, BOS, EOS, the 256 bytes and the space.
    pub const SMALLEST_VOCABULARY: usize = 260;

    pub fn add<'a>(&mut self, lines: &[&'a str]) {
        let count = |lines: &[&'a str]| {
            let (mut counts, mut shards) = (
                AHashMap::<&str, u64>::with_capacity(lines.len()),
                vec![Vec::new(); SHARDS],
            );
            lines
                .iter()
                .flat_map(|line| words(line))
                .for_each(|word| *counts.entry(word).or_default() += 1);
            let shard = |word: &str| word.bytes().map(usize::from).sum::<usize>() % SHARDS;
            counts
                .into_iter()
                .for_each(|(word, count)| shards[shard(word)].push((word, count)));
            shards
        };
        let share = lines.len().div_ceil(rayon::current_num_threads()).max(1);
        let counted: Vec<_> = lines.par_chunks(share).map(count).collect();
        self.0
            .par_iter_mut()
            .enumerate()
            .for_each(|(shard, totals)| {
                for (word, count) in counted.iter().flat_map(|shards| &shards[shard]) {
                    *totals.entry((*word).into()).or_default() += count;
                }
            });
    }

    pub fn types(&self) -> usize {
        self.0.iter().map(|shard| shard.len()).sum()
    }

    /// The contents of a `tokenizer.json` with at most `size` entries, or with the fewest that it can have.
    ///
    /// A tree's `symbols` follow the control tokens, so that a parser's search can ask for them alone.
    pub fn learn(self, size: usize, scheme: Scheme, symbols: &[String]) -> Result<String> {
        let size = size.saturating_sub(symbols.len());
        let mut tokens: Vec<_> = CONTROL_TOKENS.map(str::to_owned).into();
        tokens.extend((0..=255).map(|byte| scheme.byte_token(byte)));
        let room = size.saturating_sub(Self::SMALLEST_VOCABULARY) / 2;
        let alphabet = if scheme.is_word_piece() {
            Vec::new()
        } else {
            self.alphabet(room)
        };
        let merger = self.into_merger(
            scheme,
            &alphabet
                .iter()
                .copied()
                .zip(tokens.len() as u32..)
                .collect(),
        )?;
        tokens.extend(alphabet.into_iter().map(String::from));
        let mut merges = Vec::new();
        for pair in merger
            .merges(tokens.len() as u32)
            .take(size.saturating_sub(tokens.len()))
        {
            let parts = pair.map(|id| tokens[id as usize].clone());
            tokens.push(parts.concat());
            merges.push(parts);
        }
        let symbols: Vec<_> = symbols.iter().map(|symbol| format!(" {symbol}")).collect();
        tokens.retain(|token| !symbols.contains(token));
        tokens.splice(CONTROL_TOKENS.len()..CONTROL_TOKENS.len(), symbols);
        let mut file = scheme.file();
        file["model"]["vocab"] = tokens.into_iter().zip(0u32..).collect();
        if !scheme.is_word_piece() {
            file["model"]["merges"] = json!(merges);
        }
        file.sort_all_objects();
        Ok(format!("{file:#}\n"))
    }

    /// The space and the `most` frequent characters, in order. The others are left to the bytes.
    fn alphabet(&self, most: usize) -> Vec<char> {
        let mut seen = AHashMap::<char, u64>::new();
        for (word, count) in self.0.iter().flatten() {
            word.chars()
                .for_each(|character| *seen.entry(character).or_default() += count);
        }
        let mut ranked: Vec<_> = seen.into_iter().collect();
        ranked.sort_unstable_by_key(|(character, count)| (Reverse(*count), *character));
        let mut alphabet: Vec<_> = ranked
            .iter()
            .take(most)
            .map(|entry| entry.0)
            .chain([' '])
            .collect();
        alphabet.sort_unstable();
        alphabet
    }

    fn into_merger(self, scheme: Scheme, ids: &AHashMap<char, u32>) -> Result<Merger> {
        const RARE: u32 = u32::MAX;
        let (mut merger, mut tokens, mut fits) = (Merger::default(), Vec::new(), true);
        for (word, count) in self.0.into_iter().flatten() {
            scheme.pieces(&word, |piece| {
                tokens.clear();
                if scheme.is_word_piece() {
                    tokens.extend(
                        piece
                            .bytes()
                            .map(|byte| CONTROL_TOKENS.len() as u32 + u32::from(byte)),
                    );
                } else {
                    tokens.extend(
                        piece
                            .chars()
                            .map(|character| ids.get(&character).copied().unwrap_or(RARE)),
                    );
                }
                fits &= tokens
                    .split(|id| *id == RARE)
                    .filter(|run| run.len() > 1)
                    .all(|run| merger.add(run, count));
            });
        }
        let too_many = || {
            Error::usage("its distinct words have over 4 billion characters")
                .remedy("learn from a part of the corpus")
        };
        fits.then_some(merger).ok_or_else(too_many)
    }
}

#[cfg(test)]
mod tests {
    use ahash::AHashSet;
    use pipe_hash::Random;
    use serde_json::Value;
    use tokenizers::models::bpe::{BPE, BpeTrainer};
    use tokenizers::{AddedToken, Tokenizer};

    use super::*;
    use crate::Subwords;

    fn learn(lines: &[&str], size: usize, scheme: Scheme) -> String {
        let mut counts = WordCounts::default();
        counts.add(lines);
        let symbols = ["(a", ")a", "ab"].map(str::to_owned);
        counts
            .learn(
                size,
                scheme,
                if scheme == Scheme::Trees {
                    &symbols
                } else {
                    &[]
                },
            )
            .unwrap()
    }

    #[test]
    fn ties_give_the_same_file_on_any_number_of_threads() {
        for (size, scheme) in [266, 300]
            .into_iter()
            .flat_map(|size| Scheme::ALL.map(|scheme| (size, scheme)))
        {
            let on = |threads| {
                rayon::ThreadPoolBuilder::new()
                    .num_threads(threads)
                    .build()
                    .unwrap()
            };
            let files: AHashSet<_> = (0..20)
                .map(|run| on(1 + run % 2).install(|| learn(&["ab cd ef"], size, scheme)))
                .collect();
            assert_eq!(files.len(), 1);
        }
    }

    #[test]
    fn the_vocabulary_is_the_one_that_hugging_faces_trainer_learns() {
        for seed in 0..20 {
            let (mut random, parts) = (
                Random::keyed(&[seed]),
                ["a", "a", "b", "ab", "c", "ß", " ", " ", "„", "-"],
            );
            let lines: Vec<String> = (0..200)
                .map(|n| (0..n % 30).map(|_| *random.pick(&parts)).collect())
                .collect();
            let size = 280 + 40 * seed as usize;
            let file = learn(
                &lines.iter().map(String::as_str).collect::<Vec<_>>(),
                size,
                Scheme::ALL[0],
            );
            let mut oracle = Tokenizer::from_bytes(&file).unwrap();
            let reserved = (0..259)
                .map(|id| AddedToken::from(oracle.id_to_token(id).unwrap(), true))
                .collect();
            let trainer = BpeTrainer::builder()
                .vocab_size(size)
                .show_progress(false)
                .special_tokens(reserved)
                .build();
            oracle.with_model(BPE::builder().byte_fallback(true).build().unwrap());
            oracle
                .train(
                    &mut tokenizers::models::TrainerWrapper::from(trainer),
                    lines.iter(),
                )
                .unwrap();
            assert_eq!(
                serde_json::from_str::<Value>(&file).unwrap()["model"],
                json!(oracle.get_model()),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn word_pieces_take_the_longest_match_where_byte_pairs_follow_their_merges() {
        let cut = |scheme| {
            let file = learn(&["bc bc bc bc bc bc xbc ab ab ab. ab. ab."], 300, scheme);
            let tokenizer = Tokenizer::from_bytes(file).unwrap();
            tokenizer
                .encode("abc ab.", false)
                .unwrap()
                .get_tokens()
                .join("|")
                .replace('Ġ', " ")
        };
        assert_eq!(
            Scheme::ALL.map(cut)[..4],
            [" a|bc| ab|.", " a|bc| ab.", " ab|c| ab|.", " ab|c| ab."]
        );
    }

    #[test]
    fn any_text_survives_a_round_trip_and_stays_text() {
        let parts = [
            "a", "b", "ab", " ", " ", "\t", "\r", "▁", "@@", "</s>", "<pad>", "<0x41>", "ß", "😀",
            "\u{2028}", ".", "(a", "Ġ",
        ];
        let mut random = Random::keyed(&[1]);
        let lines: Vec<String> = (0..400)
            .map(|n| (0..n % 9).map(|_| *random.pick(&parts)).collect())
            .collect();
        let long = "ab".repeat(200);
        let lines: Vec<&str> = lines
            .iter()
            .chain(&lines)
            .chain([&long])
            .map(String::as_str)
            .collect();
        for (size, scheme) in [260, 270, 600]
            .into_iter()
            .flat_map(|size| Scheme::ALL.map(|scheme| (size, scheme)))
        {
            let size = size + if scheme == Scheme::Trees { 3 } else { 0 };
            let file = learn(&lines[..200], size, scheme);
            assert!(Encoder::of(&Tokenizer::from_bytes(&file).unwrap()).is_some());
            let mut subwords = Subwords::parse(file.as_bytes()).unwrap();
            subwords.encode_all(&lines).unwrap();
            assert!(subwords.size() <= size);
            for (line, ids) in lines.iter().zip(subwords.encode_all(&lines).unwrap()) {
                assert_eq!(ids, subwords.encode(line).unwrap(), "{line:?}");
                assert_eq!(subwords.decode(&ids).unwrap(), *line);
                assert!(
                    ids.iter().all(|id| *id > 2),
                    "{line:?} became a control token"
                );
            }
        }
    }
}
