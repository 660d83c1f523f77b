//! Finds the header of a sheet or a delimited file, or does without one.

use std::collections::BTreeMap;

use pipe_messages::{Error, Result};

use super::Record;
use super::columns::{self, Columns};
use super::content::Cells;
use crate::language::Likeness;
use crate::{Column, Language, Request};

/// More rows of several cells than this are the table itself, and no title.
const TITLE_ROWS: usize = 8;

pub struct Layout {
    pub columns: Columns,
    /// Places in the sample.
    pub header: Option<usize>,
    pub first_row: usize,
    /// The most cells that a row should have.
    pub width: usize,
}

impl Layout {
    pub fn find(sample: &[Record], file: &str, request: &Request) -> Result<Self> {
        if let Some((place, columns)) = named(sample, file, request)? {
            let width = usual_width(&sample[place + 1..]).max(sample[place].cells.len());
            return Ok(Self {
                columns,
                header: Some(place),
                first_row: place + 1,
                width,
            });
        }
        let (top, width) = (
            sample
                .iter()
                .position(|record| filled(record) >= 2)
                .unwrap_or(0),
            usual_width(sample),
        );
        let (names, hints) = (sample[top].texts(), request.hints);
        let missing = || Columns::missing(&names, file, request);
        let number = |column: &Column| match column {
            Column::Number(number) if *number <= width.max(names.len()) => Ok(number - 1),
            _ => Err(missing()),
        };
        let numbers: Vec<usize> = hints
            .columns
            .iter()
            .flatten()
            .map(number)
            .collect::<Result<_>>()?;
        let names_languages = is_another_header(&names, request);
        if names_languages && numbers.is_empty() && hints.header.is_none() {
            let remedy = missing().remedy.unwrap_or_default();
            return Err(missing().remedy(format!(
                "{remedy}; if that row is no header, set `header` to false"
            )));
        }
        let has_header = hints
            .header
            .unwrap_or(names_languages || is_generic_header(&names));
        if !has_header && hints.header.is_none() {
            let line = sample[top].line;
            request.progress.note(&format!(
                "{file} has no header, so line {line} is a pair; if not, set `header`"
            ));
        }
        let rows = &sample[top + usize::from(has_header)..];
        let columns = match &numbers[..] {
            [source, targets @ ..] => Columns::at(*source, targets.to_vec()),
            [] => by_content(rows, width, file, request)?,
        };
        // Without a header, only a line that has no delimiter can be a title.
        let first_row = if has_header {
            top + 1
        } else {
            sample[..top]
                .iter()
                .take_while(|row| row.cells.len() == 1)
                .count()
        };
        Ok(Self {
            columns,
            header: has_header.then_some(top),
            first_row,
            width,
        })
    }
}

/// The row that names both sides. One that only mentions the languages, as a title or a label may, has no text below.
pub fn named(sample: &[Record], file: &str, request: &Request) -> Result<Option<(usize, Columns)>> {
    let is_number = |column: &Column| matches!(column, Column::Number(_));
    let only_numbers = request
        .hints
        .columns
        .as_ref()
        .is_some_and(|columns| columns.iter().all(is_number));
    if request.hints.header == Some(false) || only_numbers {
        return Ok(None);
    }
    let mut doubtful = None;
    for (place, record) in sample
        .iter()
        .enumerate()
        .filter(|(_, record)| filled(record) >= 2)
        .take(TITLE_ROWS)
    {
        let below = |column: usize| Cells::of(&sample[place + 1..], column);
        let hold_text = |column: usize| below(column).are_sentences();
        let Some(columns) = Columns::find(&record.texts(), &hold_text, file, request)? else {
            continue;
        };
        match columns.sides().map(|column| below(column).are_languages()) {
            // A row of labels: the header, if there is one, was above it.
            [true, true] => break,
            _ if columns.sides().into_iter().all(hold_text) => return Ok(Some((place, columns))),
            [false, false] => doubtful = doubtful.or(Some((place, columns))),
            _ => {}
        }
    }
    Ok(doubtful)
}

fn filled(record: &Record) -> usize {
    record
        .texts()
        .iter()
        .filter(|cell| !cell.trim().is_empty())
        .count()
}

/// The most common number of cells, and of two such the larger.
pub fn usual_width(sample: &[Record]) -> usize {
    let mut counts = BTreeMap::<usize, usize>::new();
    sample
        .iter()
        .filter(|record| record.cells.len() > 1)
        .for_each(|record| *counts.entry(record.cells.len()).or_default() += 1);
    counts
        .into_iter()
        .max_by_key(|(_, count)| *count)
        .map_or(1, |(width, _)| width)
}

/// A header for other languages, or for only one of ours.
fn is_another_header(names: &[&str], request: &Request) -> bool {
    let is_ours = |name: &&str| {
        request
            .languages
            .iter()
            .any(|language| language.likeness(name) >= Likeness::Variety)
    };
    names.iter().any(is_ours)
        || names
            .iter()
            .filter(|name| Language::is_any_name(name))
            .count()
            >= 2
}

/// `sentence1,sentence2`, or the `0,1` of a data frame.
fn is_generic_header(names: &[&str]) -> bool {
    let counts = names
        .iter()
        .filter(|name| !name.is_empty())
        .zip(0..)
        .all(|(name, place)| name.parse() == Ok(place));
    counts
        || names
            .iter()
            .filter(|name| columns::is_generic(name))
            .count()
            >= 2
}

/// Without names, the sides are the two columns that hold sentences.
fn by_content(rows: &[Record], width: usize, file: &str, request: &Request) -> Result<Columns> {
    let is_text = |cells: Cells| {
        if width == 2 {
            cells.have_letters()
        } else {
            cells.are_sentences()
        }
    };
    let texts: Vec<_> = (0..width)
        .filter(|column| is_text(Cells::of(rows, *column)))
        .collect();
    let [first, second] = texts[..] else {
        let (languages, count) = (request.both_languages(), texts.len());
        let problem = format!(
            "{file} has no header that names {languages}, and {count} of its {width} columns hold text"
        );
        return Err(Error::usage(problem).remedy(
            "set `columns` to the source's and the target's numbers or names, or set `delimiter`",
        ));
    };
    if Language::seem_swapped(
        request.languages,
        &[first, second].map(|column| Cells::of(rows, column).filled.join(" ")),
    ) {
        let [source, target] = request.languages;
        request.progress.note(&format!(
            "{file} has {target} before {source}; if that is wrong, set `columns`"
        ));
        return Ok(Columns::at(second, vec![first]));
    }
    Ok(Columns::at(first, vec![second]))
}
