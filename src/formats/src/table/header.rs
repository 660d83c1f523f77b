//! Finds the header of a sheet or a delimited file, or does without one.

use std::collections::BTreeMap;

use pipe_contract::{Error, Result};

use super::Record;
use super::columns::Columns;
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
        let usual = usual_width(sample);
        if let Some((place, columns)) = named(sample, file, request)? {
            let width = usual_width(&sample[place + 1..]).max(sample[place].cells.len());
            return Ok(Self { columns, header: Some(place), first_row: place + 1, width });
        }
        let top = sample.iter().position(|record| filled(record) >= 2).unwrap_or(0);
        let names = sample[top].texts();
        let numbers: Option<Vec<usize>> = request
            .hints
            .columns
            .as_ref()
            .map(|columns| {
                let number = |column: &Column| match column {
                    Column::Number(number) if *number <= usual.max(names.len()) => Ok(number - 1),
                    _ => Err(Columns::missing(&names, file, request)),
                };
                columns.iter().map(number).collect::<Result<_>>()
            })
            .transpose()?;
        let has_header = match request.hints.header {
            Some(stated) => stated,
            None if numbers.is_none() && is_another_header(&names, request) => {
                let error = Columns::missing(&names, file, request);
                let remedy = format!(
                    "{}; if that row is no header, set `header` to false",
                    error.remedy.clone().unwrap_or_default()
                );
                return Err(error.remedy(remedy));
            }
            None => is_another_header(&names, request),
        };
        let first_row = if has_header { top + 1 } else { 0 };
        let columns = match numbers {
            Some(numbers) => Columns::at(numbers[0], numbers[1..].to_vec()),
            None => by_content(&sample[top + usize::from(has_header)..], usual, file, request)?,
        };
        Ok(Self { columns, header: has_header.then_some(top), first_row, width: usual })
    }
}

/// The first row that names both sides.
pub fn named(sample: &[Record], file: &str, request: &Request) -> Result<Option<(usize, Columns)>> {
    let is_number = |column: &Column| matches!(column, Column::Number(_));
    let only_numbers = request.hints.columns.as_ref().is_some_and(|columns| columns.iter().all(is_number));
    if request.hints.header == Some(false) || only_numbers {
        return Ok(None);
    }
    for (place, record) in sample.iter().enumerate().filter(|(_, record)| filled(record) >= 2).take(TITLE_ROWS) {
        if let Some(columns) = Columns::find(&record.texts(), file, request)? {
            return Ok(Some((place, columns)));
        }
    }
    Ok(None)
}

fn filled(record: &Record) -> usize {
    record.texts().iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// The most common number of cells, and of two such the larger.
pub fn usual_width(sample: &[Record]) -> usize {
    let mut counts = BTreeMap::<usize, usize>::new();
    sample
        .iter()
        .filter(|record| record.cells.len() > 1)
        .for_each(|record| *counts.entry(record.cells.len()).or_default() += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).map_or(1, |(width, _)| width)
}

/// A header for other languages, or for only one of ours.
fn is_another_header(names: &[&str], request: &Request) -> bool {
    let is_ours = |name: &&str| request.languages.iter().any(|language| language.likeness(name) >= Likeness::Variety);
    names.iter().any(is_ours) || names.iter().filter(|name| Language::is_any_name(name)).count() >= 2
}

/// Without names, the sides are the two columns that hold sentences.
fn by_content(rows: &[Record], width: usize, file: &str, request: &Request) -> Result<Columns> {
    let cells = |column: usize| -> Vec<&str> {
        rows.iter().map(|record| record.cell(column).trim()).filter(|cell| !cell.is_empty()).collect()
    };
    let texts: Vec<_> = (0..width).filter(|column| width == 2 || are_sentences(&cells(*column), rows.len())).collect();
    let [first, second] = texts[..] else {
        return Err(Error::usage(format!(
            "{file} has no header that names {}, and {} of its {width} columns hold text",
            request.both_languages(),
            texts.len()
        ))
        .remedy("set `columns` to the source's and the target's numbers or names, or set `delimiter`"));
    };
    if Language::seem_swapped(request.languages, &[first, second].map(|column| cells(column).join(" "))) {
        let [source, target] = request.languages;
        request.progress.note(&format!("{file} has {target} before {source}; if that is wrong, set `columns`"));
        return Ok(Columns::at(second, vec![first]));
    }
    Ok(Columns::at(first, vec![second]))
}

/// As opposed to numbers, ids, rare notes, and labels or credits that all start alike.
fn are_sentences(cells: &[&str], rows: usize) -> bool {
    let is_id = |cell: &str| {
        !cell.contains(char::is_alphabetic) || cell.is_ascii() && !cell.contains(' ') && cell.contains(char::is_numeric)
    };
    let start = |cell: &str| cell.chars().take(8).collect::<String>();
    let start_alike = cells.len() >= 3 && cells.iter().all(|cell| start(cell) == start(cells[0]));
    2 * cells.iter().filter(|cell| !is_id(cell)).count() > rows && !start_alike
}
