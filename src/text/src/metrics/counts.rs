//! Counts a sentence's n-grams. The sums of such counts give the score of any sample of sentences.

use std::collections::HashMap;

use sacrebleu_rs::{Bleu, BleuScore, compute_bleu};

const BLEU_ORDERS: usize = 4;
const CHRF_ORDERS: usize = 6;

/// One sentence's counts, for any metric. Unused entries are 0.
///
/// BLEU has the matches of each order, the totals of each order, the hypothesis's length and the
/// reference's. chrF has, for each order, the hypothesis's n-grams, the reference's, and the
/// matches.
pub type Counts = [i64; 3 * CHRF_ORDERS];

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

/// Returns the counts against the first of the references that score best. sacrebleu-rs does not
/// expose them.
pub fn of_chrf(hypothesis: &str, references: impl Iterator<Item = String>) -> Counts {
    let hypothesis = without_spaces(hypothesis);
    let mut best: Option<Counts> = None;
    for reference in references {
        let counts = chrf_counts(&hypothesis, &without_spaces(&reference));
        if best.is_none_or(|best| chrf(&counts) > chrf(&best)) {
            best = Some(counts);
        }
    }
    best.unwrap_or_default()
}

fn without_spaces(text: &str) -> Vec<char> {
    text.chars()
        .filter(|character| !character.is_whitespace())
        .collect()
}

fn chrf_counts(hypothesis: &[char], reference: &[char]) -> Counts {
    let mut counts = Counts::default();
    for order in 1..=CHRF_ORDERS.min(reference.len()) {
        let start = 3 * (order - 1);
        counts[start] = hypothesis.windows(order).len() as i64;
        counts[start + 1] = reference.windows(order).len() as i64;
        counts[start + 2] = matching_n_grams(hypothesis, reference, order);
    }
    counts
}

/// Counts the hypothesis's n-grams that the reference has, each at most as often as it has them.
fn matching_n_grams(hypothesis: &[char], reference: &[char], order: usize) -> i64 {
    let mut unmatched = HashMap::<&[char], i64>::new();
    for n_gram in reference.windows(order) {
        *unmatched.entry(n_gram).or_default() += 1;
    }
    let mut matches = 0;
    for n_gram in hypothesis.windows(order) {
        if let Some(left) = unmatched.get_mut(n_gram)
            && *left > 0
        {
            *left -= 1;
            matches += 1;
        }
    }
    matches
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
