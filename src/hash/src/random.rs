//! Seeded random numbers that are the same in every release.

use std::f64::consts::TAU;

/// The SplitMix64 generator. It is written out here because cached results depend on its every
/// bit, and a library's generator may change between versions.
pub struct Random(u64);

impl Random {
    /// Returns a stream that is a function of `parts` alone, such as a seed and an epoch.
    pub fn keyed(parts: &[u64]) -> Self {
        let mut stream = Self(0);
        for part in parts {
            stream = Self(stream.bits() ^ part);
        }
        stream
    }

    /// Returns the next 64 random bits.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Returns a whole number in `0..bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// Returns a number that is uniform in `[0, 1)`.
    pub fn unit(&mut self) -> f64 {
        // An f64 holds 53 bits exactly.
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Returns a number from the standard normal distribution, by the Box-Muller transform.
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.unit()).ln()).sqrt();
        let angle = TAU * self.unit();
        radius * angle.cos()
    }

    /// Returns one of the `items`, of which there must be at least one.
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// Puts the `items` in a random order, by the Fisher-Yates shuffle.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_splitmix64s_reference_sequence() {
        let mut stream = Random::keyed(&[]);
        assert_eq!(
            [stream.bits(), stream.bits()],
            [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]
        );
    }
}
