//! Rounds the gradients of one token's logits at random, and lists those that are not zero.

use crate::cpu::lanes::ROUNDER;
use crate::cpu::simd::Simd;
use crate::dropout::GOLDEN_RATIO;

/// A smaller gradient becomes either zero or this. It is the last bit of a bf16 just below 1.
const STEP: f32 = 1.0 / 256.0;

/// The words that are looked at together, with a bit for each.
const RUN: usize = 64;

/// The thresholds of a run's words, before they are shifted. Multiples of the golden ratio spread
/// evenly over the range, so each run keeps about as many words as it should on average.
const OFFSETS: [f32; RUN] = {
    let mut offsets = [0.0; RUN];
    let mut index = 0;
    while index < RUN {
        offsets[index] = as_fraction((index as u32).wrapping_mul(GOLDEN_RATIO));
        index += 1;
    }
    offsets
};

/// Maps 32 bits evenly to the range from 0 to 1.
const fn as_fraction(bits: u32) -> f32 {
    (bits >> 8) as f32 / (1 << 24) as f32
}

/// The gradient of one logit.
#[derive(Clone, Copy)]
pub struct Entry {
    pub row: u32,
    pub word: u32,
    pub value: f32,
}

/// The gradient of one token's loss, which is the softmax less the smoothed target.
pub struct RowGradient<'a> {
    pub row: u32,
    /// The softmax before it is divided by the `denominator`, with a term for each word.
    pub terms: &'a [f32],
    pub denominator: f32,
    pub target: usize,
    pub smoothing: f32,
}

impl RowGradient<'_> {
    /// Appends the gradients that are kept. Each word's threshold follows from the random `key`.
    ///
    /// A gradient below [`STEP`] is kept with a chance of `|gradient| / STEP`, and is then raised to
    /// that size. The target's is always kept as it is.
    #[inline(always)]
    pub fn round<S: Simd>(&self, simd: S, key: u32, entries: &mut Vec<Entry>) {
        let factor = self.denominator.recip();
        let uniform_share = self.smoothing / self.terms.len() as f32;
        let in_steps = InSteps {
            factor: factor / STEP,
            shift: -uniform_share / STEP,
        };
        let gradient_of = |word: usize| self.terms[word] * factor - uniform_share;
        let mut keep = |word: usize, value: f32| {
            entries.push(Entry {
                row: self.row,
                word: word as u32,
                value,
            });
        };
        keep(
            self.target,
            gradient_of(self.target) - (1.0 - self.smoothing),
        );

        let (runs, rest) = self.terms.as_chunks::<RUN>();
        let mut last_run = [0.0; RUN];
        last_run[..rest.len()].copy_from_slice(rest);
        for (index, run) in runs.iter().chain([&last_run]).enumerate() {
            let first_word = index * RUN;
            let start = key.wrapping_add((first_word as u32).wrapping_mul(GOLDEN_RATIO));
            let mut kept = in_steps.above_thresholds(simd, run, as_fraction(start));
            while kept != 0 {
                let word = first_word + kept.trailing_zeros() as usize;
                kept &= kept - 1;
                if word != self.target && word < self.terms.len() {
                    let gradient = gradient_of(word);
                    keep(word, gradient.abs().max(STEP).copysign(gradient));
                }
            }
        }
    }
}

/// Gives a word's gradient, counted in steps, as `term · factor + shift`.
#[derive(Clone, Copy)]
struct InSteps {
    factor: f32,
    shift: f32,
}

impl InSteps {
    /// Returns a bit for each of the `terms`, which is set if its gradient passes its threshold.
    ///
    /// A threshold is the distance from `start + offset` to the nearest integer, times two. That is
    /// uniform between 0 and 1 if `start` is. Both sides are squared, since `Simd` has no `abs`.
    #[inline(always)]
    fn above_thresholds<S: Simd>(self, simd: S, terms: &[f32; RUN], start: f32) -> u64 {
        let half_factor = simd.splat(self.factor / 2.0);
        let half_shift = simd.splat(self.shift / 2.0);
        let rounder = simd.splat(ROUNDER);
        let mut bits = 0;
        for lane in (0..RUN).step_by(S::LANES) {
            let half_gradient = simd.mul_add(simd.load(&terms[lane..]), half_factor, half_shift);
            let position = simd.add(simd.load(&OFFSETS[lane..]), simd.splat(start));
            let nearest = simd.sub(simd.add(position, rounder), rounder);
            let distance = simd.sub(position, nearest);
            let is_above = simd.greater(
                simd.mul(half_gradient, half_gradient),
                simd.mul(distance, distance),
            );
            bits |= u64::from(is_above) << lane;
        }
        bits
    }
}

#[cfg(test)]
mod tests {
    use pipe_hash::Random;

    use super::*;
    use crate::CpuPath;
    use crate::cpu::path::vectorised;

    const DRAWS: usize = 20_000;

    #[test]
    fn every_gradient_is_right_on_average_and_large_ones_are_exact() {
        // The probabilities fall from 0.13 to nothing, so the last gradients are negative.
        let terms: Vec<f32> = (0..203).map(|word| 0.87_f32.powi(word)).collect();
        let gradient = RowGradient {
            row: 0,
            terms: &terms,
            denominator: terms.iter().sum(),
            target: 150,
            smoothing: 0.1,
        };
        let mut exact: Vec<f32> = terms
            .iter()
            .map(|term| term / gradient.denominator - 0.1 / 203.0)
            .collect();
        exact[gradient.target] -= 0.9;

        for path in CpuPath::available() {
            let mut random = Random::keyed(&[1]);
            let mut entries = Vec::new();
            for _ in 0..DRAWS {
                let key = random.bits() as u32;
                vectorised!(path, |simd| gradient.round(simd, key, &mut entries));
            }
            assert!(entries.len() < DRAWS * terms.len() / 3, "{path:?}");

            let mut means = vec![0.0; terms.len()];
            for entry in entries {
                means[entry.word as usize] += f64::from(entry.value) / DRAWS as f64;
            }
            for (word, (mean, exact)) in means.iter().zip(&exact).enumerate() {
                let tolerance = if exact.abs() > STEP {
                    1e-6
                } else {
                    STEP / 60.0
                };
                let error = (*mean as f32 - exact).abs();
                assert!(
                    error < tolerance,
                    "{path:?}, word {word}: {mean}, not {exact}"
                );
            }
        }
    }
}
