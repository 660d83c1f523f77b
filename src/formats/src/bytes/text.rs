use std::io::{self, BufReader, Read};
use std::sync::{Arc, OnceLock};

use encoding_rs::{Encoding, WINDOWS_1252};
use pipe_messages::{Error, Result};

use super::encoding::{Damage, Decoded};
use super::{Source, Stream, peek};
use crate::{Lines, Request};

/// How much of a text its format is told by.
const HEAD: usize = 256 << 10;

/// A file's content as UTF-8, with LF or CRLF line ends.
pub struct Text {
    /// Its beginning without a BOM, in whole lines if there are any.
    pub head: String,
    pub reader: BufReader<Stream>,
    pub origin: TextOrigin,
}

/// Outlives the reader, since the encoding may be known only at the end.
pub struct TextOrigin {
    pub name: Arc<str>,
    encoding: Arc<OnceLock<&'static Encoding>>,
}

impl Source {
    pub(crate) fn text(&self, stated: Option<&'static Encoding>, damage: Damage) -> Result<Text> {
        let (head, stream, _) = self.open()?;
        if head.starts_with(&[0xff, 0xfe, 0, 0]) || head.starts_with(&[0, 0, 0xfe, 0xff]) {
            return Err(Error::usage(format!("{} is UTF-32", self.name)).remedy("save it as UTF-8"));
        }
        let decoded = Decoded::new(stream, &head, &self.name, stated, damage);
        let origin = TextOrigin {
            name: Arc::clone(&self.name),
            encoding: Arc::clone(&decoded.chosen),
        };
        let (mut head, mut stream) =
            peek(Box::new(decoded), HEAD).map_err(|cause| self.error(cause))?;
        if !head.contains(&b'\n') && head.iter().filter(|byte| **byte == b'\r').count() >= 2 {
            to_line_feeds(&mut head);
            stream = Box::new(ClassicMac(stream));
        }
        if head.len() == HEAD {
            head.truncate(memchr::memrchr(b'\n', &head).map_or(HEAD, |last| last + 1));
        }
        let head = String::from_utf8_lossy(&head)
            .trim_start_matches('\u{feff}')
            .to_owned();
        Ok(Text {
            head,
            reader: BufReader::with_capacity(1 << 16, stream),
            origin,
        })
    }
}

impl Text {
    pub fn lines(self) -> (Lines<BufReader<Stream>>, TextOrigin) {
        (Lines::new(self.reader, &self.origin.name), self.origin)
    }
}

impl TextOrigin {
    /// Other single-byte encodings look just like Windows-1252, so that guess is never silent.
    pub fn report_guess(&self, request: &Request) {
        if self.encoding.get() == Some(&WINDOWS_1252) && request.hints.encoding.is_none() {
            let name = &self.name;
            request.progress.note(&format!(
                "{name} was read as Windows-1252; if that is wrong, set `encoding`"
            ));
        }
    }
}

/// Lines that end in CR alone.
struct ClassicMac(Stream);

impl Read for ClassicMac {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .inspect(|read| to_line_feeds(&mut buffer[..*read]))
    }
}

fn to_line_feeds(bytes: &mut [u8]) {
    bytes
        .iter_mut()
        .filter(|byte| **byte == b'\r')
        .for_each(|byte| *byte = b'\n');
}
