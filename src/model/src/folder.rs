//! A model on disk: a folder with its config, its weights and its tokenizer.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use pipe_text::Subwords;
use serde_json::{Map, Value};

use crate::config::read_json;
use crate::hugging_face::{HuggingFaceFolder, Imported};
use crate::layout::Layout;
use crate::tensor_file::{self, TensorFile};
use crate::{Config, Prompt, Shortlist, require_host_memory};

/// A model folder whose config and weights fit each other. The weights stay on disk until a back
/// end reads them.
pub struct ModelFolder {
    path: PathBuf,
    /// The model's shape.
    pub config: Config,
    contents: Contents,
}

enum Contents {
    Own(TensorFile),
    /// The folder is Hugging Face's, and is converted as it is read.
    Imported(Box<Imported>),
}

impl ModelFolder {
    /// The name of the file that holds the config.
    pub const CONFIG: &str = "config.json";
    /// The name of the file that holds the weights.
    pub const WEIGHTS: &str = "model.safetensors";
    /// The names of all files of one of our own model folders.
    pub const FILES: &[&str] = &[Self::CONFIG, Self::WEIGHTS, Subwords::FILE];

    /// Reads the config, and checks that the weights are the tensors that it describes.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, &Prompt::default())
    }

    /// Does what [`Self::open`] does, and gives the model a prefix or languages.
    pub fn open_with(path: &Path, prompt: &Prompt) -> Result<Self> {
        require_file(path, Self::CONFIG)?;
        if let Some(foreign) = HuggingFaceFolder::open(path)? {
            let (config, imported) = foreign.import(prompt)?;
            return Ok(Self {
                path: path.to_owned(),
                config,
                contents: Contents::Imported(Box::new(imported)),
            });
        }

        require_file(path, Self::WEIGHTS)?;
        require_file(path, Subwords::FILE)?;
        let config_path = path.join(Self::CONFIG);
        let fields: Map<String, Value> = read_json(&config_path)?;
        let config = Config::of_fields(fields, &config_path)?;
        let weights = TensorFile::open(&path.join(Self::WEIGHTS))?;
        weights.require_exactly(&Layout::new(&config).tensors)?;
        let mut folder = Self {
            path: path.to_owned(),
            config,
            contents: Contents::Own(weights),
        };
        if !prompt.is_empty() {
            let subwords = folder.subwords()?;
            prompt.apply(&mut folder.config, &subwords)?;
        }
        Ok(folder)
    }

    /// Reads all weights into `values`, as `layout` lays them out.
    pub(crate) fn read_weights(&self, layout: &Layout, values: &mut [f32]) -> Result<()> {
        match &self.contents {
            Contents::Own(file) => file.read(&layout.tensors, values),
            Contents::Imported(imported) => imported.read_weights(layout, values),
        }
    }

    /// Returns all weights, for an export.
    pub(crate) fn all_weights(&self, layout: &Layout) -> Result<Vec<f32>> {
        let bytes = (size_of::<f32>() * layout.length) as f64;
        require_host_memory(bytes, "take a smaller model")?;
        let mut values = vec![0.0; layout.length];
        self.read_weights(layout, &mut values)?;
        Ok(values)
    }

    /// Returns the digest of the vocabulary that the weights were trained with, if they record it.
    fn vocabulary(&self) -> Option<Digest> {
        match &self.contents {
            Contents::Own(file) => file.vocabulary(),
            Contents::Imported(_) => None,
        }
    }

    /// Returns the bytes of the `tokenizer.json` that one of our own folders has for this model.
    pub(crate) fn tokenizer_file(&self) -> Result<Vec<u8>> {
        match &self.contents {
            Contents::Own(_) => {
                let path = self.path.join(Subwords::FILE);
                fs::read(&path).reading(&path)
            }
            Contents::Imported(imported) => Ok(imported.tokenizer_file.clone()),
        }
    }

    /// Reads the tokenizer. It is an error if that is not the one that the weights were trained
    /// with.
    pub fn subwords(&self) -> Result<Arc<Subwords>> {
        if let Contents::Imported(imported) = &self.contents {
            return Ok(Arc::clone(&imported.subwords));
        }
        let path = self.path.join(Subwords::FILE);
        let subwords = Subwords::read(&path)?;
        let Some(cause) = self.tokenizer_mismatch(&subwords) else {
            return Ok(Arc::new(subwords));
        };
        let problem = format!(
            "{} is not the tokenizer of these weights: {cause}",
            path.display()
        );
        Err(Error::usage(problem).remedy("use the tokenizer.json that the model was trained with"))
    }

    /// Writes the model into the folder `output` in our own format.
    pub fn write_own(&self, output: &Path) -> Result<()> {
        let vocabulary = self.subwords()?.vocabulary_digest();
        let values = self.all_weights(&Layout::new(&self.config))?;
        let tokenizer = self.tokenizer_file()?;
        Self::write(output, &self.config, &values, &tokenizer, Some(vocabulary))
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
        let trained = self.vocabulary()?;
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
    pub fn shared_subwords(folders: &[Self]) -> Result<Arc<Subwords>> {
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
                    .remedy("an ensemble's models must have one tokenizer, and the same prefix and languages"));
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
        let vocabulary = first.vocabulary();
        let layout = Layout::new(&first.config);
        // In f64 the mean of equal values is that value, to the bit.
        let mut sums = vec![0f64; layout.length];
        let mut values = vec![0f32; layout.length];
        for folder in &folders {
            if folder.config != first.config || folder.vocabulary() != vocabulary {
                return Err(Error::usage(format!(
                    "{} and {} differ in shape or vocabulary",
                    first.path.display(),
                    folder.path.display()
                )));
            }
            folder.read_weights(&layout, &mut values)?;
            for (sum, value) in sums.iter_mut().zip(&values) {
                *sum += f64::from(*value);
            }
        }
        for (value, sum) in values.iter_mut().zip(sums) {
            *value = (sum / folders.len() as f64) as f32;
        }
        let tokenizer = first.tokenizer_file()?;
        Self::write(output, &first.config, &values, &tokenizer, vocabulary)
    }

    /// Writes a model into the folder at `path`, given the tokenizer's bytes and the digest of its
    /// vocabulary.
    pub(crate) fn write(
        path: &Path,
        config: &Config,
        values: &[f32],
        tokenizer: &[u8],
        vocabulary: Option<Digest>,
    ) -> Result<()> {
        let tokenizer_copy = path.join(Subwords::FILE);
        fs::write(&tokenizer_copy, tokenizer).writing(&tokenizer_copy)?;
        config.write(&path.join(Self::CONFIG))?;
        let layout = Layout::new(config);
        tensor_file::write(
            &path.join(Self::WEIGHTS),
            &layout.tensors,
            values,
            vocabulary,
        )
    }
}

fn require_file(folder: &Path, name: &str) -> Result<()> {
    if folder.join(name).is_file() {
        return Ok(());
    }
    let cause = if folder.is_dir() {
        format!("it has no {name}")
    } else {
        "there is no such folder".to_owned()
    };
    let problem = format!("{} is not a model folder: {cause}", folder.display());
    Err(Error::usage(problem)
        .remedy("`pipe path PIPELINE average` prints the folder of a trained model"))
}

/// Returns whether two models have as many token ids, and the same special ones.
fn have_same_ids(one: &Config, other: &Config) -> bool {
    one.vocab_size == other.vocab_size
        && one.pad_id == other.pad_id
        && one.bos_id == other.bos_id
        && one.eos_id == other.eos_id
        && one.forced_ids == other.forced_ids
        && one.framed_source(&[]).eq(other.framed_source(&[]))
}
