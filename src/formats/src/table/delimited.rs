//! TSV and CSV. Records are cut here and split by `csv-core`, so that a stray quote costs no other row.

use std::collections::VecDeque;
use std::io::BufRead;

use csv_core::{ReadFieldResult, Terminator};
use pipe_messages::Result;

use super::{Record, SAMPLE, header};
use crate::bytes::Damage;
use crate::row::Take;
use crate::{Fault, Line, Lines, Request, Source, TextFormat, limits};

/// A quote that stays open for longer is a stray one.
const LINES_IN_A_CELL: usize = 1000;

/// What speaks for a delimiter.
#[derive(PartialEq, Eq)]
pub enum Evidence {
    Header,
    RegularRows,
    Little,
}

pub fn find_delimiter(head: &str, request: &Request) -> Option<(u8, Evidence)> {
    let stated = request.hints.delimiter.map(|mark| mark as u8);
    let candidates = match (stated, request.hints.format) {
        (Some(stated), _) => vec![stated],
        (_, Some(TextFormat::Tsv)) => vec![b'\t'],
        (_, Some(TextFormat::Csv)) => b";,|".to_vec(),
        _ => b"\t;,|".to_vec(),
    };
    let parse = |delimiter: &u8| -> Vec<Record> {
        let records = Records::new(
            Lines::new(head.as_bytes(), ""),
            "",
            Dialect::new(head, *delimiter),
        );
        super::without_blanks(records)
            .map_while(Result::ok)
            .take(SAMPLE)
            .collect()
    };
    let samples: Vec<_> = candidates
        .iter()
        .map(|delimiter| (*delimiter, parse(delimiter)))
        .collect();
    if let Some((delimiter, sample)) = samples
        .iter()
        .find(|(_, sample)| !matches!(header::named(sample, "", request), Ok(None)))
    {
        let is_divided = 2 * sample
            .iter()
            .filter(|record| record.cells.len() > 1)
            .count()
            >= sample.len();
        return Some((
            *delimiter,
            if is_divided {
                Evidence::Header
            } else {
                Evidence::Little
            },
        ));
    }
    // Sentences have commas, but not equally many each. They hardly have tabs at all.
    let is_regular = |(delimiter, sample): &&(u8, Vec<Record>)| {
        let width = header::usual_width(sample);
        let regular = sample
            .iter()
            .filter(|record| record.cells.len() == width)
            .count();
        let tenths = if *delimiter == b'\t' || sample.len() < 10 {
            6
        } else {
            8
        };
        width >= 2 && 10 * regular >= tenths * sample.len()
    };
    let only = (candidates.len() == 1).then_some((candidates[0], Evidence::Little));
    samples
        .iter()
        .find(is_regular)
        .map(|(delimiter, _)| (*delimiter, Evidence::RegularRows))
        .or(only)
}

pub fn read(file: &Source, delimiter: u8, request: &Request, take: Take) -> Result<()> {
    let text = file.text(request.hints.encoding(), Damage::InvalidUtf8)?;
    let dialect = Dialect::new(&text.head, delimiter);
    let (lines, origin) = text.lines();
    super::read_grid(
        Records::new(lines, &file.name, dialect),
        &file.name,
        true,
        request,
        take,
    )?;
    origin.report_guess(request);
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quotes {
    /// They wrap cells, which may then hold delimiters and line breaks.
    Wrap,
    /// They are text, as in most TSV.
    Literal,
    /// None has been seen. A record has wrapped cells only if a doubled quote or a line break proves it.
    Unknown,
}

#[derive(Clone, Copy)]
struct Dialect {
    delimiter: u8,
    quotes: Quotes,
    /// Whether cells were typed with a space after the delimiter.
    padded: bool,
}

/// How a text stands if its quotes wrap cells.
#[derive(PartialEq, Eq)]
enum Wrapping {
    Closed,
    Open,
    Stray,
}

impl Dialect {
    fn new(head: &str, delimiter: u8) -> Self {
        let mark = char::from(delimiter);
        let lines: Vec<_> = head.lines().filter(|line| line.contains(mark)).collect();
        let is_padded = |line: &&&str| line.split(mark).skip(1).all(|cell| cell.starts_with(' '));
        // Within quotes, a delimiter is text.
        let unquoted: Vec<_> = lines
            .iter()
            .copied()
            .filter(|line| !line.contains('"'))
            .collect();
        let telling = if unquoted.is_empty() {
            &lines
        } else {
            &unquoted
        };
        let padded = 10 * telling.iter().filter(is_padded).count() >= 9 * telling.len();
        let mut dialect = Self {
            delimiter,
            quotes: Quotes::Wrap,
            padded,
        };
        if delimiter == b'\t' {
            dialect.quotes = dialect.quotes_of_tsv(head, &lines);
        }
        dialect
    }

    /// Quotes wrap cells if they stand only where a program would put them, and something shows that one did.
    fn quotes_of_tsv(self, head: &str, lines: &[&str]) -> Quotes {
        let quoted: Vec<_> = head.lines().filter(|line| line.contains('"')).collect();
        if quoted.is_empty() {
            return Quotes::Unknown;
        }
        let tabs = |line: &&str| line.matches('\t').count();
        let fewest = lines.iter().map(tabs).min();
        let holds_breaks = quoted.iter().any(|line| Some(tabs(line)) != fewest)
            && self.wrapping(head) != Wrapping::Stray;
        let is_prose = |line: &&&str| {
            self.wrapping(line) == Wrapping::Stray
                || !line.starts_with('"') && !line.contains("\t\"")
        };
        let is_possible = 4 * quoted.iter().filter(is_prose).count() <= quoted.len();
        let (wrapped, bare): (Vec<_>, Vec<_>) = lines
            .iter()
            .flat_map(|line| line.split('\t'))
            .partition(|cell| cell.starts_with('"'));
        let has_commas = |cells: &[&str]| {
            cells
                .iter()
                .filter(|cell| cell.contains([',', ';']))
                .count()
        };
        // Excel also wraps each cell that has a comma or a semicolon, and other programs wrap all text.
        let is_by_rule = has_commas(&wrapped) > 4 * has_commas(&bare)
            && 4 * has_commas(&wrapped) > 3 * wrapped.len()
            || bare.iter().all(|cell| !cell.contains(char::is_alphabetic));
        let opens_a_cell = head.starts_with('"') || head.contains("\n\"") || head.contains("\t\"");
        let is_multi_line = quoted
            .iter()
            .any(|line| self.wrapping(line) == Wrapping::Open);
        match holds_breaks && opens_a_cell && (is_possible || is_multi_line)
            || is_possible && (is_by_rule || head.contains("\"\""))
        {
            true => Quotes::Wrap,
            false => Quotes::Literal,
        }
    }

    fn wrapping(self, text: &str) -> Wrapping {
        let (mut inside, mut at_start, mut just_closed) = (false, true, false);
        for byte in text.bytes() {
            let ends_cell = byte == self.delimiter || byte == b'\n' || byte == b'\r';
            match byte {
                b'"' if inside => (inside, just_closed) = (false, true),
                b'"' if at_start || just_closed => {
                    (inside, just_closed, at_start) = (true, false, false)
                }
                _ if inside => {}
                _ if ends_cell => (at_start, just_closed) = (true, false),
                b' ' if self.padded && (at_start || just_closed) => {}
                _ if just_closed => return Wrapping::Stray,
                _ => at_start = false,
            }
        }
        if inside {
            Wrapping::Open
        } else {
            Wrapping::Closed
        }
    }
}

struct Records<'a, R> {
    lines: Lines<R>,
    file: &'a str,
    dialect: Dialect,
    splitter: csv_core::Reader,
    /// Lines that were read in search of a closing quote.
    ahead: VecDeque<Line>,
}

impl<'a, R: BufRead> Records<'a, R> {
    fn new(lines: Lines<R>, file: &'a str, dialect: Dialect) -> Self {
        // No UTF-8 text has this byte, so nothing ends the record early.
        let splitter = csv_core::ReaderBuilder::new()
            .delimiter(dialect.delimiter)
            .terminator(Terminator::Any(0xff))
            .build();
        Self {
            lines,
            file,
            dialect,
            splitter,
            ahead: VecDeque::new(),
        }
    }

    fn read(&mut self) -> Result<Option<Record>> {
        let Some(mut line) = self
            .ahead
            .pop_front()
            .map(Ok)
            .or_else(|| self.lines.next())
            .transpose()?
        else {
            return Ok(None);
        };
        if line.text.len() > limits::RECORD_BYTES {
            return Err(limits::record_too_large(self.file, line.number));
        }
        // Python on Windows doubles the CR, and files that were joined keep their BOMs.
        if line.text.ends_with('\r') || line.text.starts_with('\u{feff}') {
            line.text = line
                .text
                .trim_start_matches('\u{feff}')
                .trim_end_matches('\r')
                .to_owned();
        }
        let is_wrapped = line.text.contains('"')
            && match (self.dialect.quotes, self.dialect.wrapping(&line.text)) {
                (Quotes::Wrap, Wrapping::Closed) => true,
                (Quotes::Wrap | Quotes::Unknown, Wrapping::Open) => {
                    self.join_until_closed(&mut line)?
                }
                (Quotes::Unknown, Wrapping::Closed) => line.text.contains("\"\""),
                _ => false,
            };
        let mark = char::from(self.dialect.delimiter);
        let mut cells = match is_wrapped {
            true => self.unwrap_cells(&line.text),
            false => line
                .text
                .splitn(limits::COLUMNS, mark)
                .map(str::to_owned)
                .collect(),
        };
        if self.dialect.padded {
            cells
                .iter_mut()
                .for_each(|cell| *cell = cell.trim_ascii().to_owned());
        }
        let fault = (!line.intact).then_some(Fault::InvalidUtf8);
        Ok(Some(Record {
            line: line.number,
            cells: cells.into_iter().map(Some).collect(),
            fault,
        }))
    }

    /// Leaves the line alone, and the later ones for their own turn, if the quote never closes properly.
    fn join_until_closed(&mut self, first: &mut Line) -> Result<bool> {
        let mut bytes = first.text.len();
        for next in 0..LINES_IN_A_CELL {
            if next == self.ahead.len() {
                let Some(line) = self.lines.next().transpose()? else {
                    break;
                };
                self.ahead.push_back(line);
            }
            bytes += self.ahead[next].text.len();
            match self
                .dialect
                .wrapping(&format!("\"{}", self.ahead[next].text))
            {
                Wrapping::Open if bytes <= limits::RECORD_BYTES => {}
                Wrapping::Open | Wrapping::Stray => break,
                Wrapping::Closed if self.are_whole_rows(first, next + 1) => break,
                Wrapping::Closed => {
                    for line in self.ahead.drain(..=next) {
                        first.text.extend(["\n", &line.text]);
                        first.intact &= line.intact;
                    }
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Two stray quotes can enclose rows, which then show by their equal numbers of cells.
    fn are_whole_rows(&self, first: &Line, more: usize) -> bool {
        let delimiters = |line: &Line| {
            line.text
                .matches(char::from(self.dialect.delimiter))
                .count()
        };
        let is_telling = more >= 2 || self.dialect.quotes == Quotes::Unknown;
        is_telling
            && delimiters(first) > 0
            && self
                .ahead
                .range(..more)
                .all(|line| delimiters(line) == delimiters(first))
    }

    fn unwrap_cells(&mut self, text: &str) -> Vec<String> {
        let (mut rest, mut cells, mut cell, mut length) =
            (text.as_bytes(), Vec::new(), vec![0; text.len() + 1], 0);
        self.splitter.reset();
        while cells.len() < limits::COLUMNS {
            if self.dialect.padded && length == 0 {
                rest = &rest[rest.iter().take_while(|byte| **byte == b' ').count()..];
            }
            let (result, read, written) = self.splitter.read_field(rest, &mut cell[length..]);
            (rest, length) = (&rest[read..], length + written);
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::Field { .. } => {
                    cells.push(
                        String::from_utf8_lossy(&cell[..std::mem::take(&mut length)]).into_owned(),
                    );
                }
                ReadFieldResult::OutputFull | ReadFieldResult::End => break,
            }
        }
        cells
    }
}

impl<R: BufRead> Iterator for Records<'_, R> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        self.read().transpose()
    }
}
