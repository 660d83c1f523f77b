//! Describes settings as JSON Schema, from their structs' types, defaults and doc comments.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

/// Returns the schema of the settings struct `T`, with all nested types written inline.
pub fn of<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft07();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Returns the schema of a table whose settings are spread over several structs. It has the
/// properties of all `parts`, and the description of the first.
pub fn joined(parts: impl IntoIterator<Item = Value>) -> Value {
    let mut parts = parts.into_iter();
    let mut whole = parts.next().unwrap_or_default();
    for part in parts {
        let Some(properties) = part["properties"].as_object() else {
            continue;
        };
        for (name, property) in properties {
            whole["properties"][name] = property.clone();
        }
    }
    whole
}
