use std::borrow::Cow;
use std::path::Path;

use pipe_hash::Digest;
use pipe_messages::Result;

use crate::layout::Layout;
use crate::{Config, ModelFolder, tensor_file};

/// Adam's running means of the gradients and of their squares, under the weights' own names.
pub const MOMENT_FILES: [&str; 2] = ["adam_means.safetensors", "adam_squares.safetensors"];

/// A training's weights and optimiser in the host's memory. Its files are the same for every back end.
pub struct State<'a> {
    pub(crate) config: Config,
    pub(crate) values: Cow<'a, [f32]>,
    pub(crate) moments: [Cow<'a, [f32]>; 2],
}

impl State<'_> {
    /// So that the training can go on. What came from a GPU is a copy already.
    pub fn detached(self) -> State<'static> {
        let own = |vector: Cow<[f32]>| Cow::Owned(vector.into_owned());
        State {
            config: self.config,
            values: own(self.values),
            moments: self.moments.map(own),
        }
    }

    /// Whether it is free of NaN and infinity, and so fit to be saved.
    pub fn is_finite(&self) -> bool {
        self.moments
            .iter()
            .chain([&self.values])
            .all(|vector| tensor_file::all_finite(vector))
    }

    /// Writes a model folder, given the tokenizer's file and the digest of its vocabulary.
    pub fn save_model(&self, folder: &Path, tokenizer: &Path, vocabulary: Digest) -> Result<()> {
        ModelFolder::write(
            folder,
            &self.config,
            &self.values,
            (tokenizer, Some(vocabulary)),
        )
    }

    pub fn save_optimiser(&self, folder: &Path) -> Result<()> {
        let layout = Layout::new(&self.config);
        let mut files = MOMENT_FILES.iter().zip(&self.moments);
        files.try_for_each(|(name, moment)| {
            tensor_file::write(&folder.join(name), &layout, moment, None)
        })
    }
}
