//! Dropout masks, which are hashes and so are never stored.
//!
//! `kernels/dropout.cuh` has the same integer arithmetic, so every device drops the same values.

use pipe_hash::Random;

use crate::Sentences;

/// 2³² divided by the golden ratio. Its multiples spread neighbouring columns far apart.
pub(crate) const GOLDEN_RATIO: u32 = 0x9e37_79b9;

/// Dropout at one site of the network, in one update.
///
/// Whether a value is dropped depends only on the seed, the update, the site, the sentence's index
/// in the update, the token's position and the column. So the backward pass can recompute the mask,
/// there is no generator to resume, and splitting an update into micro-batches changes nothing.
#[derive(Clone, Copy)]
pub struct Dropout<'a> {
    /// A hash of the seed, the update and the site.
    pub(crate) key: u64,
    /// A value is dropped if its hash is below this, which is `rate · 2³²`.
    pub(crate) threshold: u32,
    /// The factor on the values that are kept. It is `1 / (1 - rate)`, which preserves the mean.
    pub(crate) scale: f32,
    /// The tokens that the rows stand for.
    pub(crate) sentences: &'a Sentences,
}

impl<'a> Dropout<'a> {
    /// Returns the dropout that drops the share `rate` of the values.
    ///
    /// Each use of dropout in the network needs a `site` of its own, so that the masks differ.
    pub fn new(rate: f32, seed: u64, update: u64, site: u64, sentences: &'a Sentences) -> Self {
        Self {
            key: Random::keyed(&[seed, update, site]).bits(),
            threshold: (f64::from(rate) * 2f64.powi(32)) as u32,
            scale: 1.0 / (1.0 - rate),
            sentences,
        }
    }

    /// Returns the dropout that keeps every value as it is.
    pub fn none(sentences: &'a Sentences) -> Self {
        Self {
            key: 0,
            threshold: 0,
            scale: 1.0,
            sentences,
        }
    }

    /// Returns the same masks, with the values that are kept also multiplied by `factor`.
    pub(crate) fn times(self, factor: f32) -> Self {
        Self {
            scale: self.scale * factor,
            ..self
        }
    }

    /// Returns whether any value can be dropped.
    pub fn drops_any(&self) -> bool {
        self.threshold > 0
    }

    /// Returns the mask of one token's row.
    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> RowMask {
        let key_low = self.key as u32;
        let key_high = (self.key >> 32) as u32;
        let sentence_hash = mix(self.sentences.sentence_indices[row]);
        let position_hash = mix(key_low ^ self.sentences.positions[row]);
        RowMask {
            key: mix(position_hash ^ key_high ^ sentence_hash),
            threshold: self.threshold,
            scale: self.scale,
        }
    }
}

/// The random numbers with which one update rounds the gradients of its logits.
///
/// They are hashes of a token's place, as dropout masks are, and so have the same virtues.
#[derive(Clone, Copy)]
pub struct StochasticRounding<'a>(Dropout<'a>);

impl<'a> StochasticRounding<'a> {
    /// No dropout has this site.
    const SITE: u64 = u64::MAX;

    /// Returns the numbers for the tokens of `sentences`.
    pub fn new(seed: u64, update: u64, sentences: &'a Sentences) -> Self {
        Self(Dropout::new(0.0, seed, update, Self::SITE, sentences))
    }

    /// Returns the hash of one token's row.
    pub(crate) fn row_key(&self, row: usize) -> u32 {
        self.0.row(row).key
    }
}

/// What is hidden from the queries of an attention.
#[derive(Clone, Copy)]
pub struct Masks<'a> {
    /// Whether a query sees only the keys up to its own position.
    pub causal: bool,
    /// The dropout of the attention weights, which has a row for each query.
    pub dropout: Dropout<'a>,
}

/// The dropout mask of one token.
#[derive(Clone, Copy)]
pub(crate) struct RowMask {
    key: u32,
    threshold: u32,
    scale: f32,
}

impl RowMask {
    /// Returns what a column is multiplied by: zero if it is dropped, and else the scale.
    #[inline(always)]
    pub fn factor(self, column: usize) -> f32 {
        let offset = (column as u32).wrapping_mul(GOLDEN_RATIO);
        let hash = mix(self.key.wrapping_add(offset));
        if hash >= self.threshold {
            self.scale
        } else {
            0.0
        }
    }

    /// Returns the factor of the attention weight that one head gives to the key at a position.
    #[inline(always)]
    pub fn of_key(self, head: usize, key: usize) -> f32 {
        self.factor(head << 16 | key)
    }
}

/// Scrambles bits with the finaliser of MurmurHash3.
///
/// It works in 32 bits, so that it is fast in SIMD lanes and on a GPU.
#[inline(always)]
fn mix(bits: u32) -> u32 {
    let bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    let bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: f32 = 0.3;
    const COLUMNS: usize = 128;

    /// Returns whether each value of `[400 tokens, COLUMNS]` is dropped.
    fn dropped(seed: u64, update: u64, site: u64, first_sentence: u32) -> Vec<bool> {
        let mut sentences = Sentences::default();
        for sentence in 0..20 {
            sentences.push([0; 20], first_sentence + sentence, 0);
        }
        let dropout = Dropout::new(RATE, seed, update, site, &sentences);
        let mut flags = Vec::new();
        for row in 0..sentences.tokens() {
            let mask = dropout.row(row);
            flags.extend((0..COLUMNS).map(|column| mask.factor(column) == 0.0));
        }
        flags
    }

    /// Returns the share of the flags that are set.
    fn share(flags: impl ExactSizeIterator<Item = bool>) -> f64 {
        let count = flags.len();
        flags.filter(|flag| *flag).count() as f64 / count as f64
    }

    #[test]
    fn drops_at_the_rate_and_independently_along_every_coordinate() {
        let rate = f64::from(RATE);
        let base = dropped(1, 1, 1, 0);
        assert!((share(base.iter().copied()) - rate).abs() < 0.01);

        let others = [
            ("column", base[1..].to_vec()),
            ("position", base[COLUMNS..].to_vec()),
            ("seed", dropped(2, 1, 1, 0)),
            ("update", dropped(1, 2, 1, 0)),
            ("site", dropped(1, 1, 2, 0)),
            ("sentence", dropped(1, 1, 1, 1)),
        ];
        for (coordinate, other) in others {
            let in_both = share(base.iter().zip(other).map(|(a, b)| a & b));
            assert!((in_both - rate * rate).abs() < 0.006, "{coordinate}");
        }
    }
}
