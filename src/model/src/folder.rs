use std::fs;
use std::path::{Path, PathBuf};

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use pipe_text::Subwords;

use crate::Config;
use crate::layout::Layout;
use crate::tensor_file::{self, TensorFile};

const CONFIG: &str = "config.json";

/// A model folder whose config and weights fit each other. The weights stay on disk until a back end reads them.
pub struct ModelFolder {
    path: PathBuf,
    pub config: Config,
    pub(crate) weights: TensorFile,
}

impl ModelFolder {
    pub const WEIGHTS: &str = "model.safetensors";
    pub const FILES: &[&str] = &[CONFIG, Self::WEIGHTS, Subwords::FILE];

    pub fn open(path: &Path) -> Result<Self> {
        if let Some(missing) = Self::FILES.iter().find(|name| !path.join(name).is_file()) {
            let problem = if path.is_dir() {
                format!("it has no {missing}")
            } else {
                "there is no such folder".into()
            };
            return Err(Error::usage(format!(
                "{} is not a model folder: {problem}",
                path.display()
            ))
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

    /// The tokenizer, if it is the one that the weights were trained with.
    pub fn subwords(&self) -> Result<Subwords> {
        let path = self.path.join(Subwords::FILE);
        let subwords = Subwords::read(&path)?;
        let (size, rows) = (subwords.size(), self.config.vocab_size);
        let problem = match self
            .weights
            .vocabulary()
            .map(|trained| (trained, subwords.vocabulary_digest()))
        {
            _ if size > rows => format!("it has {size} tokens, and the model has {rows}"),
            Some((trained, found)) if trained != found => {
                format!(
                    "its vocabulary has digest {}, and theirs had {}",
                    found.short(),
                    trained.short()
                )
            }
            _ => return Ok(subwords),
        };
        Err(Error::usage(format!(
            "{} is not the tokenizer of these weights: {problem}",
            path.display()
        ))
        .remedy("use the tokenizer.json that the model was trained with"))
    }

    /// The copy can be changed, as a store's own file cannot.
    pub fn copy_file(&self, name: &str, folder: &Path) -> Result<()> {
        let (original, copy) = (self.path.join(name), folder.join(name));
        let mut content = fs::File::open(&original).reading(&original)?;
        fs::File::create(&copy)
            .and_then(|mut file| std::io::copy(&mut content, &mut file))
            .map(drop)
            .writing(&copy)
    }

    /// The tokenizer of an ensemble's members.
    pub fn shared_subwords(folders: &[Self]) -> Result<Subwords> {
        let (first, subwords) = (&folders[0], folders[0].subwords()?);
        let ids = |Self { config, .. }: &Self| {
            (
                config.vocab_size,
                config.pad_id,
                config.bos_id,
                config.eos_id,
            )
        };
        for other in &folders[1..] {
            if ids(other) != ids(first)
                || other.subwords()?.vocabulary_digest() != subwords.vocabulary_digest()
            {
                let (one, other) = (first.path.display(), other.path.display());
                return Err(
                    Error::usage(format!("{one} and {other} differ in vocabulary"))
                        .remedy("an ensemble's models must be trained with one tokenizer"),
                );
            }
        }
        Ok(subwords)
    }

    /// Writes the mean of the `folders` as a model folder.
    pub fn average(folders: &[PathBuf], output: &Path) -> Result<()> {
        let folders: Vec<Self> = folders
            .iter()
            .map(|path| Self::open(path))
            .collect::<Result<_>>()?;
        let first = folders
            .first()
            .ok_or_else(|| Error::usage("there are no checkpoints to average"))?;
        let layout = Layout::new(&first.config);
        // In f64 the mean of equal values is that value, to the bit.
        let (mut sums, mut values) = (vec![0f64; layout.length], vec![0f32; layout.length]);
        for folder in &folders {
            if (&folder.config, folder.weights.vocabulary())
                != (&first.config, first.weights.vocabulary())
            {
                let (one, other) = (first.path.display(), folder.path.display());
                return Err(Error::usage(format!(
                    "{one} and {other} differ in shape or vocabulary"
                )));
            }
            folder.weights.read(&layout, &mut values)?;
            sums.iter_mut()
                .zip(&values)
                .for_each(|(sum, value)| *sum += f64::from(*value));
        }
        values
            .iter_mut()
            .zip(sums)
            .for_each(|(value, sum)| *value = (sum / folders.len() as f64) as f32);
        Self::write(
            output,
            &first.config,
            &values,
            (&first.path.join(Subwords::FILE), first.weights.vocabulary()),
        )
    }

    /// `tokenizer` is the file to copy, and the digest of its vocabulary.
    pub(crate) fn write(
        path: &Path,
        config: &Config,
        values: &[f32],
        tokenizer: (&Path, Option<Digest>),
    ) -> Result<()> {
        let copy = path.join(Subwords::FILE);
        fs::write(&copy, fs::read(tokenizer.0).reading(tokenizer.0)?).writing(&copy)?;
        config.write(&path.join(CONFIG))?;
        tensor_file::write(
            &path.join(Self::WEIGHTS),
            &Layout::new(config),
            values,
            tokenizer.1,
        )
    }
}
