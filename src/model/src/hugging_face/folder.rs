//! Imports a Hugging Face folder: its config, its tokenizer, and where each of our tensors lies.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pipe_messages::{Error, Result, words};
use pipe_text::Subwords;
use rayon::iter::{IntoParallelIterator, ParallelIterator};
use serde_json::{Map, Value};

use super::families::{self, Family};
use super::finder::Finder;
use super::tokenizer;
use super::weights::{self, StoredTensors};
use crate::config::{damaged, read_json};
use crate::layout::Layout;
use crate::parameters::split;
use crate::prompt::language_tokens;
use crate::tensor_file::mismatch;
use crate::{Config, ModelFolder, Prompt};

pub(super) const GENERATION_CONFIG: &str = "generation_config.json";

/// The settings of a folder that `transformers` wrote.
pub struct HuggingFaceFolder {
    path: PathBuf,
    pub(super) family: &'static Family,
    /// The contents of `config.json`.
    pub(super) fields: Value,
    /// The contents of two optional files. Each is null if its file is missing.
    pub(super) generation: Value,
    pub(super) tokenizer_settings: Value,
}

/// What a model offers to tell it which translation is wanted.
#[derive(Default)]
pub struct PromptChoices {
    /// The codes of the source languages that it has tokens for.
    pub source_languages: Vec<String>,
    /// The codes of the target languages that it has tokens for.
    pub target_languages: Vec<String>,
    /// Whether it expects a prefix such as `translate English to German: `.
    pub takes_instruction: bool,
}

/// The tokenizer and the weights of an imported model.
pub(crate) struct Imported {
    pub tokenizer_file: Vec<u8>,
    pub subwords: Arc<Subwords>,
    tensors: StoredTensors,
    /// The stored name of each of our tensors.
    stored_names: BTreeMap<String, String>,
}

impl HuggingFaceFolder {
    /// The model card, which states the licence.
    pub const MODEL_CARD: &str = "README.md";
    /// The files beside `config.json` that an import reads if they are there, but for the weights.
    pub const SMALL_FILES: [&str; 7] = [
        Subwords::FILE,
        GENERATION_CONFIG,
        tokenizer::SETTINGS,
        tokenizer::VOCABULARY,
        tokenizer::MARIAN_MODELS[0],
        tokenizer::MARIAN_MODELS[1],
        tokenizer::M2M_100_MODEL,
    ];
    /// The names of a whole model's weights, best first. Shards are listed in `NAME.index.json`.
    pub const WEIGHT_FILES: [&str; 2] = weights::WEIGHT_FILES;
    /// Patterns that match every shard which an index may name.
    pub const SHARD_PATTERNS: [&str; 2] = ["*-of-*.safetensors", "*-of-*.bin"];

    /// Returns the name of the file that lists the shards of the weights `name`.
    pub fn index_name(name: &str) -> String {
        weights::index_name(name)
    }

    /// Returns the names of the shards that an index lists.
    pub fn shard_names(index: &Path) -> Result<Vec<String>> {
        weights::shard_names(index)
    }

    /// Reads a folder's settings. Returns `None` if it is one of our own.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let config_path = path.join(ModelFolder::CONFIG);
        let fields: Map<String, Value> = read_json(&config_path)?;
        if !fields.contains_key("model_type") && !fields.contains_key("architectures") {
            return Ok(None);
        }
        let fields = Value::Object(fields);
        let model_type = fields["model_type"].as_str().unwrap_or("unknown");
        let mut known = families::IMPORTED.into_iter();
        let Some(family) = known.find(|family| family.model_type == model_type) else {
            let names = families::IMPORTED
                .map(|family| family.model_type)
                .join("`, `");
            let shown = words::printable(model_type);
            let problem = format!(
                "{}: the model type `{shown}` is not supported",
                path.display()
            );
            return Err(Error::usage(problem).remedy(format!("these are: `{names}`")));
        };
        let read_optional = |name: &str| {
            let path = path.join(name);
            if path.is_file() {
                read_json(&path)
            } else {
                Ok(Value::Null)
            }
        };
        Ok(Some(Self {
            path: path.to_owned(),
            family,
            fields,
            generation: read_optional(GENERATION_CONFIG)?,
            tokenizer_settings: read_optional(tokenizer::SETTINGS)?,
        }))
    }

    /// Returns the `model_type` of its config.
    pub fn model_type(&self) -> &'static str {
        self.family.model_type
    }

    /// Returns the licence that the header of its model card names.
    pub fn licence(&self) -> Option<String> {
        let card = fs::read_to_string(self.path.join(Self::MODEL_CARD)).ok()?;
        let header = card.strip_prefix("---")?.split("\n---").next()?;
        // The value may be the first item of a list on the next line.
        let value = header.split_once("\nlicense:")?.1;
        let name = value
            .trim_start_matches([' ', '\r', '\n', '-'])
            .lines()
            .next()?;
        Some(words::printable(name.trim().trim_matches(['"', '\''])))
    }

    /// Returns how the model can be told the direction of a translation.
    pub fn prompt_choices(&self) -> Result<PromptChoices> {
        let (_, subwords) = self.tokenizer()?;
        let mut choices = PromptChoices {
            takes_instruction: self.family.model_type == "t5",
            ..PromptChoices::default()
        };
        for language in language_tokens(&subwords) {
            if !language.is_prefix {
                choices.source_languages.push(language.code.clone());
            }
            choices.target_languages.push(language.code);
        }
        Ok(choices)
    }

    fn tokenizer(&self) -> Result<(Vec<u8>, Subwords)> {
        let file = tokenizer::convert(
            &self.path,
            &self.tokenizer_settings,
            self.fields["vocab_size"].as_u64(),
        )?;
        let subwords = Subwords::of_file(&file, &self.path)?;
        Ok((file, subwords))
    }

    /// Converts the config and the tokenizer, and checks that the weights fit them.
    pub(crate) fn import(&self, prompt: &Prompt) -> Result<(Config, Imported)> {
        let config_path = self.path.join(ModelFolder::CONFIG);
        let read = (self.family.read_config)(&self.fields);
        let mut config = read.map_err(|cause| damaged(&config_path, cause))?;
        config.check_as_file(&config_path)?;

        let tensors = StoredTensors::open(&self.path)?;
        let finder = Finder {
            family: self.family,
            tensors: &tensors,
        };
        let stored_names = finder.find_all(&mut config)?;

        let (tokenizer_file, subwords) = self.tokenizer()?;
        if subwords.size() > config.vocab_size {
            let cause = format!("its tokenizer has {} tokens", subwords.size());
            return Err(mismatch(&self.path, &cause));
        }
        self.frame(&mut config, &subwords, prompt)?;
        config.unset_defaults();
        let imported = Imported {
            tokenizer_file,
            subwords: Arc::new(subwords),
            tensors,
            stored_names,
        };
        Ok((config, imported))
    }
}

impl Imported {
    /// Reads all weights into `values`, as `layout` lays them out.
    pub fn read_weights(&self, layout: &Layout, values: &mut [f32]) -> Result<()> {
        split(&layout.tensors, values)
            .into_par_iter()
            .try_for_each(|(tensor, values)| {
                self.tensors.read(&self.stored_names[&tensor.name], values)
            })
    }
}
