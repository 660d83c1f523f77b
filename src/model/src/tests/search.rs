//! The rules of beam search, on probabilities that each test makes up.

use pipe_hash::Random;
use pipe_messages::Result;
use pipe_ops::Candidate;

use super::tiny_models::searches;
use crate::search::{Extension, NextTokens};
use crate::{Hypothesis, LengthPenalty, Search, Stop};

const BOS: u32 = 1;
const EOS: u32 = 2;

/// A model with no cache, which is a function from a whole prefix to the next token's
/// log-probabilities.
struct PrefixModel<F> {
    log_probs_after: F,
    /// The hypotheses of the previous step.
    prefixes: Vec<Vec<u32>>,
}

impl<F: Fn(&[u32]) -> Vec<f32>> PrefixModel<F> {
    fn prefix_of(&self, extension: &Extension) -> Vec<u32> {
        let Some(parent) = extension.parent else {
            return Vec::new();
        };
        [self.prefixes[parent].as_slice(), &[extension.token]].concat()
    }

    /// Returns EOS and then the best `others` tokens, filled up with impossible ones.
    fn candidates_after(&self, prefix: &[u32], others: usize) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for (token, log_prob) in (EOS..).zip((self.log_probs_after)(prefix)) {
            candidates.push(Candidate { token, log_prob });
        }
        candidates[1..].sort_by(|one, other| other.log_prob.total_cmp(&one.log_prob));
        let impossible = Candidate {
            token: 0,
            log_prob: f32::NEG_INFINITY,
        };
        candidates.resize(1 + others, impossible);
        candidates
    }
}

impl<F: Fn(&[u32]) -> Vec<f32>> NextTokens for PrefixModel<F> {
    fn step(&mut self, extensions: &[Extension], others: usize) -> Result<Vec<Candidate>> {
        self.prefixes = extensions
            .iter()
            .map(|extension| self.prefix_of(extension))
            .collect();
        let rows = self
            .prefixes
            .iter()
            .map(|prefix| self.candidates_after(prefix, others));
        Ok(rows.flatten().collect())
    }
}

/// Searches one sentence. For a prefix, `log_probs_after` lists EOS first, and then the tokens 3, 4
/// and so on.
pub fn search_by_prefix(
    search: Search,
    source_length: usize,
    log_probs_after: impl Fn(&[u32]) -> Vec<f32>,
) -> Hypothesis {
    let search = search.checked().unwrap();
    let mut model = PrefixModel {
        log_probs_after,
        prefixes: Vec::new(),
    };
    let max_length = search.longest(source_length);
    search
        .run(&mut model, &[max_length], BOS)
        .unwrap()
        .remove(0)
}

#[test]
fn ending_at_once_is_never_the_answer() {
    for mut search in searches() {
        search.min_length = 0;
        let found = search_by_prefix(search, 3, |_| vec![-0.01, -5.0, -6.0]);
        assert_eq!(found.ids, [3]);
    }
}

#[test]
fn the_exact_rule_waits_for_a_longer_winner() {
    // Length 2 at -1.0 scores -0.91, and length 7 at -1.2 scores -0.79.
    let log_probs_after = |prefix: &[u32]| match prefix {
        [] => vec![-9.0, -1.0, -1.2],
        [3] | [4, 4, 4, 4, 4, 4] => vec![0.0, -20.0, -20.0],
        [4, ..] => vec![-9.0, -20.0, 0.0],
        _ => vec![-9.0, -20.0, -20.0],
    };
    let winner = |beam, stop| {
        let search = Search {
            beam,
            stop: Some(stop),
            ..Search::default()
        };
        search_by_prefix(search, 3, log_probs_after).ids
    };
    assert_eq!(winner(2, Stop::Exact), [4; 6]);
    assert_eq!(winner(2, Stop::Beam), [3]);
    assert_eq!(winner(1, Stop::Exact), [3]);
    assert_eq!(winner(1, Stop::Beam), [3]);
}

#[test]
fn no_rule_goes_on_with_hypotheses_that_cannot_win() {
    // Only one hypothesis ever ends, so that `beam` of them never do.
    let log_probs_after = |prefix: &[u32]| match prefix {
        [] => vec![-99.0, -0.1, -20.0],
        [3] => vec![0.0, -20.0, -20.0],
        [4] => vec![-99.0, -1.0, -1.0],
        _ => panic!("{prefix:?} was extended"),
    };
    for stop in [Stop::Exact, Stop::Beam] {
        let search = Search {
            beam: 2,
            stop: Some(stop),
            ..Search::default()
        };
        assert_eq!(search_by_prefix(search, 3, log_probs_after).ids, [3]);
    }
}

#[test]
fn the_two_penalties_weigh_length_differently() {
    // At alpha 1, length 2 at -1 against length 4 at -1.5: gnmt gives -0.86 and -1, power -0.5 and
    // -0.375.
    let log_probs_after = |prefix: &[u32]| match prefix {
        [] => vec![-9.0, -1.0, -1.5],
        [3] | [4, 4, 4] => vec![0.0, -20.0, -20.0],
        [4, ..] => vec![-30.0, -20.0, 0.0],
        _ => vec![-30.0, -20.0, -20.0],
    };
    let gnmt = Search {
        alpha: 1.0,
        stop: Some(Stop::Exact),
        max_length: Some(5),
        ..Search::default()
    };
    let power = Search {
        length_penalty: LengthPenalty::Power,
        ..gnmt
    };
    assert_eq!(search_by_prefix(gnmt, 3, log_probs_after).ids, [3]);
    assert_eq!(search_by_prefix(power, 3, log_probs_after).ids, [4; 3]);
}

/// Returns log-probabilities of EOS and of the tokens 3 and 4 that look random, and follow from the
/// prefix.
fn random_log_probs_after(prefix: &[u32]) -> Vec<f32> {
    let key: Vec<u64> = prefix.iter().copied().map(u64::from).collect();
    let mut random = Random::keyed(&key);
    let mut log_probs = Vec::new();
    for _ in 0..3 {
        log_probs.push(-3.0 * random.unit() as f32);
    }
    log_probs
}

/// Returns the log-probability of `ids` and EOS under [`random_log_probs_after`].
fn random_log_prob_of(ids: &[u32]) -> f64 {
    let mut log_prob = 0.0;
    for (position, token) in ids.iter().chain(&[EOS]).enumerate() {
        let next = random_log_probs_after(&ids[..position]);
        log_prob += f64::from(next[(token - EOS) as usize]);
    }
    log_prob
}

/// Returns every sequence of the tokens 3 and 4 that has from one to `max_length` of them.
fn all_sequences(max_length: u32) -> Vec<Vec<u32>> {
    let mut sequences = Vec::new();
    for length in 1..=max_length {
        for bits in 0..1u32 << length {
            let token_at = |position: u32| 3 + ((bits >> position) & 1);
            sequences.push((0..length).map(token_at).collect());
        }
    }
    sequences
}

#[test]
fn an_n_best_list_is_the_best_of_all_sequences() {
    let search = Search {
        beam: 16,
        n_best: Some(5),
        max_length: Some(5),
        ..Search::default()
    };
    let score = |ids: &[u32]| search.score(random_log_prob_of(ids), ids.len() + 1);
    let mut ranked = all_sequences(4);
    ranked.sort_by(|one, other| score(other).total_cmp(&score(one)));

    let best = search_by_prefix(search, 3, random_log_probs_after);
    let mut n_best = vec![best.ids];
    n_best.extend(best.runners_up.into_iter().map(|runner_up| runner_up.ids));
    assert_eq!(n_best, ranked[..5]);
}
