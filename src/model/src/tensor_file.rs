//! A flat vector as a safetensors file. It is streamed, so that no second copy of a model is ever in memory.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use rayon::prelude::*;
use safetensors::tensor::{Dtype, Metadata, TensorInfo};

use crate::layout::Layout;

const VOCABULARY: &str = "vocabulary_sha256";
const LONGEST_HEADER: u64 = 100 << 20;

pub fn write(
    path: &Path,
    layout: &Layout,
    values: &[f32],
    vocabulary: Option<Digest>,
) -> Result<()> {
    let tensors = layout.tensors.iter().map(|tensor| {
        let data_offsets = (4 * tensor.slot.offset, 4 * tensor.slot.range().end);
        (
            tensor.name.clone(),
            TensorInfo {
                dtype: Dtype::F32,
                shape: tensor.shape.clone(),
                data_offsets,
            },
        )
    });
    let notes =
        vocabulary.map(|digest| HashMap::from([(VOCABULARY.to_owned(), digest.to_string())]));
    let metadata = Metadata::new(notes, tensors.collect()).map_err(Error::failure)?;
    let mut header = serde_json::to_vec(&metadata).map_err(Error::failure)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let mut file = File::create(path).writing(path)?;
    file.write_all(&[&(header.len() as u64).to_le_bytes(), header.as_slice()].concat())
        .writing(path)?;
    file.write_all(bytemuck::cast_slice(values)).writing(path)
}

/// An open file that is known to hold exactly the tensors of a layout.
pub struct TensorFile {
    path: PathBuf,
    file: File,
    metadata: Metadata,
    data_start: u64,
}

impl TensorFile {
    /// Every size is checked against the file's before anything is allocated for it.
    pub fn open(path: &Path, layout: &Layout) -> Result<Self> {
        let mut file = File::open(path).reading(path)?;
        let size = file.metadata().reading(path)?.len();
        let mut length = [0; 8];
        file.read_exact(&mut length).reading(path)?;
        let length = u64::from_le_bytes(length);
        if length > LONGEST_HEADER.min(size - 8) {
            return Err(damaged(path, "its header is longer than the file"));
        }
        let mut header = vec![0; length as usize];
        file.read_exact(&mut header).reading(path)?;
        let metadata: Metadata =
            serde_json::from_slice(&header).map_err(|cause| damaged(path, cause))?;
        if metadata.data_len() as u64 != size - 8 - length {
            return Err(damaged(
                path,
                "its size is not the one that its header states",
            ));
        }
        let this = Self {
            path: path.to_owned(),
            file,
            metadata,
            data_start: 8 + length,
        };
        this.match_layout(layout).map_err(|cause| {
            Error::usage(format!(
                "{} does not fit its config.json: {cause}",
                path.display()
            ))
            .remedy("take all three files of a model folder from one place")
        })?;
        Ok(this)
    }

    fn match_layout(&self, layout: &Layout) -> Result<(), String> {
        let mut found = self.metadata.tensors();
        for tensor in &layout.tensors {
            let (name, shape) = (&tensor.name, &tensor.shape);
            match found.remove(name) {
                None => return Err(format!("it has no {name}")),
                Some(info) if info.dtype != Dtype::F32 => {
                    return Err(format!("{name} is {}, not F32", info.dtype));
                }
                Some(info) if info.shape != *shape => {
                    return Err(format!("{name} is {:?}, not {shape:?}", info.shape));
                }
                Some(_) => {}
            }
        }
        found.keys().min().map_or(Ok(()), |extra| {
            Err(format!("the model has no use for {extra:?}"))
        })
    }

    /// The vocabulary that the weights were trained with. Other tools do not record it.
    pub fn vocabulary(&self) -> Option<Digest> {
        self.metadata
            .metadata()
            .as_ref()?
            .get(VOCABULARY)?
            .parse()
            .ok()
    }

    pub fn read(&self, layout: &Layout, values: &mut [f32]) -> Result<()> {
        layout
            .split(values)
            .into_par_iter()
            .try_for_each(|(tensor, values)| {
                let start = self
                    .metadata
                    .info(&tensor.name)
                    .expect("the layout was matched")
                    .data_offsets
                    .0;
                let bytes = bytemuck::cast_slice_mut(values);
                self.file
                    .read_exact_at(bytes, self.data_start + start as u64)
                    .reading(&self.path)?;
                match all_finite(values) {
                    true => Ok(()),
                    false => Err(damaged(
                        &self.path,
                        format!("{} holds NaN or infinity", tensor.name),
                    )),
                }
            })
    }
}

/// With no early exit, it runs in vector lanes.
pub fn all_finite(values: &[f32]) -> bool {
    values
        .iter()
        .fold(true, |all, value| all & value.is_finite())
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::usage(format!(
        "{} is damaged or cut short: {cause}",
        path.display()
    ))
    .remedy("copy it again; if it lies in a store, `pipe verify` and then `pipe run` rebuild it")
}
