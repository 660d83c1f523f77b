//! Draws each token by its probability. A sentence's draws follow from the seed and its own tokens
//! alone.

use pipe_hash::Random;
use pipe_messages::Result;
use pipe_ops::{Backend, Candidate, Draw, likelier_first};

use crate::ensemble::Ensemble;
use crate::search::{Extension, Hypothesis, Sampling, Search};

impl Sampling {
    /// Draws one translation of each source, within the length limits of `search`.
    pub(crate) fn run<B: Backend>(
        &self,
        model: &mut Ensemble<B>,
        sources: &[&[u32]],
        search: &Search,
        bos: u32,
    ) -> Result<Vec<Hypothesis>> {
        let eos = model.choice.end;
        let mut streams: Vec<Random> = sources.iter().map(|ids| self.random_stream(ids)).collect();
        let mut hypotheses = vec![Hypothesis::default(); sources.len()];
        let mut extensions = Extension::first_step(sources.len(), bos);
        while !extensions.is_empty() {
            let mut draws = Vec::new();
            for &Extension { sentence, .. } in &extensions {
                let length = hypotheses[sentence].ids.len() + 1;
                let max_length = search.longest(sources[sentence].len() + 1);
                draws.push(Draw {
                    unit: streams[sentence].unit(),
                    may_end: length >= search.min_length,
                    may_continue: length < max_length,
                });
            }
            let drawn = self.draw_tokens(model, &extensions, &draws)?;

            let mut unfinished = Vec::new();
            for (row, (extension, next)) in extensions.iter().zip(drawn).enumerate() {
                let hypothesis = &mut hypotheses[extension.sentence];
                hypothesis.log_prob += f64::from(next.log_prob);
                if next.token != eos {
                    hypothesis.ids.push(next.token);
                    unfinished.push(Extension {
                        sentence: extension.sentence,
                        parent: Some(row),
                        token: next.token,
                    });
                }
            }
            extensions = unfinished;
        }
        Ok(hypotheses)
    }

    /// Keys the random numbers by the sentence, so that they do not depend on its batch or its
    /// shard.
    fn random_stream(&self, source: &[u32]) -> Random {
        let mut key = vec![self.seed];
        key.extend(source.iter().copied().map(u64::from));
        Random::keyed(&key)
    }

    /// Runs one step of the model, and draws a token for each extension.
    fn draw_tokens<B: Backend>(
        &self,
        model: &mut Ensemble<B>,
        extensions: &[Extension],
        draws: &[Draw],
    ) -> Result<Vec<Candidate>> {
        let vocabulary_size = model.choice.limit;
        let Some(top_k) = self.top_k.filter(|top_k| *top_k < vocabulary_size) else {
            return model.draw_tokens(extensions, self.temperature, draws);
        };
        let candidates = model.best_of_ensemble(extensions, top_k)?;
        let drawn = candidates
            .chunks(1 + top_k)
            .zip(draws)
            .map(|(row, draw)| self.draw_among(row, draw));
        Ok(drawn.collect())
    }

    /// Draws from the `top_k` likeliest of `candidates`, which are EOS and then the `top_k` best
    /// other tokens.
    fn draw_among(&self, candidates: &[Candidate], draw: &Draw) -> Candidate {
        let top_k = candidates.len() - 1;
        let eos = candidates[0];
        let with_probability = |candidate: &Candidate| (candidate.token, candidate.log_prob.exp());

        let mut options = Vec::new();
        if draw.may_continue {
            let others = candidates[1..]
                .iter()
                .filter(|other| other.token != eos.token);
            options.extend(others.map(with_probability));
        }
        if draw.may_end {
            options.push(with_probability(&eos));
        }
        options.sort_by(likelier_first);
        options.truncate(top_k);

        let token = draw.pick(&options, self.temperature);
        let picked = candidates
            .iter()
            .find(|candidate| Some(candidate.token) == token);
        picked.copied().unwrap_or(eos)
    }
}
