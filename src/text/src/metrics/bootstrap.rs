//! Paired bootstrap resampling (Koehn, 2004), with sacreBLEU's interval and p-value.

use pipe_contract::Random;
use rayon::prelude::*;

use super::{Counts, Metric};

/// A system's scores on the test set and on samples of it. Every system gets the same samples.
pub struct Resampled {
    pub score: f64,
    samples: Vec<f64>,
}

impl Resampled {
    /// `seeds` holds each training's counts for every sentence. A score is the mean over them.
    pub fn new(metric: Metric, seeds: &[&[Counts]], samples: u64) -> Self {
        let mean = |rows: &[usize]| {
            seeds.iter().map(|counts| metric.of_sums(rows.iter().map(|row| &counts[*row]))).sum::<f64>()
                / seeds.len() as f64
        };
        let size = seeds[0].len();
        let sample = |number| {
            let mut random = Random::keyed(&[number]);
            mean(&(0..size).map(|_| random.below(size)).collect::<Vec<_>>())
        };
        Self { score: mean(&Vec::from_iter(0..size)), samples: (0..samples).into_par_iter().map(sample).collect() }
    }

    /// Half the width of the middle 95% of the samples.
    pub fn margin(&self) -> f64 {
        let (mut sorted, tail) = (self.samples.clone(), self.samples.len() / 40);
        sorted.sort_by(f64::total_cmp);
        (sorted[sorted.len() - 1 - tail] - sorted[tail]) / 2.0
    }

    /// How often the choice of sentences alone moves the difference by as much as it is.
    pub fn p_value(&self, baseline: &Self) -> f64 {
        let gaps: Vec<f64> =
            self.samples.iter().zip(&baseline.samples).map(|(own, other)| (own - other).abs()).collect();
        let (mean, real) = (gaps.iter().sum::<f64>() / gaps.len() as f64, (self.score - baseline.score).abs());
        // sacreBLEU counts only larger ones, and so finds two equal systems significantly different.
        (1 + gaps.iter().filter(|gap| *gap - mean >= real).count()) as f64 / (1 + gaps.len()) as f64
    }
}
