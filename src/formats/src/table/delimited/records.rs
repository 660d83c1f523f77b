//! Finds the lines that make up each record of a delimited file.
//!
//! A CSV parser that is given the whole file lets one unclosed quote, as in a hand-typed
//! `"Stop,Halt`, swallow the rows after it. Here a record takes further lines only if its quote
//! closes properly.

use std::collections::VecDeque;
use std::io::BufRead;

use pipe_messages::Result;

use super::dialect::{Dialect, Quotes};
use super::parser::{Parsed, Parser};
use crate::limits;
use crate::lines::{Line, Lines};
use crate::row::Fault;
use crate::table::record::Record;

/// A quote that stays open for more lines than this is a stray one.
const MAX_LINES_IN_CELL: usize = 1000;

/// An iterator over the records of a delimited file.
pub struct Records<'a, R> {
    lines: Lines<R>,
    file: &'a str,
    dialect: Dialect,
    parser: Parser,
    /// Lines that were read in search of a closing quote, and are not yet part of a record.
    lookahead: VecDeque<Line>,
}

impl<'a, R: BufRead> Records<'a, R> {
    pub fn new(lines: Lines<R>, file: &'a str, dialect: Dialect) -> Self {
        Self {
            lines,
            file,
            dialect,
            parser: Parser::new(dialect.delimiter, dialect.is_padded),
            lookahead: VecDeque::new(),
        }
    }

    fn read(&mut self) -> Result<Option<Record>> {
        let next_line = self
            .lookahead
            .pop_front()
            .map(Ok)
            .or_else(|| self.lines.next());
        let Some(mut line) = next_line.transpose()? else {
            return Ok(None);
        };
        if line.text.len() > limits::RECORD_BYTES {
            return Err(limits::record_too_large(self.file, line.number));
        }
        // Python on Windows doubles the CR, and files that were concatenated keep their BOMs.
        if line.text.ends_with('\r') || line.text.starts_with('\u{feff}') {
            let text = line.text.trim_start_matches('\u{feff}');
            line.text = text.trim_end_matches('\r').to_owned();
        }

        let mut cells = match self.parse_enclosed(&mut line)? {
            Some(cells) => cells,
            None => {
                let cells = line.text.splitn(limits::COLUMNS, self.separator());
                cells.map(str::to_owned).collect()
            }
        };
        if self.dialect.is_padded {
            for cell in &mut cells {
                *cell = cell.trim_ascii().to_owned();
            }
        }
        Ok(Some(Record {
            line: line.number,
            cells: cells.into_iter().map(Some).collect(),
            fault: (!line.intact).then_some(Fault::InvalidUtf8),
        }))
    }

    /// Returns the cells of the record that starts with `line`, and appends its further lines to
    /// that. It returns `None` if the line has no quotes that enclose cells.
    fn parse_enclosed(&mut self, line: &mut Line) -> Result<Option<Vec<String>>> {
        if self.dialect.quotes == Quotes::Literal || !line.text.contains('"') {
            return Ok(None);
        }
        let mut is_proven = self.dialect.quotes == Quotes::Enclose || line.text.contains("\"\"");
        let mut parsed = self.parser.parse(&line.text);
        if parsed == Parsed::Unclosed
            && let Some(count) = self.lines_until_closed(line)?
        {
            for next in self.lookahead.drain(..count) {
                line.append(&next);
            }
            is_proven = true;
            parsed = self.parser.parse(&line.text);
        }
        match parsed {
            Parsed::Cells(cells) if is_proven => Ok(Some(cells)),
            _ => Ok(None),
        }
    }

    /// Returns how many more lines the quote that `first` leaves open needs to close properly.
    fn lines_until_closed(&mut self, first: &Line) -> Result<Option<usize>> {
        let mut bytes = first.text.len();
        for count in 1..=MAX_LINES_IN_CELL {
            if self.lookahead.len() < count {
                let Some(line) = self.lines.next().transpose()? else {
                    break;
                };
                self.lookahead.push_back(line);
            }
            let text = &self.lookahead[count - 1].text;
            bytes += text.len();
            // The added quote starts the parser within a cell, where the previous line left off.
            match self.parser.parse(&format!("\"{text}")) {
                Parsed::Unclosed if bytes <= limits::RECORD_BYTES => {}
                Parsed::Cells(_) if !self.are_separate_rows(first, count) => {
                    return Ok(Some(count));
                }
                _ => break,
            }
        }
        Ok(None)
    }

    /// Returns whether `first` and the next `count` lines each have the same number of cells. Then
    /// they are rows between two stray quotes, such as `"Stop` and `5"`.
    fn are_separate_rows(&self, first: &Line, count: usize) -> bool {
        // A cell of two lines is split evenly by chance too often to doubt a file's known quoting.
        if count < 2 && self.dialect.quotes == Quotes::Enclose {
            return false;
        }
        let delimiters = |line: &Line| line.text.matches(self.separator()).count();
        let expected = delimiters(first);
        let mut following = self.lookahead.range(..count);
        expected > 0 && following.all(|line| delimiters(line) == expected)
    }

    fn separator(&self) -> char {
        char::from(self.dialect.delimiter)
    }
}

impl<R: BufRead> Iterator for Records<'_, R> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        self.read().transpose()
    }
}
