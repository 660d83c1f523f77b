//! Checks learning and encoding against Hugging Face's library.

use ahash::AHashSet;
use pipe_hash::Random;
use rayon::ThreadPoolBuilder;
use serde_json::{Value, json};
use tokenizers::models::TrainerWrapper;
use tokenizers::models::bpe::{BPE, BpeTrainer};
use tokenizers::{AddedToken, Tokenizer};

use super::{Algorithm, Boundary, Encoder, Scheme, WordCounts};
use crate::Subwords;

fn tree_symbols(scheme: Scheme) -> Vec<String> {
    if scheme == Scheme::Trees {
        return ["(a", ")a", "ab"].map(str::to_owned).into();
    }
    Vec::new()
}

fn learn(lines: &[&str], size: usize, scheme: Scheme) -> String {
    let mut counts = WordCounts::default();
    counts.add(lines);
    counts
        .learn(size, scheme, None, &tree_symbols(scheme))
        .unwrap()
}

/// Returns lines of fewer than `length_limit` random parts each.
fn random_lines(seed: u64, parts: &[&str], count: usize, length_limit: usize) -> Vec<String> {
    let mut random = Random::keyed(&[seed]);
    let mut lines = Vec::new();
    for index in 0..count {
        let length = index % length_limit;
        lines.push((0..length).map(|_| *random.pick(parts)).collect());
    }
    lines
}

#[test]
fn ties_give_the_same_file_on_any_number_of_threads() {
    for size in [266, 300] {
        for scheme in Scheme::ALL {
            let mut files = AHashSet::new();
            for run in 0..20 {
                let pool = ThreadPoolBuilder::new()
                    .num_threads(1 + run % 2)
                    .build()
                    .unwrap();
                files.insert(pool.install(|| learn(&["ab cd ef"], size, scheme)));
            }
            assert_eq!(files.len(), 1);
        }
    }
}

/// Returns the model that the library learns, with the control and byte tokens of our `file`.
fn learn_with_library(file: &str, lines: &[&str], size: usize) -> Value {
    let mut tokenizer = Tokenizer::from_bytes(file).unwrap();
    let reserved = (0..259).map(|id| AddedToken::from(tokenizer.id_to_token(id).unwrap(), true));
    let trainer = BpeTrainer::builder()
        .vocab_size(size)
        .show_progress(false)
        .special_tokens(reserved.collect())
        .build();
    tokenizer.with_model(BPE::builder().byte_fallback(true).build().unwrap());
    tokenizer
        .train(&mut TrainerWrapper::from(trainer), lines.iter())
        .unwrap();
    json!(tokenizer.get_model())
}

#[test]
fn the_vocabulary_is_the_one_that_hugging_faces_trainer_learns() {
    let parts = ["a", "a", "b", "ab", "c", "ß", " ", " ", "„", "-"];
    let scheme = Scheme::Text(Algorithm::Bpe, Boundary::Punctuation);
    for seed in 0..20 {
        let lines = random_lines(seed, &parts, 200, 30);
        let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
        let size = 280 + 40 * seed as usize;
        let file = learn(&lines, size, scheme);
        let ours: Value = serde_json::from_str(&file).unwrap();
        assert_eq!(
            ours["model"],
            learn_with_library(&file, &lines, size),
            "seed {seed}"
        );
    }
}

#[test]
fn word_pieces_take_the_longest_match_where_byte_pairs_follow_their_merges() {
    let cases = [
        (Algorithm::Bpe, Boundary::Punctuation, " a|bc| ab|."),
        (Algorithm::Bpe, Boundary::Spaces, " a|bc| ab."),
        (Algorithm::WordPiece, Boundary::Punctuation, " ab|c| ab|."),
        (Algorithm::WordPiece, Boundary::Spaces, " ab|c| ab."),
    ];
    let corpus = ["bc bc bc bc bc bc xbc ab ab ab. ab. ab."];
    for (algorithm, boundary, expected) in cases {
        let file = learn(&corpus, 300, Scheme::Text(algorithm, boundary));
        let tokenizer = Tokenizer::from_bytes(file).unwrap();
        let encoding = tokenizer.encode("abc ab.", false).unwrap();
        assert_eq!(encoding.get_tokens().join("|").replace('Ġ', " "), expected);
    }
}

#[test]
fn any_text_survives_a_round_trip_and_stays_text() {
    let parts = [
        "a", "b", "ab", " ", " ", "\t", "\r", "▁", "@@", "</s>", "<pad>", "<0x41>", "ß", "😀",
        "\u{2028}", ".", "(a", "Ġ",
    ];
    // Repeated lines reach the encoder's cache, and the long word goes to the library.
    let mut lines = random_lines(1, &parts, 400, 9);
    lines.extend_from_within(..);
    lines.push("ab".repeat(200));
    let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
    for size in [260, 270, 600] {
        for scheme in Scheme::ALL {
            assert_round_trip(&lines, size + tree_symbols(scheme).len(), scheme);
        }
    }
}

fn assert_round_trip(lines: &[&str], size: usize, scheme: Scheme) {
    let file = learn(&lines[..200], size, scheme);
    assert!(Encoder::of(&Tokenizer::from_bytes(&file).unwrap()).is_some());
    let mut subwords = Subwords::parse(file.as_bytes()).unwrap();
    assert!(subwords.size() <= size);
    // The first call fills the cache that the second reads.
    subwords.encode_all(lines).unwrap();
    for (line, ids) in lines.iter().zip(subwords.encode_all(lines).unwrap()) {
        assert_eq!(ids, subwords.encode(line).unwrap(), "{line:?}");
        assert_eq!(subwords.decode(&ids).unwrap(), *line);
        assert!(
            ids.iter().all(|id| *id > 2),
            "{line:?} became a control token"
        );
    }
}

#[test]
fn the_tokenizer_normalises_as_the_corpus_does() {
    let parts = [
        "a", "e", " ", "\u{301}", "\u{323}", "\u{a0}", "\u{ad}", "\u{200b}", "\t", "ﬁ", "ệ",
        "\u{2000}", "\u{85}", "\u{1c}",
    ];
    let mut random = Random::keyed(&[7]);
    let mut lines = Vec::<String>::new();
    for _ in 0..500 {
        let length = random.below(7);
        lines.push((0..length).map(|_| *random.pick(&parts)).collect());
    }
    let lines: Vec<&str> = lines.iter().map(String::as_str).collect();

    for normalization in crate::Normalization::ALL {
        let mut counts = WordCounts::default();
        counts.add(&lines);
        let file = counts.learn(300, Scheme::ALL[0], Some(normalization), &[]);
        let file = file.unwrap();
        assert!(Encoder::of(&Tokenizer::from_bytes(&file).unwrap()).is_some());
        let mut subwords = Subwords::parse(file.as_bytes()).unwrap();
        for (line, ids) in lines.iter().zip(subwords.encode_all(&lines).unwrap()) {
            let expected = normalization.apply(line);
            assert_eq!(subwords.decode(&ids).unwrap(), expected, "{line:?}");
            assert_eq!(ids, subwords.encode(&expected).unwrap(), "{line:?}");
        }
    }
}
