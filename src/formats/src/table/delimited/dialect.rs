//! Guesses what the quotes and the spaces in a delimited file mean.
//!
//! Each rule names the file that would be misread without it.

use super::parser::{Parsed, Parser};

/// How a delimited file was written.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quotes: Quotes,
    /// Whether a space follows each delimiter, as in a file that was typed as `Yes, Ja`.
    pub is_padded: bool,
}

/// What a quote at the start of a cell means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quotes {
    /// It encloses the cell, which may then hold delimiters and line breaks. This is so in all CSV.
    Enclose,
    /// It is part of the sentence, as in Tatoeba's `deu.txt` and most other TSV.
    Literal,
    /// The start of a TSV file has no quote, as when Python's `csv` wrote a corpus with few. A
    /// later record has enclosed cells only if a doubled quote or a line break proves it.
    Unknown,
}

impl Dialect {
    /// Guesses the dialect of the file that starts with `head`.
    pub fn guess(head: &str, delimiter: u8) -> Self {
        let separator = char::from(delimiter);
        let rows: Vec<&str> = head
            .lines()
            .filter(|line| line.contains(separator))
            .collect();
        let is_padded = is_padded(&rows, separator);
        let quotes = if delimiter != b'\t' {
            Quotes::Enclose
        } else if !head.contains('"') {
            Quotes::Unknown
        } else if tsv_encloses_cells(head, &rows, &mut Parser::new(delimiter, is_padded)) {
            Quotes::Enclose
        } else {
            Quotes::Literal
        };
        Self {
            delimiter,
            quotes,
            is_padded,
        }
    }
}

fn is_padded(rows: &[&str], separator: char) -> bool {
    // Within quotes a delimiter is text, so rows without any are the better evidence.
    let mut rows = rows.to_vec();
    if rows.iter().any(|row| !row.contains('"')) {
        rows.retain(|row| !row.contains('"'));
    }
    let has_padding = |row: &&&str| {
        row.split(separator)
            .skip(1)
            .all(|cell| cell.starts_with(' '))
    };
    10 * rows.iter().filter(has_padding).count() >= 9 * rows.len()
}

/// Returns whether a program put the quotes in a TSV file. `rows` are the lines that have a tab.
fn tsv_encloses_cells(head: &str, rows: &[&str], parser: &mut Parser) -> bool {
    let tabs = |line: &str| line.matches('\t').count();
    let fewest_tabs = rows.iter().map(|row| tabs(row)).min();
    let mut quoted_lines = 0;
    let mut prose_lines = 0;
    let mut has_quoted_cell = false;
    let mut has_unclosed_line = false;
    let mut has_irregular_line = false;
    for line in head.lines().filter(|line| line.contains('"')) {
        let parsed = parser.parse(line);
        let opens_a_cell = line.starts_with('"') || line.contains("\t\"");
        quoted_lines += 1;
        prose_lines += usize::from(parsed == Parsed::StrayQuote || !opens_a_cell);
        has_quoted_cell |= opens_a_cell;
        has_unclosed_line |= parsed == Parsed::Unclosed;
        has_irregular_line |= Some(tabs(line)) != fewest_tabs;
    }
    // In `He said "no".` the quotes stand where no program would put them.
    let is_prose = 4 * prose_lines > quoted_lines;

    // pandas encloses a cell that has a tab or a line break, and doubles the quotes in a sentence.
    let encloses_breaks =
        has_quoted_cell && has_irregular_line && parser.parse(head) != Parsed::StrayQuote;
    if is_prose {
        return encloses_breaks && has_unclosed_line;
    }
    encloses_breaks || head.contains("\"\"") || quotes_follow_a_rule(rows)
}

/// Excel encloses each cell that has a comma or a semicolon, and R's `write.table` all text.
fn quotes_follow_a_rule(rows: &[&str]) -> bool {
    let cells = rows.iter().flat_map(|row| row.split('\t'));
    let (quoted, bare): (Vec<&str>, Vec<&str>) = cells.partition(|cell| cell.starts_with('"'));
    let has_comma = |cell: &&&str| cell.contains([',', ';']);
    let quoted_commas = quoted.iter().filter(has_comma).count();
    let bare_commas = bare.iter().filter(has_comma).count();
    let encloses_commas = quoted_commas > 4 * bare_commas && 4 * quoted_commas > 3 * quoted.len();
    let encloses_all_text = bare.iter().all(|cell| !cell.contains(char::is_alphabetic));
    encloses_commas || encloses_all_text
}
