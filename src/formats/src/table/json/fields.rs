//! Flattens a JSON value into named fields.

use serde_json::Value;

use crate::limits;

/// A field with a longer name is ignored, since each field within it would repeat the name.
const MAX_NAME_BYTES: usize = 1000;

/// A string, a number or a truth value in a record.
#[derive(Clone)]
pub struct Field {
    /// A nested field is named `outer.inner`, and the values of a list are numbered from 1.
    pub name: String,
    pub text: String,
}

/// Whether the fields in a list of objects count among those of the value around it.
#[derive(Clone, Copy, PartialEq)]
pub enum ObjectLists {
    Included,
    Skipped,
}

/// Returns the fields within a value that is called `name`.
pub fn fields_of(name: &str, value: &Value, lists: ObjectLists) -> Vec<Field> {
    let mut fields = Vec::new();
    add_fields(&mut fields, name.to_owned(), value, lists);
    fields
}

fn add_fields(fields: &mut Vec<Field>, name: String, value: &Value, lists: ObjectLists) {
    if fields.len() >= limits::COLUMNS || name.len() > MAX_NAME_BYTES {
        return;
    }
    match value {
        Value::Null => {}
        Value::String(text) => {
            let text = text.clone();
            fields.push(Field { name, text });
        }
        Value::Bool(_) | Value::Number(_) => {
            let text = value.to_string();
            fields.push(Field { name, text });
        }
        Value::Object(members) => {
            for (key, member) in members {
                add_fields(fields, nested_name(&name, key), member, lists);
            }
        }
        Value::Array(members) => {
            if lists == ObjectLists::Skipped && members.iter().any(Value::is_object) {
                return;
            }
            for (number, member) in (1..).zip(members) {
                let name = nested_name(&name, &number.to_string());
                add_fields(fields, name, member, lists);
            }
        }
    }
}

pub fn nested_name(outer: &str, inner: &str) -> String {
    if outer.is_empty() {
        inner.to_owned()
    } else {
        format!("{outer}.{inner}")
    }
}
