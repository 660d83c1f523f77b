//! Sums a gradient over the ranks in buckets, each as soon as the backward pass has completed it.
//!
//! The sums thus overlap with the rest of the backward pass.

use std::ops::Range;

use pipe_messages::Result;
use pipe_ops::Collective;

use crate::layout::Layout;

/// The most values in a bucket, which make 25 MB.
const MAX_BUCKET_SIZE: usize = 25 << 18;
/// A small model has smaller buckets, so that it still has about this many.
const MIN_BUCKET_COUNT: usize = 8;

/// The all-reduce of a model's gradient, cut into buckets.
pub struct Buckets<ParameterBuffer> {
    collective: Box<dyn Collective<ParameterBuffer>>,
    /// The buckets, in the order in which the backward pass completes them.
    buckets: Vec<Bucket>,
    /// How many buckets of the current update have been handed to the collective.
    started: usize,
}

struct Bucket {
    range: Range<usize>,
    /// The bucket is complete once the backward pass has come down to this offset in the
    /// parameters.
    complete_at: usize,
}

impl<ParameterBuffer> Buckets<ParameterBuffer> {
    /// Cuts the `trained` ranges of the parameters into buckets. Frozen parameters are never
    /// summed.
    pub fn new(
        collective: Box<dyn Collective<ParameterBuffer>>,
        layout: &Layout,
        trained: &[Range<usize>],
    ) -> Self {
        let size = layout
            .length
            .div_ceil(MIN_BUCKET_COUNT)
            .min(MAX_BUCKET_SIZE);
        let layers = layout.layers();
        let mut buckets = Vec::new();
        for range in cut_from_the_end(trained, &layers, size) {
            let complete_at = range.start;
            buckets.push(Bucket { range, complete_at });
        }
        // The embeddings lie outside the layers, and get the last of their gradient at the very
        // end.
        for span in [0..layers.start, layers.end..layout.length] {
            for range in cut_from_the_end(trained, &span, size) {
                buckets.push(Bucket {
                    range,
                    complete_at: 0,
                });
            }
        }
        Self {
            collective,
            buckets,
            started: 0,
        }
    }

    /// Starts the sums of the buckets that are complete, now that the layers' gradients are final
    /// from `offset` on.
    ///
    /// A backward pass that starts again after a lack of memory may report an offset twice, which
    /// does no harm.
    pub fn reached(&mut self, gradients: &ParameterBuffer, offset: usize) -> Result<()> {
        for bucket in &self.buckets[self.started..] {
            if offset > bucket.complete_at {
                break;
            }
            self.collective.start(gradients, bucket.range.clone())?;
            self.started += 1;
        }
        Ok(())
    }

    /// Starts the remaining sums, and leaves the sum over all ranks in `gradients`.
    pub fn finish(&mut self, gradients: &mut ParameterBuffer) -> Result<()> {
        self.reached(gradients, 0)?;
        self.started = 0;
        self.collective.finish(gradients)
    }
}

/// Cuts what lies within `span` of the `trained` ranges into ranges of at most `size`, and returns
/// the last one first.
fn cut_from_the_end(
    trained: &[Range<usize>],
    span: &Range<usize>,
    size: usize,
) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    for range in trained.iter().rev() {
        let first = range.start.max(span.start);
        let end = range.end.min(span.end);
        for start in (first..end).step_by(size).rev() {
            ranges.push(start..end.min(start + size));
        }
    }
    ranges
}
