//! Parses one JSON record into a flat list of fields.

use std::borrow::Cow;

use serde_json::Value;

use super::documents;
use super::fields::{Field, ObjectLists, fields_of};
use crate::request::Request;
use crate::row::Fault;
use crate::table::record::Record;

/// A dropped row shows this many characters of a record that is not JSON.
const MALFORMED_CHARACTERS: usize = 1000;

/// One object or list of a JSON file.
pub struct Item {
    line: u64,
    /// The size of its fields.
    pub bytes: usize,
    pub fields: Vec<Field>,
    /// The start of its text, if that is no JSON object or list.
    malformed_text: Option<String>,
    is_utf8: bool,
    /// Whether it is one of the pairs in a record's list.
    pub is_from_list: bool,
}

impl Item {
    /// Parses the text of a record that starts on `line`. It gives one item, or one for each pair
    /// if the record holds a list of pairs.
    pub fn parse(bytes: &[u8], line: u64, request: &Request) -> Vec<Self> {
        let text = String::from_utf8_lossy(bytes);
        let item_of = |fields: Vec<Field>| Self {
            line,
            bytes: fields
                .iter()
                .map(|field| field.name.len() + field.text.len())
                .sum(),
            fields,
            malformed_text: None,
            is_utf8: matches!(text, Cow::Borrowed(_)),
            is_from_list: false,
        };
        let parsed = serde_json::from_str(&text).or_else(|_| serde_json::from_str(&mended(&text)));
        let Ok(value @ (Value::Object(_) | Value::Array(_))) = parsed else {
            let mut item = item_of(Vec::new());
            item.malformed_text = Some(text.chars().take(MALFORMED_CHARACTERS).collect());
            return vec![item];
        };
        let mut items = Vec::new();
        for fields in documents::split(&value, request) {
            items.push(Self {
                is_from_list: true,
                ..item_of(fields)
            });
        }
        if items.is_empty() {
            items.push(item_of(fields_of("", &value, ObjectLists::Included)));
        }
        items
    }

    /// Makes a record with a cell for each of `names`. A malformed item's text fills every cell.
    pub fn into_record(self, names: &[&str]) -> Record {
        let fault = if self.malformed_text.is_some() {
            Some(Fault::Malformed)
        } else {
            (!self.is_utf8).then_some(Fault::InvalidUtf8)
        };
        let mut cells = vec![self.malformed_text; names.len()];
        for field in self.fields {
            let is_its_name = |name: &&str| name.eq_ignore_ascii_case(&field.name);
            if let Some(column) = names.iter().position(is_its_name) {
                cells[column] = Some(field.text);
            }
        }
        Record {
            line: self.line,
            cells,
            fault,
        }
    }
}

/// Mends the two ways in which a record is commonly not JSON: Python's NaN for a missing number,
/// and a comma after the record or after its last field.
fn mended(text: &str) -> String {
    let text = text.trim_end().trim_end_matches(',');
    let text = text.replace("\": NaN", "\": null");
    if let Some(fields) = text.trim_end().strip_suffix('}')
        && let Some(without_comma) = fields.trim_end().strip_suffix(',')
    {
        return format!("{without_comma}}}");
    }
    text
}
