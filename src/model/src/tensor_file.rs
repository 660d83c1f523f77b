//! Reads and writes a parameter buffer as a safetensors file.
//!
//! The values are streamed, so that no second copy of a model is ever in memory. A file is the
//! length of its header as a `u64`, the header in JSON, and the tensors' bytes.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use candle_core::{DType, Device};
use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use rayon::iter::{IntoParallelIterator, ParallelIterator};
use safetensors::tensor::{Dtype, Metadata, TensorInfo};

use crate::parameters::{Tensor, split};

/// The entry of the header that holds the digest of the vocabulary.
const VOCABULARY_KEY: &str = "vocabulary_sha256";
/// The size of the number that a file starts with.
const LENGTH_BYTES: u64 = 8;
const MAX_HEADER_BYTES: u64 = 100 << 20;
const WRITE_BUFFER_BYTES: usize = 1 << 20;

/// Writes the `tensors`, which lie in `values`, and records the vocabulary that they were trained with.
pub fn write(
    path: &Path,
    tensors: &[Tensor],
    values: &[f32],
    vocabulary: Option<Digest>,
) -> Result<()> {
    let mut parts = Vec::new();
    for tensor in tensors {
        parts.push(NamedValues {
            name: tensor.name.clone(),
            shape: tensor.shape.clone(),
            values: Cow::Borrowed(&values[tensor.location.range()]),
        });
    }
    let note = vocabulary.map(|digest| (VOCABULARY_KEY, digest.to_string()));
    write_named(path, &parts, note)
}

/// One tensor to be written.
pub struct NamedValues<'a> {
    pub name: String,
    pub shape: Vec<usize>,
    pub values: Cow<'a, [f32]>,
}

/// Writes any tensors, with at most one `note` in the header.
pub fn write_named(
    path: &Path,
    tensors: &[NamedValues],
    note: Option<(&str, String)>,
) -> Result<()> {
    let header = encode_header(tensors, note)?;
    let file = File::create(path).writing(path)?;
    let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
    writer.write_all(&header).writing(path)?;
    for tensor in tensors {
        let bytes = bytemuck::cast_slice(&tensor.values);
        writer.write_all(bytes).writing(path)?;
    }
    writer.flush().writing(path)
}

/// Returns all that comes before the tensors' bytes. It is padded, so that they are aligned.
fn encode_header(tensors: &[NamedValues], note: Option<(&str, String)>) -> Result<Vec<u8>> {
    let mut infos = Vec::new();
    let mut start = 0;
    for tensor in tensors {
        let end = start + size_of_val(&*tensor.values);
        let info = TensorInfo {
            dtype: Dtype::F32,
            shape: tensor.shape.clone(),
            data_offsets: (start, end),
        };
        infos.push((tensor.name.clone(), info));
        start = end;
    }
    let notes = note.map(|(key, value)| HashMap::from([(key.to_owned(), value)]));
    let metadata = Metadata::new(notes, infos).map_err(Error::failure)?;
    let mut json = serde_json::to_vec(&metadata).map_err(Error::failure)?;
    json.resize(json.len().next_multiple_of(8), b' ');
    let length = (json.len() as u64).to_le_bytes();
    Ok([&length, json.as_slice()].concat())
}

/// An open file whose header has been read.
pub struct TensorFile {
    path: PathBuf,
    file: File,
    metadata: Metadata,
    /// The offset in the file at which the tensors' bytes start.
    data_start: u64,
}

impl TensorFile {
    /// Reads the header.
    ///
    /// Every size is checked against the file's before anything is allocated for it.
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path).reading(path)?;
        let file_size = file.metadata().reading(path)?.len();
        let mut length = [0; LENGTH_BYTES as usize];
        file.read_exact(&mut length).reading(path)?;
        let header_size = u64::from_le_bytes(length);
        if header_size > MAX_HEADER_BYTES.min(file_size - LENGTH_BYTES) {
            return Err(damaged(path, "its header is longer than the file"));
        }

        let mut header = vec![0; header_size as usize];
        file.read_exact(&mut header).reading(path)?;
        let metadata: Metadata =
            serde_json::from_slice(&header).map_err(|cause| damaged(path, cause))?;
        let data_start = LENGTH_BYTES + header_size;
        if metadata.data_len() as u64 != file_size - data_start {
            return Err(damaged(
                path,
                "its size is not the one that its header states",
            ));
        }
        Ok(Self {
            path: path.to_owned(),
            file,
            metadata,
            data_start,
        })
    }

    /// Returns the digest of the vocabulary that the weights were trained with. Other tools do not
    /// record it.
    pub fn vocabulary(&self) -> Option<Digest> {
        let notes = self.metadata.metadata().as_ref()?;
        notes.get(VOCABULARY_KEY)?.parse().ok()
    }

    /// Returns the shape of the tensor `name`, if the file has it.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.metadata.info(name)?.shape)
    }

    /// Checks that the file has all the `tensors`, in f32.
    pub fn require_all(&self, tensors: &[Tensor]) -> Result<()> {
        for Tensor { name, shape, .. } in tensors {
            let cause = match self.metadata.info(name) {
                None => format!("it has no {name}"),
                Some(info) if info.dtype != Dtype::F32 => {
                    format!("{name} is {}, not F32", info.dtype)
                }
                Some(info) if info.shape != *shape => {
                    format!("{name} is {:?}, not {shape:?}", info.shape)
                }
                Some(_) => continue,
            };
            return Err(mismatch(&self.path, &cause));
        }
        Ok(())
    }

    /// Checks that the file has the `tensors` and no others.
    pub fn require_exactly(&self, tensors: &[Tensor]) -> Result<()> {
        self.require_all(tensors)?;
        let mut unmatched = self.metadata.tensors();
        for tensor in tensors {
            unmatched.remove(&tensor.name);
        }
        match unmatched.keys().min() {
            Some(extra) => Err(mismatch(
                &self.path,
                &format!("the model has no use for {extra:?}"),
            )),
            None => Ok(()),
        }
    }

    /// Reads the `tensors` into `values`, which they fill in order.
    pub fn read(&self, tensors: &[Tensor], values: &mut [f32]) -> Result<()> {
        split(tensors, values)
            .into_par_iter()
            .try_for_each(|(tensor, values)| self.read_tensor(&tensor.name, values))
    }

    /// Fills `values` with the last values of a tensor that the file is known to have. NaN or
    /// infinity among them is an error.
    pub fn read_tensor(&self, name: &str, values: &mut [f32]) -> Result<()> {
        let info = self.metadata.info(name).expect("the tensor was looked for");
        let (_, end) = info.data_offsets;
        let read = |bytes: &mut [u8]| {
            let start = self.data_start + (end - bytes.len()) as u64;
            self.file.read_exact_at(bytes, start).reading(&self.path)
        };
        let narrow_type = match info.dtype {
            Dtype::F32 => None,
            Dtype::F16 => Some(DType::F16),
            Dtype::BF16 => Some(DType::BF16),
            other => {
                let problem = format!("{}: {name} is {other}", self.path.display());
                return Err(Error::usage(problem).remedy("save the model in f32, f16 or bf16"));
            }
        };
        match narrow_type {
            None => read(bytemuck::cast_slice_mut(values))?,
            Some(dtype) => {
                let mut bytes = vec![0; dtype.size_in_bytes() * values.len()];
                read(&mut bytes)?;
                candle_core::Tensor::from_raw_buffer(&bytes, dtype, &[values.len()], &Device::Cpu)
                    .and_then(|tensor| copy_last(&tensor, values))
                    .map_err(|cause| damaged(&self.path, cause))?;
            }
        }
        require_finite(&self.path, name, values)
    }
}

/// Fills `values` with the last values of a tensor of any floating-point type.
pub fn copy_last(tensor: &candle_core::Tensor, values: &mut [f32]) -> candle_core::Result<()> {
    let all: Vec<f32> = tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?;
    values.copy_from_slice(&all[all.len() - values.len()..]);
    Ok(())
}

/// Fails if the tensor `name` of the file `path` holds NaN or infinity.
pub fn require_finite(path: &Path, name: &str, values: &[f32]) -> Result<()> {
    if all_finite(values) {
        return Ok(());
    }
    Err(damaged(path, format!("{name} holds NaN or infinity")))
}

/// Returns the error for weights that are not those which their config describes.
pub fn mismatch(path: &Path, cause: &str) -> Error {
    let problem = format!("{} does not fit its config.json: {cause}", path.display());
    Error::usage(problem).remedy("take all files of a model folder from one place")
}

/// Returns whether `values` is free of NaN and infinity. It has no early exit, so that the compiler
/// vectorises it.
pub fn all_finite(values: &[f32]) -> bool {
    values
        .iter()
        .fold(true, |all, value| all & value.is_finite())
}

/// Returns the error for a file of weights that cannot be read.
pub fn damaged(path: &Path, cause: impl Display) -> Error {
    let problem = format!("{} is damaged or cut short: {cause}", path.display());
    Error::usage(problem).remedy(
        "copy it again; if it lies in a store, `pipe verify` and then `pipe run` rebuild it",
    )
}
