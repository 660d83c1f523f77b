//! Splits text with quoted cells, using the parser of the `csv` crate.
//!
//! That parser accepts any quotes, and drops those of a cell such as `"Stop," she said.` So each
//! cell is checked against its raw text, and the caller can keep such quotes as they stand.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

use crate::limits;

/// The result of reading a text by the rules of CSV.
#[derive(PartialEq, Eq)]
pub enum Parsed {
    /// Every cell that starts with a quote also ends with one. These are the cells without them.
    Cells(Vec<String>),
    /// The text ends within a quoted cell.
    Unclosed,
    /// A cell goes on after its closing quote, which no program would write.
    StrayQuote,
}

/// A parser for one delimiter.
pub struct Parser {
    reader: Reader,
    /// Whether spaces may stand around a quoted cell.
    is_padded: bool,
}

impl Parser {
    pub fn new(delimiter: u8, is_padded: bool) -> Self {
        // A bare CR is part of its sentence.
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .terminator(Terminator::Any(b'\n'))
            .build();
        Self { reader, is_padded }
    }

    /// Parses one record, or several whose cells are then listed together.
    pub fn parse(&mut self, text: &str) -> Parsed {
        let input = format!("{text}\n");
        let mut rest = input.as_str();
        let mut buffer = vec![0; input.len()];
        let mut cells = Vec::new();
        self.reader.reset();
        while !rest.is_empty() {
            if self.is_padded {
                rest = rest.trim_start_matches(' ');
            }
            let (result, read, written) = self.reader.read_field(rest.as_bytes(), &mut buffer);
            // This is the cell as it was written, less the byte that ended it and any blank lines.
            let raw = rest[..read.saturating_sub(1)].trim_start_matches('\n');
            if !matches!(result, ReadFieldResult::Field { .. }) {
                return if raw.is_empty() {
                    Parsed::Cells(cells)
                } else {
                    Parsed::Unclosed
                };
            }
            if raw.starts_with('"') && !self.is_properly_quoted(raw) {
                return Parsed::StrayQuote;
            }
            if cells.len() < limits::COLUMNS {
                cells.push(String::from_utf8_lossy(&buffer[..written]).into_owned());
            }
            rest = &rest[read..];
        }
        Parsed::Cells(cells)
    }

    /// Returns whether a cell that starts with a quote ends with one, and doubles those between.
    fn is_properly_quoted(&self, mut raw: &str) -> bool {
        if self.is_padded {
            raw = raw.trim_end_matches(' ');
        }
        let inside = raw.trim_end_matches('\r')[1..].strip_suffix('"');
        inside.is_some_and(|inside| inside.split("\"\"").all(|text| !text.contains('"')))
    }
}
