//! Paired bootstrap resampling (Koehn, 2004), with sacreBLEU's interval and p-value.

use pipe_hash::Random;
use rayon::prelude::*;

use super::{Counts, Metric};

/// A system's scores on the test set and on samples of it. Every system gets the same samples.
pub struct Resampled {
    pub score: f64,
    samples: Vec<f64>,
}

impl Resampled {
    /// `counts` holds one training's counts for every sentence.
    pub fn new(metric: Metric, counts: &[Counts], samples: u64) -> Self {
        let sample = |number| {
            let mut random = Random::keyed(&[number]);
            metric.of_sums((0..counts.len()).map(|_| &counts[random.below(counts.len())]))
        };
        Self {
            score: metric.of_sums(counts.iter()),
            samples: (0..samples).into_par_iter().map(sample).collect(),
        }
    }

    /// Over several trainings, sample by sample.
    pub fn mean(seeds: &[&Self]) -> Self {
        let mean = |value: &dyn Fn(&Self) -> f64| {
            seeds.iter().map(|seed| value(seed)).sum::<f64>() / seeds.len() as f64
        };
        let samples = (0..seeds[0].samples.len())
            .map(|number| mean(&|seed| seed.samples[number]))
            .collect();
        Self {
            score: mean(&|seed| seed.score),
            samples,
        }
    }

    /// Half the width of the middle 95% of the samples.
    pub fn margin(&self) -> f64 {
        let (mut sorted, tail) = (self.samples.clone(), self.samples.len() / 40);
        sorted.sort_by(f64::total_cmp);
        (sorted[sorted.len() - 1 - tail] - sorted[tail]) / 2.0
    }

    /// How often the choice of sentences alone moves the difference by as much as it is.
    pub fn p_value(&self, baseline: &Self) -> f64 {
        let gaps: Vec<f64> = self
            .samples
            .iter()
            .zip(&baseline.samples)
            .map(|(own, other)| (own - other).abs())
            .collect();
        let (mean, real) = (
            gaps.iter().sum::<f64>() / gaps.len() as f64,
            (self.score - baseline.score).abs(),
        );
        // sacreBLEU counts only larger ones, and so finds two equal systems significantly different.
        (1 + gaps.iter().filter(|gap| *gap - mean >= real).count()) as f64 / (1 + gaps.len()) as f64
    }
}
