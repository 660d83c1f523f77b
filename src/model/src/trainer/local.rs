//! The trainer of one device. In a data-parallel training, each rank has one.

use std::sync::Arc;

use pipe_machine::Ranks;
use pipe_messages::{ErrorKind, Result};
use pipe_ops::{AdamBuffers, Backend, MuonBuffers, OptimiserStep, ParameterRange};

use super::accumulators::Accumulators;
use super::assignment::Assignment;
use super::interface::{Origin, RankTrainer, Trainer};
use super::metrics::{Measured, PendingMetrics, sum_losses_over_ranks};
use crate::buckets::Buckets;
use crate::freezing::Freezing;
use crate::state::MOMENT_FILES;
use crate::state_transfer::receive_vector;
use crate::tensor_file::TensorFile;
use crate::transformer::Transformer;
use crate::{Batch, ModelFolder, Network, Regularisation, State};

/// A model with its gradients and its optimiser, on one back end.
pub struct LocalTrainer<B: Backend> {
    pub model: Transformer<B>,
    pub gradients: Accumulators<B>,
    /// Adam's running means of the gradients and of their squares, for the trained parameters.
    /// Muon keeps its momentum in the first.
    moments: [B::ParameterBuffer; 2],
    /// The weight matrices that an update changes, which must then be packed again.
    trained_matrices: Vec<ParameterRange>,
    /// The metrics of the updates since they were last read.
    pending: Vec<PendingMetrics<B>>,
    /// The most tokens that go through the network at once. It is set when memory runs out, and
    /// only ever falls.
    split_tokens: Option<usize>,
    /// It is set once the trainer has joined a data-parallel training.
    all_reduce: Option<AllReduce<B>>,
}

/// What sums a trainer's losses and gradients with those of the other ranks.
struct AllReduce<B: Backend> {
    ranks: Arc<dyn Ranks>,
    buckets: Buckets<B::ParameterBuffer>,
}

impl<B: Backend> LocalTrainer<B> {
    /// Loads a model and its optimiser onto the back end. The `frozen` parts of the model will stay
    /// as they are.
    pub fn new(backend: B, origin: Origin, frozen: &[String]) -> Result<Self> {
        let model = load_model(backend, &origin)?;
        let freezing = model.layout.freeze(frozen)?;
        let load = |file| load_moment(&model.backend, &freezing, &origin, file);
        let [means, squares] = MOMENT_FILES.map(load);
        let mut trained_matrices = model.layout.matrices();
        trained_matrices.retain(|matrix| freezing.trains(*matrix));
        Ok(Self {
            gradients: Accumulators::new(&model, freezing)?,
            moments: [means?, squares?],
            trained_matrices,
            pending: Vec::new(),
            split_tokens: None,
            all_reduce: None,
            model,
        })
    }

    /// Computes the gradient of the batch's mean loss, summed over the ranks and zero in the frozen
    /// parts.
    pub fn compute_gradient(
        &mut self,
        batch: &Batch,
        regularisation: Regularisation,
    ) -> Result<PendingMetrics<B>> {
        let losses = self.accumulate_within_memory(batch, regularisation)?;
        let backend = &self.model.backend;
        let gradients = &mut self.gradients.total;
        backend.scope(|| {
            if let Some(all_reduce) = &mut self.all_reduce {
                all_reduce.buckets.finish(gradients)?;
            }
            for range in &self.gradients.freezing.stray {
                backend.clear(gradients, range.clone())?;
            }
            Ok(PendingMetrics {
                losses,
                predictions: batch.target_tokens() * regularisation.passes(),
                gradient_norm: backend.norm(gradients)?,
            })
        })
    }

    /// Accumulates this rank's gradient. If memory runs out, it starts again with the same pairs in
    /// smaller micro-batches, until those cannot be split any further.
    fn accumulate_within_memory(
        &mut self,
        batch: &Batch,
        regularisation: Regularisation,
    ) -> Result<Vec<B::Losses>> {
        loop {
            let max_tokens = self.split_tokens.unwrap_or(usize::MAX);
            let buckets = self
                .all_reduce
                .as_mut()
                .map(|all_reduce| &mut all_reduce.buckets);
            let attempt = self.gradients.add_gradient(
                &self.model,
                batch,
                regularisation,
                max_tokens,
                buckets,
            );
            let error = match attempt {
                Err(error) if error.kind == ErrorKind::OutOfMemory => error,
                other => return other,
            };

            let largest = batch.largest_splittable_tokens().min(max_tokens);
            if largest <= 1 {
                return Err(error);
            }
            self.split_tokens = Some(largest * 2 / 3);
            let everything = 0..self.model.layout.length;
            let backend = &self.model.backend;
            backend.clear(&mut self.gradients.total, everything)?;
        }
    }
}

fn load_model<B: Backend>(backend: B, origin: &Origin) -> Result<Transformer<B>> {
    match origin {
        Origin::Saved(folder) | Origin::Parent(folder) => {
            Transformer::read(backend, &ModelFolder::open(folder)?)
        }
        Origin::Broadcast { config, ranks } => {
            Transformer::new(backend, config.clone(), |_, values| {
                receive_vector(*ranks, values)
            })
        }
        Origin::Zeros(config) => Transformer::zeros(backend, config.clone()),
        Origin::Fresh { config, seed } => {
            Transformer::new(backend, config.clone(), |layout, values| {
                layout.initialise(*seed, values);
                Ok(())
            })
        }
    }
}

/// Loads the moment of Adam that a saved training keeps in `file`. A fresh optimiser's moments are
/// zero.
fn load_moment<B: Backend>(
    backend: &B,
    freezing: &Freezing,
    origin: &Origin,
    file: &str,
) -> Result<B::ParameterBuffer> {
    let length = freezing.trained_count();
    match origin {
        Origin::Saved(folder) => {
            // The first release also saved the moments of frozen tensors, which are passed over.
            let tensors = &freezing.moment_tensors;
            let saved = TensorFile::open(&folder.join(file))?;
            saved.require_all(tensors)?;
            backend.buffer(length, |values| saved.read(tensors, values))
        }
        Origin::Broadcast { ranks, .. } => {
            backend.buffer(length, |values| receive_vector(*ranks, values))
        }
        Origin::Fresh { .. } | Origin::Zeros(_) | Origin::Parent(_) => backend.zeros(length),
    }
}

impl<B: Backend> RankTrainer for LocalTrainer<B> {
    fn join(&mut self, ranks: &Arc<dyn Ranks>) -> Result<&'static str> {
        let backend = &self.model.backend;
        let layout = &self.model.layout;
        // The devices can sum without the host only if every one of them is able to.
        let unlinked_ranks = ranks.sum(vec![f32::from(!backend.has_link())]);
        let all_linked = unlinked_ranks == [0.0];
        let collective = backend.collective(Arc::clone(ranks), layout.length, all_linked)?;
        let name = collective.name();
        self.all_reduce = Some(AllReduce {
            ranks: Arc::clone(ranks),
            buckets: Buckets::new(collective, layout, &self.gradients.freezing.trained),
        });
        Ok(name)
    }
}

impl<B: Backend> Trainer for LocalTrainer<B> {
    fn network(&self) -> &dyn Network {
        &self.model
    }

    fn update(
        &mut self,
        batch: &Batch,
        regularisation: Regularisation,
        step: OptimiserStep,
    ) -> Result<()> {
        let metrics = self.compute_gradient(batch, regularisation)?;
        let backend = &self.model.backend;
        let weights = &mut self.model.weights;
        let assignment =
            Assignment::new(step.optimiser, &self.model.layout, &self.gradients.freezing);
        let [means, squares] = &mut self.moments;
        backend.scope(|| {
            for part in assignment.adam {
                let buffers = AdamBuffers {
                    values: &mut weights.values,
                    gradients: &mut self.gradients.total,
                    means,
                    squares,
                    first_moment: part.first_moment,
                };
                backend.adam(step, part.values, &metrics.gradient_norm, buffers)?;
            }
            let buffers = MuonBuffers {
                values: &mut weights.values,
                gradients: &mut self.gradients.total,
                momenta: means,
            };
            backend.muon(step, &assignment.muon, &metrics.gradient_norm, buffers)?;
            self.pending.push(metrics);
            backend.pack(weights, &self.trained_matrices)
        })
    }

    fn measurements(&mut self) -> Result<Vec<Measured>> {
        let mut updates = Vec::new();
        for metrics in self.pending.drain(..) {
            updates.push(metrics.read(&self.model.backend)?);
        }
        if let Some(all_reduce) = &self.all_reduce {
            sum_losses_over_ranks(&mut updates, &*all_reduce.ranks);
        }
        Ok(updates)
    }

    fn split_tokens(&self) -> Option<usize> {
        self.split_tokens
    }

    fn state(&self) -> Result<State<'_>> {
        let backend = &self.model.backend;
        let [means, squares] = &self.moments;
        Ok(State {
            config: self.model.config.clone(),
            values: backend.read_buffer(&self.model.weights.values)?,
            moment_tensors: self.gradients.freezing.moment_tensors.clone(),
            moments: [backend.read_buffer(means)?, backend.read_buffer(squares)?],
        })
    }
}
