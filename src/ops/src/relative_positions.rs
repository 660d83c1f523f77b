//! T5's relative positions: a learned bias of each score, by the distance from query to key.
//!
//! Near distances have a bucket each, and far ones share buckets that grow logarithmically.

use crate::ParameterRange;

/// The biases that all self-attentions of the encoder, or of the decoder, share.
#[derive(Clone)]
pub struct RelativePositions {
    /// `[buckets, heads]`
    pub table: ParameterRange,
    /// All longer distances share the bucket of this one.
    pub max_distance: usize,
    /// The bucket of each distance, from `-max_distance` to `max_distance`.
    pub(crate) buckets: Vec<u32>,
}

impl RelativePositions {
    /// The most buckets that a table may have. It must not exceed `TILE_THREADS` of the kernels.
    pub const MAX_BUCKETS: usize = 128;

    /// A `causal` attention sees no later keys, and so spends all buckets on earlier ones.
    ///
    /// The table must have at least four rows, and `max_distance` must exceed half their number.
    pub fn new(table: ParameterRange, max_distance: usize, causal: bool) -> Self {
        let one_way = if causal { table.rows } else { table.rows / 2 };
        let mut buckets = Vec::new();
        for distance in (0..=max_distance).rev() {
            buckets.push(bucket_of(distance, one_way, max_distance) as u32);
        }
        for distance in 1..=max_distance {
            let of_later_key = one_way + bucket_of(distance, one_way, max_distance);
            buckets.push(if causal { 0 } else { of_later_key as u32 });
        }
        Self {
            table,
            max_distance,
            buckets,
        }
    }

    /// Returns the index in the table of one head's bias, given the positions of a query and a key.
    #[inline(always)]
    pub fn index(&self, head: usize, query: usize, key: usize) -> usize {
        let shifted_distance = (key + self.max_distance).saturating_sub(query);
        let bucket = self.buckets[shifted_distance.min(2 * self.max_distance)];
        bucket as usize * self.table.columns + head
    }
}

/// Returns which of `count` buckets a distance in one direction falls into.
fn bucket_of(distance: usize, count: usize, max_distance: usize) -> usize {
    let exact = count / 2;
    if distance < exact {
        return distance;
    }
    // Some distances lie on the edge of two buckets. In f32 they fall where they do in PyTorch.
    let whole_range = (max_distance as f64 / exact as f64).ln() as f32;
    let share = (distance as f32 / exact as f32).ln() / whole_range;
    let bucket = exact + (share * (count - exact) as f32) as usize;
    bucket.min(count - 1)
}
