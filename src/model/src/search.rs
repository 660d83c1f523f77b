//! Beam search over any source of next-token probabilities. Sentences share steps, and nothing else.

use pipe_messages::{Result, SettingError};
use pipe_ops::Candidate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Sampling;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LengthPenalty {
    /// Divides by `((5 + length) / 6)^alpha`, as the paper does.
    Gnmt,
    /// Divides by `length^alpha`, as fairseq, Marian and CTranslate2 do.
    Power,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    /// When no live hypothesis can still win.
    Exact,
    /// At `beam` finished hypotheses.
    Beam,
}

/// Translates a table of a corpus. Lengths count subwords and EOS.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Search {
    /// 1 is greedy.
    pub beam: usize,
    /// The length penalty's exponent.
    pub alpha: f64,
    /// Scores are divided by `((5 + length) / 6)^alpha`, or by `length^alpha`.
    pub length_penalty: LengthPenalty,
    /// When no live hypothesis can win, or at `beam` finished ones. Unset, `exact` with `gnmt` and else `beam`.
    pub stop: Option<Stop>,
    /// The shortest translation.
    pub min_length: usize,
    /// The longest. Unset, it is the source's length plus `extra_length`.
    pub max_length: Option<usize>,
    /// See `max_length`.
    pub extra_length: usize,
    /// Keeps this many translations of each sentence, up to `beam`.
    pub n_best: Option<usize>,
    /// Draws each token by its probability, and does not search.
    pub sample: Option<Sampling>,
}

impl Default for Search {
    fn default() -> Self {
        let length_penalty = LengthPenalty::Gnmt;
        Self {
            beam: 4,
            alpha: 0.6,
            length_penalty,
            stop: None,
            min_length: 2,
            max_length: None,
            extra_length: 50,
            n_best: None,
            sample: None,
        }
    }
}

/// A finished translation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hypothesis {
    /// Without BOS or EOS.
    pub ids: Vec<u32>,
    /// With EOS, and not normalised.
    pub log_prob: f64,
    /// The rest of an n-best list, in order.
    pub runners_up: Vec<Hypothesis>,
}

impl Hypothesis {
    pub(crate) fn nothing() -> Self {
        Self {
            log_prob: f64::NEG_INFINITY,
            ..Self::default()
        }
    }
}

/// A hypothesis to go on from.
pub(crate) struct Extension {
    pub sentence: usize,
    /// Its place among the extensions of the step before.
    pub parent: Option<usize>,
    pub token: u32,
}

pub(crate) trait NextTokens {
    /// For each extension, EOS and then the best `others` tokens.
    fn step(&mut self, extensions: &[Extension], others: usize) -> Result<Vec<Candidate>>;
}

impl Search {
    const LONGEST: usize = 8192;

    /// Refuses senseless settings, and fills in `stop`.
    pub fn checked(self) -> Result<Self, SettingError> {
        SettingError::unless(
            (1..=1000).contains(&self.beam),
            "beam",
            "must be from 1 to 1000",
        )?;
        SettingError::unless(
            (0.0..=10.0).contains(&self.alpha),
            "alpha",
            "must be from 0 to 10",
        )?;
        let range = format!(
            "must be from 2 to {}: a length counts subwords and EOS",
            Self::LONGEST
        );
        SettingError::unless(
            self.min_length <= Self::LONGEST,
            "min_length",
            "must be at most 8192",
        )?;
        SettingError::unless(
            self.extra_length <= Self::LONGEST,
            "extra_length",
            "must be at most 8192",
        )?;
        if let Some(longest) = self.max_length {
            SettingError::unless((2..=Self::LONGEST).contains(&longest), "max_length", range)?;
            SettingError::unless(
                longest >= self.min_length,
                "max_length",
                "is less than the minimum length",
            )?;
        }
        SettingError::unless(
            (1..=self.beam).contains(&self.kept()),
            "n_best",
            "must be from 1 to the beam's size",
        )?;
        SettingError::unless(
            self.sample.is_none() || self.kept() == 1,
            "n_best",
            "needs a search, not `sample`",
        )?;
        self.sample.as_ref().map_or(Ok(()), Sampling::check)?;
        // Ending at once often scores best, and is never a translation.
        Ok(Self {
            stop: Some(self.stop_rule()),
            min_length: self.min_length.max(2),
            ..self
        })
    }

    fn kept(&self) -> usize {
        self.n_best.unwrap_or(1)
    }

    fn stop_rule(&self) -> Stop {
        self.stop
            .unwrap_or(if self.length_penalty == LengthPenalty::Gnmt {
                Stop::Exact
            } else {
                Stop::Beam
            })
    }

    /// Beam 1 is greedy under either rule.
    fn is_exact(&self) -> bool {
        self.stop_rule() == Stop::Exact && self.beam > 1
    }

    /// A hypothesis may end only if its EOS is among this many best candidates of its step.
    fn window(&self) -> usize {
        if self.is_exact() {
            2 * self.beam
        } else {
            self.beam
        }
    }

    /// What hypotheses are ranked by.
    pub fn score(&self, log_prob: f64, length: usize) -> f64 {
        let length = length as f64;
        log_prob
            / if self.length_penalty == LengthPenalty::Gnmt {
                (5.0 + length) / 6.0
            } else {
                length
            }
            .powf(self.alpha)
    }

    /// The length that a source's translation may reach. `source_length` counts EOS.
    pub(crate) fn longest(&self, source_length: usize) -> usize {
        self.max_length
            .unwrap_or(source_length + self.extra_length)
            .max(self.min_length)
    }

    pub(crate) fn run(
        &self,
        model: &mut impl NextTokens,
        longest: &[usize],
        bos: u32,
    ) -> Result<Vec<Hypothesis>> {
        let mut beams: Vec<Beam> = longest.iter().copied().map(Beam::new).collect();
        let mut extensions: Vec<_> = (0..beams.len())
            .map(|sentence| Extension {
                sentence,
                parent: None,
                token: bos,
            })
            .collect();
        let width = 1 + self.window();
        while !extensions.is_empty() {
            let candidates = model.step(&extensions, self.window())?;
            extensions.clear();
            let mut first_row = 0;
            for (sentence, beam) in beams
                .iter_mut()
                .enumerate()
                .filter(|(_, beam)| !beam.live.is_empty())
            {
                let rows = beam.live.len();
                for (parent, token) in
                    beam.advance(self, &candidates[first_row * width..][..rows * width])
                {
                    extensions.push(Extension {
                        sentence,
                        parent: Some(first_row + parent),
                        token,
                    });
                }
                first_row += rows;
            }
        }
        let winner = |beam: Beam| {
            let mut ranked = beam.best.into_iter().map(|(_, hypothesis)| hypothesis);
            let first = ranked.next().unwrap_or_else(Hypothesis::nothing);
            Hypothesis {
                runners_up: ranked.collect(),
                ..first
            }
        };
        Ok(beams.into_iter().map(winner).collect())
    }
}

/// One sentence's search.
struct Beam {
    max_length: usize,
    /// Best first, and all of one length.
    live: Vec<Hypothesis>,
    /// Best first, with their normalised scores.
    best: Vec<(f64, Hypothesis)>,
    finished: usize,
}

impl Beam {
    fn new(max_length: usize) -> Self {
        Self {
            max_length,
            live: vec![Hypothesis::default()],
            best: Vec::new(),
            finished: 0,
        }
    }

    /// Takes the candidates of the live hypotheses, and returns the parent and the token of each new one.
    fn advance(&mut self, search: &Search, candidates: &[Candidate]) -> Vec<(usize, u32)> {
        let (width, length) = (
            candidates.len() / self.live.len(),
            self.live[0].ids.len() + 1,
        );
        let ends = |index: usize| index.is_multiple_of(width);
        let allowed = |index| {
            if ends(index) {
                length >= search.min_length
            } else {
                length < self.max_length
            }
        };
        let mut ranked: Vec<(f64, usize)> = (0..candidates.len())
            .filter(|index| allowed(*index) && candidates[*index].log_prob.is_finite())
            .map(|index| {
                (
                    self.live[index / width].log_prob + f64::from(candidates[index].log_prob),
                    index,
                )
            })
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));

        for &(log_prob, index) in ranked
            .iter()
            .take(search.window())
            .filter(|(_, index)| ends(*index))
        {
            self.finished += 1;
            let score = search.score(log_prob, length);
            let place = self.best.partition_point(|(better, _)| *better >= score);
            if place < search.kept() {
                self.best.insert(
                    place,
                    (
                        score,
                        Hypothesis {
                            log_prob,
                            ..self.live[index / width].clone()
                        },
                    ),
                );
                self.best.truncate(search.kept());
            }
        }
        ranked.retain(|(_, index)| !ends(*index));
        ranked.truncate(search.beam);
        let done = match (self.best.get(search.kept() - 1), ranked.first()) {
            // A log-probability only falls, so the most that it can become is itself at the longest length.
            (Some((best, _)), Some((leader, _))) if search.is_exact() => {
                search.score(*leader, self.max_length) <= *best
            }
            _ => !search.is_exact() && self.finished >= search.beam,
        };
        if done {
            ranked.clear();
        }
        let grow = |&(log_prob, index): &(f64, usize)| Hypothesis {
            ids: [
                &self.live[index / width].ids[..],
                &[candidates[index].token],
            ]
            .concat(),
            log_prob,
            runners_up: Vec::new(),
        };
        self.live = ranked.iter().map(grow).collect();
        ranked
            .iter()
            .map(|(_, index)| (index / width, candidates[*index].token))
            .collect()
    }
}
