//! Finds the pairs in a record that holds a list of them, as a talk holds its turns.

use serde_json::Value;

use super::fields::{Field, ObjectLists, fields_of, nested_name};
use crate::hints::{Column, Hints};
use crate::request::Request;
use crate::table::column_names::{SOURCE, TARGET, names_language_of, names_language_pair};
use crate::table::columns::Columns;

/// A label is copied to every pair, and a longer one would name no language anyway.
const LONGEST_LABEL: usize = 100;

/// Returns the fields of each pair in the lists of `record`. There are none if it has no such list.
///
/// A pair's fields are named without its place in the list, as `turns.en`.
pub fn split(record: &Value, request: &Request) -> Vec<Vec<Field>> {
    let mut pairs = Vec::new();
    collect_pairs(record, "", &[], request, &mut pairs);
    pairs
}

/// Returns hints whose columns name no place in a list, since every pair of the list is read.
pub fn without_places(hints: &Hints) -> Hints {
    let mut hints = hints.clone();
    for column in hints.columns.iter_mut().flatten() {
        if let Column::Name(name) = column {
            let parts = name
                .split('.')
                .filter(|part| part.parse::<usize>().is_err());
            *name = Vec::from_iter(parts).join(".");
        }
    }
    hints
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
            for (key, member) in members {
                collect_pairs(member, &nested_name(name, key), &all_labels, request, pairs);
            }
        }
        Value::Array(members) if members.iter().any(|member| is_pair(member, name, request)) => {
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
    let fields = fields_of(name, value, ObjectLists::Skipped);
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
