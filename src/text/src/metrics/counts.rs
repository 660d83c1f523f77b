//! A sentence's counts, whose sums give the score of any sample of sentences.

use std::collections::HashMap;

use sacrebleu_rs::{Bleu, BleuScore, compute_bleu};

const CHRF_ORDERS: usize = 6;

/// For BLEU: matches and totals of each order, then the two lengths. For chrF: three counts for each order.
pub type Counts = [i64; 3 * CHRF_ORDERS];

pub fn sum<'a>(sentences: impl Iterator<Item = &'a Counts>) -> Counts {
    sentences.fold(Counts::default(), |sums, more| {
        std::array::from_fn(|at| sums[at] + more[at])
    })
}

pub fn of_bleu(sentence: BleuScore) -> Counts {
    let mut values = sentence
        .counts
        .into_iter()
        .chain(sentence.totals)
        .chain([sentence.sys_len, sentence.ref_len]);
    std::array::from_fn(|_| values.next().unwrap_or(0))
}

pub fn bleu(sums: &Counts) -> f64 {
    let Bleu {
        smooth_method,
        smooth_value,
        ..
    } = Bleu::default();
    compute_bleu(
        sums[..4].into(),
        sums[4..8].into(),
        sums[8],
        sums[9],
        &smooth_method,
        smooth_value,
        false,
        4,
    )
    .score
}

/// Against the reference that scores best, and of equals the first. sacrebleu-rs keeps these to itself.
pub fn of_chrf(hypothesis: &str, references: impl Iterator<Item = String>) -> Counts {
    let marks = |text: &str| {
        text.chars()
            .filter(|mark| !mark.is_whitespace())
            .collect::<Vec<_>>()
    };
    let hypothesis = marks(hypothesis);
    let against = |reference: String| {
        let (reference, mut counts) = (marks(&reference), [0; 3 * CHRF_ORDERS]);
        for (order, counts) in (1..=reference.len()).zip(counts.as_chunks_mut().0) {
            let mut unmatched = HashMap::<&[char], i64>::new();
            reference
                .windows(order)
                .for_each(|gram| *unmatched.entry(gram).or_default() += 1);
            let take = |gram: &&[char]| {
                unmatched
                    .get_mut(*gram)
                    .filter(|left| **left > 0)
                    .map(|left| *left -= 1)
                    .is_some()
            };
            let matches = hypothesis.windows(order).filter(take).count();
            *counts = [
                hypothesis.windows(order).len(),
                reference.windows(order).len(),
                matches,
            ]
            .map(|count| count as i64);
        }
        counts
    };
    references
        .map(against)
        .reduce(|best, next| {
            if chrf(&next) > chrf(&best) {
                next
            } else {
                best
            }
        })
        .unwrap_or_default()
}

pub fn chrf(sums: &Counts) -> f64 {
    let orders: Vec<[i64; 3]> = sums
        .as_chunks()
        .0
        .iter()
        .copied()
        .filter(|[own, wanted, _]| *own > 0 && *wanted > 0)
        .collect();
    let [precision, recall] = [0, 1].map(|side| {
        orders
            .iter()
            .map(|order| order[2] as f64 / order[side] as f64)
            .sum::<f64>()
            / orders.len() as f64
    });
    // Recall weighs twice as much. With no order left, both are NaN.
    if precision + recall > 0.0 {
        100.0 * 5.0 * precision * recall / (4.0 * precision + recall)
    } else {
        0.0
    }
}
