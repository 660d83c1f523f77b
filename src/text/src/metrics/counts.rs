//! Counts a sentence's n-grams. The sums of such counts give the score of any sample of sentences.

use std::collections::HashMap;
use std::hash::Hash;

use sacrebleu_rs::{Bleu, BleuScore, TerScore, compute_bleu};

const BLEU_ORDERS: usize = 4;
const CHRF_ORDERS: usize = 6;
/// chrF++ adds the n-grams of words up to this order.
pub const CHRF_WORD_ORDERS: usize = 2;

/// TER divides by the references' mean length. Counts are whole, so they are scaled by a number that
/// any number of references up to 16 divides.
const TER_SCALE: f64 = 720_720.0;

/// One sentence's counts, for any metric. Unused entries are 0.
///
/// BLEU has the matches of each order, the totals of each order, the hypothesis's length and the
/// reference's. chrF has, for each order, the hypothesis's n-grams, the reference's, and the
/// matches. TER has the edits and the references' mean length.
pub type Counts = [i64; 3 * (CHRF_ORDERS + CHRF_WORD_ORDERS)];

/// Adds up the counts of some sentences.
pub fn sum<'a>(sentences: impl Iterator<Item = &'a Counts>) -> Counts {
    let mut sums = Counts::default();
    for counts in sentences {
        for (sum, count) in sums.iter_mut().zip(counts) {
            *sum += count;
        }
    }
    sums
}

/// Returns the counts behind a sentence's BLEU.
pub fn of_bleu(sentence: &BleuScore) -> Counts {
    let lengths = [sentence.sys_len, sentence.ref_len];
    let values = [&sentence.counts[..], &sentence.totals[..], &lengths].concat();
    let mut counts = Counts::default();
    counts[..values.len()].copy_from_slice(&values);
    counts
}

/// Returns the BLEU of summed counts.
pub fn bleu(sums: &Counts) -> f64 {
    let (matches, rest) = sums.split_at(BLEU_ORDERS);
    let (totals, lengths) = rest.split_at(BLEU_ORDERS);
    let defaults = Bleu::default();
    let effective_order = false;
    let result = compute_bleu(
        matches.into(),
        totals.into(),
        lengths[0],
        lengths[1],
        &defaults.smooth_method,
        defaults.smooth_value,
        effective_order,
        BLEU_ORDERS as _,
    );
    result.score
}

/// Returns the counts behind a sentence's TER.
pub fn of_ter(sentence: &TerScore) -> Counts {
    let mut counts = Counts::default();
    counts[0] = sentence.num_edits * TER_SCALE as i64;
    counts[1] = (sentence.ref_length * TER_SCALE).round() as i64;
    counts
}

/// Returns the TER of summed counts.
pub fn ter(sums: &Counts) -> f64 {
    match *sums {
        [0, ..] => 0.0,
        [_, 0, ..] => 100.0,
        [edits, length, ..] => 100.0 * edits as f64 / length as f64,
    }
}

/// Returns the counts against the first of the references that score best. sacrebleu-rs does not
/// expose them.
pub fn of_chrf(hypothesis: &str, references: &[String], word_orders: usize) -> Counts {
    let mut best: Option<Counts> = None;
    for reference in references {
        let counts = chrf_counts(hypothesis, reference, word_orders);
        if best.is_none_or(|best| chrf(&counts) > chrf(&best)) {
            best = Some(counts);
        }
    }
    best.unwrap_or_default()
}

fn chrf_counts(hypothesis: &str, reference: &str, word_orders: usize) -> Counts {
    let mut values = Vec::new();
    let hypothesis_characters = without_spaces(hypothesis);
    let reference_characters = without_spaces(reference);
    for order in 1..=CHRF_ORDERS {
        values.extend(n_gram_counts(
            &hypothesis_characters,
            &reference_characters,
            order,
        ));
    }
    for order in 1..=word_orders {
        values.extend(n_gram_counts(
            &chrf_words(hypothesis),
            &chrf_words(reference),
            order,
        ));
    }
    let mut counts = Counts::default();
    counts[..values.len()].copy_from_slice(&values);
    counts
}

fn without_spaces(text: &str) -> Vec<char> {
    text.chars()
        .filter(|character| !character.is_whitespace())
        .collect()
}

/// Splits at spaces, and parts one punctuation mark from each word: its last, or else its first.
fn chrf_words(text: &str) -> Vec<&str> {
    let is_mark = |character: char| character.is_ascii_punctuation();
    let mut words = Vec::new();
    for word in text.split_whitespace() {
        let boundary = if word.ends_with(is_mark) {
            word.len() - 1
        } else {
            usize::from(word.starts_with(is_mark))
        };
        words.extend([&word[..boundary], &word[boundary..]]);
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Returns the hypothesis's n-grams of one order, the reference's, and the matches. Each n-gram of
/// the reference matches at most once.
fn n_gram_counts<T: Eq + Hash>(hypothesis: &[T], reference: &[T], order: usize) -> [i64; 3] {
    if reference.len() < order {
        return [0; 3];
    }
    let mut unmatched = HashMap::<&[T], i64>::new();
    for n_gram in reference.windows(order) {
        *unmatched.entry(n_gram).or_default() += 1;
    }
    let mut matches = 0;
    for n_gram in hypothesis.windows(order) {
        if let Some(left @ 1..) = unmatched.get_mut(n_gram) {
            *left -= 1;
            matches += 1;
        }
    }
    let in_hypothesis = hypothesis.windows(order).len() as i64;
    let in_reference = reference.windows(order).len() as i64;
    [in_hypothesis, in_reference, matches]
}

/// Returns the chrF of summed counts.
pub fn chrf(sums: &Counts) -> f64 {
    let mut precision_sum = 0.0;
    let mut recall_sum = 0.0;
    let mut orders = 0.0;
    let (by_order, _) = sums.as_chunks();
    for &[in_hypothesis, in_reference, matches] in by_order {
        if in_hypothesis > 0 && in_reference > 0 {
            precision_sum += matches as f64 / in_hypothesis as f64;
            recall_sum += matches as f64 / in_reference as f64;
            orders += 1.0;
        }
    }
    if precision_sum + recall_sum == 0.0 {
        return 0.0;
    }
    let precision = precision_sum / orders;
    let recall = recall_sum / orders;
    // This is the F-score with β = 2, so recall weighs twice as much.
    100.0 * 5.0 * precision * recall / (4.0 * precision + recall)
}
