//! The weights and the optimiser of a training, as they are saved.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};

use crate::parameters::Tensor;
use crate::tensor_file::{self, all_finite};
use crate::{Config, ModelFolder};

/// The files of Adam's running means of the gradients and of their squares. Their tensors have the
/// weights' names.
pub const MOMENT_FILES: [&str; 2] = ["adam_means.safetensors", "adam_squares.safetensors"];

/// A training's weights and optimiser in the host's memory. Its files are the same for every back
/// end.
pub struct State<'a> {
    pub(crate) config: Config,
    pub(crate) values: Cow<'a, [f32]>,
    /// Adam's moments, in the order of [`MOMENT_FILES`].
    pub(crate) moments: [Cow<'a, [f32]>; 2],
    /// The tensors that each moment holds. Frozen ones have none.
    pub(crate) moment_tensors: Vec<Tensor>,
}

impl State<'_> {
    /// Copies what is borrowed from the trainer, so that the training can continue while the state
    /// is saved.
    ///
    /// A state that came from a GPU is a copy already.
    pub fn detached(self) -> State<'static> {
        let to_owned = |vector: Cow<[f32]>| Cow::Owned(vector.into_owned());
        State {
            config: self.config,
            values: to_owned(self.values),
            moments: self.moments.map(to_owned),
            moment_tensors: self.moment_tensors,
        }
    }

    /// Returns whether the state is free of NaN and infinity, and so fit to be saved.
    pub fn is_finite(&self) -> bool {
        let [means, squares] = &self.moments;
        all_finite(means) && all_finite(squares) && all_finite(&self.values)
    }

    /// Writes a model folder, given the tokenizer's file and the digest of its vocabulary.
    pub fn save_model(&self, folder: &Path, tokenizer: &Path, vocabulary: Digest) -> Result<()> {
        let tokenizer = fs::read(tokenizer).reading(tokenizer)?;
        ModelFolder::write(
            folder,
            &self.config,
            &self.values,
            &tokenizer,
            Some(vocabulary),
        )
    }

    /// Writes Adam's moments into `folder`.
    pub fn save_optimiser(&self, folder: &Path) -> Result<()> {
        for (file, moment) in MOMENT_FILES.iter().zip(&self.moments) {
            tensor_file::write(&folder.join(file), &self.moment_tensors, moment, None)?;
        }
        Ok(())
    }
}
