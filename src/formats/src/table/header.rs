//! Finds the header of a sheet or a delimited file, or does without one.

use pipe_messages::{Error, Result};

use super::column_names;
use super::columns::{Columns, missing_columns};
use super::content::ColumnSample;
use super::record::{Record, usual_width};
use crate::hints::Column;
use crate::language::{Language, Likeness};
use crate::request::Request;

/// The header is looked for among this many rows that have several cells.
const HEADER_CANDIDATES: usize = 8;

/// Where a table's pairs are.
pub struct Layout {
    pub columns: Columns,
    pub header: Option<Record>,
    /// The index of the first record that is neither a title nor the header.
    pub first_row: usize,
    /// The most cells that a record should have.
    pub width: usize,
}

/// A header that names both sides.
pub struct NamedHeader {
    /// Its index in the sample.
    index: usize,
    columns: Columns,
}

impl Layout {
    /// Finds the layout by a `sample` of the table's first records, which must not be empty.
    pub fn find(sample: &[Record], file: &str, request: &Request) -> Result<Self> {
        let Some(NamedHeader { index, columns }) = find_named_header(sample, file, request)? else {
            return Self::without_names(sample, file, request);
        };
        let header = sample[index].clone();
        Ok(Self {
            columns,
            first_row: index + 1,
            width: usual_width(&sample[index + 1..]).max(header.cells.len()),
            header: Some(header),
        })
    }

    /// Returns whether a record is the header, or repeats it as in files that were concatenated.
    pub fn is_header(&self, record: &Record) -> bool {
        let header = self.header.as_ref();
        header.is_some_and(|header| header.texts() == record.texts())
    }

    /// Finds the layout of a table that has no header, or one that does not name the sides.
    fn without_names(sample: &[Record], file: &str, request: &Request) -> Result<Self> {
        let top = sample.iter().position(Record::has_two_texts).unwrap_or(0);
        let width = usual_width(sample);
        let stated = stated_columns(&sample[top].texts(), width, file, request)?;
        let has_header = match request.hints.header {
            Some(has_header) => has_header,
            None => guess_is_header(&sample[top], file, request)?,
        };
        let rows = &sample[top + usize::from(has_header)..];
        let columns = match stated {
            Some(columns) => columns,
            None => columns_by_content(rows, width, file, request)?,
        };
        let first_row = if has_header {
            top + 1
        } else {
            // Without a header, only a line that has no delimiter can be a title.
            let titles = sample[..top].iter().take_while(|row| row.cells.len() == 1);
            titles.count()
        };
        Ok(Self {
            columns,
            header: has_header.then(|| sample[top].clone()),
            first_row,
            width,
        })
    }
}

/// Finds the row that names both sides.
///
/// A title, or a row such as `From: English, To: German`, can mention the languages too. So a row
/// with sentences below it is preferred.
pub fn find_named_header(
    sample: &[Record],
    file: &str,
    request: &Request,
) -> Result<Option<NamedHeader>> {
    let is_number = |column: &Column| matches!(column, Column::Number(_));
    let stated = request.hints.columns.as_ref();
    let are_all_numbered = stated.is_some_and(|columns| columns.iter().all(is_number));
    if request.hints.header == Some(false) || are_all_numbered {
        return Ok(None);
    }

    let mut fallback = None;
    let candidates = (0..sample.len()).filter(|index| sample[*index].has_two_texts());
    for index in candidates.take(HEADER_CANDIDATES) {
        let below = |column: usize| ColumnSample::new(&sample[index + 1..], column);
        let holds_text = |column: usize| below(column).has_sentences();
        let names = sample[index].texts();
        let Some(columns) = Columns::find(&names, &holds_text, file, request)? else {
            continue;
        };
        let [source, target] = columns.sides().map(below);
        if source.has_language_names() && target.has_language_names() {
            // This is a row of data such as `en,de,Hello,Hallo`, so any header was above it.
            break;
        }
        let header = NamedHeader { index, columns };
        if source.has_sentences() && target.has_sentences() {
            return Ok(Some(header));
        }
        // A glossary has single words and no sentences, so its first plausible row must do.
        if fallback.is_none() && !source.has_language_names() && !target.has_language_names() {
            fallback = Some(header);
        }
    }
    Ok(fallback)
}

/// Returns the columns that the user gave by number. One given by name was not found in any header.
fn stated_columns(
    names: &[&str],
    width: usize,
    file: &str,
    request: &Request,
) -> Result<Option<Columns>> {
    let Some(stated) = &request.hints.columns else {
        return Ok(None);
    };
    let mut indices = Vec::new();
    for column in stated {
        match column {
            Column::Number(number) if *number <= width.max(names.len()) => indices.push(number - 1),
            _ => return Err(missing_columns(names, file, request)),
        }
    }
    Ok(Some(Columns::at(&indices)))
}

/// Guesses whether a table's first row, which does not name both sides, is a header all the same.
fn guess_is_header(first: &Record, file: &str, request: &Request) -> Result<bool> {
    let names = first.texts();
    if names_languages(&names, request) {
        if request.hints.columns.is_some() {
            return Ok(true);
        }
        let error = missing_columns(&names, file, request);
        let remedy = error.remedy.clone().unwrap_or_default();
        let remedy = format!("{remedy}; if that row is no header, set `header` to false");
        return Err(error.remedy(remedy));
    }
    if is_generic_header(&names) {
        return Ok(true);
    }
    let line = first.line;
    let note = format!("{file} has no header, so line {line} is a pair; if not, set `header`");
    request.progress.note(&note);
    Ok(false)
}

/// Returns whether a row names one of the requested languages, or any two languages.
fn names_languages(names: &[&str], request: &Request) -> bool {
    let is_requested = |name: &&str| {
        let mut languages = request.languages.iter();
        languages.any(|language| {
            language.likeness(name) >= Likeness::Variety || language.is_named_in_other_script(name)
        })
    };
    let languages = names.iter().filter(|name| Language::is_any_name(name));
    names.iter().any(is_requested) || languages.count() >= 2
}

/// Returns whether a row is like `sentence1,sentence2`, or like the `0,1` that pandas writes.
fn is_generic_header(names: &[&str]) -> bool {
    let mut filled = names.iter().filter(|name| !name.is_empty()).enumerate();
    let counts_up = filled.all(|(index, name)| name.parse() == Ok(index));
    let generic = names.iter().filter(|name| column_names::is_generic(name));
    counts_up || generic.count() >= 2
}

/// Takes the two columns that hold sentences as the sides, and orders them by their languages.
fn columns_by_content(
    rows: &[Record],
    width: usize,
    file: &str,
    request: &Request,
) -> Result<Columns> {
    let holds_text = |column: &usize| {
        let sample = ColumnSample::new(rows, *column);
        // With only two columns there is no choice, so less evidence will do.
        if width == 2 {
            sample.has_letters()
        } else {
            sample.has_sentences()
        }
    };
    let with_text: Vec<usize> = (0..width).filter(holds_text).collect();
    let [first, second] = with_text[..] else {
        let languages = request.both_languages();
        let count = with_text.len();
        let problem = format!(
            "{file} has no header that names {languages}, and {count} of its {width} columns hold \
             text"
        );
        return Err(Error::usage(problem).remedy(
            "set `columns` to the source's and the target's numbers or names, or set `delimiter`",
        ));
    };

    let texts = [first, second].map(|column| ColumnSample::new(rows, column).joined());
    if Language::seem_swapped(request.languages, &texts) {
        let [source, target] = request.languages;
        let note = format!("{file} has {target} before {source}; if that is wrong, set `columns`");
        request.progress.note(&note);
        return Ok(Columns::at(&[second, first]));
    }
    Ok(Columns::at(&[first, second]))
}
