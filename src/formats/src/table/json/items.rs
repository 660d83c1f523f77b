//! Finds the text of each record in a JSON file.
//!
//! In JSON Lines a record is a line. Elsewhere it ends where its brackets balance. `serde_json`
//! could find that end too, but cannot go on after a syntax error, so an array from Python's
//! `json.dump` with one NaN, or a hand-edited one with a surplus comma, would lose every later row.

use std::io::BufRead;
use std::vec;

use pipe_messages::{Error, Result};

use super::item::Item;
use crate::errors::read_error;
use crate::limits;
use crate::request::Request;

/// Returns whether a text starts like an object, a list of objects or a list of lists.
pub fn is_json(head: &str) -> bool {
    let text = content_lines(head).flat_map(str::chars);
    let start: String = text.filter(|c| !c.is_whitespace()).take(4).collect();
    let known_starts = ["{\"", "[{\"", "[[\"", "[[{\"", "[{}", "{}"];
    known_starts.iter().any(|known| start.starts_with(known))
        || start == "[]"
        || content_lines(head).next().is_some_and(is_pair_of_strings)
}

/// Returns the lines that are not blank, after any comments at the start.
fn content_lines(head: &str) -> impl Iterator<Item = &str> {
    let lines = head.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.skip_while(|line| is_comment(line.as_bytes()))
}

/// A file that was typed may have `//` comments, and one copied from Markdown has its fences.
fn is_comment(line: &[u8]) -> bool {
    line.starts_with(b"//") || line.starts_with(b"```")
}

fn is_pair_of_strings(line: &str) -> bool {
    serde_json::from_str::<[String; 2]>(line).is_ok()
}

/// How a file arranges its records.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    /// Each line is a record.
    Lines,
    /// Records of several lines follow each other, as `jq` writes them.
    Concatenated,
    /// The records are in an array, which is not open at this point of the file.
    OutsideArray,
    InsideArray,
}

impl Layout {
    fn guess(head: &str) -> Self {
        let first_line = content_lines(head).next().unwrap_or_default();
        let is_whole_record =
            |line: &str| line.starts_with(['{', '[']) && line.ends_with(['}', ']']);
        if first_line.starts_with('[') && !is_pair_of_strings(first_line) {
            Self::OutsideArray
        } else if content_lines(head).take(2).any(is_whole_record) {
            Self::Lines
        } else {
            Self::Concatenated
        }
    }
}

/// Counts the open brackets in JSON text, other than those in strings.
#[derive(Default)]
struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    fn advance(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = self.is_in_string,
            b'"' => self.is_in_string = !self.is_in_string,
            b'{' | b'[' if !self.is_in_string => self.depth += 1,
            b'}' | b']' if !self.is_in_string => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }

    fn is_balanced(&self) -> bool {
        self.depth == 0 && !self.is_in_string
    }
}

/// An iterator over the records of a JSON file.
pub struct Items<'a, R> {
    reader: R,
    file: &'a str,
    request: &'a Request<'a>,
    layout: Layout,
    /// The items of the last record that have yet to be given.
    pending: vec::IntoIter<Item>,
    /// The line that the next byte is on.
    line: u64,
}

impl<'a, R: BufRead> Items<'a, R> {
    /// Starts at the beginning of `reader`, whose text begins with `head`.
    pub fn new(reader: R, head: &str, file: &'a str, request: &'a Request<'a>) -> Self {
        Self {
            reader,
            file,
            request,
            layout: Layout::guess(head),
            pending: Vec::new().into_iter(),
            line: 1,
        }
    }

    fn read(&mut self) -> Result<Option<Item>> {
        if let Some(item) = self.pending.next() {
            return Ok(Some(item));
        }
        let previous_end = self.line;
        while self.skip_separators()? {
            let line = self.line;
            let text = self.read_record()?;
            if !is_comment(&text) {
                self.pending = Item::parse(&text, line, self.request).into_iter();
                return Ok(self.pending.next());
            }
        }
        if self.layout == Layout::InsideArray {
            return Err(self.never_ends(previous_end));
        }
        Ok(None)
    }

    /// Skips spaces, commas, BOMs and the array's own brackets. Returns false at the end of the
    /// file.
    fn skip_separators(&mut self) -> Result<bool> {
        while let Some(byte) = self.peek()? {
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' | b',' | 0xef | 0xbb | 0xbf => {}
                b'[' if self.layout == Layout::OutsideArray => self.layout = Layout::InsideArray,
                b']' if self.layout == Layout::InsideArray => self.layout = Layout::OutsideArray,
                _ => return Ok(true),
            }
            self.consume(byte);
        }
        Ok(false)
    }

    /// Reads a record or a comment, or whatever else stands in the place of one.
    fn read_record(&mut self) -> Result<Vec<u8>> {
        let first_line = self.line;
        let mut text = Vec::new();
        let mut nesting = Nesting::default();
        while let Some(byte) = self.peek()? {
            let is_at_end = if self.layout == Layout::Lines || is_comment(&text) {
                byte == b'\n'
            } else {
                let ends_array = byte == b']' && self.layout == Layout::InsideArray;
                nesting.is_balanced() && (byte == b',' || ends_array)
            };
            if is_at_end {
                return Ok(text);
            }
            self.consume(byte);
            text.push(byte);
            if text.len() > limits::RECORD_BYTES {
                return Err(limits::record_too_large(self.file, first_line));
            }
            if is_comment(&text) {
                continue;
            }

            let was_in_brackets = nesting.depth > 0;
            nesting.advance(byte);
            if nesting.depth > limits::DEPTH {
                return Err(limits::too_deep(self.file, self.line));
            }
            if was_in_brackets && nesting.depth == 0 && self.layout != Layout::Lines {
                return Ok(text);
            }
        }
        if self.layout != Layout::Lines && !nesting.is_balanced() {
            return Err(self.never_ends(first_line));
        }
        Ok(text)
    }

    fn peek(&mut self) -> Result<Option<u8>> {
        let buffer = self.reader.fill_buf();
        let buffer = buffer.map_err(|cause| read_error(self.file, cause))?;
        Ok(buffer.first().copied())
    }

    /// Moves past the `byte` that [`Self::peek`] gave.
    fn consume(&mut self, byte: u8) {
        self.reader.consume(1);
        self.line += u64::from(byte == b'\n');
    }

    fn never_ends(&self, line: u64) -> Error {
        let problem = format!("{}:{line}: the JSON that starts here never ends", self.file);
        Error::usage(problem)
            .remedy("the file is cut short, or lacks a quote or a bracket; mend or replace it")
    }
}

impl<R: BufRead> Iterator for Items<'_, R> {
    type Item = Result<Item>;

    fn next(&mut self) -> Option<Result<Item>> {
        self.read().transpose()
    }
}
