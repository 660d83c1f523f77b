use pipe_hash::Random;

use crate::Sentences;

/// Dropout at one site of the network, in one update.
///
/// A mask is a function of the seed, the update, the site, the sentence's place in the update, the position and the
/// column. So it is never stored, there is no generator to resume, and splitting an update changes none of it.
#[derive(Clone, Copy)]
pub struct Dropout<'a> {
    pub(crate) key: u64,
    pub(crate) threshold: u32,
    pub(crate) scale: f32,
    pub(crate) sentences: &'a Sentences,
}

impl<'a> Dropout<'a> {
    pub fn new(rate: f32, seed: u64, update: u64, site: u64, sentences: &'a Sentences) -> Self {
        let threshold = (f64::from(rate) * 2f64.powi(32)) as u32;
        Self {
            key: Random::keyed(&[seed, update, site]).bits(),
            threshold,
            scale: 1.0 / (1.0 - rate),
            sentences,
        }
    }

    pub fn none(sentences: &'a Sentences) -> Self {
        Self {
            key: 0,
            threshold: 0,
            scale: 1.0,
            sentences,
        }
    }

    /// Leaves nothing.
    pub fn total(sentences: &'a Sentences) -> Self {
        Self {
            key: 0,
            threshold: u32::MAX,
            scale: 0.0,
            sentences,
        }
    }

    pub fn drops_any(&self) -> bool {
        self.threshold > 0
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> RowMask {
        let token =
            u64::from(self.sentences.places[row]) << 32 | u64::from(self.sentences.positions[row]);
        let key = mix(mix(self.key as u32 ^ token as u32)
            ^ (self.key >> 32) as u32
            ^ mix((token >> 32) as u32));
        RowMask {
            key,
            threshold: self.threshold,
            scale: self.scale,
        }
    }
}

/// What an attention's queries do not see.
#[derive(Clone, Copy)]
pub struct Masks<'a> {
    /// Whether a query sees only up to its own position.
    pub causal: bool,
    /// Of the weights, with a row for each query.
    pub dropout: Dropout<'a>,
}

#[derive(Clone, Copy)]
pub(crate) struct RowMask {
    key: u32,
    threshold: u32,
    scale: f32,
}

impl RowMask {
    /// Zero for a dropped column; else the scale that keeps the mean.
    #[inline(always)]
    pub fn factor(self, column: usize) -> f32 {
        let draw = mix(self
            .key
            .wrapping_add((column as u32).wrapping_mul(0x9e37_79b9)));
        if draw >= self.threshold {
            self.scale
        } else {
            0.0
        }
    }

    /// For an attention's weight.
    #[inline(always)]
    pub fn of_key(self, head: usize, key: usize) -> f32 {
        self.factor(head << 16 | key)
    }
}

/// MurmurHash3's finaliser. It works in 32 bits, so that it runs in vector lanes and on a GPU.
#[inline(always)]
fn mix(bits: u32) -> u32 {
    let bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    let bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dropped(seed: u64, update: u64, site: u64, first_place: u32) -> Vec<bool> {
        let mut sentences = Sentences::default();
        (0..20).for_each(|place| sentences.push([0; 20], first_place + place, 0));
        let dropout = Dropout::new(0.3, seed, update, site, &sentences);
        (0..400 * 128)
            .map(|index| dropout.row(index / 128).factor(index % 128) == 0.0)
            .collect()
    }

    fn share(flags: impl ExactSizeIterator<Item = bool>) -> f64 {
        let count = flags.len();
        flags.filter(|flag| *flag).count() as f64 / count as f64
    }

    #[test]
    fn drops_at_the_rate_and_independently_along_every_coordinate() {
        let base = dropped(1, 1, 1, 0);
        assert!((share(base.iter().copied()) - 0.3).abs() < 0.01);
        let shifted = [base[1..].to_vec(), base[128..].to_vec()];
        let changed = [
            dropped(2, 1, 1, 0),
            dropped(1, 2, 1, 0),
            dropped(1, 1, 2, 0),
            dropped(1, 1, 1, 1),
        ];
        for other in shifted.iter().chain(&changed) {
            assert!((share(base.iter().zip(other).map(|(a, b)| a & b)) - 0.09).abs() < 0.006);
        }
    }
}
