//! The JSON Schema of a pipeline file, for editors and for the reference.

use pipe_contract::schema;
use serde_json::{Map, Value, json};

use crate::Catalogue;
use crate::graph::Reserved;
use crate::imports::Import;
use crate::pipeline::Header;

impl Catalogue {
    /// Its `definitions` are the header, what every step takes, and each stage's own settings.
    pub fn schema(&self) -> Value {
        let mut common = schema::joined([schema::of::<Reserved>(), schema::of::<Import>()]);
        common["properties"]["stage"]["enum"] = self.stages.iter().map(|kind| kind.name).collect();
        let stages = self.stages.iter().map(|kind| (kind.name, (kind.schema)()));
        let parts = [("pipeline", schema::of::<Header>()), ("every-step", common)]
            .into_iter()
            .chain(stages);
        let mut definitions: Map<_, _> = parts
            .map(|(name, part)| (name.to_owned(), loosened(part)))
            .collect();
        let link = |name: &str| json!({"$ref": format!("#/definitions/{name}")});
        let step = |name: &str| {
            let known = [name, "every-step"]
                .into_iter()
                .flat_map(|part| definitions[part]["properties"].as_object());
            let known: Vec<_> = known.flat_map(Map::keys).collect();
            json!({"allOf": [link(name), link("every-step")], "propertyNames": {"enum": known}})
        };
        let when_named = |name: &str| json!({"if": {"properties": {"stage": {"const": name}}, "required": ["stage"]}, "then": step(name)});
        let by_stage: Vec<_> = self
            .stages
            .iter()
            .map(|kind| when_named(kind.name))
            .chain([link("every-step")])
            .collect();
        let by_name = |name: &'static str| {
            (
                name,
                json!({"if": {"required": ["stage"]}, "then": link("any-step"), "else": step(name)}),
            )
        };
        let mut properties: Value = self.stages.iter().map(|kind| by_name(kind.name)).collect();
        properties["pipeline"] = link("pipeline");
        properties["variants"] = json!({"description": "Named sets of overrides.", "additionalProperties": {"$ref": "#"}});
        definitions.insert("any-step".to_owned(), json!({"allOf": by_stage}));
        definitions["pipeline"]["additionalProperties"] = false.into();
        let mut whole = json!({
            "$schema": "http://json-schema.org/draft-07/schema#", "title": "A pipeline of pipe",
            "properties": properties, "additionalProperties": link("any-step"), "definitions": definitions,
        });
        whole.sort_all_objects();
        whole
    }
}

/// A file that extends another may leave out any setting, and remove any table with `false`. TOML has no null.
fn loosened(schema: Value) -> Value {
    let Value::Object(mut table) = schema else {
        return schema;
    };
    table.retain(|name, value| {
        !["required", "title", "format", "writeOnly"].contains(&name.as_str()) && !value.is_null()
    });
    let mut types: Vec<_> = match table.remove("type") {
        Some(Value::Array(several)) => several,
        one => one.into_iter().collect(),
    };
    types.retain(|name| name != "null");
    types.extend(types.contains(&"object".into()).then(|| "boolean".into()));
    table.extend((!types.is_empty()).then(|| ("type".to_owned(), types.into())));
    for (name, value) in &mut table {
        match (name.as_str(), value) {
            ("properties", Value::Object(own)) => {
                own.values_mut().for_each(|own| *own = loosened(own.take()))
            }
            ("additionalProperties" | "items", own) => *own = loosened(own.take()),
            ("anyOf" | "oneOf" | "enum", Value::Array(options)) => {
                options.retain(|option| !option.is_null() && option["type"] != "null");
                options
                    .iter_mut()
                    .for_each(|option| *option = loosened(option.take()));
            }
            ("default", own) => *own = pipe_hash::keyed(own),
            _ => {}
        }
    }
    table.into()
}
