//! Beam search for translations that must hold given terms (Post and Vilar, 2018; Hu et al., 2019).
//!
//! Hypotheses compete only with those that have come as far with the terms, which is their *bank*.
//! The beam takes from every bank in turn. It always keeps the highest, and so always ends with a
//! translation that has all terms.

use std::collections::BTreeMap;

use pipe_messages::Result;

use super::hypothesis::{Extension, Hypothesis};
use super::settings::Search;

/// The fewest hypotheses of a sentence. The banks share them, so a usual beam would be too narrow.
pub(crate) const CONSTRAINED_BEAM: usize = 12;

/// A sentence, with the terms that its translation must hold.
#[derive(Clone, Copy)]
pub struct ConstrainedSource<'a> {
    /// Its token ids, without EOS.
    pub ids: &'a [u32],
    /// The token ids of each term. None is empty.
    pub terms: &'a [Vec<u32>],
    /// Tells the tokens that would make a longer word of the term before them, and so may not follow it.
    pub continues_word: &'a (dyn Fn(u32) -> bool + Sync),
}

/// A model as a constrained search sees it. A term's next token may rank anywhere.
pub(crate) trait AllTokens {
    /// Returns `[extensions, vocabulary]` log-probabilities. Those of banned tokens are −∞.
    fn log_probs(&mut self, extensions: &[Extension]) -> Result<Vec<f32>>;
}

impl Search {
    /// Returns the best translation of each sentence that holds all its terms.
    pub(crate) fn run_constrained(
        &self,
        model: &mut impl AllTokens,
        sources: &[ConstrainedSource],
        bos: u32,
        eos: u32,
    ) -> Result<Vec<Hypothesis>> {
        let mut beams: Vec<Beam> = sources
            .iter()
            .map(|source| Beam::new(self, *source, eos))
            .collect();
        let mut extensions = Extension::first_step(beams.len(), bos);
        while !extensions.is_empty() {
            let log_probs = model.log_probs(&extensions)?;
            let rows: Vec<&[f32]> = log_probs
                .chunks(log_probs.len() / extensions.len())
                .collect();
            extensions.clear();
            let mut first_row = 0;
            for (sentence, beam) in beams.iter_mut().enumerate() {
                let own_rows = &rows[first_row..][..beam.live.len()];
                for survivor in beam.advance(own_rows) {
                    extensions.push(Extension {
                        sentence,
                        parent: Some(first_row + survivor.parent),
                        token: survivor.token,
                    });
                }
                first_row += own_rows.len();
            }
        }
        Ok(beams.into_iter().map(|beam| beam.best).collect())
    }
}

/// The search of one sentence.
struct Beam<'a> {
    search: &'a Search,
    terms: &'a [Vec<u32>],
    continues_word: &'a (dyn Fn(u32) -> bool + Sync),
    eos: u32,
    max_length: usize,
    /// The unfinished hypotheses, which all have the same length.
    live: Vec<Partial>,
    best: Hypothesis,
    best_score: f64,
}

/// An unfinished hypothesis.
struct Partial {
    ids: Vec<u32>,
    log_prob: f64,
    /// The indices of the terms that it lacks.
    missing: Vec<usize>,
}

/// A hypothesis of the last step with one more token.
struct Continuation {
    parent: usize,
    partial: Partial,
}

/// Tells the model how a hypothesis goes on.
struct Survivor {
    parent: usize,
    token: u32,
}

impl<'a> Beam<'a> {
    fn new(search: &'a Search, source: ConstrainedSource<'a>, eos: u32) -> Self {
        let term_tokens: usize = source.terms.iter().map(Vec::len).sum();
        let empty = Partial {
            ids: Vec::new(),
            log_prob: 0.0,
            missing: (0..source.terms.len()).collect(),
        };
        Self {
            search,
            terms: source.terms,
            continues_word: source.continues_word,
            eos,
            max_length: search.longest(source.ids.len() + 1) + term_tokens,
            live: vec![empty],
            best: Hypothesis::nothing(),
            best_score: f64::NEG_INFINITY,
        }
    }

    /// Takes one step, given the log-probabilities that follow each live hypothesis. It returns no
    /// survivor once the search is over.
    fn advance(&mut self, rows: &[&[f32]]) -> Vec<Survivor> {
        let parents = std::mem::take(&mut self.live);
        let mut continuations = Vec::new();
        for (index, (parent, row)) in parents.iter().zip(rows).enumerate() {
            let length = parent.ids.len() + 1;
            let tokens = self.next_tokens(parent, row);
            if length == self.max_length || tokens.contains(&self.eos) {
                self.finish(parent, row[self.eos as usize]);
            }
            for token in tokens {
                let log_prob = row[token as usize];
                if length < self.max_length && token != self.eos && log_prob.is_finite() {
                    continuations.push(Continuation {
                        parent: index,
                        partial: self.extended(parent, token, log_prob),
                    });
                }
            }
        }

        let kept = self.take_from_each_bank(continuations);
        let may_win = |one: &Continuation| {
            self.search
                .score(one.partial.log_prob, one.partial.ids.len())
                > self.best_score
        };
        if !kept.iter().any(may_win) {
            return Vec::new();
        }
        let mut survivors = Vec::new();
        for Continuation { parent, partial } in kept {
            let token = partial.ids[partial.ids.len() - 1];
            survivors.push(Survivor { parent, token });
            self.live.push(partial);
        }
        survivors
    }

    /// Returns the likeliest tokens, and those that bring a missing term on.
    fn next_tokens(&self, parent: &Partial, row: &[f32]) -> Vec<u32> {
        let follows_term = self.terms.iter().any(|term| parent.ids.ends_with(term));
        let is_allowed =
            |token| !follows_term || token == self.eos || !(self.continues_word)(token);
        let mut tokens = likeliest(row, self.search.beam.max(2), is_allowed);
        for &index in &parent.missing {
            let term = &self.terms[index];
            tokens.push(term[begun_tokens(&parent.ids, term)]);
        }
        tokens.sort_unstable();
        tokens.dedup();
        tokens
    }

    fn extended(&self, parent: &Partial, token: u32, log_prob: f32) -> Partial {
        let ids = [parent.ids.as_slice(), &[token]].concat();
        let mut missing = parent.missing.clone();
        missing.retain(|&index| !ids.ends_with(&self.terms[index]));
        Partial {
            ids,
            log_prob: parent.log_prob + f64::from(log_prob),
            missing,
        }
    }

    /// Ends a hypothesis, and keeps it if it has all terms and is the best so far.
    fn finish(&mut self, partial: &Partial, eos_log_prob: f32) {
        let length = partial.ids.len() + 1;
        let log_prob = partial.log_prob + f64::from(eos_log_prob);
        let score = self.search.score(log_prob, length);
        if partial.missing.is_empty() && length >= self.search.min_length && score > self.best_score
        {
            self.best_score = score;
            self.best = Hypothesis {
                ids: partial.ids.clone(),
                log_prob,
                runners_up: Vec::new(),
            };
        }
    }

    /// Returns how many tokens a hypothesis needs at most until it has all terms. That names its bank.
    fn tokens_owed(&self, partial: &Partial) -> usize {
        let missing = partial.missing.iter().map(|&index| &self.terms[index]);
        let begun = missing.clone().map(|term| begun_tokens(&partial.ids, term));
        missing.map(Vec::len).sum::<usize>() - begun.max().unwrap_or(0)
    }

    /// Keeps the best of each bank, then the second best of each, and so on until the beam is full.
    fn take_from_each_bank(&self, mut continuations: Vec<Continuation>) -> Vec<Continuation> {
        continuations.sort_by(|one, other| other.partial.log_prob.total_cmp(&one.partial.log_prob));
        let mut bank_sizes = BTreeMap::<usize, usize>::new();
        let mut by_turn = BTreeMap::new();
        for continuation in continuations {
            let bank = self.tokens_owed(&continuation.partial);
            let place = bank_sizes.entry(bank).or_default();
            by_turn.insert([*place, bank], continuation);
            *place += 1;
        }
        // Every bank keeps one, unless a sentence has very many terms.
        let least = self.search.beam.max(CONSTRAINED_BEAM);
        let size = (2 * bank_sizes.len()).clamp(least, 4 * least);
        by_turn.into_values().take(size).collect()
    }
}

/// Returns how many of a term's first tokens the `ids` end with. That is never the whole term.
fn begun_tokens(ids: &[u32], term: &[u32]) -> usize {
    let longest = (1..term.len()).rfind(|&count| ids.ends_with(&term[..count]));
    longest.unwrap_or(0)
}

/// Returns the `count` allowed tokens with the highest log-probabilities.
fn likeliest(row: &[f32], count: usize, is_allowed: impl Fn(u32) -> bool) -> Vec<u32> {
    let mut best: Vec<u32> = Vec::new();
    let mut threshold = f32::NEG_INFINITY;
    for (token, &log_prob) in (0..).zip(row) {
        if log_prob > threshold && is_allowed(token) {
            let place = best.partition_point(|&better| row[better as usize] >= log_prob);
            best.insert(place, token);
            best.truncate(count);
            if best.len() == count {
                threshold = row[best[count - 1] as usize];
            }
        }
    }
    best
}
