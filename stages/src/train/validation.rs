//! Measures a model on the dev set, and compares the results of two checkpoints.

use pipe_messages::Result;
use pipe_model::{Network, Pair, Search, Translator};
use pipe_text::{Metric, Scorer, Tokenize};
use serde::{Deserialize, Serialize};

use super::data::Data;
use super::schedule::{CheckpointSchedule, Criterion};

/// A model's metrics on the dev set. Both are `None` if there is no dev set.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Validation {
    pub perplexity: Option<f64>,
    /// The BLEU of greedy translations, if `dev_bleu` asked for it.
    pub bleu: Option<f64>,
}

impl Validation {
    /// Measures the metrics that `schedule` asks for.
    pub fn measure(
        network: &dyn Network,
        data: &Data,
        schedule: &CheckpointSchedule,
    ) -> Result<Self> {
        if data.dev.is_empty() {
            return Ok(Self::default());
        }
        let pairs: Vec<_> = data.dev.iter().map(truncated).collect();
        let perplexity = perplexity(network, &pairs)?;
        let bleu = if schedule.dev_bleu && perplexity.is_finite() {
            Some(greedy_bleu(network, data, &pairs, schedule.dev_tokenize)?)
        } else {
            None
        };
        Ok(Self {
            perplexity: Some(perplexity),
            bleu,
        })
    }

    /// Returns just the metrics that `schedule` asks for, or `None` if one was not measured.
    pub fn for_schedule(self, schedule: &CheckpointSchedule) -> Option<Self> {
        if !schedule.dev_bleu {
            return Some(Self { bleu: None, ..self });
        }
        let has_dev_set = self.perplexity.is_some();
        if has_dev_set && self.bleu.is_none() {
            return None;
        }
        Some(self)
    }

    /// Returns whether this result is better than an earlier one. Without a dev set it always is.
    pub fn beats(self, earlier: Self, criterion: Criterion) -> bool {
        if self.perplexity.is_none() {
            return true;
        }
        match criterion {
            Criterion::Perplexity => self.perplexity < earlier.perplexity,
            Criterion::Bleu => self.bleu > earlier.bleu,
        }
    }
}

/// Cuts a pair to the lengths that translation allows. No dev pair is dropped for its length.
fn truncated(pair: Pair<'_>) -> Pair<'_> {
    let source_length = pair.source.len().min(Translator::LONGEST_SOURCE);
    let target_length = pair.target.len().min(Translator::LONGEST_TARGET);
    Pair {
        source: &pair.source[..source_length],
        target: &pair.target[..target_length],
    }
}

/// Returns the perplexity for each target token, including EOS and any forced tokens.
fn perplexity(network: &dyn Network, pairs: &[Pair]) -> Result<f64> {
    let added = network.config().forced_ids.len() + 1;
    let tokens: usize = pairs.iter().map(|pair| pair.target.len() + added).sum();
    let log_prob: f64 = network.log_probs(pairs)?.iter().sum();
    Ok((-log_prob / tokens as f64).exp())
}

/// Translates the sources of `pairs` greedily, and scores them against the whole dev targets.
fn greedy_bleu(
    network: &dyn Network,
    data: &Data,
    pairs: &[Pair],
    tokenize: Tokenize,
) -> Result<f64> {
    let sources: Vec<_> = pairs.iter().map(|pair| pair.source).collect();
    let greedy = Search {
        beam: 1,
        ..Search::default()
    };
    let mut hypotheses = Vec::new();
    for hypothesis in network.search(&sources, &greedy, network.config().vocab_size)? {
        hypotheses.push(data.subwords.decode(&hypothesis.ids)?);
    }
    let mut references = Vec::new();
    for pair in data.dev.iter() {
        references.push(data.subwords.decode(pair.target)?);
    }
    let scorer = Scorer {
        tokenize,
        ..Scorer::default()
    };
    let bleu = scorer.corpus(Metric::Bleu, &hypotheses, &[references])?;
    Ok(bleu.score)
}
