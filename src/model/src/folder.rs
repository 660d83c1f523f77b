//! A model on disk: a folder with its config, its weights and its tokenizer.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use pipe_text::Subwords;

use crate::layout::Layout;
use crate::tensor_file::{self, TensorFile};
use crate::{Config, Shortlist};

const CONFIG: &str = "config.json";

/// A model folder whose config and weights fit each other. The weights stay on disk until a back
/// end reads them.
pub struct ModelFolder {
    path: PathBuf,
    /// The model's shape.
    pub config: Config,
    pub(crate) weights: TensorFile,
}

impl ModelFolder {
    /// The name of the file that holds the weights.
    pub const WEIGHTS: &str = "model.safetensors";
    /// The names of all files of a model folder.
    pub const FILES: &[&str] = &[CONFIG, Self::WEIGHTS, Subwords::FILE];

    /// Reads the config, and checks that the file of weights has exactly the tensors that it
    /// describes.
    pub fn open(path: &Path) -> Result<Self> {
        if let Some(missing) = Self::FILES.iter().find(|name| !path.join(name).is_file()) {
            let cause = if path.is_dir() {
                format!("it has no {missing}")
            } else {
                "there is no such folder".to_owned()
            };
            let problem = format!("{} is not a model folder: {cause}", path.display());
            return Err(Error::usage(problem)
                .remedy("`pipe path PIPELINE average` prints the folder of a trained model"));
        }
        let config = Config::read(&path.join(CONFIG))?;
        let weights = TensorFile::open(&path.join(Self::WEIGHTS), &Layout::new(&config))?;
        Ok(Self {
            path: path.to_owned(),
            config,
            weights,
        })
    }

    /// Reads the tokenizer. It is an error if that is not the one that the weights were trained
    /// with.
    pub fn subwords(&self) -> Result<Subwords> {
        let path = self.path.join(Subwords::FILE);
        let subwords = Subwords::read(&path)?;
        let Some(cause) = self.tokenizer_mismatch(&subwords) else {
            return Ok(subwords);
        };
        let problem = format!(
            "{} is not the tokenizer of these weights: {cause}",
            path.display()
        );
        Err(Error::usage(problem).remedy("use the tokenizer.json that the model was trained with"))
    }

    /// Returns the path of the folder's shortlist. It is an error if it has none.
    pub fn shortlist(&self) -> Result<PathBuf> {
        let path = self.path.join(Shortlist::FILE);
        if path.is_file() {
            return Ok(path);
        }
        let problem = format!("{} has no {}", self.path.display(), Shortlist::FILE);
        let remedy = "add a `[shortlist]` step to the pipeline, and run it. Then `pipe export` the \
                      model, or name the step's file with --shortlist=FILE";
        Err(Error::usage(problem).remedy(remedy))
    }

    /// Says why the weights cannot have been trained with `subwords`, if anything shows that.
    fn tokenizer_mismatch(&self, subwords: &Subwords) -> Option<String> {
        let size = subwords.size();
        let model_size = self.config.vocab_size;
        if size > model_size {
            return Some(format!(
                "it has {size} tokens, and the model has {model_size}"
            ));
        }
        let trained = self.weights.vocabulary()?;
        let found = subwords.vocabulary_digest();
        if found == trained {
            return None;
        }
        Some(format!(
            "its vocabulary has digest {}, and theirs had {}",
            found.short(),
            trained.short()
        ))
    }

    /// Copies one of the model's files into `folder`. The copy is writable, although a file in a
    /// store is not.
    pub fn copy_file(&self, name: &str, folder: &Path) -> Result<()> {
        let original_path = self.path.join(name);
        let copy_path = folder.join(name);
        let mut original = File::open(&original_path).reading(&original_path)?;
        let mut copy = File::create(&copy_path).writing(&copy_path)?;
        io::copy(&mut original, &mut copy).writing(&copy_path)?;
        Ok(())
    }

    /// Reads the tokenizer of an ensemble's members. It is an error if they do not all have the
    /// same vocabulary.
    pub fn shared_subwords(folders: &[Self]) -> Result<Subwords> {
        let first = &folders[0];
        let subwords = first.subwords()?;
        for other in &folders[1..] {
            let is_same = have_same_ids(&first.config, &other.config)
                && other.subwords()?.vocabulary_digest() == subwords.vocabulary_digest();
            if !is_same {
                let problem = format!(
                    "{} and {} differ in vocabulary",
                    first.path.display(),
                    other.path.display()
                );
                return Err(Error::usage(problem)
                    .remedy("an ensemble's models must be trained with one tokenizer"));
            }
        }
        Ok(subwords)
    }

    /// Writes a model folder whose weights are the mean of those of the `folders`.
    pub fn average(folders: &[PathBuf], output: &Path) -> Result<()> {
        let folders = folders
            .iter()
            .map(|path| Self::open(path))
            .collect::<Result<Vec<_>>>()?;
        let Some(first) = folders.first() else {
            return Err(Error::usage("there are no checkpoints to average"));
        };
        let vocabulary = first.weights.vocabulary();
        let layout = Layout::new(&first.config);
        // In f64 the mean of equal values is that value, to the bit.
        let mut sums = vec![0f64; layout.length];
        let mut values = vec![0f32; layout.length];
        for folder in &folders {
            if folder.config != first.config || folder.weights.vocabulary() != vocabulary {
                return Err(Error::usage(format!(
                    "{} and {} differ in shape or vocabulary",
                    first.path.display(),
                    folder.path.display()
                )));
            }
            folder.weights.read(&layout, &mut values)?;
            for (sum, value) in sums.iter_mut().zip(&values) {
                *sum += f64::from(*value);
            }
        }
        for (value, sum) in values.iter_mut().zip(sums) {
            *value = (sum / folders.len() as f64) as f32;
        }
        let tokenizer = first.path.join(Subwords::FILE);
        Self::write(output, &first.config, &values, &tokenizer, vocabulary)
    }

    /// Writes a model into the folder at `path`, given the tokenizer's file and the digest of its
    /// vocabulary.
    pub(crate) fn write(
        path: &Path,
        config: &Config,
        values: &[f32],
        tokenizer: &Path,
        vocabulary: Option<Digest>,
    ) -> Result<()> {
        let tokenizer_bytes = fs::read(tokenizer).reading(tokenizer)?;
        let tokenizer_copy = path.join(Subwords::FILE);
        fs::write(&tokenizer_copy, tokenizer_bytes).writing(&tokenizer_copy)?;
        config.write(&path.join(CONFIG))?;
        let layout = Layout::new(config);
        tensor_file::write(&path.join(Self::WEIGHTS), &layout, values, vocabulary)
    }
}

/// Returns whether two models have as many token ids, and the same special ones.
fn have_same_ids(one: &Config, other: &Config) -> bool {
    one.vocab_size == other.vocab_size
        && one.pad_id == other.pad_id
        && one.bos_id == other.bos_id
        && one.eos_id == other.eos_id
}
