//! Opens a file as text.

use std::io::{self, BufReader, Read};
use std::sync::{Arc, OnceLock};

use encoding_rs::{Encoding, WINDOWS_1252};
use pipe_messages::{Error, Result};

use super::decoder::{DamageMarker, Utf8Stream};
use super::encoding::is_utf32;
use super::source::Source;
use super::stream::{Stream, peek};
use crate::lines::{Lines, has_cr_line_ends};
use crate::request::Request;

/// A text's format is told by this many bytes from its start.
const HEAD_BYTES: usize = 256 << 10;

/// A file's content as UTF-8, with LF or CRLF line ends.
pub struct Text {
    /// The start of the text without a BOM, in whole lines if there are any.
    pub head: String,
    /// All of the text, from its start.
    pub reader: BufReader<Stream>,
    pub origin: TextOrigin,
}

/// The name and the encoding of a text's file.
///
/// It outlives the reader, since the encoding may be known only when all has been read.
pub struct TextOrigin {
    pub name: Arc<str>,
    encoding: Arc<OnceLock<&'static Encoding>>,
}

impl Source {
    /// Opens the file as text. Bytes that cannot be decoded are left as invalid UTF-8.
    pub(crate) fn text(&self, request: &Request) -> Result<Text> {
        self.text_in(request.hints.encoding(), DamageMarker::InvalidByte)
    }

    /// Opens the file as text in the `stated` encoding, unless it is plainly Unicode.
    pub(crate) fn text_in(
        &self,
        stated: Option<&'static Encoding>,
        marker: DamageMarker,
    ) -> Result<Text> {
        let content = self.open()?;
        if is_utf32(&content.head) {
            return Err(Error::usage(format!("{} is UTF-32", self.name)).remedy("save it as UTF-8"));
        }
        let utf8 = Utf8Stream::new(content.stream, &content.head, &self.name, stated, marker);
        let origin = TextOrigin {
            name: Arc::clone(&self.name),
            encoding: Arc::clone(&utf8.chosen),
        };

        let (mut head, mut stream) =
            peek(Box::new(utf8), HEAD_BYTES).map_err(|cause| self.error(cause))?;
        if has_cr_line_ends(&head) {
            replace_cr_with_lf(&mut head);
            stream = Box::new(CrToLf(stream));
        }
        if head.len() == HEAD_BYTES
            && let Some(last_line_end) = memchr::memrchr(b'\n', &head)
        {
            head.truncate(last_line_end + 1);
        }
        let head = String::from_utf8_lossy(&head);
        Ok(Text {
            head: head.trim_start_matches('\u{feff}').to_owned(),
            reader: BufReader::with_capacity(1 << 16, stream),
            origin,
        })
    }
}

impl Text {
    /// Returns the text's lines, and its origin for use after they are read.
    pub fn into_lines(self) -> (Lines<BufReader<Stream>>, TextOrigin) {
        (Lines::new(self.reader, &self.origin.name), self.origin)
    }
}

impl TextOrigin {
    /// Tells the user if the file was taken for Windows-1252, which other code pages look just
    /// like.
    pub fn report_guessed_encoding(&self, request: &Request) {
        if self.encoding.get() == Some(&WINDOWS_1252) && request.hints.encoding.is_none() {
            let name = &self.name;
            let note = format!("{name} was read as Windows-1252; if that is wrong, set `encoding`");
            request.progress.note(&note);
        }
    }
}

/// Converts line ends of CR alone, which Excel's "CSV (Macintosh)" has.
struct CrToLf(Stream);

impl Read for CrToLf {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        replace_cr_with_lf(&mut buffer[..length]);
        Ok(length)
    }
}

fn replace_cr_with_lf(bytes: &mut [u8]) {
    for byte in bytes {
        if *byte == b'\r' {
            *byte = b'\n';
        }
    }
}
