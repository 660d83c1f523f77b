//! What a pipeline is called, and how it differs from its file.

use pipe_hash::Digest;
use pipe_store::Run;

use crate::definition::Definition;

/// The name that stands for a pipeline without any of its variants.
pub const BASE_VARIANT: &str = "base";

/// File systems allow names of 255 bytes. A folder's name longer than this becomes a digest.
const LONGEST_FOLDER_NAME: usize = 200;

/// A pipeline as it was read from a file or from the history, before anything has checked it.
pub struct Unchecked {
    /// Which pipeline it is.
    pub identity: Identity,
    /// Its settings, with its variants if it has any.
    pub definition: Definition,
}

/// Says which pipeline a command is about. None of it is in any key.
#[derive(Clone)]
pub struct Identity {
    /// The name of a built-in pipeline, or the stem of a file's name.
    pub name: String,
    /// The file's path, or `built-in NAME`. It tells apart pipelines that have the same name.
    pub source: String,
    /// The arguments of `--set`.
    pub overrides: Vec<String>,
    /// The variant's name, unless this is the base.
    pub variant: Option<String>,
    /// The seed, if `--seeds` set it.
    pub seed: Option<u64>,
    /// Whether `--smoke` scaled the pipeline down.
    pub smoke: bool,
    /// The run that an id or a pin named, unless a setting has been changed since.
    pub recorded: Option<Run>,
}

impl Identity {
    /// Returns the identity of a pipeline exactly as its file has it.
    pub fn new(name: String, source: String) -> Self {
        Self {
            name,
            source,
            overrides: Vec::new(),
            variant: None,
            seed: None,
            smoke: false,
            recorded: None,
        }
    }

    /// Returns the variant's name, which may be [`BASE_VARIANT`].
    pub fn variant_name(&self) -> &str {
        self.variant.as_deref().unwrap_or(BASE_VARIANT)
    }

    /// Returns the variant and the seed, as in `one_head, seed 2`.
    pub fn label(&self) -> String {
        match self.seed {
            Some(seed) => format!("{}, seed {seed}", self.variant_name()),
            None => self.variant_name().to_owned(),
        }
    }

    /// Returns the `--set` and `--smoke` flags that make the pipeline differ from its file.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        for setting in &self.overrides {
            flags.push(format!("--set {setting}"));
        }
        if self.smoke {
            flags.push("--smoke".to_owned());
        }
        flags
    }

    /// Returns a name for a folder that differs between variants, seeds and overrides, such as
    /// `multi30k-base-seed-2`.
    pub fn folder_name(&self) -> String {
        let description = format!("{} {} {}", self.name, self.label(), self.flags().join(" "));
        let is_separator = |c: char| !c.is_alphanumeric() && !"_=.".contains(c);
        let mut words: Vec<&str> = description.split(is_separator).collect();
        words.retain(|&word| !word.is_empty() && word != "set");
        let name = words.join("-");
        if name.len() <= LONGEST_FOLDER_NAME {
            name
        } else {
            Digest::of(name).short()
        }
    }

    /// Returns the name under which the store keeps this pipeline's latest state.
    ///
    /// Each variant, seed and smoke test has its own, so that `gc` keeps the results of them all.
    pub fn latest_name(&self) -> String {
        if self.variant.is_none() && self.seed.is_none() && !self.smoke {
            self.source.clone()
        } else {
            format!("{}\n{}\nsmoke {}", self.source, self.label(), self.smoke)
        }
    }
}
