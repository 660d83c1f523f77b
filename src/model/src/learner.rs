use std::path::Path;

use pipe_contract::Result;
use pipe_ops::{Adam, Backend, Gradients, TokenLoss};
use rayon::prelude::*;

use crate::network::Transformer;
use crate::tensor_file::{self, TensorFile};
use crate::{Batch, Config, ModelFolder, Network};

/// Adam's running means of the gradients and of their squares, under the weights' own names.
const MOMENT_FILES: [&str; 2] = ["adam_means.safetensors", "adam_squares.safetensors"];

/// A model this small runs faster with a piece of the batch on each core than with all cores on each operation.
const SMALL_MODEL: usize = 8 << 20;
/// The most gradients that such a model sums its pieces in.
const LANES: usize = 8;

/// The default is none.
#[derive(Clone, Copy, Default)]
pub struct Regularisation {
    pub dropout: f32,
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

/// Where training starts.
pub enum Origin<'a> {
    Fresh {
        config: Config,
        seed: u64,
    },
    /// A model folder that also holds the optimiser.
    Saved(&'a Path),
}

/// A model with its optimiser, on some back end.
pub trait Learner: Send {
    fn network(&self) -> &dyn Network;

    /// Computes the gradient of the mean loss, and changes no weight.
    fn measure(&mut self, batch: &Batch, regularisation: Regularisation) -> Result<Measured>;

    /// Follows the gradient that was measured last.
    fn apply(&mut self, step: Adam) -> Result<()>;

    /// Whether the weights and the optimiser are free of NaN and infinity, and so fit to be saved.
    fn is_finite(&self) -> Result<bool>;

    fn save_optimiser(&self, folder: &Path) -> Result<()>;
}

pub struct Training<B: Backend> {
    pub model: Transformer<B>,
    pub gradients: Gradients<B>,
    /// Beside `gradients`, and zero between updates.
    other_lanes: Vec<Gradients<B>>,
    moments: [B::Flat; 2],
}

impl<B: Backend> Training<B> {
    pub fn new(backend: B, origin: Origin) -> Result<Self> {
        let (model, optimiser) = match origin {
            Origin::Saved(folder) => (Transformer::read(backend, &ModelFolder::open(folder)?)?, Some(folder)),
            Origin::Fresh { config, seed } => {
                let model = Transformer::new(backend, config, |layout, values| {
                    layout.initialise(seed, values);
                    Ok(())
                });
                (model?, None)
            }
        };
        let Transformer { backend, layout, .. } = &model;
        let [means, squares] = MOMENT_FILES.map(|name| {
            backend.flat(layout.length, |values| {
                optimiser.map_or(Ok(()), |folder| TensorFile::open(&folder.join(name), layout)?.read(layout, values))
            })
        });
        let gradients = backend.flat(layout.length, |_| Ok(()))?;
        Ok(Self { gradients, other_lanes: Vec::new(), moments: [means?, squares?], model })
    }
}

impl<B: Backend> Learner for Training<B> {
    fn network(&self) -> &dyn Network {
        &self.model
    }

    /// Which lane sums which piece does not depend on the threads, and so no bit does.
    fn measure(&mut self, batch: &Batch, regularisation: Regularisation) -> Result<Measured> {
        let Self { model, gradients, other_lanes, .. } = self;
        let (backend, tokens) = (&model.backend, batch.target_tokens() as f64);
        let count = if model.layout.length <= SMALL_MODEL { batch.pieces.len().min(LANES) } else { 1 };
        while other_lanes.len() + 1 < count {
            other_lanes.push(backend.flat(model.layout.length, |_| Ok(()))?);
        }
        let run = |backend: &B, lanes: &mut [(usize, &mut Gradients<B>)]| -> Result<Vec<TokenLoss>> {
            let (pass, mut losses) = (model.pass(backend, regularisation), Vec::new());
            for (lane, gradients) in lanes {
                for piece in batch.pieces.iter().skip(*lane).step_by(count) {
                    losses.extend(pass.add_gradient(piece, tokens.recip() as f32, gradients)?);
                }
            }
            Ok(losses)
        };
        backend.scope(|| {
            let mut lanes: Vec<_> =
                [&mut *gradients].into_iter().chain(&mut *other_lanes).take(count).enumerate().collect();
            let threads = rayon::current_num_threads();
            let losses = match threads > 1 && count.is_multiple_of(threads) {
                true => {
                    let shares = lanes.par_chunks_mut(count / threads).enumerate();
                    shares
                        .map(|(number, lanes)| run(&backend.worker(number), lanes))
                        .collect::<Result<Vec<_>>>()?
                        .concat()
                }
                false => run(backend, &mut lanes)?,
            };
            other_lanes[..count - 1].iter_mut().try_for_each(|part| backend.absorb(gradients, part))?;
            let mean = |part: fn(&TokenLoss) -> f32| losses.iter().map(part).map(f64::from).sum::<f64>() / tokens;
            Ok(Measured {
                loss: mean(|token| token.smoothed),
                nll: mean(|token| token.nll),
                grad_norm: backend.norm(gradients)?,
            })
        })
    }

    fn apply(&mut self, step: Adam) -> Result<()> {
        let Self { model: Transformer { backend, layout, weights, .. }, gradients, moments, .. } = self;
        backend.scope(|| {
            backend.adam(step, &mut weights.values, gradients, moments)?;
            backend.pack(weights, &layout.matrices)
        })
    }

    fn is_finite(&self) -> Result<bool> {
        let mut vectors = self.moments.iter().chain([&self.model.weights.values]);
        vectors.try_fold(true, |all, flat| Ok(all && tensor_file::all_finite(&self.model.backend.read_flat(flat)?)))
    }

    fn save_optimiser(&self, folder: &Path) -> Result<()> {
        MOMENT_FILES.iter().zip(&self.moments).try_for_each(|(name, moment)| {
            tensor_file::write(&folder.join(name), &self.model.layout, &self.model.backend.read_flat(moment)?, None)
        })
    }
}
