//! Draws each token by its probability. A sentence's draws follow from the seed and its own tokens alone.

use pipe_hash::Random;
use pipe_messages::{Result, SettingError};
use pipe_ops::{Backend, Candidate, Draw, likelier_first};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ensemble::Ensemble;
use crate::search::Extension;
use crate::{Hypothesis, Search};

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sampling {
    /// Draws from this many likeliest tokens. Unset, from all.
    pub top_k: Option<usize>,
    /// Below 1 favours the likely tokens.
    pub temperature: f64,
    /// Decides the draws.
    pub seed: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            top_k: None,
            temperature: 1.0,
            seed: 1,
        }
    }
}

impl Sampling {
    pub(crate) fn check(&self) -> Result<(), SettingError> {
        SettingError::unless(self.top_k != Some(0), "sample.top_k", "must be at least 1")?;
        SettingError::unless(
            (0.01..=100.0).contains(&self.temperature),
            "sample.temperature",
            "must be from 0.01 to 100",
        )
    }

    pub(crate) fn run<B: Backend>(
        &self,
        model: &mut Ensemble<B>,
        sources: &[&[u32]],
        search: &Search,
        bos: u32,
    ) -> Result<Vec<Hypothesis>> {
        let mut streams: Vec<_> = sources.iter().map(|ids| self.random_stream(ids)).collect();
        let mut found = vec![Hypothesis::default(); sources.len()];
        let mut extensions: Vec<_> = (0..sources.len())
            .map(|sentence| Extension {
                sentence,
                parent: None,
                token: bos,
            })
            .collect();
        while !extensions.is_empty() {
            let mut draws = Vec::new();
            for &Extension { sentence, .. } in &extensions {
                let length = found[sentence].ids.len() + 1;
                draws.push(Draw {
                    unit: streams[sentence].unit(),
                    may_end: length >= search.min_length,
                    may_continue: length < search.longest(sources[sentence].len() + 1),
                });
            }
            let drawn = self.draw_tokens(model, &extensions, &draws)?;
            let previous = std::mem::take(&mut extensions);
            for (place, (Extension { sentence, .. }, next)) in
                previous.into_iter().zip(drawn).enumerate()
            {
                found[sentence].log_prob += f64::from(next.log_prob);
                if next.token != model.choice.end {
                    found[sentence].ids.push(next.token);
                    extensions.push(Extension {
                        sentence,
                        parent: Some(place),
                        token: next.token,
                    });
                }
            }
        }
        Ok(found)
    }

    fn random_stream(&self, source: &[u32]) -> Random {
        let mut key = vec![self.seed];
        key.extend(source.iter().copied().map(u64::from));
        Random::keyed(&key)
    }

    fn draw_tokens<B: Backend>(
        &self,
        model: &mut Ensemble<B>,
        extensions: &[Extension],
        draws: &[Draw],
    ) -> Result<Vec<Candidate>> {
        let Some(top_k) = self.top_k.filter(|top_k| *top_k < model.choice.limit) else {
            return model.draw_tokens(extensions, self.temperature, draws);
        };
        let candidates = model.best_of_ensemble(extensions, top_k)?;
        let rows = candidates.chunks(1 + top_k);
        Ok(rows
            .zip(draws)
            .map(|(row, draw)| self.draw_among(row, draw))
            .collect())
    }

    /// Draws from the `top_k` likeliest of `candidates`, which are EOS and then the `top_k` best other tokens.
    fn draw_among(&self, candidates: &[Candidate], draw: &Draw) -> Candidate {
        let end = candidates[0];
        let mut options = Vec::new();
        if draw.may_continue {
            options.extend(
                candidates[1..]
                    .iter()
                    .filter(|candidate| candidate.token != end.token),
            );
        }
        if draw.may_end {
            options.push(&end);
        }
        let mut options: Vec<_> = options
            .iter()
            .map(|option| (option.token, option.log_prob.exp()))
            .collect();
        options.sort_by(likelier_first);
        options.truncate(candidates.len() - 1);
        let token = draw.pick(&options, self.temperature);
        candidates
            .iter()
            .copied()
            .find(|candidate| Some(candidate.token) == token)
            .unwrap_or(end)
    }
}
