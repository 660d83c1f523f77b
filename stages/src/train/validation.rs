use pipe_messages::Result;
use pipe_model::{Network, Pair, Search, Translator};
use pipe_text::{Metric, Scorer};
use serde::{Deserialize, Serialize};

use super::data::Data;
use super::settings::{Criterion, Horizon};

/// Both are unset if there is no dev set.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Validation {
    pub perplexity: Option<f64>,
    pub bleu: Option<f64>,
}

impl Validation {
    pub fn measure(network: &dyn Network, data: &Data, with_bleu: bool) -> Result<Self> {
        if data.dev.is_empty() {
            return Ok(Self::default());
        }
        let cut = |ids: &'_ [u32], longest: usize| ids.len().min(longest);
        let pairs: Vec<_> = (data.dev.iter())
            .map(|Pair { source, target }| Pair {
                source: &source[..cut(source, Translator::LONGEST_SOURCE)],
                target: &target[..cut(target, Translator::LONGEST_TARGET)],
            })
            .collect();
        let tokens: usize = pairs.iter().map(|pair| pair.target.len() + 1).sum();
        let perplexity = (-network.log_probs(&pairs)?.iter().sum::<f64>() / tokens as f64).exp();
        let bleu = (with_bleu && perplexity.is_finite())
            .then(|| greedy_bleu(network, data, &pairs))
            .transpose()?;
        Ok(Self {
            perplexity: Some(perplexity),
            bleu,
        })
    }

    /// As the horizon wants it, if it has all of that.
    pub fn for_horizon(self, horizon: &Horizon) -> Option<Self> {
        let complete = !horizon.dev_bleu || self.bleu.is_some() || self.perplexity.is_none();
        complete.then_some(Self {
            bleu: self.bleu.filter(|_| horizon.dev_bleu),
            ..self
        })
    }

    /// Without a dev set, later is better.
    pub fn beats(self, earlier: Self, criterion: Criterion) -> bool {
        match criterion {
            _ if self.perplexity.is_none() => true,
            Criterion::Perplexity => self.perplexity < earlier.perplexity,
            Criterion::Bleu => self.bleu > earlier.bleu,
        }
    }
}

fn greedy_bleu(network: &dyn Network, data: &Data, pairs: &[Pair]) -> Result<f64> {
    let sources: Vec<_> = pairs.iter().map(|pair| pair.source).collect();
    let found = network.search(
        &sources,
        &Search {
            beam: 1,
            ..Search::default()
        },
        network.config().vocab_size,
    )?;
    let hypotheses: Vec<_> = found
        .iter()
        .map(|found| data.subwords.decode(&found.ids))
        .collect::<Result<_>>()?;
    let references = data
        .dev
        .iter()
        .map(|pair| data.subwords.decode(pair.target))
        .collect::<Result<_>>()?;
    Ok(Scorer::default()
        .corpus(Metric::Bleu, &hypotheses, &[references])?
        .score)
}
