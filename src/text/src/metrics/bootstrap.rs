//! Paired bootstrap resampling (Koehn, 2004), with sacreBLEU's interval and p-value.

use pipe_hash::Random;
use rayon::prelude::*;

use super::counts::Counts;
use super::metric::Metric;

/// A system's scores on the test set and on samples of it. Every system gets the same samples.
pub struct Resampled {
    /// The score on the test set itself.
    pub score: f64,
    samples: Vec<f64>,
}

impl Resampled {
    /// Scores `sample_count` samples. `counts` holds one training's counts for every sentence.
    pub fn new(metric: Metric, counts: &[Counts], sample_count: u64) -> Self {
        let score_sample = |sample: u64| {
            let mut random = Random::keyed(&[sample]);
            let drawn = (0..counts.len()).map(|_| random.pick(counts));
            metric.of_sums(drawn)
        };
        let samples = (0..sample_count)
            .into_par_iter()
            .map(score_sample)
            .collect();
        Self {
            score: metric.of_sums(counts.iter()),
            samples,
        }
    }

    /// Returns the mean over several trainings, sample by sample.
    pub fn mean(seeds: &[&Self]) -> Self {
        let mut samples = Vec::new();
        for sample in 0..seeds[0].samples.len() {
            samples.push(mean(seeds.iter().map(|seed| seed.samples[sample])));
        }
        let score = mean(seeds.iter().map(|seed| seed.score));
        Self { score, samples }
    }

    /// Returns half the width of the middle 95% of the samples.
    pub fn margin(&self) -> f64 {
        let mut sorted = self.samples.clone();
        sorted.sort_by(f64::total_cmp);
        let tail = sorted.len() / 40;
        let lowest = sorted[tail];
        let highest = sorted[sorted.len() - 1 - tail];
        (highest - lowest) / 2.0
    }

    /// Returns how often the choice of sentences alone moves the difference from the baseline by as
    /// much as it is.
    pub fn p_value(&self, baseline: &Self) -> f64 {
        let real_gap = (self.score - baseline.score).abs();
        let paired = self.samples.iter().zip(&baseline.samples);
        let gaps: Vec<f64> = paired.map(|(ours, theirs)| (ours - theirs).abs()).collect();
        let mean_gap = mean(gaps.iter().copied());
        // sacreBLEU counts only larger ones, and so finds two equal systems significantly
        // different.
        let as_large = gaps
            .iter()
            .filter(|gap| *gap - mean_gap >= real_gap)
            .count();
        (1 + as_large) as f64 / (1 + gaps.len()) as f64
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len();
    values.sum::<f64>() / count as f64
}
