//! Finds the pairs in a record that holds a list of them, as a talk holds its turns.

use serde_json::Value;

use super::fields::{Field, ObjectLists, fields_of, nested_name};
use crate::hints::{Column, Hints};
use crate::request::Request;
use crate::table::column_names::{SOURCE, TARGET, names_language_of, names_language_pair};
use crate::table::columns::Columns;

/// A label is copied to every pair, and a longer one would name no language anyway.
const LONGEST_LABEL: usize = 100;
/// One each for the source, the target and the pair.
const MOST_LABELS: usize = 3;

/// Returns the fields of each pair in the lists of `record`. There are none if it has no such list.
///
/// A pair's fields are named without its place in the list.
pub fn split(record: &Value, request: &Request) -> Vec<Vec<Field>> {
    let mut pairs = Vec::new();
    collect_pairs(record, "", &[], request, &mut pairs);
    pairs
}

/// Returns hints whose columns name no place in a list, since every pair of the list is read.
///
/// Columns at different places, such as the first and the second message of a chat, are together one
/// pair, and stay as they are.
pub fn without_places(hints: &Hints) -> Hints {
    let mut hints = hints.clone();
    let mut names = Vec::new();
    for column in hints.columns.iter_mut().flatten() {
        if let Column::Name(name) = column {
            names.push(name);
        }
    }
    let mut neighbours = names.windows(2);
    if neighbours.all(|pair| places(pair[0]) == places(pair[1])) {
        for name in names {
            let parts: Vec<&str> = name.split('.').filter(|part| !is_place(part)).collect();
            *name = parts.join(".");
        }
    }
    hints
}

/// Returns the numbers in a name such as `turns.1.en`.
fn places(name: &str) -> Vec<&str> {
    name.split('.').filter(|part| is_place(part)).collect()
}

fn is_place(part: &str) -> bool {
    part.parse::<usize>().is_ok()
}

/// Returns the list of which both sides' columns take only the first entry, if it has a second.
pub fn list_read_in_part<'a>(sides: [&'a str; 2], names: &[&str]) -> Option<&'a str> {
    let list_with_more = |name: &'a str| {
        let (list, rest) = name.split_once(".1")?;
        let second = format!("{list}.2{rest}");
        let is_whole_number = rest.is_empty() || rest.starts_with('.');
        (is_whole_number && names.contains(&second.as_str())).then_some(list)
    };
    list_with_more(sides[1])?;
    list_with_more(sides[0])
}

/// Adds the members of every list of pairs within `value`. `labels` are the languages that the
/// values around it state.
fn collect_pairs(
    value: &Value,
    name: &str,
    labels: &[Field],
    request: &Request,
    pairs: &mut Vec<Vec<Field>>,
) {
    match value {
        Value::Object(members) if has_list_of_objects(value) && !is_pair(value, name, request) => {
            let mut all_labels = fields_of(name, value, ObjectLists::Skipped);
            all_labels.retain(is_language_label);
            all_labels.extend_from_slice(labels);
            all_labels.truncate(MOST_LABELS);
            for (key, member) in members {
                collect_pairs(member, &nested_name(name, key), &all_labels, request, pairs);
            }
        }
        Value::Array(members) if members.iter().any(|member| is_pair(member, name, request)) => {
            // Without the list's name, the pairs of several lists fall into the same columns.
            let name = if request.hints.columns.is_some() {
                name
            } else {
                ""
            };
            for member in members {
                let mut fields = fields_of(name, member, ObjectLists::Included);
                fields.extend_from_slice(labels);
                pairs.push(fields);
            }
        }
        Value::Array(members) => {
            for member in members {
                collect_pairs(member, name, labels, request, pairs);
            }
        }
        _ => {}
    }
}

/// This quick test spares the usual record the search for its columns.
fn has_list_of_objects(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.values().any(has_list_of_objects),
        Value::Array(members) => {
            let mut members = members.iter();
            members.any(|member| member.is_object() || has_list_of_objects(member))
        }
        _ => false,
    }
}

/// Returns whether an object has both sides, apart from any lists of objects in it.
fn is_pair(value: &Value, name: &str, request: &Request) -> bool {
    if !value.is_object() {
        return false;
    }
    let mut fields = fields_of(name, value, ObjectLists::Skipped);
    // A list of word alignments has `src` and `tgt` too, but as numbers.
    fields.retain(|field| field.text.parse::<f64>().is_err());
    let names: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
    let request = Request {
        hints: &without_places(request.hints),
        ..*request
    };
    !matches!(Columns::find(&names, &|_| true, "", &request), Ok(None))
}

fn is_language_label(field: &Field) -> bool {
    let name = &field.name;
    let names_language = names_language_of(name, SOURCE) || names_language_of(name, TARGET);
    field.text.len() <= LONGEST_LABEL && (names_language || names_language_pair(name))
}
