//! Settings as JSON Schema, from their structs' types, defaults and doc comments.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

pub fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07()
        .with(|own| (own.inline_subschemas, own.meta_schema) = (true, None));
    settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// For a table that several structs share. The first describes it.
pub fn joined(parts: impl IntoIterator<Item = Value>) -> Value {
    let join = |mut whole: Value, part: Value| {
        for (name, property) in part["properties"].as_object().into_iter().flatten() {
            whole["properties"][name] = property.clone();
        }
        whole
    };
    parts.into_iter().reduce(join).unwrap_or_default()
}
