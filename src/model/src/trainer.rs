use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use pipe_machine::Ranks;
use pipe_messages::{ErrorKind, Result};
use pipe_ops::{Adam, Backend, Gradients, TokenLoss};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::batch::MicroBatch;
use crate::buckets::Buckets;
use crate::network::Transformer;
use crate::parallel::hear_vector;
use crate::state::MOMENT_FILES;
use crate::tensor_file::TensorFile;
use crate::{Batch, Config, ModelFolder, Network, State};

/// A model this small runs faster with a piece of the batch on each core than with all cores on each operation.
const SMALL_MODEL: usize = 8 << 20;
/// The most gradients that such a model sums its pieces in.
const LANES: usize = 8;

/// Returns how many gradients the CPU sums an update's micro-batches in.
pub fn accumulators(parameters: usize, micro_batches: usize) -> usize {
    if parameters <= SMALL_MODEL {
        micro_batches.clamp(1, LANES)
    } else {
        1
    }
}

/// The default is none.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Regularisation {
    pub dropout: f32,
    pub attention_dropout: f32,
    pub activation_dropout: f32,
    pub label_smoothing: f32,
    /// With `update`, it decides the dropout masks.
    pub seed: u64,
    pub update: u64,
}

/// Means over an update's target tokens.
#[derive(Clone, Copy)]
pub struct Measured {
    pub loss: f64,
    pub nll: f64,
    pub grad_norm: f64,
}

impl Measured {
    pub fn is_finite(&self) -> bool {
        (self.loss + self.grad_norm).is_finite()
    }
}

/// Where training starts.
pub enum Origin<'a> {
    Fresh {
        config: Config,
        seed: u64,
    },
    /// A model folder, with a fresh optimiser.
    Parent(&'a Path),
    /// A model folder that also holds the optimiser.
    Saved(&'a Path),
    /// Rank 0 tells its weights and optimiser.
    Told {
        config: Config,
        ranks: &'a dyn Ranks,
    },
}

/// A model with its optimiser, on some back end.
pub trait Trainer {
    fn network(&self) -> &dyn Network;

    /// On a GPU this only queues the work.
    fn update(&mut self, batch: &Batch, regularisation: Regularisation, step: Adam) -> Result<()>;

    /// Of each update since the last call. It waits for them.
    fn measurements(&mut self) -> Result<Vec<Measured>>;

    /// The most tokens that go through the network at once, if memory has run out.
    fn split_tokens(&self) -> Option<usize>;

    fn state(&self) -> Result<State<'_>>;
}

pub trait Joinable: Trainer {
    /// From now on, gradients and losses are summed over the ranks. It returns the name of what sums.
    fn join(&mut self, ranks: &Arc<dyn Ranks>) -> Result<&'static str>;
}

pub struct Training<B: Backend> {
    pub model: Transformer<B>,
    pub gradients: Gradients<B>,
    /// Beside `gradients`, and zero between updates.
    other_lanes: Vec<Gradients<B>>,
    moments: [B::ParameterBuffer; 2],
    /// Together they are all values.
    trained: Vec<Range<usize>>,
    frozen: Vec<Range<usize>>,
    unread: Vec<PendingMetrics<B>>,
    split_tokens: Option<usize>,
    ranks: Option<Arc<dyn Ranks>>,
    buckets: Option<Buckets<B::ParameterBuffer>>,
}

/// What an update measured, where the back end left it.
pub struct PendingMetrics<B: Backend> {
    /// This rank's.
    losses: Vec<B::Losses>,
    target_tokens: f64,
    norm: B::Scalar,
}

impl<B: Backend> Training<B> {
    /// The `frozen` parts of the model stay as they are.
    pub fn new(backend: B, origin: Origin, frozen: &[String]) -> Result<Self> {
        let model = match &origin {
            Origin::Saved(folder) | Origin::Parent(folder) => {
                Transformer::read(backend, &ModelFolder::open(folder)?)
            }
            Origin::Told { config, ranks } => {
                Transformer::new(backend, config.clone(), |_, values| {
                    hear_vector(*ranks, values)
                })
            }
            Origin::Fresh { config, seed } => {
                Transformer::new(backend, config.clone(), |layout, values| {
                    layout.initialise(*seed, values);
                    Ok(())
                })
            }
        }?;
        let Transformer {
            backend, layout, ..
        } = &model;
        let [means, squares] = MOMENT_FILES.map(|name| {
            backend.flat(layout.length, |values| match origin {
                Origin::Saved(folder) => {
                    TensorFile::open(&folder.join(name), layout)?.read(layout, values)
                }
                Origin::Told { ranks, .. } => hear_vector(ranks, values),
                Origin::Fresh { .. } | Origin::Parent(_) => Ok(()),
            })
        });
        let [trained, frozen] = layout.trained_and_frozen(frozen)?;
        Ok(Self {
            gradients: backend.flat(layout.length, |_| Ok(()))?,
            other_lanes: Vec::new(),
            moments: [means?, squares?],
            trained,
            frozen,
            unread: Vec::new(),
            split_tokens: None,
            ranks: None,
            buckets: None,
            model,
        })
    }

    /// Computes the gradient of the mean loss. If memory runs out, it starts again with the same rows in smaller pieces.
    pub fn measure(
        &mut self,
        batch: &Batch,
        regularisation: Regularisation,
    ) -> Result<PendingMetrics<B>> {
        let losses = loop {
            let divisible = batch
                .pieces
                .iter()
                .filter(|piece| piece.source.count() > 1)
                .map(MicroBatch::tokens)
                .max();
            let largest = divisible
                .unwrap_or(0)
                .min(self.split_tokens.unwrap_or(usize::MAX));
            match self.add_gradient(batch, regularisation) {
                Err(error) if error.kind == ErrorKind::OutOfMemory && largest > 1 => {
                    self.split_tokens = Some(largest * 2 / 3);
                    self.model
                        .backend
                        .clear(&mut self.gradients, 0..self.model.layout.length)?;
                }
                other => break other?,
            }
        };
        let Self {
            model: Transformer { backend, .. },
            gradients,
            frozen,
            buckets,
            ..
        } = self;
        backend.scope(|| {
            buckets
                .iter_mut()
                .try_for_each(|buckets| buckets.finish(gradients))?;
            frozen
                .iter()
                .try_for_each(|part| backend.clear(gradients, part.clone()))?;
            Ok(PendingMetrics {
                losses,
                target_tokens: batch.target_tokens() as f64,
                norm: backend.norm(gradients)?,
            })
        })
    }

    /// Which lane sums which piece does not depend on the threads, and so no bit does.
    fn add_gradient(
        &mut self,
        batch: &Batch,
        regularisation: Regularisation,
    ) -> Result<Vec<B::Losses>> {
        let (
            most,
            Self {
                model,
                gradients,
                other_lanes,
                buckets,
                ..
            },
        ) = (self.split_tokens.unwrap_or(usize::MAX), self);
        let (backend, tokens) = (&model.backend, batch.target_tokens() as f64);
        batch.pairs_done.store(0, Ordering::Relaxed);
        let count = if backend.is_gpu() {
            1
        } else {
            accumulators(model.layout.length, batch.pieces.len())
        };
        while other_lanes.len() + 1 < count {
            other_lanes.push(backend.flat(model.layout.length, |_| Ok(()))?);
        }
        let run = |backend: &B,
                   lanes: &mut [(usize, &mut Gradients<B>)],
                   mut buckets: Option<&mut Buckets<_>>| {
            let (pass, mut losses) = (model.pass(backend, regularisation), Vec::new());
            let mut pairs_left: usize = batch.pieces.iter().map(|piece| piece.source.count()).sum();
            for (lane, gradients) in lanes {
                for piece in batch.pieces.iter().skip(*lane).step_by(count) {
                    piece.in_parts(most, &mut |part| {
                        pairs_left -= part.source.count();
                        let buckets = buckets.as_deref_mut().filter(|_| pairs_left == 0);
                        losses.push(pass.add_gradient(
                            part,
                            tokens.recip() as f32,
                            gradients,
                            buckets,
                        )?);
                        batch
                            .pairs_done
                            .fetch_add(part.source.count(), Ordering::Relaxed);
                        Ok(())
                    })?;
                }
            }
            Ok(losses)
        };
        backend.scope(|| {
            let mut lanes: Vec<_> = [&mut *gradients]
                .into_iter()
                .chain(&mut *other_lanes)
                .take(count)
                .enumerate()
                .collect();
            let threads = rayon::current_num_threads();
            let losses = match threads > 1 && count.is_multiple_of(threads) {
                true => {
                    let shares = lanes.par_chunks_mut(count / threads).enumerate();
                    let losses =
                        shares.map(|(number, lanes)| run(&backend.worker(number), lanes, None));
                    losses
                        .collect::<Result<Vec<_>>>()?
                        .into_iter()
                        .flatten()
                        .collect()
                }
                // No part of the gradient is complete until the lanes have been added up.
                false => run(backend, &mut lanes, buckets.as_mut().filter(|_| count == 1))?,
            };
            other_lanes[..count - 1]
                .iter_mut()
                .try_for_each(|part| backend.absorb(gradients, part))?;
            Ok(losses)
        })
    }
}

impl<B: Backend> Joinable for Training<B> {
    fn join(&mut self, ranks: &Arc<dyn Ranks>) -> Result<&'static str> {
        let Transformer {
            backend, layout, ..
        } = &self.model;
        let all_linked = ranks.sum(vec![f32::from(!backend.has_link())]) == [0.0];
        let collective = backend.collective(Arc::clone(ranks), layout.length, all_linked)?;
        let name = collective.name();
        (self.ranks, self.buckets) = (
            Some(Arc::clone(ranks)),
            Some(Buckets::new(collective, layout, &self.trained)),
        );
        Ok(name)
    }
}

impl<B: Backend> Trainer for Training<B> {
    fn network(&self) -> &dyn Network {
        &self.model
    }

    fn update(&mut self, batch: &Batch, regularisation: Regularisation, step: Adam) -> Result<()> {
        let measured = self.measure(batch, regularisation)?;
        let Self {
            model:
                Transformer {
                    backend,
                    layout,
                    weights,
                    ..
                },
            gradients,
            moments,
            trained,
            unread,
            ..
        } = self;
        backend.scope(|| {
            for part in trained {
                backend.adam(
                    step,
                    part.clone(),
                    &mut weights.values,
                    (gradients, &measured.norm),
                    moments,
                )?;
            }
            unread.push(measured);
            backend.pack(weights, &layout.matrices)
        })
    }

    fn measurements(&mut self) -> Result<Vec<Measured>> {
        let backend = &self.model.backend;
        let read = |PendingMetrics {
                        losses,
                        target_tokens,
                        norm,
                    }| {
            let losses = losses
                .into_iter()
                .map(|part| backend.read_losses(part))
                .collect::<Result<Vec<_>>>()?
                .concat();
            let mean = |part: fn(&TokenLoss) -> f32| {
                losses.iter().map(part).map(f64::from).sum::<f64>() / target_tokens
            };
            Ok(Measured {
                loss: mean(|token| token.smoothed),
                nll: mean(|token| token.nll),
                grad_norm: backend.read_scalar(&norm)?,
            })
        };
        let mut measured: Vec<_> = self.unread.drain(..).map(read).collect::<Result<_>>()?;
        if let Some(ranks) = &self.ranks {
            let sums = ranks.sum(
                measured
                    .iter()
                    .flat_map(|own| [own.loss as f32, own.nll as f32])
                    .collect(),
            );
            for (update, [loss, nll]) in measured.iter_mut().zip(sums.as_chunks().0) {
                (update.loss, update.nll) = ((*loss).into(), (*nll).into());
            }
        }
        Ok(measured)
    }

    fn split_tokens(&self) -> Option<usize> {
        self.split_tokens
    }

    fn state(&self) -> Result<State<'_>> {
        let Transformer {
            backend,
            config,
            weights,
            ..
        } = &self.model;
        let [values, means, squares] = [&weights.values, &self.moments[0], &self.moments[1]]
            .map(|flat| backend.read_flat(flat));
        Ok(State {
            config: config.clone(),
            values: values?,
            moments: [means?, squares?],
        })
    }
}
