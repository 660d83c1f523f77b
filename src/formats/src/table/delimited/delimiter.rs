//! Finds the character that separates a table's cells.

use super::dialect::Dialect;
use super::records::Records;
use crate::hints::{Hints, TextFormat};
use crate::lines::Lines;
use crate::request::Request;
use crate::table::header::find_named_header;
use crate::table::record::{Record, SAMPLE_RECORDS, usual_width, without_blanks};

/// What shows that a text is a table with some delimiter.
pub enum Evidence {
    /// It has a header that names both sides.
    Header,
    /// Most of its rows have the same number of cells.
    RegularRows,
    /// The user allows no other delimiter, or it has a header that most rows do not fit.
    Weak,
}

/// Returns the delimiter of the table that starts with `head`, or `None` if that is no table.
pub fn find_delimiter(head: &str, request: &Request) -> Option<(u8, Evidence)> {
    let candidates = candidates(request.hints);
    let mut first_regular = None;
    for &delimiter in &candidates {
        let sample = parse_sample(head, delimiter);
        // An ambiguous header is a header too. Its error is reported when the file is read.
        let has_header = !matches!(find_named_header(&sample, "", request), Ok(None));
        if has_header {
            let divided = sample.iter().filter(|record| record.cells.len() > 1);
            let evidence = if 2 * divided.count() >= sample.len() {
                Evidence::Header
            } else {
                Evidence::Weak
            };
            return Some((delimiter, evidence));
        }
        if first_regular.is_none() && has_regular_rows(&sample, delimiter) {
            first_regular = Some(delimiter);
        }
    }
    if let Some(delimiter) = first_regular {
        return Some((delimiter, Evidence::RegularRows));
    }
    match candidates[..] {
        [only] => Some((only, Evidence::Weak)),
        _ => None,
    }
}

/// Returns the delimiters to try, in order.
fn candidates(hints: &Hints) -> Vec<u8> {
    if let Some(stated) = hints.delimiter {
        return vec![stated as u8];
    }
    match hints.format {
        Some(TextFormat::Tsv) => b"\t".to_vec(),
        Some(TextFormat::Csv) => b";,|".to_vec(),
        Some(TextFormat::Text) | None => b"\t;,|".to_vec(),
    }
}

fn parse_sample(head: &str, delimiter: u8) -> Vec<Record> {
    let lines = Lines::new(head.as_bytes(), "");
    let records = Records::new(lines, "", Dialect::guess(head, delimiter));
    let readable = without_blanks(records).map_while(Result::ok);
    readable.take(SAMPLE_RECORDS).collect()
}

/// Sentences have commas too, but not equally many each. They hardly have tabs, so fewer regular
/// rows will do for those, and also in a short file, where one title is a large share.
fn has_regular_rows(sample: &[Record], delimiter: u8) -> bool {
    let width = usual_width(sample);
    let regular = sample.iter().filter(|record| record.cells.len() == width);
    let percent_needed = if delimiter == b'\t' || sample.len() < 10 {
        60
    } else {
        80
    };
    width >= 2 && 100 * regular.count() >= percent_needed * sample.len()
}
