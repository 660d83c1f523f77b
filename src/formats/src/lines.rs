//! Splits a stream of UTF-8 into numbered lines.

use std::io::{BufRead, Read};

use pipe_messages::{Error, Result};

use crate::errors::{not_utf8, read_error};
use crate::limits;

const UTF8_BOM: &[u8] = "\u{feff}".as_bytes();

/// A line of text, without its line end.
pub struct Line {
    /// Lines are numbered from 1.
    pub number: u64,
    pub text: String,
    /// This is false if bytes that are not UTF-8 were replaced with U+FFFD.
    pub intact: bool,
}

impl Line {
    /// Returns the text, or an error that names `file` if the line is not intact.
    pub fn into_intact(self, file: &str) -> Result<String> {
        if !self.intact {
            return Err(not_utf8(file, self.number));
        }
        Ok(self.text)
    }

    /// Adds the line that follows this one, for a record that spans several.
    pub(crate) fn append(&mut self, next: &Line) {
        self.text.push('\n');
        self.text.push_str(&next.text);
        self.intact &= next.intact;
    }
}

/// An iterator over the lines of a stream.
///
/// Only LF and CRLF end a line, since real corpora have bare CRs, U+0085 and U+2028 in sentences.
pub struct Lines<R> {
    reader: R,
    name: String,
    /// The number of the last line that was read.
    number: u64,
}

impl<R: BufRead> Lines<R> {
    /// Starts at the beginning of `reader`, which errors will call `name`.
    pub fn new(reader: R, name: &str) -> Self {
        Self {
            reader,
            name: name.to_owned(),
            number: 0,
        }
    }

    fn read(&mut self) -> Result<Option<Line>> {
        let mut bytes = Vec::new();
        let mut limited = self.reader.by_ref().take(limits::LINE_BYTES);
        limited
            .read_until(b'\n', &mut bytes)
            .map_err(|cause| read_error(&self.name, cause))?;
        self.number += 1;
        if bytes.len() as u64 == limits::LINE_BYTES {
            return Err(limits::line_too_long(&self.name, self.number));
        }
        if self.number == 1 {
            self.check_is_plain_text(&bytes)?;
            if bytes.starts_with(UTF8_BOM) {
                bytes.drain(..UTF8_BOM.len());
            }
        }
        if bytes.is_empty() {
            return Ok(None);
        }
        bytes.pop_if(|last| *last == b'\n');
        bytes.pop_if(|last| *last == b'\r');

        let decoded = String::from_utf8(bytes);
        let intact = decoded.is_ok();
        let text = match decoded {
            Ok(text) => text,
            Err(damaged) => String::from_utf8_lossy(damaged.as_bytes()).into_owned(),
        };
        Ok(Some(Line {
            number: self.number,
            text,
            intact,
        }))
    }

    /// Refuses other content by its first line. Standard input needs this, as it is neither
    /// unpacked nor decoded on its way here.
    fn check_is_plain_text(&self, first_line: &[u8]) -> Result<()> {
        let refuse = |content: &str, remedy: &str| {
            Err(Error::usage(format!("{} is {content}", self.name)).remedy(remedy))
        };
        match first_line {
            [0xff, 0xfe, ..]
            | [0xfe, 0xff, ..]
            | [1..=255, 0, 1..=255, 0, ..]
            | [0, 1..=255, 0, 1..=255, ..] => refuse("UTF-16", "save it as UTF-8"),
            [b'P', b'K', 3, 4, ..] => refuse("a zip archive", "unpack it first"),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
                refuse("compressed with bzip2", "unpack it first")
            }
            [0xfd, b'7', b'z', b'X', b'Z', ..] => refuse("compressed with xz", "unpack it first"),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => refuse("compressed with zstd", "unpack it first"),
            [b'P', b'A', b'R', b'1', 0x15, ..] => {
                refuse("a Parquet table", "give plain text, one sentence a line")
            }
            _ if has_cr_line_ends(first_line) => refuse(
                "a file whose lines end in CR alone",
                "save it with LF or CRLF line ends",
            ),
            _ => Ok(()),
        }
    }
}

impl<R: BufRead> Iterator for Lines<R> {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Result<Line>> {
        self.read().transpose()
    }
}

/// Returns whether the start of a file has several CRs and no LF.
pub fn has_cr_line_ends(head: &[u8]) -> bool {
    !head.contains(&b'\n') && memchr::memchr_iter(b'\r', head).count() >= 2
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(bytes: &[u8]) -> Result<Vec<String>> {
        Lines::new(bytes, "file")
            .map(|line| line?.into_intact("file"))
            .collect()
    }

    #[test]
    fn only_a_line_feed_ends_a_line() {
        let lines = split("\u{feff}a\rb\r\nc\u{2028}d\u{85}e\x0c\n\nlast".as_bytes()).unwrap();
        assert_eq!(lines, ["a\rb", "c\u{2028}d\u{85}e\x0c", "", "last"]);
        assert!(split("\u{feff}".as_bytes()).unwrap().is_empty());
    }

    #[test]
    fn other_encodings_are_named() {
        assert_eq!(
            split(b"\xff\xfea\0\n\0").unwrap_err().message,
            "file is UTF-16"
        );
        assert_eq!(split(b"a\0b\0\n\0").unwrap_err().message, "file is UTF-16");
        assert!(split(b"a\rb\rc").unwrap_err().message.contains("CR alone"));
        assert_eq!(
            split(b"fine\nGr\xfc\xdfe\n").unwrap_err().message,
            "file:2: this line is not UTF-8"
        );
    }
}
