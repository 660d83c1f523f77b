//! A file to read, and the account of how much has been unpacked from it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use tempfile::{NamedTempFile, TempPath};

use super::compression::{Compression, ExpansionLimit};
use super::stream::{ByteCount, Stream, peek};
use crate::errors::read_error;
use crate::limits;
use crate::request::Request;

/// This many bytes are enough to recognise compression, archives and binary formats.
const HEAD_BYTES: usize = 1024;

/// A user's file, or a member of an archive that was copied out of one.
#[derive(Clone)]
pub struct Source {
    /// What messages and the `file` column call it.
    pub name: Arc<str>,
    /// Whether the user named this very file, and not only its folder, pattern or archive.
    pub is_named: bool,
    /// The caller's own number for the file, which sets the order of reading. Members inherit it.
    pub origin: usize,
    path: PathBuf,
    /// The user's file with all links resolved, followed by the names of any members. Two sources
    /// with the same real path are one file.
    pub(crate) real_path: PathBuf,
    /// Deletes the file at `path`, if that is a copy, when the last clone is dropped.
    _copy: Option<Arc<TempPath>>,
    /// The number of archives and compressions that it was copied out of.
    layers: usize,
    /// The bytes that may still be unpacked from the user's file. All its members share them.
    budget: Arc<AtomicU64>,
}

/// The content of a file, with any compression undone.
pub(super) struct Content {
    /// The first bytes of `stream`.
    pub head: Vec<u8>,
    pub stream: Stream,
    /// The number of compressions that were undone.
    pub layers: usize,
    /// How much of the file on disk has been read so far.
    pub packed_bytes: ByteCount,
}

impl Source {
    /// Describes the file at `path`, which must exist. The other arguments are the public fields.
    pub fn new(path: &Path, name: &str, is_named: bool, origin: usize) -> Result<Self> {
        let size = fs::metadata(path).reading(path)?.len();
        Ok(Self {
            name: name.into(),
            is_named,
            origin,
            path: path.to_owned(),
            // A pipe has no real path, and no other name either.
            real_path: fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()),
            _copy: None,
            layers: 0,
            budget: Arc::new(AtomicU64::new(limits::max_unpacked_bytes(size))),
        })
    }

    /// Opens the file as it is on disk.
    pub(crate) fn file(&self) -> Result<File> {
        File::open(&self.path).reading(&self.path)
    }

    /// Returns the digest of the file as it is on disk.
    pub(super) fn digest(&self) -> Result<Digest> {
        Digest::of_file(&self.path).reading(&self.path)
    }

    /// Returns the size of the file on disk.
    pub(super) fn size(&self) -> Result<u64> {
        Ok(self.file()?.metadata().reading(&self.path)?.len())
    }

    /// Opens the file, and undoes each layer of compression.
    pub(super) fn open(&self) -> Result<Content> {
        let packed_bytes = ByteCount::default();
        let mut stream = packed_bytes.attach(self.file()?);
        for layers in 0..=limits::LAYERS - self.layers {
            let (head, whole) = peek(stream, HEAD_BYTES).map_err(|cause| self.error(cause))?;
            let Some(compression) = Compression::detect(&head) else {
                return Ok(Content {
                    head,
                    stream: whole,
                    layers,
                    packed_bytes,
                });
            };
            let unpacked = compression.decompress(whole);
            stream = Box::new(ExpansionLimit {
                unpacked: unpacked.map_err(|cause| self.error(cause))?,
                name: Arc::clone(&self.name),
                packed_bytes: packed_bytes.clone(),
                unpacked_bytes: 0,
                max_bytes: self.max_content_bytes(),
            });
        }
        Err(limits::too_many_layers(&self.name))
    }

    /// A member's compression multiplies with its archive's, so the archive's budget limits it too.
    fn max_content_bytes(&self) -> u64 {
        let is_member = self.layers > 0;
        if is_member {
            self.budget.load(Relaxed)
        } else {
            u64::MAX
        }
    }

    /// Returns the first bytes of the content.
    pub(crate) fn head(&self) -> Result<Vec<u8>> {
        Ok(self.open()?.head)
    }

    /// Returns the content as an uncompressed file, for formats that are read from their end.
    pub(crate) fn seekable(&self, request: &Request) -> Result<Self> {
        let mut content = self.open()?;
        if content.layers == 0 {
            return Ok(self.clone());
        }
        self.copy_out(&mut content.stream, &self.name, content.layers, request)
    }

    /// Copies `content`, which lies `layers` deep in this file, to a temporary file.
    ///
    /// The copy's path is random, so a member's name never reaches the file system.
    pub(super) fn copy_out(
        &self,
        content: &mut dyn Read,
        name: &str,
        layers: usize,
        request: &Request,
    ) -> Result<Self> {
        let layers = self.layers + layers;
        if layers > limits::LAYERS {
            return Err(limits::too_many_layers(name));
        }
        let mut copy = NamedTempFile::new_in(request.scratch).writing(request.scratch)?;
        self.copy_within_budget(content, &mut copy, request)?;
        let copy = copy.into_temp_path();
        let member = name.strip_prefix(&*self.name).unwrap_or(name);
        Ok(Self {
            name: name.into(),
            real_path: self.real_path.join(member.trim_start_matches('/')),
            path: copy.to_path_buf(),
            _copy: Some(Arc::new(copy)),
            layers,
            ..self.clone()
        })
    }

    /// Copies `content` to `sink`, unless the budget runs out or the user interrupts.
    pub(super) fn copy_within_budget(
        &self,
        content: &mut dyn Read,
        sink: &mut dyn Write,
        request: &Request,
    ) -> Result<()> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            request.stop_if_requested()?;
            let length = content
                .read(&mut buffer)
                .map_err(|cause| self.error(cause))?;
            if length == 0 {
                return Ok(());
            }
            self.spend(length)?;
            sink.write_all(&buffer[..length]).writing(request.scratch)?;
        }
    }

    /// Takes unpacked `bytes` from the budget, and fails if it has fewer.
    pub(crate) fn spend(&self, bytes: usize) -> Result<()> {
        let subtract = |left: u64| left.checked_sub(bytes as u64);
        match self.budget.fetch_update(Relaxed, Relaxed, subtract) {
            Ok(_) => Ok(()),
            Err(_) => Err(limits::expands_too_far(&self.name)),
        }
    }

    /// Returns the same file with a copy of the remaining budget, so that a reader which unpacks it
    /// anew on each reading does not use the budget up.
    pub(crate) fn with_own_budget(&self) -> Self {
        Self {
            budget: Arc::new(AtomicU64::new(self.budget.load(Relaxed))),
            ..self.clone()
        }
    }

    /// Names this file in an error from one of its streams.
    pub(super) fn error(&self, cause: io::Error) -> Error {
        read_error(&self.name, cause)
    }
}
