use std::path::Path;

use pipe_contract::Result;
use pipe_ops::{Adam, Backend, Gradients};

use crate::network::Transformer;
use crate::tensor_file::{self, TensorFile};
use crate::{Batch, Config, ModelFolder, Network};

/// Adam's running means of the gradients and of their squares, under the weights' own names.
const MOMENT_FILES: [&str; 2] = ["adam_means.safetensors", "adam_squares.safetensors"];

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
        Ok(Self { gradients: backend.flat(layout.length, |_| Ok(()))?, moments: [means?, squares?], model })
    }
}

impl<B: Backend> Learner for Training<B> {
    fn network(&self) -> &dyn Network {
        &self.model
    }

    fn measure(&mut self, batch: &Batch, regularisation: Regularisation) -> Result<Measured> {
        let Self { model, gradients, .. } = self;
        let (pass, tokens) = (model.pass(&model.backend, regularisation), batch.target_tokens() as f64);
        model.backend.scope(|| {
            let (mut loss, mut nll) = (0.0, 0.0);
            for piece in &batch.pieces {
                for token in pass.add_gradient(piece, tokens.recip() as f32, gradients)? {
                    loss += f64::from(token.smoothed);
                    nll += f64::from(token.nll);
                }
            }
            Ok(Measured { loss: loss / tokens, nll: nll / tokens, grad_norm: model.backend.norm(gradients)? })
        })
    }

    fn apply(&mut self, step: Adam) -> Result<()> {
        let Self { model: Transformer { backend, layout, weights, .. }, gradients, moments } = self;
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
