//! Reads files that each hold one side, as lines or as SGML segments.

use std::fmt::Display;
use std::path::Path;

use encoding_rs::UTF_8;
use pipe_messages::{Error, Result, words};

use crate::bytes::{DamageMarker, Source, Text, TextOrigin};
use crate::errors::not_utf8;
use crate::lines::Line;
use crate::request::Request;
use crate::row::{Fault, OnRow, Row};
use crate::sgml::{self, Sgml};

/// A file is SGML if one of WMT's tags stands within this many bytes of its start.
const SGML_HEAD_BYTES: usize = 1024;

/// The sentences of one file.
struct SideReader {
    sentences: Box<dyn Iterator<Item = Result<Line>>>,
    origin: TextOrigin,
}

impl SideReader {
    fn new(text: Text) -> Self {
        let head_end = text.head.floor_char_boundary(SGML_HEAD_BYTES);
        let is_sgml = sgml::is_sgml(&text.head[..head_end]);
        let (lines, origin) = text.into_lines();
        let sentences: Box<dyn Iterator<Item = Result<Line>>> = if is_sgml {
            Box::new(Sgml::new(lines, &origin.name))
        } else {
            Box::new(lines)
        };
        Self { sentences, origin }
    }
}

/// Reads every sentence of a Unicode file into memory. A line that cannot be decoded is an error.
pub fn read_all(path: &Path) -> Result<Vec<String>> {
    let name = path.display().to_string();
    let file = Source::new(path, &name, true, 0)?;
    let text = file.text_in(Some(UTF_8), DamageMarker::InvalidByte)?;
    let sentences = SideReader::new(text).sentences;
    sentences.map(|line| line?.into_intact(&name)).collect()
}

/// Reads `files` in step. They are the source, the target unless the corpus is monolingual, and any
/// further references.
pub fn read(files: &[Source], request: &Request, on_row: OnRow) -> Result<()> {
    let mut sides = Vec::new();
    for file in files {
        sides.push(SideReader::new(file.text(request)?));
    }
    let is_monolingual = files.len() == 1;
    let mut row_count = 0;
    let mut lines = Vec::new();
    loop {
        for side in &mut sides {
            lines.push(side.sentences.next().transpose()?);
        }
        if lines.iter().any(Option::is_none) {
            break;
        }

        let mut fault = None;
        for (line, file) in lines.iter().flatten().zip(files) {
            if !line.intact {
                if request.for_scoring {
                    return Err(not_utf8(&file.name, line.number));
                }
                fault = Some(Fault::InvalidUtf8);
            }
        }

        let number = lines[0].as_ref().map_or(0, |line| line.number);
        let mut texts = lines.drain(..).flatten().map(|line| line.text);
        let source = texts.next();
        let targets = texts.chain(is_monolingual.then(String::new));
        on_row(Row::new(&files[0].name, number, source, targets).with_fault(fault))?;
        row_count += 1;
    }
    for side in &sides {
        side.origin.report_guessed_encoding(request);
    }
    check_lengths(sides, lines, row_count)
}

/// Checks that all sides end after `row_count` rows. `last_read` has the line that each side gave
/// when the shortest one ended.
fn check_lengths(
    sides: Vec<SideReader>,
    last_read: Vec<Option<Line>>,
    row_count: u64,
) -> Result<()> {
    let mut lengths = Vec::new();
    let mut surplus_is_blank = true;
    for (side, last_line) in sides.into_iter().zip(last_read) {
        let mut length = row_count;
        for line in last_line.map(Ok).into_iter().chain(side.sentences) {
            surplus_is_blank &= line?.text.trim().is_empty();
            length += 1;
        }
        lengths.push((side.origin.name, length));
    }
    let are_equal = lengths.iter().all(|(_, length)| *length == row_count);
    // Editors leave blank lines at the end of a file, and those shift no pair.
    if are_equal || (surplus_is_blank && row_count > 0) {
        return Ok(());
    }
    Err(sides_differ(lengths))
}

/// Returns the error for aligned files of different lengths, given each name and number of lines.
pub fn sides_differ(files: impl IntoIterator<Item = (impl Display, u64)>) -> Error {
    let mut lengths = Vec::new();
    for (name, lines) in files {
        lengths.push(format!("{name} has {}", words::count(lines, "line")));
    }
    let lengths = lengths.join(", and ");
    Error::usage(format!("the sides differ in length: {lengths}"))
        .remedy("line N of one file must translate line N of the other")
}
