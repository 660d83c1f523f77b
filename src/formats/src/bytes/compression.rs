//! Recognises and undoes compression.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use super::stream::{ByteCount, Stream};
use crate::limits;

/// A compression format that can be read.
#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Compression {
    /// Recognises a compression by the first bytes of a stream.
    pub fn detect(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // After the block size comes the first block or, if there is no content, the end.
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]
            | [b'B', b'Z', b'h', _, 0x17, b'r', b'E', ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Self::Xz),
            // The second is the skippable frame that `pzstd` starts with.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Returns the content of `packed`. Concatenated compressed files are read as one.
    pub fn decompress(self, packed: Stream) -> io::Result<Stream> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(packed)),
            Self::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(packed)),
            Self::Xz => {
                let allow_multiple_streams = true;
                Box::new(lzma_rust2::XzReader::new_mem_limit(
                    BufReader::new(packed),
                    allow_multiple_streams,
                    limits::XZ_MEMORY_KB,
                ))
            }
            Self::Zstd => Box::new(zstd::Decoder::new(packed)?),
        })
    }
}

/// A decompressed stream that fails when it has expanded too far.
///
/// It compares with the bytes read so far and not with the file's size, so that the refusal comes
/// early however large the file is.
pub struct ExpansionLimit {
    pub unpacked: Stream,
    /// The file's name, for the error.
    pub name: Arc<str>,
    pub packed_bytes: ByteCount,
    pub unpacked_bytes: u64,
    /// A limit that holds however many packed bytes have been read.
    pub max_bytes: u64,
}

impl Read for ExpansionLimit {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.unpacked.read(buffer)?;
        self.unpacked_bytes += length as u64;
        let limit = limits::max_unpacked_bytes(self.packed_bytes.get()).min(self.max_bytes);
        if self.unpacked_bytes > limit {
            return Err(io::Error::other(limits::expands_too_far(&self.name)));
        }
        Ok(length)
    }
}
