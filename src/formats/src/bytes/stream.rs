//! Streams of bytes, and ways to look at them without using them up.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The bytes of a file, at any stage of unpacking and decoding.
pub type Stream = Box<dyn Read + Send>;

/// Returns the first `length` bytes of a stream, and a stream that still starts with them.
pub fn peek(mut stream: Stream, length: usize) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    stream.by_ref().take(length as u64).read_to_end(&mut head)?;
    let whole = Cursor::new(head.clone()).chain(stream);
    Ok((head, Box::new(whole)))
}

/// The number of bytes that have been read from a stream. Its clones share the number.
#[derive(Clone, Default)]
pub struct ByteCount(Arc<AtomicU64>);

impl ByteCount {
    /// Returns a stream that adds to this count whatever is read from it.
    pub fn attach(&self, inner: impl Read + Send + 'static) -> Stream {
        let count = self.clone();
        Box::new(Counted { inner, count })
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

struct Counted<R> {
    inner: R,
    count: ByteCount,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.count.0.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}
