//! Flattens a pipeline's settings, and finds those in which systems differ.

use std::collections::BTreeMap;

use pipe_runner::Pipeline;
use serde_json::Value;

/// Settings by their dotted path, such as `train.model.heads`.
pub type FlatSettings = BTreeMap<String, Value>;

/// Returns the keyed settings and the inputs of every step. Seeds are left out, since they are
/// reported separately.
pub fn flat_settings(pipeline: &Pipeline) -> FlatSettings {
    let mut settings = FlatSettings::new();
    for step in &pipeline.steps {
        insert_leaves(&mut settings, &step.name, step.stage.keyed_settings());
    }
    for step in &pipeline.steps {
        if step.stage.is_seeded() {
            settings.remove(&format!("{}.seed", step.name));
        }
        for input in step.stage.inputs() {
            let Some((index, path)) = step.source_of(&input.name) else {
                continue;
            };
            let source = format!("{}/{path}", pipeline.steps[index].name);
            settings.insert(
                format!("{}.inputs.{}", step.name, input.name),
                source.trim_end_matches('/').into(),
            );
        }
    }
    settings
}

/// Adds every value at or below `path` that is no table.
pub fn insert_leaves(settings: &mut FlatSettings, path: &str, value: Value) {
    let Value::Object(table) = value else {
        settings.insert(path.to_owned(), value);
        return;
    };
    for (name, value) in table {
        insert_leaves(settings, &format!("{path}.{name}"), value);
    }
}

/// Returns each setting on which the pipelines disagree, with a value for each system, or null
/// where it has none.
///
/// A file has no settings, and disagrees with nothing.
pub fn differing_settings(systems: &[&FlatSettings]) -> BTreeMap<String, Vec<Value>> {
    let mut pipelines = systems.to_vec();
    pipelines.retain(|settings| !settings.is_empty());
    let mut differing = BTreeMap::new();
    for name in pipelines.iter().flat_map(|settings| settings.keys()) {
        let first = pipelines[0].get(name);
        if pipelines.iter().any(|settings| settings.get(name) != first) {
            let values = systems
                .iter()
                .map(|settings| settings.get(name).cloned().unwrap_or_default());
            differing.insert(name.clone(), values.collect());
        }
    }
    differing
}
