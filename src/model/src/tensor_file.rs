//! Reads and writes a parameter buffer as a safetensors file.
//!
//! The values are streamed, so that no second copy of a model is ever in memory. A file is the
//! length of its header as a `u64`, the header in JSON, and the tensors' bytes.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use rayon::iter::{IntoParallelIterator, ParallelIterator};
use safetensors::tensor::{Dtype, Metadata, TensorInfo};

use crate::layout::Layout;

/// The entry of the header that holds the digest of the vocabulary.
const VOCABULARY_KEY: &str = "vocabulary_sha256";
/// The size of the number that a file starts with.
const LENGTH_BYTES: u64 = 8;
const MAX_HEADER_BYTES: u64 = 100 << 20;

/// Writes `values`, which are laid out as `layout` says, and records the vocabulary that they were
/// trained with.
pub fn write(
    path: &Path,
    layout: &Layout,
    values: &[f32],
    vocabulary: Option<Digest>,
) -> Result<()> {
    let header = encode_header(layout, vocabulary)?;
    let mut file = File::create(path).writing(path)?;
    file.write_all(&header).writing(path)?;
    file.write_all(bytemuck::cast_slice(values)).writing(path)
}

/// Returns all that comes before the tensors' bytes. It is padded, so that they are aligned.
fn encode_header(layout: &Layout, vocabulary: Option<Digest>) -> Result<Vec<u8>> {
    let mut tensors = Vec::new();
    for tensor in &layout.tensors {
        let range = tensor.location.range();
        let info = TensorInfo {
            dtype: Dtype::F32,
            shape: tensor.shape.clone(),
            data_offsets: (size_of::<f32>() * range.start, size_of::<f32>() * range.end),
        };
        tensors.push((tensor.name.clone(), info));
    }
    let notes =
        vocabulary.map(|digest| HashMap::from([(VOCABULARY_KEY.to_owned(), digest.to_string())]));
    let metadata = Metadata::new(notes, tensors).map_err(Error::failure)?;
    let mut json = serde_json::to_vec(&metadata).map_err(Error::failure)?;
    json.resize(json.len().next_multiple_of(8), b' ');
    let length = (json.len() as u64).to_le_bytes();
    Ok([&length, json.as_slice()].concat())
}

/// An open file that is known to hold exactly the tensors of a layout.
pub struct TensorFile {
    path: PathBuf,
    file: File,
    metadata: Metadata,
    /// The offset in the file at which the tensors' bytes start.
    data_start: u64,
}

impl TensorFile {
    /// Reads the header, and checks it against `layout`.
    ///
    /// Every size is checked against the file's before anything is allocated for it.
    pub fn open(path: &Path, layout: &Layout) -> Result<Self> {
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
        if let Some(cause) = layout_mismatch(&metadata, layout) {
            let problem = format!("{} does not fit its config.json: {cause}", path.display());
            return Err(Error::usage(problem)
                .remedy("take all three files of a model folder from one place"));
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

    /// Reads all tensors into `values`, as `layout` lays them out. NaN or infinity in a tensor is
    /// an error.
    pub fn read(&self, layout: &Layout, values: &mut [f32]) -> Result<()> {
        layout
            .split(values)
            .into_par_iter()
            .try_for_each(|(tensor, values)| self.read_tensor(&tensor.name, values))
    }

    fn read_tensor(&self, name: &str, values: &mut [f32]) -> Result<()> {
        let info = self.metadata.info(name).expect("`open` checked the layout");
        let (start, _) = info.data_offsets;
        let bytes = bytemuck::cast_slice_mut(values);
        self.file
            .read_exact_at(bytes, self.data_start + start as u64)
            .reading(&self.path)?;
        if !all_finite(values) {
            return Err(damaged(&self.path, format!("{name} holds NaN or infinity")));
        }
        Ok(())
    }
}

/// Describes the first difference between a file's tensors and those of `layout`, if there is one.
fn layout_mismatch(metadata: &Metadata, layout: &Layout) -> Option<String> {
    let mut unmatched = metadata.tensors();
    for tensor in &layout.tensors {
        let name = &tensor.name;
        let Some(info) = unmatched.remove(name) else {
            return Some(format!("it has no {name}"));
        };
        if info.dtype != Dtype::F32 {
            return Some(format!("{name} is {}, not F32", info.dtype));
        }
        if info.shape != tensor.shape {
            return Some(format!(
                "{name} is {:?}, not {:?}",
                info.shape, tensor.shape
            ));
        }
    }
    let extra = unmatched.keys().min()?;
    Some(format!("the model has no use for {extra:?}"))
}

/// Returns whether `values` is free of NaN and infinity. It has no early exit, so that the compiler
/// vectorises it.
pub fn all_finite(values: &[f32]) -> bool {
    values
        .iter()
        .fold(true, |all, value| all & value.is_finite())
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    let problem = format!("{} is damaged or cut short: {cause}", path.display());
    Error::usage(problem).remedy(
        "copy it again; if it lies in a store, `pipe verify` and then `pipe run` rebuild it",
    )
}
