//! Imports a step from another pipeline, which a step asks for with its `pipeline` setting.
//!
//! The step comes with all those that it depends on. If it is imported as `base`, they are named
//! `base-bpe`, `base-corpus` and so on. Keys hold no names, so whatever the other pipeline has
//! already run is found in the cache.

use std::collections::{BTreeMap, BTreeSet};

use pipe_contract::OrOff;
use pipe_messages::{Error, Result};
use schemars::JsonSchema;
use serde_json::{Map, Value};

use crate::definition::{Definition, HEADER_TABLE, VARIANTS_TABLE};
use crate::graph::{IMPORT_SETTING, Step};
use crate::pipeline::Pipeline;

/// The setting that says which of the other pipeline's steps is imported.
const STEP_SETTING: &str = "step";

/// The settings by which a step is imported from another pipeline.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only tells the schema what is read here")]
pub struct ImportSettings {
    /// Imports this step, with all that it depends on, from another pipeline. Give that pipeline's
    /// name or file, a pin, or a run's id. `false` undoes an import that `extends` brought along.
    pipeline: Option<OrOff<String>>,
    /// The name of the step to import from `pipeline`. If it is unset, the last step that makes a
    /// model is imported.
    step: Option<String>,
}

/// A step that has yet to be imported.
pub struct PendingImport {
    /// The step's name in the importing pipeline.
    pub step: String,
    /// The other pipeline, as the user named it.
    pub pipeline: String,
}

/// Removes the import settings of each step that has `pipeline = false`.
pub fn remove_undone(definition: &mut Definition) {
    for table in definition.tables.values_mut() {
        if let Value::Object(table) = table
            && table.get(IMPORT_SETTING) == Some(&Value::Bool(false))
        {
            table.remove(IMPORT_SETTING);
            table.remove(STEP_SETTING);
        }
    }
}

/// Returns the first step that has yet to be imported.
pub fn next_pending(definition: &Definition) -> Option<PendingImport> {
    for (name, table) in &definition.tables {
        let is_step = name != HEADER_TABLE && name != VARIANTS_TABLE;
        if is_step && let Some(pipeline) = table[IMPORT_SETTING].as_str() {
            return Some(PendingImport {
                step: name.clone(),
                pipeline: pipeline.to_owned(),
            });
        }
    }
    None
}

/// Imports the step `name` of the definition `own` from the pipeline `other`.
///
/// The settings in `own` overrule the imported ones, both for that step and for any that is
/// imported with it.
pub fn import_step(mut own: Definition, name: &str, other: &Pipeline) -> Result<Definition> {
    let table = own.tables[name].as_object_mut();
    let table = table.expect("a step that names a pipeline is a table");
    table.remove(IMPORT_SETTING);
    let step_setting = table.remove(STEP_SETTING);
    let wanted = find_wanted_step(other, step_setting)
        .map_err(|error| own.locate(&format!("{name}.{STEP_SETTING}"), error))?;

    let mut new_names = Vec::new();
    for step in &other.steps {
        new_names.push(format!("{name}-{}", step.name));
    }
    new_names[wanted] = name.to_owned();

    let mut merged = Definition::default();
    let mut needed = BTreeSet::from([wanted]);
    // A step reads only earlier ones, so taking the last each time reaches every step once.
    while let Some(index) = needed.pop_last() {
        let step = &other.steps[index];
        needed.extend(step.sources());
        let table = other.definition.tables[&step.name].clone();
        let table = with_explicit_inputs(step, table, &new_names);
        merged.tables.insert(new_names[index].clone(), table);
        merged.borrowed.insert(new_names[index].clone());
        copy_origins(
            &other.definition,
            &step.name,
            &mut merged,
            &new_names[index],
        );
    }
    merged.overlay(own)?;
    Ok(merged)
}

/// Returns the index of the step that the `step` setting names, or else of the last model.
fn find_wanted_step(other: &Pipeline, step_setting: Option<Value>) -> Result<usize> {
    match step_setting {
        Some(Value::String(step)) => other.position(&step),
        Some(_) => Err(Error::usage("expected a string")),
        None => {
            let last_model = other
                .steps
                .iter()
                .rposition(|step| step.stage.makes_model());
            last_model.ok_or_else(|| Error::usage("that pipeline makes no model, so name a step"))
        }
    }
}

/// Copies the origins of one step's settings, so that errors still name the file that has them
/// and relative paths still start there.
fn copy_origins(from: &Definition, old_name: &str, to: &mut Definition, new_name: &str) {
    for (path, origin) in &from.origins {
        if let Some(below) = path.strip_prefix(old_name)
            && (below.is_empty() || below.starts_with('.'))
        {
            let path = format!("{new_name}{below}");
            to.origins.insert(path, origin.clone());
        }
    }
}

/// Returns a step's table with its stage, its inputs and its inherited settings spelled out, since
/// the defaults would lead to the importing pipeline's steps. `new_names` has each step's new name, by its index.
///
/// Each input is written where a user would change it: in the stage's own setting that names it,
/// or else in the `inputs` table.
fn with_explicit_inputs(step: &Step, mut table: Value, new_names: &[String]) -> Value {
    let mut inputs_table = Map::new();
    let mut by_json_pointer = BTreeMap::<String, Vec<Value>>::new();
    for input in step.stage.inputs() {
        let Some(edge) = step.edges.iter().find(|edge| edge.input == input.name) else {
            // The step does without this optional input, whatever the importing pipeline has.
            table[&input.slot] = false.into();
            continue;
        };
        let source = new_names[edge.source].as_str();
        let reference = if edge.output.name.is_empty() {
            Value::from(source)
        } else {
            Value::from(format!("{source}:{}", edge.output.name))
        };
        if let Some(pointer) = input.setting.as_deref().map(json_pointer)
            && table.pointer(&pointer).is_some()
        {
            by_json_pointer.entry(pointer).or_default().push(reference);
        } else if inputs_table.contains_key(&input.slot) {
            // A slot that several inputs share names only the step.
            inputs_table.insert(input.slot, Value::from(source));
        } else {
            inputs_table.insert(input.slot, reference);
        }
    }

    for (pointer, mut references) in by_json_pointer {
        let setting = table.pointer_mut(&pointer).expect("it was found above");
        *setting = if setting.is_array() {
            Value::Array(references)
        } else {
            references.remove(0)
        };
    }
    for (setting, value) in &step.inherited {
        table[setting] = value.clone();
    }
    table["stage"] = Value::from(step.kind.name);
    table["inputs"] = Value::Object(inputs_table);
    table
}

/// Turns a dotted path such as `a.b` into the JSON pointer `/a/b`.
fn json_pointer(dotted_path: &str) -> String {
    format!("/{}", dotted_path.replace('.', "/"))
}
