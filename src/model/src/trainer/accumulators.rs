//! Accumulates the gradient of a batch, one micro-batch at a time.
//!
//! On the CPU a small model has several gradient accumulators, so that each thread can work on its
//! own micro-batches. Micro-batches are assigned to accumulators by index, so the result is the
//! same for any thread count.

use pipe_messages::Result;
use pipe_ops::{Backend, Gradients};
use rayon::iter::{IndexedParallelIterator, ParallelIterator};
use rayon::slice::ParallelSliceMut;

use crate::buckets::Buckets;
use crate::freezing::Freezing;
use crate::transformer::Transformer;
use crate::{Batch, Regularisation};

/// A model of up to this many parameters runs faster with a micro-batch on each core than with all
/// cores on each operation.
const SMALL_MODEL_PARAMETERS: usize = 8 << 20;
const MAX_ACCUMULATORS: usize = 8;

/// Returns how many gradient accumulators the CPU uses for an update.
pub fn accumulator_count(parameters: usize, micro_batches: usize) -> usize {
    if parameters <= SMALL_MODEL_PARAMETERS {
        micro_batches.clamp(1, MAX_ACCUMULATORS)
    } else {
        1
    }
}

/// The buffers in which a batch's gradient is summed. Each is laid out as the parameters are.
pub struct Accumulators<B: Backend> {
    /// The first accumulator, which ends up with the whole gradient.
    pub total: Gradients<B>,
    /// The other accumulators. They are allocated on first use, and are zero between updates.
    extra: Vec<Gradients<B>>,
    /// Says which parameters need a gradient.
    pub freezing: Freezing,
}

impl<B: Backend> Accumulators<B> {
    /// Allocates the first accumulator, filled with zeros.
    pub fn new(model: &Transformer<B>, freezing: Freezing) -> Result<Self> {
        Ok(Self {
            total: zeros(model)?,
            extra: Vec::new(),
            freezing,
        })
    }

    /// Adds the gradient of the batch's mean loss to `total`, and returns the losses of each
    /// micro-batch.
    ///
    /// A micro-batch of more than `max_tokens` is split further. The `buckets` may start to sum the
    /// gradient over the ranks while the last backward pass is still running.
    pub fn add_gradient(
        &mut self,
        model: &Transformer<B>,
        batch: &Batch,
        regularisation: Regularisation,
        max_tokens: usize,
        buckets: Option<&mut Buckets<B::ParameterBuffer>>,
    ) -> Result<Vec<B::Losses>> {
        let backend = &model.backend;
        batch.reset_progress();
        let count = if backend.is_gpu() {
            1
        } else {
            accumulator_count(model.layout.length, batch.micro_batches().len())
        };
        while 1 + self.extra.len() < count {
            self.extra.push(zeros(model)?);
        }
        let total = &mut self.total;
        let extra = &mut self.extra[..count - 1];
        let accumulation = Accumulation {
            model,
            freezing: &self.freezing,
            batch,
            regularisation,
            max_tokens,
            accumulator_count: count,
        };
        backend.scope(|| {
            let mut accumulators = vec![&mut *total];
            accumulators.extend(extra.iter_mut());
            let losses = accumulation.run(&mut accumulators, buckets)?;
            for accumulator in extra {
                backend.absorb(total, accumulator)?;
            }
            Ok(losses)
        })
    }
}

fn zeros<B: Backend>(model: &Transformer<B>) -> Result<Gradients<B>> {
    model.backend.zeros(model.layout.length)
}

/// The forward and backward passes over one batch.
struct Accumulation<'a, B: Backend> {
    model: &'a Transformer<B>,
    freezing: &'a Freezing,
    batch: &'a Batch,
    regularisation: Regularisation,
    max_tokens: usize,
    accumulator_count: usize,
}

impl<B: Backend> Accumulation<'_, B> {
    /// Gives each thread its own accumulators if they divide evenly. Otherwise the threads share
    /// each operation.
    fn run(
        &self,
        accumulators: &mut [&mut Gradients<B>],
        buckets: Option<&mut Buckets<B::ParameterBuffer>>,
    ) -> Result<Vec<B::Losses>> {
        let backend = &self.model.backend;
        let threads = rayon::current_num_threads();
        if threads == 1 || !self.accumulator_count.is_multiple_of(threads) {
            // With several accumulators, no part of the gradient is complete until they have been
            // added up.
            let buckets = buckets.filter(|_| self.accumulator_count == 1);
            return self.fill(backend, 0, accumulators, buckets);
        }

        let per_thread = self.accumulator_count / threads;
        let losses_by_thread = accumulators
            .par_chunks_mut(per_thread)
            .enumerate()
            .map(|(thread, own)| self.fill(&backend.worker(thread), thread * per_thread, own, None))
            .collect::<Result<Vec<_>>>()?;
        Ok(losses_by_thread.into_iter().flatten().collect())
    }

    /// Runs the micro-batches that belong to the `accumulators`, the first of which has index
    /// `first_index`. The `buckets` are those of the all-reduce, if there are several ranks.
    fn fill(
        &self,
        backend: &B,
        first_index: usize,
        accumulators: &mut [&mut Gradients<B>],
        mut buckets: Option<&mut Buckets<B::ParameterBuffer>>,
    ) -> Result<Vec<B::Losses>> {
        let pass = self.model.pass(backend, self.regularisation);
        let predictions = self.batch.target_tokens() * self.regularisation.passes();
        let loss_scale = (predictions as f64).recip() as f32;
        let mut pairs_left = self.batch.pair_count();
        let mut losses = Vec::new();
        for (index, accumulator) in (first_index..).zip(accumulators) {
            let micro_batches = self.batch.micro_batches().iter();
            for micro_batch in micro_batches.skip(index).step_by(self.accumulator_count) {
                micro_batch.for_each_part(self.max_tokens, &mut |part| {
                    pairs_left -= part.pair_count();
                    // Only the batch's last backward pass may start the all-reduce.
                    let buckets = buckets.as_deref_mut().filter(|_| pairs_left == 0);
                    let freezing = self.freezing;
                    losses.push(pass.add_gradient(
                        part,
                        loss_scale,
                        freezing,
                        accumulator,
                        buckets,
                    )?);
                    self.batch.add_progress(part.pair_count());
                    Ok(())
                })?;
            }
        }
        Ok(losses)
    }
}
