//! Parses one JSON record into a flat list of fields.

use std::borrow::Cow;

use serde_json::Value;

use crate::limits;
use crate::row::Fault;
use crate::table::record::Record;

/// A dropped row shows this many characters of a record that is not JSON.
const MALFORMED_CHARACTERS: usize = 1000;
/// A field with a longer name is ignored, since each field within it would repeat the name.
const MAX_NAME_BYTES: usize = 1000;

/// One object or list of a JSON file.
pub struct Item {
    line: u64,
    /// The size of its text.
    pub bytes: usize,
    pub fields: Vec<Field>,
    /// The start of its text, if that is no JSON object or list.
    malformed_text: Option<String>,
    is_utf8: bool,
}

/// A string, a number or a truth value in an item.
pub struct Field {
    /// A nested field is named `outer.inner`, and the values of a list are numbered from 1.
    pub name: String,
    text: String,
}

impl Item {
    /// Parses the text of a record that starts on `line`.
    pub fn parse(bytes: &[u8], line: u64) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let mut item = Self {
            line,
            bytes: bytes.len(),
            fields: Vec::new(),
            malformed_text: None,
            is_utf8: matches!(text, Cow::Borrowed(_)),
        };
        // Python's `json.dump` writes a missing number as NaN, which is not JSON.
        let parsed = serde_json::from_str(&text)
            .or_else(|_| serde_json::from_str(&text.replace("\": NaN", "\": null")));
        match parsed {
            Ok(value @ (Value::Object(_) | Value::Array(_))) => item.add(String::new(), value),
            _ => item.malformed_text = Some(text.chars().take(MALFORMED_CHARACTERS).collect()),
        }
        item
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

    /// Adds a value as a field called `name`, or adds the values within it.
    fn add(&mut self, name: String, value: Value) {
        if self.fields.len() >= limits::COLUMNS || name.len() > MAX_NAME_BYTES {
            return;
        }
        match value {
            Value::Null => {}
            Value::String(text) => self.fields.push(Field { name, text }),
            Value::Bool(_) | Value::Number(_) => {
                let text = value.to_string();
                self.fields.push(Field { name, text });
            }
            Value::Object(members) => {
                for (key, member) in members {
                    self.add(nested_name(&name, &key), member);
                }
            }
            Value::Array(members) => {
                for (number, member) in (1..).zip(members) {
                    self.add(nested_name(&name, &number.to_string()), member);
                }
            }
        }
    }
}

fn nested_name(outer: &str, inner: &str) -> String {
    if outer.is_empty() {
        inner.to_owned()
    } else {
        format!("{outer}.{inner}")
    }
}
