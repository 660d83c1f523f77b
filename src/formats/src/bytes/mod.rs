//! From a file on disk to its text: compression, archives and encodings.

mod archive;
mod encoding;
mod text;
mod volume;

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pipe_messages::{Error, OnPath, Result};
use tempfile::{NamedTempFile, TempPath};

pub use encoding::{Damage, XML_DAMAGE};
pub use text::{Text, TextOrigin};
pub use volume::Volume;

use crate::{Request, limits, panics};

pub type Stream = Box<dyn Read + Send>;

/// A file, or an archive's member that was copied out.
#[derive(Clone)]
pub struct Source {
    /// Stands for it in messages, and in the `file` column.
    pub name: Arc<str>,
    /// Whether the user named this very file, and not only its folder, pattern or archive.
    pub is_named: bool,
    /// The caller's own number for it, which its members inherit.
    pub origin: usize,
    path: PathBuf,
    /// Removes a copy when its last user is done.
    _copy: Option<Arc<TempPath>>,
    layers: usize,
    /// What may still be copied out of the user's file, at all depths together.
    allowance: Arc<AtomicU64>,
}

impl Source {
    pub fn new(path: &Path, name: &str, is_named: bool, origin: usize) -> Result<Self> {
        let allowance = Arc::new(allowance(fs::metadata(path).reading(path)?.len()).into());
        Ok(Self {
            name: name.into(),
            is_named,
            origin,
            path: path.to_owned(),
            _copy: None,
            layers: 0,
            allowance,
        })
    }

    /// The first bytes of the content, the content, and the layers of compression that were around it.
    fn open(&self) -> Result<(Vec<u8>, Stream, usize)> {
        self.open_counting(&Arc::default())
    }

    /// As [`Self::open`]. `consumed` counts the bytes that are read from the file itself.
    fn open_counting(&self, consumed: &Arc<AtomicU64>) -> Result<(Vec<u8>, Stream, usize)> {
        let mut stream: Stream = Box::new(Counted(self.file()?, Arc::clone(consumed)));
        for layers in 0..=limits::NESTING - self.layers {
            let (head, whole) = peek(stream, 1024).map_err(|cause| self.error(cause))?;
            let unpacked: Stream = match head[..] {
                [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
                [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]
                | [b'B', b'Z', b'h', _, 0x17, b'r', b'E', ..] => {
                    Box::new(bzip2::read::MultiBzDecoder::new(whole))
                }
                [0xfd, b'7', b'z', b'X', b'Z', ..] => {
                    Box::new(lzma_rust2::XzReader::new_mem_limit(
                        io::BufReader::new(whole),
                        true,
                        limits::XZ_MEMORY_KB,
                    ))
                }
                // `pzstd` starts with a frame to skip.
                [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                    Box::new(zstd::Decoder::new(whole).map_err(|cause| self.error(cause))?)
                }
                _ => return Ok((head, whole, layers)),
            };
            let (name, consumed) = (Arc::clone(&self.name), Arc::clone(consumed));
            stream = Box::new(Bounded {
                unpacked,
                name,
                consumed,
                produced: 0,
                most: self.most_content(),
            });
        }
        Err(limits::nested_too_often(&self.name))
    }

    /// A member's compression multiplies with its archive's, so both draw on one allowance.
    fn most_content(&self) -> u64 {
        if self.layers > 0 {
            self.allowance.load(Relaxed)
        } else {
            u64::MAX
        }
    }

    pub(crate) fn head(&self) -> Result<Vec<u8>> {
        Ok(self.open()?.0)
    }

    pub(crate) fn file(&self) -> Result<File> {
        File::open(&self.path).reading(&self.path)
    }

    /// The content as a file of its own, for formats that are read from their end.
    pub(crate) fn seekable(&self, request: &Request) -> Result<Self> {
        match self.open()? {
            (_, _, 0) => Ok(self.clone()),
            (_, mut stream, layers) => self.copy_out(&mut stream, &self.name, layers, request),
        }
    }

    /// The copy's path is random, so no member's name reaches the file system.
    fn copy_out(
        &self,
        content: &mut dyn Read,
        name: &str,
        layers: usize,
        request: &Request,
    ) -> Result<Self> {
        if self.layers + layers > limits::NESTING {
            return Err(limits::nested_too_often(name));
        }
        let mut copy = NamedTempFile::new_in(request.scratch).writing(request.scratch)?;
        self.drain(content, &mut copy, request)?;
        let copy = copy.into_temp_path();
        let (name, path, layers) = (name.into(), copy.to_path_buf(), self.layers + layers);
        Ok(Self {
            name,
            path,
            layers,
            _copy: Some(Arc::new(copy)),
            ..self.clone()
        })
    }

    fn drain(
        &self,
        content: &mut dyn Read,
        sink: &mut dyn io::Write,
        request: &Request,
    ) -> Result<()> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            request.stop_if_requested()?;
            let read = content
                .read(&mut buffer)
                .map_err(|cause| self.error(cause))?;
            if read == 0 {
                return Ok(());
            }
            self.spend(read)?;
            sink.write_all(&buffer[..read]).writing(request.scratch)?;
        }
    }

    pub(crate) fn spend(&self, bytes: usize) -> Result<()> {
        let left = self
            .allowance
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes as u64));
        left.map(drop)
            .map_err(|_| limits::expands_too_far(&self.name))
    }

    /// The same file with an allowance of its own, as large as what is left, for a reader that unpacks it each time.
    pub(crate) fn for_one_reading(&self) -> Self {
        Self {
            allowance: Arc::new(self.allowance.load(Relaxed).into()),
            ..self.clone()
        }
    }

    fn error(&self, cause: io::Error) -> Error {
        read_error(&self.name, cause)
    }
}

/// Tells the system's failures and our own refusals from a decoder's complaints.
pub fn read_error(file: &str, cause: io::Error) -> Error {
    match cause
        .get_ref()
        .and_then(|inner| inner.downcast_ref::<Error>())
    {
        Some(refusal) => refusal.clone(),
        None if cause.raw_os_error().is_some() => {
            Err::<(), _>(cause).reading(Path::new(file)).unwrap_err()
        }
        None => panics::damaged(file, cause),
    }
}

fn allowance(packed: u64) -> u64 {
    packed
        .saturating_mul(limits::EXPANSION)
        .saturating_add(limits::EXPANSION_GRACE)
}

/// The first bytes of a stream, and all of it.
fn peek(mut stream: Stream, bytes: usize) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    (&mut stream).take(bytes as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

struct Counted(File, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        self.1.fetch_add(read as u64, Relaxed);
        Ok(read)
    }
}

/// Measures against what has been consumed so far, so that a refusal comes early however large the file.
struct Bounded {
    unpacked: Stream,
    name: Arc<str>,
    consumed: Arc<AtomicU64>,
    produced: u64,
    most: u64,
}

impl Read for Bounded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.unpacked.read(buffer)?;
        self.produced += read as u64;
        if self.produced > allowance(self.consumed.load(Relaxed)).min(self.most) {
            return Err(io::Error::other(limits::expands_too_far(&self.name)));
        }
        Ok(read)
    }
}
