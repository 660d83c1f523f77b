//! A step that names a `pipeline` is that pipeline's step. It comes with all that it reads, as `STEP-OTHER`.
//!
//! Keys hold no names, so whatever the other pipeline has run is found cached.

use std::collections::{BTreeMap, BTreeSet};

use pipe_contract::OrOff;
use pipe_messages::{Error, Result};
use schemars::JsonSchema;
use serde_json::{Map, Value, json};

use crate::definition::Definition;
use crate::{Pipeline, Step};

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only tells the schema what is read here")]
pub struct Import {
    /// Makes this step one of another pipeline: a name, a file, a pin or a run's id. `false` undoes that.
    pipeline: Option<OrOff<String>>,
    /// Which. Unset, the last that makes a model.
    step: Option<String>,
}

/// The name of a step that is still to be imported, and the pipeline that it names. `false` undoes an inherited one.
pub fn next(definition: &mut Definition) -> Option<(String, String)> {
    for table in definition
        .tables
        .values_mut()
        .filter_map(Value::as_object_mut)
    {
        if table.get("pipeline") == Some(&Value::Bool(false)) {
            table.retain(|setting, _| !["pipeline", "step"].contains(&setting.as_str()));
        }
    }
    let mut steps = definition
        .tables
        .iter()
        .filter(|(name, _)| !["pipeline", "variants"].contains(&name.as_str()));
    steps.find_map(|(name, table)| Some((name.clone(), table["pipeline"].as_str()?.to_owned())))
}

/// The step's other settings, and any table of an imported name, overrule the imported ones.
pub fn import(definition: Definition, name: &str, other: &Pipeline) -> Result<Definition> {
    let (mut own, mut imported) = (definition, Definition::default());
    let table = own.tables[name]
        .as_object_mut()
        .expect("it names a pipeline");
    let (_, wanted) = (table.remove("pipeline"), table.remove("step"));
    let last = match wanted {
        Some(Value::String(step)) => other.position(&step),
        Some(_) => return Err(own.error(&format!("{name}.step"), "expected a string")),
        None => other
            .steps
            .iter()
            .rposition(|step| step.stage.makes_model())
            .ok_or_else(|| Error::usage("that pipeline makes no model, so name a step")),
    };
    let last = last.map_err(|error| own.place(&format!("{name}.step"), error))?;
    let renamed = |place: usize| {
        if place == last {
            name.to_owned()
        } else {
            format!("{name}-{}", other.steps[place].name)
        }
    };
    let mut needed = BTreeSet::from([last]);
    while let Some(place) = needed.pop_last() {
        let step = &other.steps[place];
        needed.extend(step.wires.iter().map(|wire| wire.from));
        let table = rewired(step, other.definition.tables[&step.name].clone(), &renamed);
        imported.tables.insert(renamed(place), table);
        for (path, origin) in &other.definition.origins {
            let below = path
                .strip_prefix(&step.name)
                .filter(|below| below.is_empty() || below.starts_with('.'));
            imported
                .origins
                .extend(below.map(|below| (renamed(place) + below, origin.clone())));
        }
    }
    imported.overlay(own).map(|()| imported)
}

/// The step's table with every input spelled out, in the place where a user would change it.
fn rewired(step: &Step, mut table: Value, renamed: &dyn Fn(usize) -> String) -> Value {
    let (mut by_setting, mut inputs) = (BTreeMap::<_, Vec<Value>>::new(), Map::new());
    for (input, wire) in step.stage.inputs().into_iter().zip(&step.wires) {
        let (source, output) = (renamed(wire.from), &wire.output.name);
        let reference = json!(if output.is_empty() {
            source.clone()
        } else {
            format!("{source}:{output}")
        });
        let pointer = input
            .setting
            .map(|setting| format!("/{}", setting.replace('.', "/")));
        match pointer.filter(|pointer| table.pointer(pointer).is_some()) {
            Some(pointer) => by_setting.entry(pointer).or_default().push(reference),
            // A slot that several inputs share names only the step.
            None => drop(
                inputs
                    .entry(input.slot)
                    .and_modify(|shared| *shared = source.into())
                    .or_insert(reference),
            ),
        }
    }
    for (pointer, mut references) in by_setting {
        let setting = table.pointer_mut(&pointer).expect("it was found above");
        *setting = if setting.is_array() {
            references.into()
        } else {
            references.remove(0)
        };
    }
    (table["stage"], table["inputs"]) = (step.kind.name.into(), inputs.into());
    table
}
