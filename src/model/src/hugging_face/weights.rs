//! Finds and reads the tensors of a Hugging Face folder, in one file or in shards.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use candle_core::pickle::PthTensors;
use pipe_messages::{Error, Result, catch_panic};
use serde::Deserialize;

use crate::config::{damaged, read_json};
use crate::tensor_file::{self, TensorFile};

/// The names of a whole model's file, best first. Shards are listed in `NAME.index.json`.
pub const WEIGHT_FILES: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];

/// The file that says which shard has each tensor.
#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

/// Returns the name of the file that lists the shards of the weights `name`.
pub fn index_name(name: &str) -> String {
    format!("{name}.index.json")
}

/// Returns the names of the shards that an index lists.
pub fn shard_names(index_path: &Path) -> Result<Vec<String>> {
    let index: Index = read_json(index_path)?;
    let names: BTreeSet<String> = index.weight_map.into_values().collect();
    for name in &names {
        // A step's key holds only such files, and none may lie outside the folder.
        let is_shard = name.contains("-of-")
            && !name.starts_with('.')
            && !name.contains('/')
            && (name.ends_with(".safetensors") || name.ends_with(".bin"));
        if !is_shard {
            return Err(damaged(
                index_path,
                format!("{name:?} is not the name of a shard"),
            ));
        }
    }
    Ok(names.into_iter().collect())
}

/// All tensors of a folder.
pub struct StoredTensors {
    /// The one file, or the index of the shards.
    pub path: PathBuf,
    shards: Vec<Shard>,
}

enum Shard {
    Safetensors(TensorFile),
    /// A file of PyTorch's. Its reader only interprets the pickle, and so runs no code from it.
    Pickle(PathBuf, PthTensors),
}

impl StoredTensors {
    /// Reads the headers of the folder's files of weights.
    pub fn open(folder: &Path) -> Result<Self> {
        for name in WEIGHT_FILES {
            let path = folder.join(name);
            if path.is_file() {
                let shards = vec![Shard::open(&path)?];
                return Ok(Self { path, shards });
            }
            let path = folder.join(index_name(name));
            if path.is_file() {
                let mut shards = Vec::new();
                for name in shard_names(&path)? {
                    shards.push(Shard::open(&folder.join(name))?);
                }
                return Ok(Self { path, shards });
            }
        }
        let names = WEIGHT_FILES.join(" or ");
        let problem = format!("{} has no {names}", folder.display());
        Err(Error::usage(problem).remedy("download the model's weights into it"))
    }

    /// Returns the name under which a tensor is stored. A model that was saved without its output
    /// layer lacks the prefix `model.`.
    pub fn find<'a>(&self, name: &'a str) -> Option<&'a str> {
        let spellings = [name, name.trim_start_matches("model.")];
        spellings
            .into_iter()
            .find(|name| self.shape(name).is_some())
    }

    /// Returns the shape of a tensor, if it is stored.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.shards.iter().find_map(|shard| shard.shape(name))
    }

    /// Fills `values` with the last values of a tensor that is known to be stored.
    pub fn read(&self, name: &str, values: &mut [f32]) -> Result<()> {
        let shard = self.shards.iter().find(|shard| shard.shape(name).is_some());
        match shard.expect("the tensor was looked for") {
            Shard::Safetensors(file) => file.read_tensor(name, values),
            Shard::Pickle(path, tensors) => {
                let read = || match tensors.get(name)? {
                    Some(tensor) => tensor_file::copy_last(&tensor, values),
                    None => unreachable!("the tensor was looked for"),
                };
                call_reader(read).map_err(|cause| tensor_file::damaged(path, cause))?;
                tensor_file::require_finite(path, name, values)
            }
        }
    }
}

impl Shard {
    fn open(path: &Path) -> Result<Self> {
        if path
            .extension()
            .is_some_and(|extension| extension == "safetensors")
        {
            return Ok(Self::Safetensors(TensorFile::open(path)?));
        }
        match call_reader(|| PthTensors::new(path, None)) {
            Ok(tensors) => Ok(Self::Pickle(path.to_owned(), tensors)),
            Err(cause) => {
                let problem = format!("cannot read {}: {cause}", path.display());
                let remedy = "copy it again; if PyTorch 1.5 or older wrote it, load it with \
                              `transformers` and call `save_pretrained`";
                Err(Error::usage(problem).remedy(remedy))
            }
        }
    }

    fn shape(&self, name: &str) -> Option<&[usize]> {
        match self {
            Self::Safetensors(file) => file.shape(name),
            Self::Pickle(_, tensors) => Some(tensors.tensor_infos().get(name)?.layout.dims()),
        }
    }
}

/// The reader of pickles panics on some damaged files.
fn call_reader<T>(call: impl FnOnce() -> candle_core::Result<T>) -> Result<T, String> {
    catch_panic(call)?.map_err(|cause| cause.to_string())
}
