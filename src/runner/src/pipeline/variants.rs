//! Reads the table `[variants]` of a pipeline.

use std::collections::BTreeMap;

use pipe_messages::{Result, words};
use serde_json::{Map, Value};

use super::identity::BASE_VARIANT;
use crate::definition::{Definition, HEADER_TABLE, VARIANTS_TABLE};

/// The setting of `[pipeline]` that holds a paper's scores. They hold only for the settings beside
/// which they were written, so every change of those removes it.
pub const PUBLISHED: &str = "published";

/// A named set of changes to the base.
pub struct Variant {
    pub name: String,
    pub changes: Definition,
}

/// Removes the published scores of a pipeline and of all its variants, as `extends` does.
pub fn remove_published_scores(definition: &mut Definition) {
    definition.remove_from_header(PUBLISHED);
    if let Some(Value::Object(variants)) = definition.tables.get_mut(VARIANTS_TABLE) {
        for variant in variants.values_mut() {
            if let Some(Value::Object(header)) = variant.get_mut(HEADER_TABLE) {
                header.remove(PUBLISHED);
            }
        }
    }
}

/// Removes the `[variants]` table from a definition, and returns the variants in it.
pub fn take_variants(base: &mut Definition) -> Result<Vec<Variant>> {
    let tables = match base.tables.remove(VARIANTS_TABLE) {
        None => Map::new(),
        Some(Value::Object(tables)) => tables,
        Some(_) => return Err(base.error(VARIANTS_TABLE, "expected a table")),
    };
    let mut variants = Vec::new();
    for (name, table) in tables {
        variants.push(read_variant(base, name, table)?);
    }
    // A variant that only `--set` defines has no line, and comes last.
    variants.sort_by_key(|variant| {
        let origin = base.origin(&format!("{VARIANTS_TABLE}.{}", variant.name));
        origin.map(|origin| origin.line.unwrap_or(usize::MAX))
    });
    base.origins
        .retain(|path, _| path.split('.').next() != Some(VARIANTS_TABLE));
    Ok(variants)
}

fn read_variant(base: &Definition, name: String, table: Value) -> Result<Variant> {
    let path = format!("{VARIANTS_TABLE}.{name}");
    if name == BASE_VARIANT {
        return Err(base.error(&path, "this name stands for the pipeline itself"));
    }
    if !words::is_name(&name) {
        return Err(base.error(&path, "a name has only letters, digits, `_` and `-`"));
    }
    let tables = match table {
        Value::Object(tables) if !tables.contains_key(VARIANTS_TABLE) => tables,
        _ => {
            let error = base.error(&path, "expected a table of steps' settings");
            return Err(error.remedy("write train.dropout = 0.3 under it"));
        }
    };

    let prefix = format!("{path}.");
    let mut origins = BTreeMap::new();
    for (setting, origin) in &base.origins {
        if let Some(below) = setting.strip_prefix(&prefix) {
            origins.insert(below.to_owned(), origin.clone());
        }
    }
    let changes = Definition {
        tables,
        origins,
        ..Definition::default()
    };
    Ok(Variant { name, changes })
}
