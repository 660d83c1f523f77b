//! The JSON Schema of a pipeline file, for editors and for the reference manual.

use pipe_contract::schema;
use pipe_hash::keyed;
use serde_json::{Map, Value, json};

use super::imports::ImportSettings;
use super::load::Catalogue;
use crate::definition::{HEADER_TABLE, Header, VARIANTS_TABLE};
use crate::graph::CommonSettings;
use crate::pipeline::SWEEP_TABLE;

/// The name of the definition of the settings that every step accepts.
const EVERY_STEP: &str = "every-step";

/// The name of the definition of a step whose `stage` setting decides its other settings.
const ANY_STEP: &str = "any-step";

const VARIANTS_DESCRIPTION: &str = "Named variants of the pipeline. Each is a table of the \
    settings that it changes, such as `train.dropout = 0.3`.";

const SWEEP_DESCRIPTION: &str = "A list of values for each of some settings, such as \
    `train.dropout = [0.1, 0.3]`. Every combination runs as a variant.";

impl Catalogue {
    /// Returns the JSON Schema of a pipeline file. Among its `definitions` are `pipeline` for the
    /// header, `every-step` for the settings that all steps share, and one for each stage.
    pub fn schema(&self) -> Value {
        let mut definitions = self.schema_definitions();
        let mut properties = Map::new();
        let mut rules_by_stage = Vec::new();
        for stage in self.stages {
            let step = step_schema(&definitions, stage.name);
            rules_by_stage.push(json!({
                "if": {"properties": {"stage": {"const": stage.name}}, "required": ["stage"]},
                "then": step,
            }));
            // A step that is named after a stage runs that stage, unless it says otherwise.
            let named_after_stage = json!({
                "if": {"required": ["stage"]},
                "then": link(ANY_STEP),
                "else": step,
            });
            properties.insert(stage.name.to_owned(), named_after_stage);
        }
        rules_by_stage.push(link(EVERY_STEP));
        definitions.insert(ANY_STEP.to_owned(), json!({"allOf": rules_by_stage}));

        let variants = json!({
            "description": VARIANTS_DESCRIPTION,
            "additionalProperties": {"$ref": "#"},
        });
        properties.insert(VARIANTS_TABLE.to_owned(), variants);
        let sweep = json!({
            "description": SWEEP_DESCRIPTION,
            "if": {"required": ["stage"]},
            "then": link(ANY_STEP),
        });
        properties.insert(SWEEP_TABLE.to_owned(), sweep);
        properties.insert(HEADER_TABLE.to_owned(), link(HEADER_TABLE));

        let mut schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "A pipeline of pipe",
            "properties": properties,
            "additionalProperties": link(ANY_STEP),
            "definitions": definitions,
        });
        schema.sort_all_objects();
        schema
    }

    /// Returns the schemas of the header, of what every step accepts, and of each stage.
    fn schema_definitions(&self) -> Map<String, Value> {
        let mut header = schema::of::<Header>();
        header["additionalProperties"] = Value::Bool(false);

        let mut every_step = schema::joined([
            schema::of::<CommonSettings>(),
            schema::of::<ImportSettings>(),
        ]);
        let stage_names = self.stages.iter().map(|stage| stage.name);
        every_step["properties"]["stage"]["enum"] = stage_names.collect();

        let mut definitions = Map::new();
        definitions.insert(HEADER_TABLE.to_owned(), header);
        definitions.insert(EVERY_STEP.to_owned(), every_step);
        for stage in self.stages {
            definitions.insert(stage.name.to_owned(), (stage.schema)());
        }
        for definition in definitions.values_mut() {
            loosen(definition);
        }
        definitions
    }
}

fn link(definition: &str) -> Value {
    json!({"$ref": format!("#/definitions/{definition}")})
}

/// Returns the schema of a step of one stage, which has that stage's settings, those of every
/// step, and no others.
fn step_schema(definitions: &Map<String, Value>, stage: &str) -> Value {
    let mut known_settings = Vec::new();
    for definition in [stage, EVERY_STEP] {
        if let Some(properties) = definitions[definition]["properties"].as_object() {
            known_settings.extend(properties.keys());
        }
    }
    json!({
        "allOf": [link(stage), link(EVERY_STEP)],
        "propertyNames": {"enum": known_settings},
    })
}

/// Changes the schema of a Rust struct into that of a table in a pipeline file.
///
/// A file that extends another may leave out any setting, and may remove any table with `false`.
/// Also, TOML has no null.
fn loosen(schema: &mut Value) {
    let Value::Object(schema) = schema else {
        return;
    };
    for keyword in ["required", "title", "format", "writeOnly"] {
        schema.remove(keyword);
    }
    schema.retain(|_, value| !value.is_null());
    loosen_types(schema);

    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                for property in properties.values_mut() {
                    loosen(property);
                }
            }
            ("additionalProperties" | "items", element) => loosen(element),
            ("anyOf" | "oneOf" | "enum", Value::Array(choices)) => {
                choices.retain(|choice| !choice.is_null() && choice["type"] != "null");
                for choice in choices {
                    loosen(choice);
                }
            }
            ("default", default) => *default = keyed(default),
            _ => {}
        }
    }
}

/// Makes a schema's `type` a list that has no null, and has a boolean wherever it has a table.
fn loosen_types(schema: &mut Map<String, Value>) {
    let mut types = match schema.remove("type") {
        Some(Value::Array(several)) => several,
        Some(one) => vec![one],
        None => Vec::new(),
    };
    types.retain(|name| name != "null");
    if types.iter().any(|name| name == "object") {
        types.push(Value::from("boolean"));
    }
    if !types.is_empty() {
        schema.insert("type".to_owned(), Value::Array(types));
    }
}
