//! Reads JSON Lines and JSON arrays.
//!
//! `items` finds the text of each record, and `item` has `serde_json` parse it.

mod documents;
mod fields;
mod item;
mod items;

use std::collections::BTreeSet;

use pipe_messages::{Error, Result};

pub use items::is_json;

use super::columns::Columns;
use super::content::ColumnSample;
use super::grid::{self, SurplusCells};
use super::record::{Record, SAMPLE_RECORDS};
use crate::bytes::Source;
use crate::limits;
use crate::request::Request;
use crate::row::OnRow;
use item::Item;
use items::Items;

/// Returns whether the records in `head` have fields for both sides, even if ambiguous ones.
pub fn names_both_sides(head: &str, request: &Request) -> bool {
    let items = Items::new(head.as_bytes(), head, "", request);
    let sample: Vec<Item> = items.map_while(Result::ok).take(SAMPLE_RECORDS).collect();
    let names = field_names(&sample);
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    !matches!(Columns::find(&names, &|_| true, "", request), Ok(None))
}

/// Gives a row for each object or list.
pub fn read(file: &Source, request: &Request, on_row: OnRow) -> Result<()> {
    let text = file.text(request)?;
    let mut items = Items::new(text.reader, &text.head, &file.name, request);
    let sample = take_sample(&mut items)?;
    let names = field_names(&sample);
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let mut hints = request.hints.clone();
    if sample.iter().any(|item| item.is_from_list) {
        hints = documents::without_places(&hints);
    }
    let request = &Request {
        hints: &hints,
        ..*request
    };

    let to_record = |item: Item| item.into_record(&names);
    let sample: Vec<Record> = sample.into_iter().map(to_record).collect();
    let rest = items.map(|item| item.map(to_record));

    // Lists have numbers in place of names, and may have a header like any other grid.
    let has_lists = names.first() == Some(&"1");
    if has_lists || sample.is_empty() {
        let records = sample.into_iter().map(Ok).chain(rest);
        grid::read(
            records,
            &file.name,
            SurplusCells::AreIgnored,
            request,
            on_row,
        )?;
    } else {
        let columns = find_columns(&names, &sample, &file.name, request)?;
        for record in sample.into_iter().map(Ok).chain(rest) {
            on_row(columns.row(record?, &file.name, request))?;
        }
    }
    text.origin.report_guessed_encoding(request);
    Ok(())
}

/// Takes the first items of a file, or fewer if they are very large.
fn take_sample(items: &mut impl Iterator<Item = Result<Item>>) -> Result<Vec<Item>> {
    let mut sample = Vec::new();
    let mut bytes = 0;
    while sample.len() < SAMPLE_RECORDS && bytes < limits::RECORD_BYTES {
        let Some(item) = items.next().transpose()? else {
            break;
        };
        bytes += item.bytes;
        sample.push(item);
    }
    Ok(sample)
}

/// Returns the name of every field that some item has, in the order in which they are first met.
fn field_names(sample: &[Item]) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let mut names = Vec::new();
    for field in sample.iter().flat_map(|item| &item.fields) {
        if names.len() < limits::COLUMNS && seen.insert(&field.name) {
            names.push(field.name.clone());
        }
    }
    names
}

fn find_columns(
    names: &[&str],
    sample: &[Record],
    file: &str,
    request: &Request,
) -> Result<Columns> {
    let holds_text = |column| ColumnSample::new(sample, column).has_sentences();
    let columns = Columns::require(names, &holds_text, file, request);
    let is_in_list = |name: &&str| name.split('.').any(|part| part == "1");
    if columns.is_err() && sample.len() == 1 && names.iter().any(is_in_list) {
        return Err(
            Error::usage(format!("{file} is one object that holds all rows")).remedy(
                "save it as JSON Lines or an array, with an object for each pair: \
             orient=\"records\" in pandas",
            ),
        );
    }
    let columns = columns?;
    if let Some(list) = documents::list_read_in_part(columns.sides().map(|side| names[side]), names)
    {
        let problem =
            format!("{file}: these columns would read only the first entry of each list `{list}`");
        return Err(Error::usage(problem).remedy("save it with an object for each pair"));
    }
    Ok(columns)
}
