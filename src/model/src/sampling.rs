//! Draws each token by its probability. A sentence's draws follow from the seed and its own tokens alone.

use pipe_contract::{Random, Result, SettingError};
use pipe_ops::Backend;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::mixture::{Mixture, likelier_first};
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
        Self { top_k: None, temperature: 1.0, seed: 1 }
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
        model: &mut Mixture<B>,
        sources: &[&[u32]],
        search: &Search,
        bos: u32,
    ) -> Result<Vec<Hypothesis>> {
        let key = |ids: &&[u32]| [self.seed].into_iter().chain(ids.iter().copied().map(u64::from)).collect::<Vec<_>>();
        let mut draws: Vec<_> = sources.iter().map(|ids| Random::keyed(&key(ids))).collect();
        let (mut found, end) = (vec![Hypothesis::default(); sources.len()], model.choice.end);
        let mut extensions: Vec<_> =
            (0..sources.len()).map(|sentence| Extension { sentence, parent: None, token: bos }).collect();
        while !extensions.is_empty() {
            let probabilities = model.probabilities(&extensions)?;
            let rows = probabilities.chunks(probabilities.len() / extensions.len());
            for (place, (Extension { sentence, .. }, row)) in
                std::mem::take(&mut extensions).into_iter().zip(rows).enumerate()
            {
                let (own, most) = (&mut found[sentence], self.top_k.unwrap_or(usize::MAX));
                let may_go_on = own.ids.len() + 1 < search.longest(sources[sentence].len() + 1);
                let mut options = if may_go_on { model.likeliest(row, most) } else { Vec::new() };
                options.extend((own.ids.len() + 1 >= search.min_length).then(|| (end, row[end as usize])));
                if options.len() > most {
                    options.sort_by(likelier_first);
                    options.truncate(most);
                }
                let token = self.draw(&options, draws[sentence].unit()).unwrap_or(end);
                own.log_prob += f64::from(row[token as usize]).ln();
                if token != end {
                    own.ids.push(token);
                    extensions.push(Extension { sentence, parent: Some(place), token });
                }
            }
        }
        Ok(found)
    }

    /// `unit` is uniform in [0, 1). None if the probabilities are NaN.
    fn draw(&self, options: &[(u32, f32)], unit: f64) -> Option<u32> {
        let largest = options.iter().map(|option| option.1).fold(0.0, f32::max);
        let tempered = |share: f64| if self.temperature == 1.0 { share } else { share.powf(self.temperature.recip()) };
        let weights: Vec<f64> = options.iter().map(|option| tempered(f64::from(option.1 / largest))).collect();
        let mut left = unit * weights.iter().sum::<f64>();
        let is_hit = |weight: &f64| {
            left -= weight;
            left <= 0.0
        };
        weights.iter().position(is_hit).map(|place| options[place].0)
    }
}
