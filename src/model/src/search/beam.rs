//! Beam search. The sentences of a batch share the model's steps, but none affects the result of
//! another.

use pipe_messages::Result;
use pipe_ops::Candidate;

use super::hypothesis::{Extension, Hypothesis, NextTokens};
use super::settings::Search;

impl Search {
    /// Returns the best translation of each sentence, given the length that each may reach.
    pub(crate) fn run(
        &self,
        model: &mut impl NextTokens,
        max_lengths: &[usize],
        bos: u32,
    ) -> Result<Vec<Hypothesis>> {
        let mut beams: Vec<Beam> = max_lengths.iter().copied().map(Beam::new).collect();
        let mut extensions = Extension::first_step(beams.len(), bos);
        let row_length = 1 + self.window();
        while !extensions.is_empty() {
            // There is a row of candidates for each live hypothesis, and those of one sentence lie
            // together.
            let candidates = model.step(&extensions, self.window())?;
            extensions.clear();
            let mut first_row = 0;
            for (sentence, beam) in beams.iter_mut().enumerate() {
                let rows = beam.live.len();
                if rows == 0 {
                    continue;
                }
                let own_candidates = &candidates[first_row * row_length..][..rows * row_length];
                for survivor in beam.advance(self, own_candidates) {
                    extensions.push(Extension {
                        sentence,
                        parent: Some(first_row + survivor.parent),
                        token: survivor.token,
                    });
                }
                first_row += rows;
            }
        }
        Ok(beams.into_iter().map(Beam::into_best).collect())
    }
}

/// The search of one sentence.
struct Beam {
    max_length: usize,
    /// The unfinished hypotheses, best first. All have the same length.
    live: Vec<Hypothesis>,
    /// The best finished hypotheses, best first.
    n_best: Vec<Finished>,
    /// How many hypotheses have finished, including those that did not enter `n_best`.
    finished_count: usize,
}

struct Finished {
    /// The log-probability divided by the length penalty.
    score: f64,
    hypothesis: Hypothesis,
}

/// A live hypothesis together with a token that may follow it.
struct Continuation {
    /// The index of the live hypothesis.
    parent: usize,
    token: u32,
    is_eos: bool,
    /// The log-probability of the whole sequence.
    log_prob: f64,
}

impl Beam {
    fn new(max_length: usize) -> Self {
        Self {
            max_length,
            live: vec![Hypothesis::default()],
            n_best: Vec::new(),
            finished_count: 0,
        }
    }

    /// Takes one step, given a row of candidates for each live hypothesis.
    ///
    /// Returns the continuations that are now the live hypotheses. There are none once the search
    /// is over.
    fn advance(&mut self, search: &Search, candidates: &[Candidate]) -> Vec<Continuation> {
        let length = self.live[0].ids.len() + 1;
        let mut continuations = self.ranked_continuations(search, candidates, length);
        for continuation in continuations.iter().take(search.window()) {
            if continuation.is_eos {
                self.finish(search, continuation, length);
            }
        }

        continuations.retain(|continuation| !continuation.is_eos);
        continuations.truncate(search.beam);
        if self.is_over(search, continuations.first()) {
            continuations.clear();
        }
        self.live = continuations
            .iter()
            .map(|continuation| self.extended(continuation))
            .collect();
        continuations
    }

    /// Returns the continuations that the length limits allow, best first. `length` counts the new
    /// token.
    fn ranked_continuations(
        &self,
        search: &Search,
        candidates: &[Candidate],
        length: usize,
    ) -> Vec<Continuation> {
        let may_end = length >= search.min_length;
        let may_continue = length < self.max_length;
        let row_length = candidates.len() / self.live.len();
        let mut continuations = Vec::with_capacity(candidates.len());
        for (parent, row) in candidates.chunks(row_length).enumerate() {
            for (column, candidate) in row.iter().enumerate() {
                let is_eos = column == 0;
                let is_allowed = if is_eos { may_end } else { may_continue };
                if is_allowed && candidate.log_prob.is_finite() {
                    continuations.push(Continuation {
                        parent,
                        token: candidate.token,
                        is_eos,
                        log_prob: self.live[parent].log_prob + f64::from(candidate.log_prob),
                    });
                }
            }
        }
        continuations.sort_by(|one, other| other.log_prob.total_cmp(&one.log_prob));
        continuations
    }

    /// Counts a hypothesis that ends here, and keeps it if it is among the best.
    fn finish(&mut self, search: &Search, ending: &Continuation, length: usize) {
        self.finished_count += 1;
        let score = search.score(ending.log_prob, length);
        let index = self.n_best.partition_point(|better| better.score >= score);
        if index < search.n_best_size() {
            let hypothesis = Hypothesis {
                log_prob: ending.log_prob,
                ..self.live[ending.parent].clone()
            };
            self.n_best.insert(index, Finished { score, hypothesis });
            self.n_best.truncate(search.n_best_size());
        }
    }

    /// Applies the stopping rule, given the best continuation that does not end here.
    fn is_over(&self, search: &Search, best_live: Option<&Continuation>) -> bool {
        if !search.is_exact() && self.finished_count >= search.beam {
            return true;
        }
        // Under either rule, going on changes nothing once no live hypothesis can win.
        let worst_kept = self.n_best.get(search.n_best_size() - 1);
        let (Some(worst_kept), Some(best_live)) = (worst_kept, best_live) else {
            return false;
        };
        // A log-probability can only fall, so the best possible score is that of the present one at
        // the greatest length.
        search.score(best_live.log_prob, self.max_length) <= worst_kept.score
    }

    fn extended(&self, continuation: &Continuation) -> Hypothesis {
        let prefix = self.live[continuation.parent].ids.as_slice();
        Hypothesis {
            ids: [prefix, &[continuation.token]].concat(),
            log_prob: continuation.log_prob,
            runners_up: Vec::new(),
        }
    }

    /// Returns the best finished hypothesis, with the others as its runners-up.
    fn into_best(self) -> Hypothesis {
        let mut ranked = self.n_best.into_iter().map(|finished| finished.hypothesis);
        let best = ranked.next().unwrap_or_else(Hypothesis::nothing);
        Hypothesis {
            runners_up: ranked.collect(),
            ..best
        }
    }
}
