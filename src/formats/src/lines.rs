use std::io::{BufRead, Read};

use pipe_messages::{Error, Result};

use crate::bytes::read_error;
use crate::limits::LINE_BYTES;

pub struct Line {
    /// Counted from 1.
    pub number: u64,
    pub text: String,
    /// False if bytes that are not UTF-8 were replaced.
    pub intact: bool,
}

impl Line {
    /// The text, where a damaged line cannot be left out.
    pub fn into_intact(self, file: &str) -> Result<String> {
        if self.intact {
            return Ok(self.text);
        }
        Err(not_utf8(file, self.number))
    }
}

pub fn not_utf8(file: &str, line: u64) -> Error {
    Error::usage(format!("{file}:{line}: this line is not UTF-8")).remedy(
        "mend the line, or save the file as UTF-8; a set of a corpus can also name its `encoding`",
    )
}

/// Splits at LF alone: real corpora have bare CRs, U+0085 and U+2028 inside sentences.
pub struct Lines<R> {
    reader: R,
    name: String,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R, name: &str) -> Self {
        Self {
            reader,
            name: name.to_owned(),
            number: 0,
        }
    }

    fn read(&mut self) -> Result<Option<Line>> {
        let mut bytes = Vec::new();
        let read = (&mut self.reader)
            .take(LINE_BYTES)
            .read_until(b'\n', &mut bytes);
        read.map_err(|cause| read_error(&self.name, cause))?;
        self.number += 1;
        if bytes.len() as u64 == LINE_BYTES {
            return Err(Error::usage(format!(
                "{}:{}: this line is over 64 MB long",
                self.name, self.number
            ))
            .remedy("give one sentence a line, with LF or CRLF line ends"));
        }
        if self.number == 1 {
            self.refuse_other_content(&bytes)?;
            if bytes.starts_with("\u{feff}".as_bytes()) {
                bytes.drain(..3);
            }
        }
        if bytes.is_empty() {
            return Ok(None);
        }
        bytes.pop_if(|last| *last == b'\n');
        bytes.pop_if(|last| *last == b'\r');
        let (text, intact) = match String::from_utf8(bytes) {
            Ok(text) => (text, true),
            Err(damaged) => (
                String::from_utf8_lossy(damaged.as_bytes()).into_owned(),
                false,
            ),
        };
        Ok(Some(Line {
            number: self.number,
            text,
            intact,
        }))
    }

    /// For standard input, which nothing unpacks or decodes.
    fn refuse_other_content(&self, first_line: &[u8]) -> Result<()> {
        let (found, remedy) = match first_line {
            [0xff, 0xfe, ..]
            | [0xfe, 0xff, ..]
            | [1..=255, 0, 1..=255, 0, ..]
            | [0, 1..=255, 0, 1..=255, ..] => ("UTF-16", "save it as UTF-8"),
            [b'P', b'K', 3, 4, ..] => ("a zip archive", "unpack it first"),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
                ("compressed with bzip2", "unpack it first")
            }
            [0xfd, b'7', b'z', b'X', b'Z', ..] => ("compressed with xz", "unpack it first"),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => ("compressed with zstd", "unpack it first"),
            [b'P', b'A', b'R', b'1', 0x15, ..] => {
                ("a Parquet table", "give plain text, one sentence a line")
            }
            [.., last]
                if *last != b'\n'
                    && first_line
                        .iter()
                        .filter(|byte| **byte == b'\r')
                        .nth(1)
                        .is_some() =>
            {
                (
                    "a file whose lines end in CR alone",
                    "save it with LF or CRLF line ends",
                )
            }
            _ => return Ok(()),
        };
        Err(Error::usage(format!("{} is {found}", self.name)).remedy(remedy))
    }
}

impl<R: BufRead> Iterator for Lines<R> {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Result<Line>> {
        self.read().transpose()
    }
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
